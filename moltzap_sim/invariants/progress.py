"""Checks that a live link makes progress, and that waits end when they should.

`converges` only asks that all is well in the end. That misses a stall that some later event
happens to end, such as a post that waits for the next send to wake its outbox. So these checkers
time things as they go, whenever `Conditions` says that an agent has no excuse.
"""

import math

from msgspec import Struct

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.errors import WaitTimeoutError
from moltzap_proto.link.websocket import GOING_AWAY
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import (
    BOOKMARK,
    DELIVERIES,
    OUTBOX_COUNTS,
    Bookmark,
    OutboxCounts,
)

from ..router_log import Entry, rows_of
from ..world.happenings import Crashed, Happening, Started, Stored
from .checker import Checker, Facts

_FIRST_READ = 2.0  # seconds for which it may fetch waiting mail, however short its own wait
_SEND_PATIENCE = 5  # seconds that a send waits for its record
_OFFLINE_AFTER = 9  # seconds past the deadline; the 10 of the protocol are counted in whole ones
_ROUNDING = 1e-6
_DIALS_A_SECOND = 4  # on average, beside those that a host's calls bring forward
# The faults that leave an endpoint's idea of the router's time as good as it is without any.
_TIMELY = {"crash", "power-cut", "clean-stop", "reset", "partition", "fragment", "dishonest-member"}


class Backlog:
    """What one agent has yet to fetch and to send, and when either last moved."""

    def __init__(self) -> None:
        self.position = 0
        self.unsent = 0
        self.waiting_since = math.inf


class Progress(Checker):
    """Checks that work moves on a live link, and that neither end gives up on such a link."""

    needs_one_key = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._backlogs: dict[str, Backlog] = {}
        self._checked_at = 0.0
        self._spare_dials: dict[str, float] = {}  # how many it has earned and not made, at most
        self._dials: dict[str, tuple[int, float]] = {}  # how many it had made, and when
        # For each open link, how long the end of a router that has gone may still be on its way.
        self._ending_until: dict[str, float] = {}

    def on_entry(self, entry: Entry) -> None:
        for name in entry.members:
            backlog = self._backlogs.setdefault(name, Backlog())
            backlog.waiting_since = min(backlog.waiting_since, self.facts.world.now)

    def on_happening(self, name: str, happening: Happening) -> None:
        world = self.facts.world
        if world.now > self._checked_at + 0.5:
            self._checked_at = world.now
            self.at_end()
        if type(happening) is Crashed and any(name == each.name for each in world.routers):
            for agent in self._ending_until:  # what it had sent arrives first, however slowly
                self._ending_until[agent] = world.now + self.facts.conditions.lag(agent)
        if name not in world.secrets:
            return
        self._check_dials(name, type(happening) in (proto.Call, Started, proto.Notice))
        if type(happening) is Stored or type(happening) is Started:
            self._measure(name)
        elif type(happening) is proto.Notice and happening.topic == "connect":
            self._ending_until[name] = -math.inf
        elif type(happening) is proto.Notice and happening.topic == "disconnect":
            live = self._ending_until.pop(name, -math.inf) < world.now
            calm = self.facts.conditions.calm_since(name) <= world.now
            if live and calm and happening.value.code != GOING_AWAY:
                self.fail("progress", f"{name}'s live link was dropped: {happening.value.reason}")

    def at_end(self) -> None:
        conditions, now = self.facts.conditions, self.facts.world.now
        for name, backlog in self._backlogs.items():
            if backlog.waiting_since < now - 1 and name not in self.facts.liars:
                waited = now - max(backlog.waiting_since, conditions.calm_since(name))
                if waited > conditions.lag(name):
                    self.fail("progress", f"{name}'s live link has moved nothing in {waited:.1f} s")

    def _check_dials(self, name: str, earns_one: bool) -> None:
        """An endpoint backs off, so that a router that comes back is not met by a storm."""
        world = self.facts.world
        dials, (before, at) = world.link(name).dials, self._dials.get(name, (0, 0.0))
        spare = self._spare_dials.get(name, 50) + earns_one + (world.now - at) * _DIALS_A_SECOND
        if dials - before > spare:
            self.fail("backs-off", f"{name} has dialled {dials - before} times since {at:.1f} s")
        self._spare_dials[name], self._dials[name] = (
            min(spare - dials + before, 50),
            (dials, world.now),
        )

    def _measure(self, name: str) -> None:
        world, backlog = self.facts.world, self._backlogs.setdefault(name, Backlog())
        rows = world.host(name).disk.rows
        position = read(rows, BOOKMARK, b"", Bookmark()).position
        unsent = read(rows, OUTBOX_COUNTS, b"", OutboxCounts()).waiting
        if not unsent and position >= len(self.log.feeds.get(name, ())):
            backlog.waiting_since = math.inf
        elif position != backlog.position or unsent < backlog.unsent:
            backlog.waiting_since = world.now
        else:
            backlog.waiting_since = min(backlog.waiting_since, world.now)
        backlog.position, backlog.unsent = position, unsent


class Begun(Struct, frozen=True):
    """When a call was made: by the world's time, and by its own computer's clock."""

    now: float
    reading: float


class Timing(Checker):
    """Checks that no wait ends early, and that none ends late unless a fault excuses it."""

    needs_one_key = True
    hears = (proto.Call, proto.Notice, proto.Stopped, Crashed, Stored)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._begun: dict[tuple[str, int], Begun] = {}
        self._stored: set[str] = set()  # tokens
        self._first_try: dict[tuple[str, str | None], int] = {}  # at answering each request
        self._hasty: dict[str, str] = {}  # only a machine that is stopping may do this

    def on_happening(self, name: str, happening: Happening) -> None:
        world = self.facts.world
        match happening:
            case proto.Call():
                self._begun[name, happening.id] = Begun(world.now, world.host(name).clock.read())
                if response := getattr(
                    getattr(happening.request, "input", None), "collective_response", None
                ):
                    self._first_try.setdefault(
                        (name, getattr(response, "id", None)), self.log.time()
                    )
            case Stored() if name in world.secrets:
                for delivery in rows_of(DELIVERIES, happening.changes):
                    self._check_fresh(name, delivery)
            case proto.Stopped() | Crashed():
                self._hasty.pop(name, None)
            case proto.Notice(topic="delivery", value=proto.Delivery(item=item)):
                if isinstance(item, proto.CollectiveResult) and not self.facts.clocks_wrong:
                    self._check_ending(name, item)

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        world, request, begun = self.facts.world, call.request, self._begun.pop((name, call.id))
        waited, least, most = world.host(name).clock.read() - begun.reading, 0.0, math.inf
        if isinstance(reply.error, WaitTimeoutError):
            least = most = request.timeout or 0
        elif isinstance(request, calls.ReadInbox) and not (reply.error or reply.value.items):
            least = most = request.wait
            if self.facts.conditions.is_slow(name):
                most = max(most, _FIRST_READ)
        elif isinstance(request, calls.Send) and not world.policies.get(name):
            most = self.facts.conditions.lag(name)
            gave_up = request.wait and getattr(reply.value, "pending", False)
            if gave_up and waited < _SEND_PATIENCE - _ROUNDING:
                self._hasty[name] = f"{name}'s send gave up on its record after {waited:.3f} s"
        elif getattr(request, "timeout", None) is not None:
            most = request.timeout
        if isinstance(reply.value, proto.SendResult) and request.input.collective_response:
            self._check_answer(name, reply.value.operation_id)
        what = f"{name}'s {request!r:.100} ended after {waited:.3f} s"
        if waited < least - _ROUNDING and not self.facts.clocks_wrong:
            self.fail("on-time", f"{what}, which is early")
        if waited > max(most, 0) + 0.5 and self.facts.conditions.calm_since(name) <= begun.now:
            self.fail("on-time", f"{what}, which is late")

    def at_rest(self) -> None:
        for name, detail in self._hasty.items():
            if name not in self.facts.liars:
                self.fail("on-time", detail)

    def _check_fresh(self, name: str, delivery: proto.Delivery) -> None:
        item, token = delivery.item, delivery.delivery_token
        if isinstance(item, proto.CollectiveRequest) and token not in self._stored:
            self._stored.add(token)
            if self._is_past(item.deadline_at, self.log.time()):
                self.fail("expired-not-shown", f"{name} was given {item.id} after its deadline")

    def _check_answer(self, name: str, id: str | None) -> None:
        """An answer that is accepted must have been tried in time, at least once."""
        question = self.oracle.put_to(name, id or "")
        tries = [
            self._first_try[key] for key in [(name, id), (name, None)] if key in self._first_try
        ]
        if question and tries and self._is_past(question.terms.deadline_at, min(tries)):
            self.fail("on-time", f"{name} could answer {id} well after its deadline")

    def _is_past(self, deadline: int, time: int) -> bool:
        plain = self.facts.faults <= _TIMELY and not self.facts.world.router_options
        return plain and time > deadline + 200 and not any(self.facts.world.policies.values())

    def _check_ending(self, name: str, item: proto.CollectiveResult) -> None:
        """A requester ends its operation as soon as the log lets it, and gives up no sooner."""
        world, conditions = self.facts.world, self.facts.conditions
        questions = self.oracle.operations.get(item.id)
        if not questions or questions[0].entry.author != name or world.policies[name]:
            return
        due = questions[0].terms.deadline_at
        if item.closed_by == "settled":
            due = max(answer.stamp for each in questions for answer in self.oracle.counted(each))
        late = (self.log.time() - max(due, questions[-1].entry.stamp)) / 1000
        overdue = (self.log.time() - due) / 1000
        calm = conditions.calm_since(name) <= world.now - overdue
        if item.closed_by == "offline" and (calm or overdue < _OFFLINE_AFTER):
            self.fail("on-time", f"{name} gave up on the router {overdue:.1f} s past the deadline")
        elif calm and late > conditions.lag(name) and not conditions.is_narrow(name):
            self.fail("on-time", f"{name} ended {item.id} {late:.1f} s after it could have")
