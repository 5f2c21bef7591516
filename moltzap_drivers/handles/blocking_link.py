# Generated from moltzap_drivers/handles/link.py by `make twins`. Do not edit.
"""The handle of the bare link: JSON-RPC to a router, with no store and no reconnecting."""

from collections.abc import Callable
from typing import Any, Self

from moltzap_proto import ClosedError, NotConnectedError, Notification, calls

Caller = Callable[[Any], Any]


class Notifications:
    """The router's notifications until `close`. A lost link raises `NotConnectedError`."""

    def __init__(self, client: "BareLink") -> None:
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


class BareLink:
    """The methods of `MoltZapAgentClient`.

    `start` runs a `LinkMachine`, unless one is running, and gives a way to call it. `stop` ends it.
    """

    def __init__(
        self,
        start: Callable[[], Caller],
        stop: Callable[[], None],
    ) -> None:
        self.notifications = Notifications(self)
        self._start = start
        self._stop = stop
        self._call_machine: Caller | None = None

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
        self._call_machine = self._start()
        self._call(calls.Dial())

    def call(self, method: str, params: Any = None, timeout: float | None = 30) -> Any:
        """The router's result. After a refusal the router ends the connection."""
        return self._call(calls.Rpc(method, {} if params is None else params, timeout=timeout))

    def close(self) -> None:
        """Hang up. `on_disconnect` is not called for this."""
        self._stop()

    def _call(self, request: object) -> Any:
        if self._call_machine is None:
            raise NotConnectedError("not-connected", "call connect() first")
        try:
            return self._call_machine(request)
        except ClosedError:
            raise NotConnectedError("closed", "the client has been closed") from None
