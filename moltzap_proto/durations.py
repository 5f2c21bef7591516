"""Lengths of time as an operator writes them, such as `30d`."""

import math
import re

from .errors import ServiceConfigError
from .limits import DAY

_UNITS = {"d": DAY, "h": 3600, "m": 60, "s": 1}
_WRITTEN = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([dhms])")
_LONGEST = 36_500 * DAY


def parse_duration(what: str, value: str | float) -> float:
    """The seconds in a text such as `30d`, or a number of seconds as it is.

    A text needs its unit, since `30` might be meant as days and would be read as seconds.
    """
    seconds = math.nan
    if isinstance(value, str):
        if written := _WRITTEN.fullmatch(value.strip()):
            seconds = float(written[1]) * _UNITS[written[2]]
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    if not 1 <= seconds <= _LONGEST:
        raise ServiceConfigError(
            f"{what} must be a time between a second and 100 years, written like 30d, 12h, 15m "
            f"or 90s, not {value!r:.40}"
        )
    return seconds


def format_duration(seconds: float) -> str:
    """A length of time in the largest unit that it fills, such as `30d` or `1.5h`."""
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "s")
    return f"{round(seconds / _UNITS[unit], 1):g}{unit}"
