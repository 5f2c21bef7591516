"""Forgetting, when the owner asks for it: all at one address, or all that has grown old.

`sweep` says which rows go. This module says when, and then has the store erase them from its
files, where a deleted row would otherwise linger until something happened to overwrite it.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import structs

from .. import calls
from ..addresses import format_address
from ..collectives.collectives import Collectives
from ..contract import Commit
from ..durations import parse_duration
from ..errors import ReadError, StoreError
from ..firewall.firewall import Firewall
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..kernel.tables import Table
from ..limits import DAY
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import (
    CHECK_QUEUE,
    DELIVERIES,
    OPEN_REQUESTS,
    OPERATIONS,
    PARKED,
    QueuedEnding,
    QueuedPost,
)
from ..schema.forgetting import SWEEPING, Sweeping
from ..schema.keys import HELD_ITEMS, HeldItem
from ..values import Delivery, Forgotten, Multicast
from .reader import read_address
from .sender import PATIENCE
from .sweep import PAGE, Sweep

_SWEEPS = 10  # in the length of one retention, but at least one a day and at most one a second
_UNDER_WAY: list[Table[Any]] = [
    CHECK_QUEUE,
    HELD_ITEMS,
    DELIVERIES,
    PARKED,
    OPEN_REQUESTS,
    OPERATIONS,
]


class Forgetter:
    """Serves `forget` and `retain`, and sweeps the store now and then under a retention."""

    def __init__(
        self,
        mailbox: Mailbox,
        collectives: Collectives,
        firewall: Firewall,
        retain: str | float | None,
    ) -> None:
        self._box = mailbox
        self._new_sweep = partial(Sweep, mailbox, collectives, firewall, self._pause)
        self._age = _milliseconds(retain)
        self._state = Sweeping()
        self._sweep: Sweep | None = None  # only one runs at a time

    def start(self) -> Steps[None]:
        self._state = (yield from self._box.journal.get(SWEEPING, b"")) or Sweeping()
        self._box.kernel.spawn(self._follow_retention())

    @serves(calls.Forget)
    def forget(self, request: calls.Forget, call: HostCall) -> Steps[Forgotten]:
        box = self._box
        address = format_address(read_address(request.address, box.me), box.me)
        yield from box.rebuild.wait(box.kernel.now + PATIENCE)
        yield from box.kernel.until(lambda: not (self._sweep or self._must_wait), self)
        sweep = self._new_sweep(box.clock.time(), address=address)
        self._note(unerased=True)
        yield from self._run(sweep, resumes=False)
        yield from self._erase()
        return Forgotten(address, sweep.messages, (yield from self._count_kept(address)))

    @serves(calls.Retain)
    def retain(self, request: calls.Retain, call: HostCall) -> Steps[None]:
        was, self._age = self._age, _milliseconds(request.duration)
        if self._sweep and was and (self._age is None or self._age > was):
            self._sweep.spare_the_rest()
        yield from self._sweep_old(afresh=True)

    def _follow_retention(self) -> Steps[None]:
        """A failure to erase has been reported, and the next sweep or start tries again."""
        if self._state.unerased:
            with suppress(ReadError):
                yield from self._erase()
        while True:
            if self._age is None or self._sweep or self._must_wait:
                yield Wait(self)
            elif wait := self._seconds_to_wait(self._age):
                yield Wait(self, self._box.kernel.now + wait)
            else:
                with suppress(ReadError):
                    yield from self._sweep_old(afresh=False)

    @property
    def _must_wait(self) -> bool:
        """A rebuild reads old records again. Its end wakes every task."""
        return self._box.rebuild.active

    def _seconds_to_wait(self, age: int) -> float:
        interval = min(max(age / _SWEEPS, 1000), DAY * 1000)
        passed = self._box.clock.wall_time() - self._state.finished_at
        return min(interval - passed + 1, interval) / 1000 if abs(passed) < interval else 0

    def _sweep_old(self, *, afresh: bool) -> Steps[None]:
        """Without the router, only what was old when we last heard from it can go."""
        box = self._box
        if self._age:
            yield from box.uplink.catch_up(box.kernel.now + PATIENCE)
        yield from box.kernel.until(lambda: not self._sweep, self)
        if afresh:
            self._note(finished_at=0, stage=0, start=b"")
            box.kernel.wake(self)
        if self._age is None or self._must_wait or self._seconds_to_wait(self._age):
            return
        yield from self._run(self._new_sweep(box.clock.certain_time(), age=self._age), resumes=True)
        self._note(finished_at=box.clock.wall_time(), stage=0, start=b"")
        # An item that waited for long may have been the last copy of an old message.
        if self._state.unerased or self._state.acknowledged != self._acknowledged:
            yield from self._erase()

    def _run(self, sweep: Sweep, *, resumes: bool) -> Steps[None]:
        """Give every row to its rule. A sweep that `resumes` goes on where the last one stopped."""
        self._sweep = sweep
        first, start = (self._state.stage, self._state.start) if resumes else (0, b"")
        for stage, (table, rule) in list(enumerate(sweep.stages))[first:]:
            more = True
            while more:
                rows, more = yield from self._box.journal.scan(table, start, limit=PAGE)
                for key, row in rows:
                    yield from rule(key, row)
                    start = key + b"\0"
                if more:
                    if resumes:
                        self._note(stage=stage, start=start)
                    yield from self._pause()
            start = b""
        self._note(unerased=self._state.unerased or sweep.deleted)
        self._sweep = None
        self._box.kernel.wake(self)

    def _pause(self) -> Steps[None]:
        """Let other work in between two pages of a sweep."""
        assert self._sweep
        self._note(unerased=self._state.unerased or self._sweep.deleted)
        yield from self._box.kernel.sleep(0)
        yield from self._box.kernel.until(lambda: not self._must_wait, self)

    def _erase(self) -> Steps[None]:
        box, acknowledged = self._box, self._acknowledged
        box.journal.put(SWEEPING, b"", self._state)
        box.journal.sync()  # or a power cut could bring back what the owner was told is gone
        yield from box.journal.stored()
        try:
            yield Commit({}, False, erase=True)
        except StoreError as error:  # as on a full disk, which must not stop the agent as well
            detail = f"what was forgotten may still be in the store's files: {error.detail}"
            box.problems.report("not-erased", detail)
            raise ReadError("not-erased", detail) from None
        # Another sweep may have begun meanwhile, and what that has deleted is not erased yet.
        self._note(unerased=self._sweep is not None, acknowledged=acknowledged)

    @property
    def _acknowledged(self) -> int:
        inbox = self._box.inbox
        return inbox.next_position - len(inbox) - inbox.parked

    def _note(self, **changes: object) -> None:
        if (state := structs.replace(self._state, **changes)) != self._state:
            self._state = state
            self._box.journal.put(SWEEPING, b"", state)

    def _count_kept(self, address: str) -> Steps[int]:
        """How many messages, questions and results at an address are still under way."""
        kept: set[str] = set()
        for table in _UNDER_WAY:
            start, more = b"", True
            while more:
                rows, more = yield from self._box.journal.scan(table, start, limit=PAGE)
                for key, row in rows:
                    at, id = _subject(row)
                    if at == address:
                        kept.add(id)
                    start = key + b"\0"
                if more:
                    yield from self._box.kernel.sleep(0)
        return len(kept)


def _subject(row: Any) -> tuple[str, str]:
    """The address and the id of the message or the operation that a row is about."""
    if isinstance(row, HeldItem):
        row = row.entry
    if isinstance(row, Delivery | QueuedEnding):
        row = row.item
    if isinstance(row, QueuedPost | Multicast):
        return row.message.address, row.message.operation_id or row.message.post_id
    return row.to, row.id


def _milliseconds(retain: str | float | None) -> int | None:
    return None if retain is None else int(parse_duration("a retention", retain) * 1000)
