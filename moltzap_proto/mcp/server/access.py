"""Deciding which HTTP requests the daemon lets in, before any of their body is read."""

import hmac
import re
from collections.abc import Mapping

from ...contract import Entropy
from ...kernel.bounded import BoundedMap
from ...limits import MAX_MESSAGE, describe_size
from ..protocol import PATH

_LOOPBACK = r"(?:127\.0\.0\.1|localhost|\[::1\])(?::[0-9]{1,5})?"
_HOST = re.compile(_LOOPBACK, re.IGNORECASE)
_ORIGIN = re.compile(f"https?://{_LOOPBACK}", re.IGNORECASE)
_JSON_RANGES = ("application/json", "application/*", "*/*")


class HttpError(Exception):
    """A request is refused with this HTTP status."""

    def __init__(self, status: int, detail: str, *headers: tuple[str, str]) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        self.headers = headers


def too_large() -> HttpError:
    return HttpError(413, f"a request is at most {describe_size(MAX_MESSAGE)}")


class AccessCheck:
    """The checks on a request's head: its token, its session, and that no web page sent it.

    The daemon listens on loopback, which any page in the owner's browser can reach. The checks on
    Host and Origin keep such pages out. A session id carries a signature of ours, so sessions need
    no memory and outlive a restart.
    """

    def __init__(self, token: str | None, session_key: bytes, entropy: Entropy) -> None:
        self._token = token
        self._session_key = session_key
        self._entropy = entropy
        self._ended: BoundedMap[str, bool] = BoundedMap(1024)

    def check_source(self, headers: Mapping[str, str]) -> None:
        """What even a request that needs no token must pass."""
        if not _HOST.fullmatch(headers.get("host", "")):
            raise HttpError(421, "the Host header must be 127.0.0.1 or localhost")
        if "origin" in headers and not _ORIGIN.fullmatch(headers["origin"]):
            raise HttpError(403, "pages from other origins may not use this daemon")

    def check(self, method: str, target: str, headers: Mapping[str, str]) -> None:
        if target.partition("?")[0].removesuffix("/") != PATH:
            raise HttpError(404, f"this is a MoltZap daemon, and it serves MCP at {PATH}")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if self._token is not None and not (
            scheme.lower() == "bearer" and same_secret(token.strip(), self._token)
        ):
            detail = "send the profile's daemonToken in the header Authorization: Bearer TOKEN"
            raise HttpError(401, detail, ("WWW-Authenticate", 'Bearer realm="moltzapd"'))
        session = headers.get("mcp-session-id")
        if method != "POST" and not (method == "DELETE" and session):
            raise HttpError(405, "send each message in a POST", ("Allow", "POST"))
        if session and (
            not same_secret(session, self._seal(session[:32])) or self._ended.get(session)
        ):
            raise HttpError(404, "this session is unknown or has ended; initialize again")
        if method == "POST":
            self._check_body(headers)

    def open_session(self) -> str:
        return self._seal(self._entropy(16).hex())

    def end_session(self, session: str) -> None:
        self._ended.put(session, True)

    def _check_body(self, headers: Mapping[str, str]) -> None:
        if _media_types(headers.get("content-type", "")) != ["application/json"]:
            raise HttpError(400, "the Content-Type must be application/json")
        if not any(kind in _JSON_RANGES for kind in _media_types(headers.get("accept", "*/*"))):
            raise HttpError(406, "the Accept header must allow application/json")
        if int(headers.get("content-length", 0)) > MAX_MESSAGE:
            raise too_large()

    def _seal(self, nonce: str) -> str:
        return nonce + hmac.digest(self._session_key, nonce.encode(), "sha256")[:8].hex()


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _media_types(header: str) -> list[str]:
    return [entry.partition(";")[0].strip().lower() for entry in header.split(",")]
