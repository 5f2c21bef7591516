"""The text formats that a form may demand.

Members must agree on every verdict, so each grammar is written out here: the standard library's
parsers accept different texts in different Python versions.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})")
_HOUR_MINUTE = "([01][0-9]|2[0-3]):([0-5][0-9])"
_TIME = re.compile(rf"[Tt]{_HOUR_MINUTE}:([0-5][0-9]|60)(?:\.[0-9]+)?(?:[Zz]|([+-]){_HOUR_MINUTE})")
_DAYS_IN_MONTH = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_MINUTES_IN_DAY = 24 * 60

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_IPV6_GROUP = re.compile("[0-9A-Fa-f]{1,4}")

_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_LOCAL_PART = re.compile(rf'{_ATOM}(?:\.{_ATOM})*|"(?:[ !#-\[\]-~]|\\[ -~])*"')
_LABEL = re.compile("[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_MAX_LOCAL_PART = 64
_MAX_DOMAIN = 253

_PLAIN = r"A-Za-z0-9\-._~!$&'()*+,;="  # RFC 3986's unreserved characters and sub-delims
_SCHEME = re.compile("[A-Za-z][A-Za-z0-9+.-]*")
_AUTHORITY = re.compile(rf"(?:[{_PLAIN}%:]*@)?(?:\[([{_PLAIN}:]*)\]|[{_PLAIN}%]*)(?::[0-9]*)?")
_FUTURE_IP = re.compile(rf"[Vv][0-9A-Fa-f]+\.[{_PLAIN}:]+")
_PATH_ONWARDS = re.compile(rf"[{_PLAIN}%:@/?]*(?:#[{_PLAIN}%:@/?]*)?")
_AFTER_SLASHES = re.compile("//([^/?#]*)")
_BAD_ESCAPE = re.compile("%(?![0-9A-Fa-f]{2})")


def is_date(text: str) -> bool:
    """Whether `text` is an RFC 3339 `full-date`."""
    match = _DATE.fullmatch(text)
    if match is None:
        return False
    year, month, day = map(int, match.groups())
    if (month, day) == (2, 29):
        return year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    return 1 <= month <= 12 and 1 <= day <= _DAYS_IN_MONTH[month - 1]


def is_date_time(text: str) -> bool:
    """Whether `text` is an RFC 3339 `date-time`. Any day may end, in UTC, with a leap second."""
    match = _TIME.fullmatch(text, 10)
    if match is None or not is_date(text[:10]):
        return False
    hour, minute, second, sign, offset_hour, offset_minute = match.groups("0")
    if second != "60":
        return True
    offset = (int(offset_hour) * 60 + int(offset_minute)) * (-1 if sign == "-" else 1)
    return (int(hour) * 60 + int(minute) + 1 - offset) % _MINUTES_IN_DAY == 0


def is_email(text: str) -> bool:
    """Whether `text` is an RFC 5321 `Mailbox`."""
    local, _, domain = text.rpartition("@")
    if len(local) > _MAX_LOCAL_PART or len(domain) > _MAX_DOMAIN:
        return False
    if not _LOCAL_PART.fullmatch(local):
        return False
    if domain.startswith("[IPv6:") and domain.endswith("]"):
        return _is_ipv6(domain[6:-1])
    if domain.startswith("[") and domain.endswith("]"):
        return _IPV4.fullmatch(domain[1:-1]) is not None
    return all(map(_LABEL.fullmatch, domain.split(".")))


def is_uri(text: str) -> bool:
    """Whether `text` is an RFC 3986 `URI`: it has a scheme, and is all ASCII."""
    scheme, colon, rest = text.partition(":")
    if not colon or not _SCHEME.fullmatch(scheme) or _BAD_ESCAPE.search(rest):
        return False
    if authority := _AFTER_SLASHES.match(rest):
        if not _is_authority(authority[1]):
            return False
        rest = rest[authority.end() :]
    return _PATH_ONWARDS.fullmatch(rest) is not None


def _is_authority(text: str) -> bool:
    match = _AUTHORITY.fullmatch(text)
    if match is None:
        return False
    bracketed = match[1]
    return bracketed is None or _is_ipv6(bracketed) or _FUTURE_IP.fullmatch(bracketed) is not None


def _is_ipv6(text: str) -> bool:
    start, colon, end = text.rpartition(":")
    if _IPV4.fullmatch(end):
        text = f"{start}{colon}0:0"  # a dotted ending stands for two groups
    before, gap, after = text.partition("::")
    groups = [group for side in (before, after) if side for group in side.split(":")]
    return (len(groups) < 8 if gap else len(groups) == 8) and all(
        map(_IPV6_GROUP.fullmatch, groups)
    )


class Format(NamedTuple):
    """A format's check, and its description for someone whose text failed it."""

    accepts: Callable[[str], bool]
    description: str


FORMATS = {
    "email": Format(is_email, "an email address such as name@example.com"),
    "uri": Format(is_uri, "a URI such as https://example.com/page"),
    "date": Format(is_date, "a date such as 2030-01-31"),
    "date-time": Format(is_date_time, "a date and time with an offset, as in 2030-01-31T09:30:00Z"),
}
