"""One sweep through an endpoint's store, which deletes what is to be forgotten.

`forget` sweeps for one address and a retention for one age, by the same rules. Each table that can
hold what was said, or that grows with the traffic, has a rule here. The rules run in the order of
`Sweep.stages`, in which a row goes before the rows that it depends on.

Nothing that is still under way is touched: the inbox, the outbox, the firewall's queue, open
operations and open requests. Those hold their own copies of what they need.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from ..addresses import agent_address, format_address, parse_address
from ..collectives import rules
from ..collectives.collectives import Collectives
from ..errors import SendError
from ..firewall.decisions import check_id
from ..firewall.firewall import Firewall
from ..kernel.kernel import Steps
from ..kernel.tables import END, Table, number
from ..limits import DAY
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import format_id
from ..posts.identity import Fault
from ..posts.post import Role, parse_post
from ..posts.record import Record
from ..schema import endpoint as tables
from ..schema.endpoint import Membership, QueuedEnding, QueuedPost, Request, RequestState
from ..schema.forgetting import FIRST_MET
from ..schema.healing import ERAS
from ..values import CollectiveResult, Decision, Delivery, Message, OperationFailed
from .keys import KEPT

# How long an id outlasts its post's words, at least. It is longer than any operation or any
# idempotency key can last, so nothing that is still under way can miss one.
IDS_KEPT = 35 * DAY * 1000
assert max(KEPT, rules.MAX_LEAD + rules.CLOSE_GRACE) < IDS_KEPT

FORGOTTEN = "its result has been forgotten, as this agent's owner asked"
PAGE = 256

Rule: TypeAlias = Callable[[bytes, Any], Steps[None]]  # takes a row's key and the row


class Sweep:
    """The rules for forgetting all at one `address`, or else all that is older than `age`.

    `now` and `age` are in milliseconds. Whoever runs the `stages` gives the sweep a `pause`, which
    it calls whenever it has done a page of work.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        collectives: Collectives,
        firewall: Firewall,
        pause: Callable[[], Steps[None]],
        now: int,
        *,
        address: str | None = None,
        age: int = 0,
    ) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._traces = mailbox.conversations.traces
        self._requests = collectives.requests
        self._firewall = firewall
        self._withheld = firewall.incoming.withheld
        self._pause = pause
        self._now = now
        self._address = address
        self._words_before = now - age
        self._ids_before = 0 if address else now - max(age, IDS_KEPT)
        self._since_pause = 0  # rows
        self.messages = 0  # how many it has deleted, from the history or withheld
        self.deleted = False  # whether it has deleted anything that may hold words

    @property
    def stages(self) -> list[tuple[Table[Any], Rule]]:
        return [
            (tables.WITHHELD_ENTRIES, self._withheld_entry),
            (tables.ENDINGS, self._ending),
            (tables.REQUESTS, self._request),
            (tables.DECISIONS, self._decision),
            (tables.UNCONFIRMED_MESSAGES, self._unconfirmed_message),
            (tables.OWN_QUESTIONS, self._own_question),
            (tables.REJECTIONS, self._rejection),
            (tables.MEMBERS, self._conversation),
        ]

    def spare_the_rest(self) -> None:
        """Take nothing more for its age. The sweep still tidies up after what it has taken."""
        self._words_before = self._ids_before = 0

    def _takes(self, address: str, time: int) -> bool:
        """Whether something at this address, and of this time, is to be forgotten."""
        return address == self._address if self._address else time < self._words_before

    def _withheld_entry(self, key: bytes, entry: QueuedPost | QueuedEnding) -> Steps[None]:
        if isinstance(entry, QueuedPost):  # a question goes with its request
            if not entry.request and self._takes(entry.message.address, entry.message.sent_at):
                self._delete(tables.WITHHELD_ENTRIES, key)
                yield from self._withheld.forget(check_id(entry.message.post_id))
                self.messages += 1
        elif not (yield from self._journal.get(tables.ENDINGS, key)):  # else it goes with that
            time = yield from self._ended_at(entry.item)
            if self._takes(entry.item.to, time):
                self._journal.delete(tables.PROGRESS, key)
                self._journal.delete(FIRST_MET, tables.ENDINGS.prefix + key)
                yield from self._forget_answers(entry.item)

    def _ending(self, key: bytes, ending: Delivery) -> Steps[None]:
        """A failure stands in for a result at first, so that asking for it again does not hang."""
        item = ending.item
        assert isinstance(item, CollectiveResult | OperationFailed)
        time = yield from self._ended_at(item)
        if _is_forgotten(ending):
            if time < self._ids_before:
                self._delete_dated(tables.ENDINGS, key)
        elif (
            self._takes(item.to, time)
            and not (yield from self._box.inbox.holds(ending.delivery_token))
            and not (yield from self._firewall.incoming.lanes.holds(item.to, item.id))
        ):
            failure = OperationFailed(item.id, item.to, FORGOTTEN)
            self._journal.put(tables.ENDINGS, key, Delivery(ending.delivery_token, failure))
            self._journal.put(FIRST_MET, tables.ENDINGS.prefix + key, min(time, self._now))
            yield from self._forget_answers(item)

    def _forget_answers(self, item: CollectiveResult | OperationFailed) -> Steps[None]:
        """Delete what the firewall has kept of an operation's result."""
        self._delete(tables.WITHHELD_ENTRIES, item.id.encode())
        with suppress(SendError):
            for name in parse_address(item.to, self._box.me):
                yield from self._withheld.forget(check_id(item.id, agent_address(name)))

    def _request(self, key: bytes, request: Request) -> Steps[None]:
        """Its id stays for a while, so that its requester cannot use that again."""
        id, deadline = key.decode(), request.terms.deadline_at
        time = min(deadline, (yield from self._first_met(tables.REQUESTS, key)))
        if request.state is RequestState.FORGOTTEN:
            if time < self._ids_before:
                self._delete_dated(tables.REQUESTS, key)
                self._journal.delete(tables.REQUEST_IDS, request.post)
            return
        members = yield from self._journal.require(tables.MEMBERS, request.conversation)
        if not self._takes(format_address(members.names, self._box.me), time):
            return
        post = format_id("pst", request.post).encode()
        if request.admitted:
            waits = request.state is RequestState.OPEN and self._now <= deadline
        else:
            waits = not (yield from self._journal.get(tables.WITHHELD_ENTRIES, post))
        if waits or (yield from self._has_result_to_come(key)):
            return
        self._requests.forget(id, request)
        self.messages += not request.admitted
        self._delete(tables.WITHHELD_ENTRIES, post)
        for subject in ("request", "question"):
            yield from self._withheld.forget(check_id(id, subject))

    def _has_result_to_come(self, id: bytes) -> Steps[bool]:
        """Whether the firewall may yet need its decision on a question, to judge the result."""
        if (yield from self._journal.get(tables.PROGRESS, id)):
            return True
        ending = yield from self._journal.get(tables.ENDINGS, id)
        return ending is not None and not _is_forgotten(ending)

    def _decision(self, key: bytes, decision: Decision) -> Steps[None]:
        if not self._takes(decision.address, decision.time):
            return
        if decision.direction == "incoming":
            if decision.kind in ("question", "answer"):
                return  # it goes with its request or its result
            if decision.kind == "entry" and decision.released and not self._address:
                return  # or the entry would be withheld again
            if decision.refusal and not self._firewall.incoming.lanes.is_empty(decision.address):
                return  # its message may be in the queue, and would pass for want of a decision
        self.deleted = True
        yield from self._withheld.forget(decision.check_id)

    def _unconfirmed_message(self, key: bytes, row: tuple[int, Message]) -> Steps[None]:
        """One is left over if the policy was removed while its post was on its way."""
        yield from ()
        outbox, (position, message) = self._box.outbox, row
        if position <= outbox.added - len(outbox) and self._takes(message.address, message.sent_at):
            self._delete(tables.UNCONFIRMED_MESSAGES, key)

    def _own_question(self, key: bytes, id: str) -> Steps[None]:
        if not (yield from self._journal.get(tables.PROGRESS, id.encode())):
            self._journal.delete(tables.OWN_QUESTIONS, key)

    def _rejection(self, key: bytes, reason: str) -> Steps[None]:
        if (yield from self._first_met(tables.REJECTIONS, key)) < self._ids_before:
            self._delete_dated(tables.REJECTIONS, key)

    def _conversation(self, id: bytes, membership: Membership) -> Steps[None]:
        address = format_address(membership.names, self._box.me)
        if self._address not in (None, address):
            return
        messages = self.messages
        yield from self._oldest(tables.MESSAGES, id, address, self._message)
        if self.messages > messages:
            yield from self._late_messages(id)
        yield from self._oldest(tables.RECORDS, id, address, self._record)
        while self._ids_before > 0:
            eras = (yield from self._journal.get(ERAS, id)) or []
            if not (yield from self._traces.drop(id, eras, self._ids_before)):
                return
            yield from self._pause()

    def _oldest(self, table: Table[Any], id: bytes, address: str, rule: Rule) -> Steps[None]:
        """Apply a rule to a conversation's rows from the oldest on, until one is too young."""
        start, limit = id, 1  # most conversations have nothing to forget, which one row shows
        while True:
            rows, more = yield from self._journal.scan(table, start, id + END, limit=limit)
            for key, row in rows:
                if not self._takes(address, row.stamp if isinstance(row, Record) else row.sent_at):
                    more = False
                    break
                yield from rule(key, row)
                start = key + b"\0"
                self._since_pause += 1
            if self._since_pause >= PAGE or (more and limit == PAGE):
                self._since_pause = 0
                yield from self._pause()
            if not more:
                return
            limit = PAGE

    def _message(self, key: bytes, message: Message) -> Steps[None]:
        yield from ()
        self._delete(tables.MESSAGES, key)
        self._firewall.histories.forget(message.address)
        self.messages += 1

    def _late_messages(self, id: bytes) -> Steps[None]:
        start, more = id, True
        while more:
            rows, more = yield from self._journal.scan(
                tables.LATE_MESSAGES, start, id + END, limit=PAGE
            )
            for key, place in rows:
                start = key + b"\0"
                if not (yield from self._journal.get(tables.MESSAGES, id + number(place))):
                    self._journal.delete(tables.LATE_MESSAGES, key)
            if more:
                yield from self._pause()

    def _record(self, key: bytes, record: Record) -> Steps[None]:
        """A record goes too, although it is sealed, because the profile's key opens it."""
        if not (yield from self._is_needed(record)):
            self.deleted = True
            yield from self._traces.leave(key, record)

    def _is_needed(self, record: Record) -> Steps[bool]:
        """Whether it may be the only copy of an answer that counts, or of a post that waits."""
        try:
            post = parse_post(record.post)
        except Fault:
            return False
        if post.role is Role.ANSWER:
            operation = rules.all_gather_id(post.request).encode()
            return bool((yield from self._journal.get(tables.OPERATIONS, operation)))
        if post.author == self._box.me and len(self._box.resends):
            return bool((yield from self._journal.get(ERAS, record.conversation)))
        entry = yield from self._journal.get(tables.WITHHELD_ENTRIES, post.formatted_id.encode())
        return entry is not None

    def _ended_at(self, item: CollectiveResult | OperationFailed) -> Steps[int]:
        if isinstance(item, CollectiveResult):
            return item.closed_at
        return (yield from self._first_met(tables.ENDINGS, item.id.encode()))

    def _first_met(self, table: Table[Any], key: bytes) -> Steps[int]:
        """The time to go by for a row that has none: that of the first sweep to meet it."""
        time = yield from self._journal.get(FIRST_MET, table.prefix + key)
        if time is None:
            # The later of the two clocks, so that the row never seems older than it is.
            time = max(self._now, self._box.clock.time())
            if not self._address:
                self._journal.put(FIRST_MET, table.prefix + key, time)
        return time

    def _delete(self, table: Table[Any], key: bytes) -> None:
        self._journal.delete(table, key)
        self.deleted = True

    def _delete_dated(self, table: Table[Any], key: bytes) -> None:
        self._journal.delete(table, key)
        self._journal.delete(FIRST_MET, table.prefix + key)


def _is_forgotten(ending: Delivery) -> bool:
    return isinstance(ending.item, OperationFailed) and ending.item.error == FORGOTTEN
