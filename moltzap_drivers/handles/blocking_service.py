# Generated from moltzap_drivers/handles/service.py by `make twins`. Do not edit.
"""The handle that `open_endpoint` gives, with what only an endpoint in this process can do."""

from collections.abc import Callable
from typing import Any

from moltzap_proto import (
    Checkpoints,
    Context,
    ContextOptions,
    calls,
)

from ..io.observers import Handler, Observers, Topic
from ..stores.key_values import KeyValueStore
from .blocking_endpoint import DEFAULT_CONTEXT, HarnessEndpoint


class MoltZapService(HarnessEndpoint):
    """An endpoint whose core runs in this process."""

    def __init__(
        self,
        call: Callable[[Any], Any],
        name: str,
        *,
        agent_id: str,
        observers: Observers,
        checkpoints: KeyValueStore,
    ) -> None:
        super().__init__(call, name)
        self.own_agent_id = agent_id
        self._observers = observers
        self._checkpoints = checkpoints

    @property
    def connected(self) -> bool:
        """Whether the link to the router is up."""
        return self._observers.connected

    def on(self, event: Topic, handler: Handler) -> None:
        """Call `handler` with each new `InboundDelivery`, `Notification` or `CloseInfo`.

        It consumes nothing. If it raises, that is logged and the other handlers still run.
        """
        if event == "message":
            self._observers.add(event, lambda delivery: handler(self._wrap(delivery)))
        else:
            self._observers.add(event, handler)

    def resolve(self, name: str) -> str:
        """The id of the agent of this name. Raises `ReadError` if there is none."""
        return self._request(calls.Resolve(name))

    def get_context(
        self, address: str, options: ContextOptions = DEFAULT_CONTEXT, *, peek: bool = False
    ) -> Context:
        """What is new in the other conversations. It then counts as seen here, unless `peek`."""
        program = Checkpoints(self.own_agent_id).context(address, options, peek=peek)
        return self._run(program, self._checkpoints)
