"""Sending again the messages that stand in line after a restore; see `mailbox.resends`.

Nothing goes until the feed has caught up, because a copy of this profile may have sent some of them
already. They then go in order, a batch at a time. If one cannot go for now, as when a member has
yet to register again, it is parked with all that follow it to the same members, and tried later.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct, structs

from ..addresses import format_address
from ..errors import ServiceRpcError
from ..kernel.kernel import Steps
from ..kernel.tables import number
from ..link.messages import BATCH_SIZE, MAX_APPEND, Append, Appended
from ..mailbox.contacts import explain
from ..mailbox.mailbox import Mailbox
from ..mailbox.outbox import OnRejected
from ..posts.hashing import format_id
from ..posts.identity import Card, Fault
from ..posts.post import Draft, parse_post
from ..posts.resend import Original, enclose
from ..schema.endpoint import RECORDS
from ..schema.healing import RESENDS, Resend
from .interruption import open_own

FIRST_RETRY = 1.0  # seconds
LAST_RETRY = 60.0
_WAITING = "resend-waiting"

Members = tuple[str, ...]


class _Ready(Struct, frozen=True):
    """A message that is sealed anew."""

    key: bytes  # in `RESENDS`
    first: bytes
    members: Members
    encoded: bytes


class Resender:
    """The task that empties the line. `give_up` tells the host of a message that can never go."""

    def __init__(self, mailbox: Mailbox, give_up: OnRejected) -> None:
        self._box = mailbox
        self._give_up = give_up
        self._reported: dict[Members, str] = {}  # why each is parked, as `status` has been told
        # Each is given a conversation's cards before messages go there. It may wait.
        self.before_sending: list[Callable[[Sequence[Card]], Steps[None]]] = []

    def run(self) -> Steps[None]:
        line = self._box.resends
        while True:
            yield from self._box.kernel.until(lambda: len(line), line)
            self._reported = {}
            yield from self._work_through(line.round)
            if not len(line):
                self._box.problems.withdraw_all(_WAITING)

    def _work_through(self, round: int) -> Steps[None]:
        """Try again and again, until the line is empty or a break has begun another round."""
        box, line, pause = self._box, self._box.resends, FIRST_RETRY

        def over() -> bool:
            return not len(line) or line.round != round

        while not over():
            yield from box.uplink.sync_some_day()
            try:
                line.park((yield from self._send_all(round)))
            except _Interrupted:
                pause = FIRST_RETRY
            yield from box.kernel.until(over, line, box.kernel.now + pause)
            pause = min(2 * pause, LAST_RETRY)

    def _send_all(self, round: int) -> Steps[set[Members]]:
        """Offer the router the whole line, and give those members whose messages must wait."""
        box, session = self._box, self._box.uplink.session
        parked: set[Members] = set()
        prepared: set[Members] = set()
        start, more = b"", True

        def check() -> None:
            """After any wait: a new connection may have a new break ahead."""
            uplink = box.uplink
            if (round, session) != (box.resends.round, uplink.session) or not uplink.takes_posts:
                raise _Interrupted

        while more:
            check()
            rows, more = yield from box.journal.scan(RESENDS, start, limit=MAX_APPEND)
            batch: list[_Ready] = []
            strangers: Members | None = None
            for key, resend in rows:
                members = resend.members
                if members not in prepared:
                    strangers, more = members, True
                    break
                start = key + b"\0"
                if members not in parked and (
                    ready := (yield from self._seal(key, resend, parked))
                ):
                    batch.append(ready)
                if sum(len(each.encoded) for each in batch) > BATCH_SIZE:
                    more = True
                    break
            yield from self._append(batch, parked, check)
            if strangers:
                prepared.add(strangers)
                cards = yield from box.contacts.known(strangers)
                for prepare in self.before_sending:
                    yield from prepare(list(cards.values()))
        check()
        return parked

    def _seal(self, key: bytes, resend: Resend, parked: set[Members]) -> Steps[_Ready | None]:
        """Seal a message for the members' present keys, unless that was done before a restart."""
        box = self._box
        members = resend.members
        if resend.sealed and resend.sealed_in == box.resends.round:
            return _Ready(key, resend.first, members, resend.sealed)
        original = yield from self._original(resend)
        if original is None:
            yield from box.resends.remove(resend.first)
            id, to = format_id("pst", resend.first), format_address(members, box.me)
            detail = f"{id} to {to} is deleted or damaged here, and cannot be sent again"
            box.problems.report("resend-impossible", detail)
            return None
        cards = yield from box.contacts.known(members)
        peer, *others = (card for card in cards.values() if card.name != box.me)
        obstacle = None if others else (yield from box.contacts.obstacle(peer))
        if obstacle == "key-revoked":
            yield from box.resends.remove(resend.first)
            box.journal.sync()  # or a power cut could send what the host was told is dropped
            yield from self._give_up(original.post.encoded, obstacle)
            return None
        if obstacle:
            self._park(members, obstacle, parked, f". {explain(peer.name, obstacle)}")
            return None
        conversation = yield from box.conversations.among(cards)
        body = enclose(structs.replace(original, restore=box.marks.latest))
        readers = yield from box.contacts.readers(cards.values())
        draft = Draft(conversation.id, conversation.window.head, readers, body)
        sealed = box.outbox.seal(draft).encoded
        row = structs.replace(resend, sealed=sealed, sealed_in=box.resends.round)
        box.journal.put(RESENDS, key, row)
        box.journal.sync()  # a reader of the first release would show two such posts as two
        return _Ready(key, resend.first, members, sealed)

    def _original(self, resend: Resend) -> Steps[Original | None]:
        box = self._box
        with suppress(Fault):
            if resend.post:
                return open_own(box, parse_post(resend.post))
            record = yield from box.journal.get(RECORDS, resend.conversation + number(resend.place))
            return open_own(box, parse_post(record.post), record.stamp) if record else None
        return None

    def _append(
        self, batch: list[_Ready], parked: set[Members], check: Callable[[], None]
    ) -> Steps[None]:
        box, kernel = self._box, self._box.kernel
        outcomes: list[Appended | ServiceRpcError | None] = []

        def then(outcome: Appended | ServiceRpcError | None = None) -> None:
            outcomes.append(outcome)
            kernel.wake(then)

        yield from kernel.sleep(0)
        box.journal.after_commit(then)
        yield from kernel.until(lambda: outcomes, then)
        for each in list(batch):  # the feed may have brought one back before it was even stored
            if not (yield from box.resends.has(each.first)):
                batch.remove(each)
        check()
        if not batch:
            return
        posts = Append([each.encoded for each in batch], in_order=True)
        box.uplink.call("append", posts, Appended, then)
        yield from kernel.until(lambda: outcomes[1:], then)
        check()
        if not isinstance(reply := outcomes[1], Appended):
            raise _Interrupted
        reasons = {rejection.index: rejection.reason for rejection in reply.rejected}
        for index, each in enumerate(batch):
            if index in reasons and (resend := (yield from box.resends.find(each.first))):
                # By the next try the members' keys may have changed.
                box.journal.put(RESENDS, each.key, structs.replace(resend, sealed=None))
                self._park(each.members, reasons[index], parked)

    def _park(self, members: Members, reason: str, parked: set[Members], advice: str = "") -> None:
        if members not in parked and self._reported.get(members) != reason:
            self._reported[members] = reason
            to = format_address(members, self._box.me)
            detail = (
                f"messages to {to} could not be sent again ({reason}); they are kept and retried"
            )
            self._box.problems.report(_WAITING, f"{detail}, and later ones wait for them{advice}")
        parked.add(members)


class _Interrupted(Exception):
    """The connection has ended or another break has come, so the line must be begun again."""
