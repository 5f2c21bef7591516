"""The agent's side of one connection to a router.

It checks the router's challenge, agrees on a link version, matches replies to calls, and gives up
on a router that stays silent. It never dials again: whoever owns it decides that.

Its timers count from the last progress, never from the start of a dial or a call. A reply may queue
behind minutes of feed on a slow link, and hanging up would only throw away what has arrived.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from .. import codec
from ..errors import NotConnectedError, RpcTimeoutError, ServiceRpcError
from ..kernel.kernel import Kernel
from ..urls import ServerUrl
from . import messages
from .handshake import MARKER_GAP, ClientSocket
from .messages import Challenge, Envelope
from .websocket import FAILED, NORMAL, REFUSED, REPLACED, SLOWEST_RATE, CloseInfo

T = TypeVar("T")

DIAL_TIMEOUT = 10.0  # for each step of a dial, and twice that for connecting with TLS
CALL_TIMEOUT = 30.0
ROUND_TRIP = 5.0  # on the worst link that must still work: 2 s each way, and a little to spare
_TLS_ROUND_TRIPS = 3  # the runner reports nothing until TCP's handshake and TLS's are both over
ROUTER_FAILING = "router-failing"  # the router is in reach, but its store does not work


class Owner(Protocol):
    """What a `Client` reports to. `on_lost` comes exactly once, however the connection ends."""

    def on_challenge(self, challenge: Challenge, version: int) -> None: ...
    def on_notification(self, envelope: Envelope) -> None: ...
    def on_lost(self, error: ServiceRpcError, info: CloseInfo) -> None: ...


class Client:
    """Dials as soon as it is made. With a `router_id`, it answers no other router."""

    def __init__(
        self,
        kernel: Kernel,
        owner: Owner,
        url: ServerUrl,
        router_id: str | None,
        heartbeat: float | None,
        versions: tuple[int, ...],
    ) -> None:
        self._kernel = kernel
        self._owner = owner
        self._url = url
        self._router_id = router_id
        self._versions = versions
        self._challenged = False
        self._last_id = 0
        self._pending: dict[object, tuple[type[Any], Callable[[Any], None], int]] = {}
        self._error: ServiceRpcError | None = None
        self._called_at = kernel.now  # when we last went from no pending call to one
        self._timer: int | None = kernel.timers.set(kernel.now + DIAL_TIMEOUT, self._check_progress)
        self.socket = ClientSocket(kernel, self, heartbeat, url)

    @property
    def overdue_at(self) -> float:
        """When even the worst link should have shown more progress, if we are waiting for any.

        That is much sooner than the timeouts. It is for those who have somebody waiting on them.
        """
        if self._url.tls and not self.socket.connected:
            return self._waiting_since + _TLS_ROUND_TRIPS * ROUND_TRIP
        unanswered = sum(size for _, _, size in self._pending.values())
        return self._waiting_since + ROUND_TRIP + min(unanswered, MARKER_GAP) / SLOWEST_RATE

    @property
    def _waiting_since(self) -> float:
        return max(self._called_at, self.socket.progress_at)

    def call(
        self,
        method: str,
        params: object,
        shape: type[T],
        then: Callable[[T | ServiceRpcError], None],
    ) -> None:
        """`then` gets the result or the refusal, or the error that ended the connection."""
        if not self._pending:
            self._called_at = self._kernel.now
        if self._timer is None:
            self._timer = self._kernel.timers.set(
                self._kernel.now + CALL_TIMEOUT, self._check_progress
            )
        self._last_id += 1
        request = messages.request(self._last_id, method, params)
        self._pending[self._last_id] = (shape, then, len(request))
        self.socket.send(request)

    def close(self, error: ServiceRpcError | None = None) -> None:
        self._error = self._error or error
        self.socket.close(REFUSED if error else NORMAL, error.reason if error else "closed")

    def on_open(self) -> None:
        pass  # the router speaks first

    def on_drained(self) -> None:
        pass  # callers bound what they have in flight

    def on_message(self, data: bytes) -> None:
        try:
            envelope = messages.decode_envelope(data)
            if envelope.method is None:
                self._on_reply(envelope)
            elif self._challenged:
                self._owner.on_notification(envelope)
            else:
                self._on_challenge(codec.decode_as(envelope.params, Challenge))
        except codec.CodecError as error:
            detail = f"the router at {self._url} sent a malformed message: {error}"
            self.close(NotConnectedError("protocol-error", detail))

    def on_close(self, info: CloseInfo) -> None:
        self._kernel.timers.cancel(self._timer)
        if info.code == REPLACED:
            detail = (
                "another process has connected to the router as this agent, perhaps from a copy of "
                "its profile; end that one, and restart this program"
            )
            self._error = NotConnectedError("replaced", detail)
        elif info.code == FAILED:
            detail = (
                f"the router at {self._url} is in reach but cannot serve ({info.reason}); tell its "
                "operator. Accepted posts are kept here, and go out when it has been mended"
            )
            self._error = NotConnectedError(ROUTER_FAILING, detail)
        detail = f"no connection to the router at {self._url} ({info.reason}); {self._hint(info)}"
        error = self._error or NotConnectedError("network-unavailable", detail)
        self._owner.on_lost(error, info)
        pending, self._pending = self._pending, {}
        for _, then, _ in pending.values():
            then(error)

    def _hint(self, info: CloseInfo) -> str:
        if self.socket.tunnel:
            return f"{self._url.proxy} gave no tunnel; check HTTPS_PROXY, or add to NO_PROXY"
        if "certificate" in info.reason.lower():
            return _certificate_hint(info.reason.lower())
        if self._challenged or "refused" in info.reason.lower():
            return "is it running?"
        return f"is it running? Does it need {'ws' if self._url.tls else 'wss'}://?"

    def _on_challenge(self, challenge: Challenge) -> None:
        self._challenged = True
        self._kernel.timers.cancel(self._timer)
        self._timer = None
        shared = [version for version in self._versions if version in challenge.versions]
        if self._router_id not in (None, challenge.router_id):
            detail = (
                f"the router at {self._url} is {challenge.router_id}, but this agent registered "
                f"with {self._router_id}; start that router on its own store, or use a new profile"
            )
            self.close(NotConnectedError("router-changed", detail))
        elif not shared:
            detail = (
                f"the router speaks protocol versions {challenge.versions} and this agent "
                f"{list(self._versions)}; upgrade the older of the two"
            )
            self.close(NotConnectedError("version-mismatch", detail))
        else:
            self._owner.on_challenge(challenge, max(shared))

    def _on_reply(self, envelope: Envelope) -> None:
        if envelope.id not in self._pending:
            said = envelope.error.message if envelope.error else "a reply to no call"
            raise codec.CodecError(codec.excerpt(said, 200))
        shape, then, _ = self._pending[envelope.id]
        if error := envelope.error:
            outcome = ServiceRpcError(error.data.reason, codec.excerpt(error.message, 300)[1:-1])
        else:
            outcome = codec.decode_as(envelope.result, shape)
        del self._pending[envelope.id]
        then(outcome)

    def _check_progress(self) -> None:
        self._timer = None
        if self._challenged and not self._pending:
            return
        timeout = CALL_TIMEOUT if self._challenged else DIAL_TIMEOUT
        if self._url.tls and not self.socket.connected:
            timeout *= 2
        if (due := self._waiting_since + timeout) > self._kernel.now:
            self._timer = self._kernel.timers.set(due, self._check_progress)
        elif self._challenged:
            detail = f"the router at {self._url} did not reply in {timeout:g} s"
            self.close(RpcTimeoutError("timeout", detail))
        else:
            self.socket.abort(f"no answer in {timeout:g} s")


def _certificate_hint(reason: str) -> str:
    """What to do about a refused certificate, going by OpenSSL's words for why."""
    if "mismatch" in reason:
        return "use a host name that its certificate lists"
    if "expired" in reason or "not yet valid" in reason:
        return "its operator must renew the certificate, unless this computer's clock is wrong"
    if "issuer" in reason or "self" in reason:  # OpenSSL has spelt self-signed in two ways.
        return "no trusted authority signed it; register with the --ca-file of the one that did"
    return "its operator must mend the certificate"
