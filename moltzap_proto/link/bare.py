"""A bare link, for a host that wants to make an agent's JSON-RPC calls and read its feed itself.

It speaks link version 1 only. The host sees the router's replies as they are, so a later version
would change what its calls return. Nor could we state capabilities for a feed that the host reads.
"""

from collections import deque
from functools import partial

from .. import calls, codec
from ..contract import Entropy, Notice
from ..errors import NotConnectedError, RpcTimeoutError, ServiceRpcError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..kernel.machine import Machine
from ..limits import MAX_MESSAGE, MIB
from ..posts.identity import Identity
from ..urls import parse_url
from ..values import Notification
from .client import Client
from .dialect import FIRST_RELEASE
from .messages import Challenge, Envelope, Hello, Time
from .websocket import HEARTBEAT, CloseInfo

_MAX_UNREAD = 8 * MIB


class LinkMachine(Machine):
    """Serves `calls.Dial`, `calls.Rpc` and `calls.NextNotification`. It never dials by itself."""

    def __init__(
        self,
        *,
        name: str,
        secret: bytes,
        server_url: str,
        router_id: str | None,
        entropy: Entropy,
        proxy: str | None = None,
    ) -> None:
        super().__init__(entropy)
        self._identity = Identity(name, secret)
        self._url = parse_url(server_url, proxy)
        self._router_id = router_id
        self._client: Client | None = None
        self._online = False
        self._error: ServiceRpcError = NotConnectedError("not-connected", "call connect() first")
        self._unread: deque[tuple[Notification, int]] = deque()
        self._unread_size = 0

    def on_challenge(self, challenge: Challenge, version: int) -> None:
        assert self._client
        client, name = self._client, self._identity.name

        def greeted(outcome: Time | ServiceRpcError) -> None:
            if isinstance(outcome, ServiceRpcError):
                client.close(outcome)
            else:
                self._online = True
                self._kernel.wake(self)

        hello = Hello(version, name, self._identity.sign(challenge.statement(name)))
        client.call("hello", hello, Time, greeted)

    def on_notification(self, envelope: Envelope) -> None:
        notification = Notification(envelope.method or "", codec.decode_as(envelope.params, object))
        self._unread.append((notification, len(envelope.params) + 64))
        self._count(self._unread[-1][1])

    def on_lost(self, error: ServiceRpcError, info: CloseInfo) -> None:
        if self._online:
            self._kernel.emit(Notice("disconnect", info))
        self._client, self._online, self._error = None, False, error
        self._kernel.wake(self)

    @serves(calls.Dial)
    def _dial(self, request: calls.Dial, call: HostCall) -> Steps[None]:
        if self._client is None:
            self._client = Client(
                self._kernel, self, self._url, self._router_id, HEARTBEAT, FIRST_RELEASE.versions
            )
        yield from self._kernel.until(lambda: self._online or not self._client, self)
        if not self._online:
            raise self._error

    @serves(calls.Rpc)
    def _rpc(self, request: calls.Rpc, call: HostCall) -> Steps[object]:
        if not (self._client and self._online):
            raise NotConnectedError(self._error.reason, self._error.detail)
        try:
            params = codec.admit(request.params, MAX_MESSAGE)
        except codec.CodecError as error:
            raise ServiceRpcError("invalid-params", str(error)) from None
        outcomes: list[object] = []

        def replied(outcome: object) -> None:
            outcomes.append(outcome)
            self._kernel.wake(replied)

        self._client.call(request.method, params, object, replied)
        until = self._kernel.after(request.timeout)
        if not (yield from self._kernel.until(lambda: outcomes, replied, until)):
            detail = f"the router at {self._url} did not reply in {request.timeout:g} s"
            raise RpcTimeoutError("timeout", detail)
        if isinstance(outcomes[0], ServiceRpcError):
            raise outcomes[0]
        return outcomes[0]

    @serves(calls.NextNotification)
    def _next(self, request: calls.NextNotification, call: HostCall) -> Steps[Notification]:
        while not self._unread:
            if not self._client:
                raise NotConnectedError(self._error.reason, self._error.detail)
            yield Wait(self, interruptible=True)
        entry = self._unread.popleft()
        self._count(-entry[1])
        call.on_cancel = partial(self._give_back, entry)
        return entry[0]

    def _give_back(self, entry: tuple[Notification, int]) -> None:
        self._unread.appendleft(entry)
        self._count(entry[1])

    def _count(self, change: int) -> None:
        self._unread_size += change
        self._kernel.wake(self)
        if self._client and self._online:
            self._client.socket.pause(self._unread_size > _MAX_UNREAD)

    def _hang_up(self) -> None:
        if self._client:
            self._online = False  # the host knows of its own close
            self._client.close()
