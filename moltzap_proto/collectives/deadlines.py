"""Noticing that a deadline has passed, and asking the router to make that final."""

from collections import deque
from collections.abc import Callable

from ..kernel.agenda import Agenda
from ..kernel.kernel import Steps, Wait
from ..kernel.tables import damaged
from ..mailbox.mailbox import Mailbox
from .base import BaseOperation
from .gather import Gather
from .operations import Operations

PATIENCE = 10  # seconds without the router before a gather ends with what it holds
_BATCH = 64


class Deadlines:
    """The tasks that wake each operation when its time has come.

    They rest during a rebuild, since the rest of the log may show how an operation ended.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        operations: Operations,
        find: Callable[[str], Steps[BaseOperation | None]],
    ) -> None:
        self._box = mailbox
        self._agendas = operations.agendas
        self._find = find

    def start(self) -> None:
        for agenda in self._agendas.values():
            self._box.kernel.spawn(self.settle(agenda))
        # Only a gather can end without the router, because nobody else must agree with its result.
        self._box.kernel.spawn(self.give_up(self._agendas["gather"]))

    def settle(self, agenda: Agenda[str]) -> Steps[None]:
        """Our clock only says when to ask. What ends an operation is the time a sync promises."""
        box = self._box
        while True:
            yield from self._until_due(agenda)
            box.uplink.hurry(box.kernel.now + PATIENCE)
            time = yield from box.uplink.sync_some_day()
            yield from self._end_due(agenda, time, _due)

    def give_up(self, agenda: Agenda[str]) -> Steps[None]:
        """End the gathers that are overdue while the router stays silent.

        Seconds count as they pass, so that a pause of ours is not held against the router. Nor
        is a slow link: bytes count as a word, and a dial that is being answered may finish.
        """
        box = self._box
        while True:
            yield from self._until_due(agenda)
            silent: deque[int] = deque()  # the time at each second without a word from the router
            heard = box.uplink.heard
            while (yield from agenda.due(box.clock.time(), 1)):
                if heard != box.uplink.heard:
                    heard = box.uplink.heard
                    silent.clear()
                silent.append(box.clock.time())
                if len(silent) > PATIENCE // 2:
                    box.uplink.redial_if_overdue()
                while len(silent) > PATIENCE and not box.uplink.answering:
                    yield from self._end_due(agenda, silent.popleft(), _offline)
                box.uplink.hurry(box.kernel.now + 1)
                yield from box.kernel.sleep(1)

    def _until_due(self, agenda: Agenda[str]) -> Steps[None]:
        clock, rebuild = self._box.clock, self._box.rebuild
        while rebuild.active or not (yield from agenda.due(clock.time(), 1)):
            yield Wait(rebuild) if rebuild.active else Wait(clock, clock.when(agenda.earliest))

    def _end_due(
        self, agenda: Agenda[str], time: int, end: Callable[[BaseOperation, int], Steps[None]]
    ) -> Steps[None]:
        while not self._box.rebuild.active and (ids := (yield from agenda.due(time, _BATCH))):
            for id in ids:
                operation = yield from self._find(id)
                if not operation:
                    raise damaged(f"operation {id} is due but missing")
                yield from end(operation, time)
            yield from self._box.kernel.sleep(0)


def _due(operation: BaseOperation, time: int) -> Steps[None]:
    return operation.on_due(time)


def _offline(operation: BaseOperation, time: int) -> Steps[None]:
    assert isinstance(operation, Gather)
    return operation.finish(time, "offline")
