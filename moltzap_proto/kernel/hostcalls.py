"""Keeping track of the host's calls, so that each gets exactly one reply unless it is cancelled.

A call can end in three ways: its task finishes, the host cancels it, or the machine stops. A
cancellation can also cross the reply on its way out, and then the host never sees what the call
took for it. The code that serves a call says what each ending needs on its `HostCall`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..contract import Reply
from ..errors import MisuseError, MoltZapError, StoreError
from .bounded import BoundedMap
from .kernel import Kernel, Steps, Task

_UNDOABLE = 1024  # replies that a Cancel may still overtake


def misuse(detail: str) -> Steps[None]:
    """The steps of a call that the host should not have made: it fails, and no other does."""
    yield from ()
    raise MisuseError(detail)


class HostCall:
    """One call in progress, with the hooks that its handler sets for each way that it can end."""

    __slots__ = ("id", "on_cancel", "on_reply", "on_stop", "task")

    def __init__(self, id: int) -> None:
        self.id = id
        self.task: Task | None = None
        # Gives back what the call took, also if the reply was already on its way.
        self.on_cancel: Callable[[], object] | None = None
        self.on_reply: Callable[[], object] | None = None
        # Turns the error that stopped the machine into this call's own error or value.
        self.on_stop: Callable[[MoltZapError], object] = lambda error: error


class HostCalls:
    """A machine's calls in progress. Each runs as a task, whose outcome becomes a `Reply`."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._open: dict[int, HostCall] = {}
        self._undo: BoundedMap[int, Callable[[], object]] = BoundedMap(_UNDOABLE)
        self._stopped_by: MoltZapError | None = None
        # Decides when a finished call's reply may leave.
        self.hold: Callable[[Callable[[], None]], None] = lambda release: release()

    def start(self, call: HostCall, steps: Steps[Any]) -> None:
        if call.id in self._open:
            raise ValueError(f"call {call.id} is already in progress")
        self._open[call.id] = call
        if self._stopped_by:
            self.stop(self._stopped_by)
        else:
            call.task = self._kernel.spawn(self._serve(call, steps))

    def cancel(self, id: int) -> None:
        call = self._open.pop(id, None)
        if call and call.task:
            self._kernel.cancel(call.task)
            self._kernel.spawn(self._give_back(call))  # after the step that it may be in
        elif undo := self._undo.pop(id):
            undo()

    def stop(self, error: MoltZapError) -> None:
        """End every open call, and every later one."""
        self._stopped_by = error
        for call in list(self._open.values()):
            outcome = call.on_stop(error)
            if isinstance(outcome, MoltZapError) and outcome is not error:
                outcome.__cause__ = error
            self._reply(call, outcome)

    def _serve(self, call: HostCall, steps: Steps[Any]) -> Steps[None]:
        try:
            outcome = yield from steps
        except StoreError:
            raise
        except MoltZapError as error:
            outcome = error.with_traceback(None)
        self.hold(partial(self._reply, call, outcome))

    def _give_back(self, call: HostCall) -> Steps[None]:
        yield from ()
        if call.on_cancel:
            call.on_cancel()

    def _reply(self, call: HostCall, outcome: object) -> None:
        if self._open.pop(call.id, None) is None:
            return
        if isinstance(outcome, MoltZapError):
            self._kernel.emit(Reply(call.id, error=outcome))
        else:
            self._kernel.emit(Reply(call.id, outcome))
        if call.on_cancel:
            self._undo.put(call.id, call.on_cancel)
        if call.on_reply:
            call.on_reply()
