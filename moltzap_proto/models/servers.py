"""Says what to do when a model's server refuses a request: wait, ask for less, or give up."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from ..codec import excerpt
from ..errors import ModelError, TokenBudgetError
from .text_tools import without_tools

_FIRST_PAUSE = 0.5  # seconds
_MAX_PAUSE = 30.0
_MAX_WORDS = 500
_HOPELESS = (401, 402, 403, 404)  # the key, the account or the model's name is wrong
# How servers name each option that we may add, when they complain of it.
_MENTIONS = {
    "temperature": "temperature",
    "response_format": "response.?format|schema|grammar|structured",
    "tools": "tool|function",
}
_TOO_LONG = re.compile(
    r"HTTP 413|HTTP (?:400|422|500).*(?:context.(?:size|length|window)|too long|token count)", re.I
)


def is_too_long(error: Exception) -> bool:
    """Whether a prompt did not fit. Only the text is read, since a recorded error has no more."""
    return bool(_TOO_LONG.search(str(error)))


def is_hopeless(error: Exception) -> bool:
    """Whether every other turn would meet this error too, so that the agent should stop."""
    refused = isinstance(error, ModelError) and error.status in _HOPELESS
    return refused or isinstance(error, TokenBudgetError)


def status_within(body: bytes) -> int:
    """The real status of a 200. A gateway that has sent its headers can only put it in the body."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        match msgspec.json.decode(body):
            case {"error": {"code": int(code)}} if 400 <= code < 600:
                return code
    return 200


class ServerRefusal(Struct, frozen=True):
    """An HTTP error from a model's server. The `headers` have names in lower case."""

    status: int
    headers: Mapping[str, str]
    body: str

    def error(self, note: str = "") -> ModelError:
        """The error for the owner, with the server's own words."""
        words = excerpt(self._words(), _MAX_WORDS)
        message = f"the model's server answered HTTP {self.status}: {words}{note}"
        return ModelError(message, self.status)

    def pause(self, retries: int, now: float) -> float | None:
        """Seconds to wait after so many retries, or None if waiting would not help."""
        if self.status not in (408, 429) and (self.status < 500 or self.status == 501):
            return None
        asked = self._asked_pause(now)
        return _doubling_pause(retries) if asked is None else asked

    def unsupported(self, optional: Collection[str]) -> str | None:
        """Which of the `optional` request options to do without in the next try, if any.

        Some servers give no reason for refusing a response format, so that is the last suspect.
        """
        invalid = self.status in (400, 422)
        if not invalid and self.status not in (404, 500, 501):
            return None
        if is_too_long(self.error()):
            return None
        words = self._words()
        named = (name for name in optional if re.search(_MENTIONS[name], words, re.IGNORECASE))
        return next(named, "response_format" if invalid and "response_format" in optional else None)

    def _words(self) -> str:
        """The message in a JSON error, wherever this server puts it, or else the whole body."""
        try:
            found: Any = msgspec.json.decode(self.body)
        except (msgspec.DecodeError, RecursionError):
            return self.body.strip()
        if isinstance(found, list) and found:
            found = found[0]
        for key in ("error", "detail", "message"):
            if isinstance(found, dict):
                found = found.get(key) or found
        return found if isinstance(found, str) else self.body.strip()

    def _asked_pause(self, now: float) -> float | None:
        """`Retry-After` holds seconds or a date."""
        value = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value):
            return float(value)
        from email.utils import mktime_tz, parsedate_tz  # It is slow to import.

        try:
            date = parsedate_tz(value)
            return max(0.0, mktime_tz(date) - now) if date else None
        except (ValueError, OverflowError):
            return None


class DroppedConnection(Struct, frozen=True):
    """A server took the connection, but ended it before its response was whole."""

    cause: str

    def error(self, note: str = "") -> ModelError:
        advice = "if it always does, check its base URL"
        return ModelError(f"the model's server hung up ({self.cause}){note}; {advice}")

    def pause(self, retries: int, now: float) -> float:
        return _doubling_pause(retries)


def _doubling_pause(retries: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(retries, 16), _MAX_PAUSE)


class Retries:
    """The tries at one call of a model. `request` is what the next try sends.

    An option that the owner has `chosen` is never dropped. There are at most `limit` pauses, which
    together last no longer than `timeout` seconds.
    """

    def __init__(
        self, request: Mapping[str, Any], chosen: Collection[str], limit: int, timeout: float
    ) -> None:
        self.request = request
        self._chosen = chosen
        self._limit = limit
        self._timeout = timeout
        self._pauses = 0
        self._waited = 0.0

    def drop_option(self, refusal: ServerRefusal) -> str | None:
        """Do without the option of ours that the server refused, if any, and give its name."""
        ours = [name for name in _MENTIONS if name in self.request and name not in self._chosen]
        name = refusal.unsupported(ours)
        if name == "tools":
            self.request = without_tools(self.request)
        elif name:
            self.request = {key: value for key, value in self.request.items() if key != name}
        return name

    def pause(self, refusal: ServerRefusal | DroppedConnection, now: float) -> float:
        """The seconds to wait before the next try. Raises `ModelError` if there is to be none."""
        pause = refusal.pause(self._pauses, now)
        if pause is None or self._pauses >= self._limit:
            raise refusal.error()
        if self._waited + pause > self._timeout:
            raise refusal.error(f"; another {pause:.0f} s of waiting would pass the timeout")
        self._pauses += 1
        self._waited += pause
        return pause
