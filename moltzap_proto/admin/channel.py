"""The bytes of the operator's channel, by which `moltzap admin` reaches a running router.

A connection carries one call and its reply, each as one line of JSON. The channel's port is on
loopback, where any local user or web page can reach it, so what keeps them out is a pair of secrets
in a file that only the router's user can read. The caller shows one. The router shows the other, so
that a program which has taken a dead router's port cannot claim that a call has been carried out.
"""

import hmac
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from ..errors import MoltZapError, ReasonedError
from ..limits import MIB
from .base import AdminCall, AdminError

MAX_RESPONSE = 8 * MIB  # far more than a router sends, but another program may have its port
_NOTHING = Raw(b"null")


class Secrets(NamedTuple):
    """What each end shows. A router has new ones each time that it starts."""

    caller: bytes
    router: bytes


class Request(Struct, frozen=True):
    """A call, by the name of its class."""

    secret: bytes
    call: str
    arguments: Raw


class Response(Struct, frozen=True):
    """A call's value, or the reason and the detail of its error."""

    secret: bytes
    value: Raw = _NOTHING
    error: tuple[str, str] | None = None


def write_request(secrets: Secrets, call: AdminCall[Any]) -> bytes:
    return _line(Request(secrets.caller, type(call).__name__, Raw(msgspec.json.encode(call))))


def read_request(secrets: Secrets, line: bytes) -> Request | None:
    """The request in a line, or None unless it comes from someone who has the secret."""
    try:
        request = msgspec.json.decode(line, type=Request)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return request if hmac.compare_digest(request.secret, secrets.caller) else None


def write_response(secrets: Secrets, outcome: object) -> bytes:
    if isinstance(outcome, ReasonedError):
        return _line(Response(secrets.router, error=(outcome.reason, outcome.detail)))
    if isinstance(outcome, MoltZapError):
        return _line(Response(secrets.router, error=("refused", str(outcome))))
    return _line(Response(secrets.router, Raw(msgspec.json.encode(outcome))))


def read_response(secrets: Secrets, call: AdminCall[Any], line: bytes) -> Any:
    """The call's value. Raises its error, or that the answer was not the router's."""
    try:
        response = msgspec.json.decode(line, type=Response)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        response = None
    if response is None or not hmac.compare_digest(response.secret, secrets.router):
        detail = "the router did not answer, and may have stopped; see its log, and try again"
        raise AdminError("outcome-unknown", detail)
    if response.error:
        raise AdminError(*response.error)
    try:
        return msgspec.json.decode(response.value, type=call.reply_type())
    except msgspec.DecodeError:
        raise other_version() from None


def other_version() -> AdminError:
    detail = "the running router is of another version; use the moltzap command that started it"
    return AdminError("version-mismatch", detail)


def _line(message: Struct) -> bytes:
    return msgspec.json.encode(message) + b"\n"
