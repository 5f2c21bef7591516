"""Noting when each agent was last connected, for the operator's list.

A note costs no commit of its own: it waits for the sequencer's next transaction. So a crash can
lose the latest, and an agent that stays connected is then listed with the time at which it came.
"""

from collections.abc import Callable, Mapping

from ..kernel.kernel import Kernel, Steps
from ..schema.router import VISITS, Visit
from .sequencer import Sequencer

RENEW_EVERY = 300.0


class Visits:
    """Keeps the table of visits."""

    def __init__(self, kernel: Kernel, sequencer: Sequencer, time: Callable[[], int]) -> None:
        self._kernel = kernel
        self._sequencer = sequencer
        self._time = time
        self._connected: dict[str, int] = {}  # each agent's link version

    def note(self, name: str, version: int) -> None:
        key = VISITS.prefix + name.encode()
        self._sequencer.notes[key] = VISITS.encode(Visit(self._time(), version))

    def begin(self, name: str, version: int) -> None:
        self._connected[name] = version

    def end(self, name: str) -> None:
        self.note(name, self._connected.pop(name))

    def last(self, name: str, found: Mapping[bytes, bytes]) -> Visit | None:
        """An agent's last visit, given its row in `VISITS` if the store has one."""
        if name in self._connected:
            return Visit(self._time(), self._connected[name])
        key = VISITS.prefix + name.encode()
        row = self._sequencer.notes.get(key) or found.get(key)
        return VISITS.decode(row) if row else None

    def keep_renewing(self) -> Steps[None]:
        """For a shared store, whose operator cannot ask each router who is connected to it."""
        while True:
            yield from self._kernel.sleep(RENEW_EVERY)
            for name, version in self._connected.items():
                self.note(name, version)

    def save(self) -> None:
        """For a lone router that is stopping, and so has no next transaction."""
        if self._sequencer.notes and not self._sequencer.trouble():
            self._sequencer.touch()
