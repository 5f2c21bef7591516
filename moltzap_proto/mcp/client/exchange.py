"""Getting a request to the daemon and its reply back, on as many connections as that takes."""

import math
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ...calls import BaseCall, ReadStatus
from ...codec import excerpt
from ...contract import Notice, Report
from ...errors import ClosedError, MoltZapError, WaitTimeoutError
from ...kernel.kernel import Kernel, Steps, Wait
from ...values import DaemonInfo, Problem
from .. import extension
from ..extension import ConnectError, TypedError
from ..protocol import Json
from .http import DaemonResponse, HttpClient, Target

PATIENCE = 15.0  # seconds that a call waits for a daemon that is gone
_ANSWER_TIME = 40.0  # a daemon that takes longer over a call that does not wait may be frozen
_GRACE = 5.0  # for the reply to a call whose own timeout has run out
_MAX_BACKOFF = 0.5
# A daemon that is gone for this long is reported as lost, and a runner may then start another. The
# pause is for whoever is restarting it already, whose daemon would find the profile taken by ours.
_LOST_AFTER = 3.0
_MAX_LOST_AFTER = 60.0
_SPARE = 32  # idle connections


class _ResponseError(Struct, frozen=True):
    """A JSON-RPC error from the daemon, which means that it did not understand the request."""

    message: str


class _ResponseResult(Struct, frozen=True):
    """The result of a request. A call's `value` stays encoded until its type is known."""

    value: Raw = Raw(b"null")
    error: TypedError | None = None
    capabilities: dict[str, Any] = {}


class _ResponseBody(Struct, frozen=True):
    """The body of a daemon's response."""

    result: _ResponseResult | None = None
    error: _ResponseError | None = None


class Exchange:
    """One call's way to the daemon.

    A call that `waits` is over at `until`, and may be abandoned. Any other is seen through.
    """

    def __init__(self, link: "DaemonLink", *, waits: bool, until: float | None = None) -> None:
        self.link = link
        self.waits = waits
        self.until = until
        self.id = ""
        self.connection: HttpClient | None = None
        self.in_doubt = False  # whether a daemon may have got it without answering

    @property
    def delivered(self) -> bool:
        return self.in_doubt or bool(self.connection and self.connection.connected)

    def remaining(self) -> float | None:
        return None if self.until is None else max(self.until - self.link.kernel.now, 0)

    def call(self, request: BaseCall[Any]) -> Steps[Any]:
        """One attempt, on `connection` if that is still there."""
        assert self.link.daemon
        name = request.wire_name
        assert name
        if request.revision > self.link.daemon.revision:
            raise self.link.incompatible(
                f"it is of an older version, which cannot serve this {name} call; upgrade it, and "
                "restart it with moltzap stop"
            )
        params = {
            "agentId": self.link.daemon.agent_id,
            "name": name,
            "arguments": msgspec.to_builtins(request),
            "understands": extension.REVISION,
        }
        result = yield from self.request(extension.CALL, params)
        if result.error is None:
            return self.link.decode(result.value, extension.reply_type(name))
        error = result.error.rebuild()
        if isinstance(error, ClosedError):
            self.in_doubt = True
            raise ConnectError("transport-failed", f"the daemon at {self.link.target} has stopped")
        raise error

    def request(self, method: str, params: Json) -> Steps[_ResponseResult]:
        link, kernel = self.link, self.link.kernel
        if self.connection is None or self.connection.ended:
            self.connection = link.take()
        self.id, connection = kernel.entropy(12).hex(), self.connection
        connection.post(self.id, method, params)
        if self.until is not None:
            limit: float | None = max(self.until, kernel.now) + _GRACE
        else:
            limit = None if self.waits else kernel.now + _ANSWER_TIME
        while connection.outcome is None:
            if limit is None or kernel.now < limit:
                yield Wait(connection, limit, self.waits)
            elif self.until is None and (yield from link.responds()):
                limit = kernel.now + _ANSWER_TIME  # it may be waiting for a slow link to its router
            elif connection.outcome is None:
                connection.abort("it does not answer")
        if isinstance(connection.outcome, ConnectError):
            self.in_doubt |= connection.connected
            raise connection.outcome
        link.found()
        return link.read(connection.outcome)

    def recover(self, error: ConnectError, since: float, patience: float = PATIENCE) -> Steps[None]:
        """Pause before another attempt, or raise. The daemon has been out of reach `since`."""
        link, now = self.link, self.link.kernel.now
        if error.reason != "transport-failed":
            raise error
        link.missed()
        if now >= since + patience:
            raise error
        # Even a wait of no time gets a second try, in case its spare connection had just died.
        if self.until is not None and now >= self.until + (_GRACE if now == since else 0):
            raise WaitTimeoutError(f"timed out: {error.detail}")
        if now > since + 1 and not link.reported:
            link.reported = True
            link.kernel.emit(Report(Problem(error.reason, error.detail)))
        pause = min(max(now - since, 0.01), _MAX_BACKOFF, max(self.remaining() or math.inf, 0.01))
        yield Wait(None, now + pause, self.waits)

    def release(self) -> None:
        """The call has ended, so the connection can carry another."""
        if self.connection:
            self.link.give_back(self.connection)
            self.connection = None

    def abandon(self) -> None:
        if self.connection:
            self.connection.abort("cancelled")


class DaemonLink:
    """What all the calls to one daemon share: who it is, and a pool of idle connections to it."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self.kernel = kernel
        self.target = target
        self.daemon: DaemonInfo | None = None
        self.reported = False
        self._spare: list[HttpClient] = []
        self._lost_after = _LOST_AFTER
        self._lost_timer: int | None = None

    def missed(self) -> None:
        """The daemon was not there. The timer outlasts a call, so that short calls count too."""
        if self._lost_timer is None:
            self._lost_timer = self.kernel.timers.set(
                self.kernel.now + self._lost_after, self._lost
            )

    def found(self) -> None:
        self.kernel.timers.cancel(self._lost_timer)
        self.reported, self._lost_timer, self._lost_after = False, None, _LOST_AFTER

    def _lost(self) -> None:
        # The pause grows, because a daemon that cannot start should not be tried without rest.
        self._lost_timer, self._lost_after = None, min(self._lost_after * 2, _MAX_LOST_AFTER)
        self.kernel.emit(Notice("daemon-lost"))

    def take(self) -> HttpClient:
        while self._spare:
            if not (connection := self._spare.pop()).ended:
                connection.on_free = lambda _: None
                return connection
        return HttpClient(self.kernel, self.target, lambda _: None)

    def give_back(self, connection: HttpClient) -> None:
        if connection.busy:
            connection.on_free = self.give_back
        elif len(self._spare) >= _SPARE:
            connection.abort("not needed")
        elif not connection.ended:
            self._spare.append(connection)

    def notify(self, method: str, params: Json, connection: HttpClient | None = None) -> None:
        connection = connection or self.take()
        if not connection.ended:
            connection.post(None, method, params)
            self.give_back(connection)

    def responds(self) -> Steps[bool]:
        """Whether the daemon promptly answers a call that needs no router."""
        exchange = Exchange(self, waits=False, until=self.kernel.now)
        try:
            yield from exchange.call(ReadStatus())
        except MoltZapError:
            return False
        finally:
            exchange.release()
        return True

    def attach(self) -> Steps[DaemonInfo]:
        exchange = Exchange(self, waits=False, until=self.kernel.now + _GRACE)
        result = yield from exchange.request("server/discover", {})
        exchange.release()
        try:
            offered = result.capabilities["extensions"][extension.ID]
            version = offered["version"]
        except (KeyError, TypeError):
            raise self.incompatible("it is some other MCP server") from None
        if version != extension.VERSION:
            raise self.incompatible("it is of another version; restart it, or upgrade")
        daemon: DaemonInfo = self.decode(msgspec.json.encode(offered), DaemonInfo)
        self.daemon = daemon
        return daemon

    def read(self, response: DaemonResponse) -> _ResponseResult:
        if response.status in (401, 403):
            detail = f"{self.target} refused the token; pass the daemonToken of its profile"
            raise ConnectError("unauthorized", detail)
        if response.status in (408, 503):
            raise ConnectError("transport-failed", f"{self.target} answered {response.status}")
        reply: _ResponseBody = self.decode(response.body, _ResponseBody)
        if reply.error:
            raise self.incompatible(f"it says {excerpt(reply.error.message, 200)}")
        if reply.result is None:
            raise ConnectError("decode-failed", f"{self.target} does not answer in JSON-RPC")
        return reply.result

    def decode(self, data: bytes | Raw, shape: Any) -> Any:
        """No depth limit here: a peer's deepest content lies deeper still inside a reply."""
        try:
            return msgspec.json.decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            detail = f"the reply of {self.target} cannot be read: {excerpt(str(error))}"
            raise ConnectError("decode-failed", detail) from None

    def incompatible(self, why: str) -> ConnectError:
        return ConnectError("incompatible-daemon", f"{self.target} cannot be used: {why}")
