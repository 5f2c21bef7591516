"""Putting an MCP server in front of a machine's own calls."""

from functools import cached_property

from ...contract import Action, Call, Cancel
from ...kernel.machine import Machine
from .dispatch import Server


class Serving(Machine):
    """A machine that also answers MCP, by making calls on itself.

    A request thereby waits for commits, and is cancelled and stopped, like any other call.
    """

    @cached_property
    def _server(self) -> Server:
        return Server(
            lambda id, request: self._dispatch(Call(id, request)),
            lambda id: self._dispatch(Cancel(id)),
        )

    def take_actions(self) -> list[Action]:
        """The actions to perform, in order. Events handled since the last call share them."""
        follow_ups: list[Call] = []
        actions = self._server.answer(
            super().take_actions(), lambda id, request: follow_ups.append(Call(id, request))
        )
        for call in follow_ups:
            self.handle(call, self._kernel.now)
        return actions + self.take_actions() if follow_ups or self._kernel.unsent else actions
