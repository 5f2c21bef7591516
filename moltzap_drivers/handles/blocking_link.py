"""The bare link to a router, without an event loop."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from moltzap_proto import CloseInfo, NotConnectedError, Notification, calls

from ..assembly.endpoint import link_machine, trusting
from ..io.deferred import Deferred, deferring
from ..io.on_selector import running
from ..profiles.profile import Profile


class Notifications:
    """The router's notifications until `close`. A lost link raises `NotConnectedError`."""

    def __init__(self, client: "MoltZapAgentClient") -> None:
        self._client = client

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Notification:
        try:
            notification: Notification = self._client._call(calls.NextNotification())
        except NotConnectedError as error:
            if error.reason == "closed":
                raise StopIteration from None
            raise
        return notification


class MoltZapAgentClient:
    """JSON-RPC to a router as the agent whose profile is `agent_key`: no store, no reconnecting.

    Connecting replaces the link of that agent's endpoint, if one is running.
    """

    def __init__(
        self,
        server_url: str,
        agent_key: Profile,
        on_disconnect: Callable[[CloseInfo], object] | None = None,
    ) -> None:
        self.notifications = Notifications(self)
        self._server_url = server_url
        self._profile = agent_key
        self._on_disconnect = on_disconnect
        self._open = ExitStack()
        self._link: Deferred | None = None
        self._why_not = "not-connected", "call connect() first"

    def __enter__(self) -> Self:
        try:
            self.connect()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> None:
        """Dial and prove the key. It can be called again after a disconnect or a `close`."""
        if self._link is None:
            tls = trusting(self._profile.ca_file)
            machine = link_machine(self._server_url, self._profile)
            reactor = self._open.enter_context(running(machine))
            reactor.runner.tls = tls
            self._link = self._open.enter_context(deferring(reactor))
            if self._on_disconnect:
                self._link.observers.add("disconnect", self._on_disconnect)
        self._call(calls.Dial())

    def call(self, method: str, params: Any = None, timeout: float | None = 30) -> Any:
        """The router's result. After a refusal the router ends the connection."""
        return self._call(calls.Rpc(method, {} if params is None else params, timeout=timeout))

    def close(self) -> None:
        """Hang up. `on_disconnect` is not called for this."""
        self._link, self._why_not = None, ("closed", "the client has been closed")
        self._open.close()

    def _call(self, request: object) -> Any:
        if self._link is None:
            raise NotConnectedError(*self._why_not)
        return self._link.call(request)
