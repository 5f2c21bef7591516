"""A send's path: refused having sent nothing, or accepted whole into the outbox."""

import math
from functools import partial

from .. import codec
from ..addresses import agent_address, format_address, parse_address
from ..calls import Send
from ..collectives.collectives import Collectives
from ..errors import CollectiveError, MoltZapError, SendError, ServiceRpcError, StoreError
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..mailbox.mailbox import Mailbox
from ..mailbox.receipt import Receipt
from ..posts.body import Body
from ..posts.hashing import spell
from ..posts.identity import Card
from ..posts.post import Draft
from ..values import (
    CollectiveFailure,
    OperationFailed,
    SendInput,
    SendResult,
    TextPart,
    UnreachableMember,
)
from .intent import Intent, is_multicast, read_intent
from .keys import Keys, encode_key

PATIENCE = 5.0  # seconds that a send waits for the router, before and after it is accepted
_CLOCK_AGE = 60.0  # a deadline is set from a reading of the router's clock no older than this


class Sender:
    def __init__(self, mailbox: Mailbox, collectives: Collectives) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._keys = Keys(mailbox)

    def send(self, call: HostCall, request: Send) -> Steps[SendResult]:
        box = self._box
        try:
            receipt = yield from self.accept(call, request.input, request.idempotency_key)
        except (SendError, CollectiveError) as error:
            if request.failure_delivery != "inbound" or is_multicast(request.input):
                raise
            return self._deliver_refusal(request.input, error)
        pending = SendResult(receipt.to, True, receipt.post_id, receipt.operation_id)
        box.journal.after_commit(partial(setattr, call, "on_stop", lambda _: pending))
        until = box.kernel.now + PATIENCE
        while (stamp := (yield from self._stamp(receipt))) is None:
            if box.kernel.now >= until or box.uplink.stopped:
                return pending
            yield Wait(receipt.last_id, until, interruptible=True)
        late = receipt.late_after is not None and stamp > receipt.late_after
        return SendResult(receipt.to, False, receipt.post_id, receipt.operation_id, late or None)

    def accept(self, call: HostCall, input: SendInput, key: str | None) -> Steps[Receipt]:
        """Returns in the step that puts the send into the outbox, or finds that it was put."""
        box = self._box
        intent = read_intent(input, box.me)
        fingerprint = intent.fingerprint()
        stored_key = None if key is None else encode_key(key)
        receipt = (yield from self._keys.find(stored_key, fingerprint)) if stored_key else None
        if not receipt:
            cards = yield from self._prepare(intent)
            # While we waited, another call may have used the key.
            receipt = (yield from self._keys.find(stored_key, fingerprint)) if stored_key else None
        if not receipt:
            receipt = yield from self._enqueue(intent, cards)
            # An answer that names its request is safe to repeat as it is.
            needs_key = stored_key or not (intent.response and intent.response.id)
            key = key or self._keys.mint()
            if needs_key:
                yield from self._keys.remember(encode_key(key), fingerprint, receipt)
        box.uplink.hurry(box.kernel.now + PATIENCE)
        call.on_stop = partial(_in_doubt, key)
        box.journal.after_commit(partial(setattr, call, "on_stop", lambda error: error))
        return receipt

    def _stamp(self, receipt: Receipt) -> Steps[int | None]:
        if self._box.outbox.awaits(receipt.last_id):
            return None
        return (yield from self._box.conversations.stamp_of(receipt.last_post))

    def _prepare(self, intent: Intent) -> Steps[dict[str, Card]]:
        """Get what the send needs from the router: its members' cards, and the time."""
        box = self._box
        until = box.kernel.now + PATIENCE
        try:
            box.uplink.check()
            if intent.response:
                yield from box.uplink.measure_time(math.inf, until)
                cards = yield from box.contacts.known(intent.members)
            else:
                cards = yield from box.contacts.resolve(intent.members, until)
                _check_known(intent, cards)
            if intent.question:
                yield from box.uplink.measure_time(_CLOCK_AGE, until)
            box.uplink.check()
        except ServiceRpcError as error:
            if error.reason == "not-registered":
                raise SendError("not-registered", error.detail) from None
            if error.reason == "version-mismatch":
                raise SendError("version-mismatch", error.detail) from None
            raise SendError("network-unavailable", error.detail) from None
        return cards

    def _enqueue(self, intent: Intent, cards: dict[str, Card]) -> Steps[Receipt]:
        box, collectives = self._box, self._collectives
        to = format_address(intent.members, box.me)
        if intent.response:
            known = len(cards) == len(intent.members)
            place = (yield from box.conversations.among(cards)) if known else None
            return (yield from collectives.requests.answer(place, intent.response))
        if question := intent.question:
            kind = collectives.gathers if question.op == "gather" else collectives.all_gathers
            deadline_at = box.clock.time() + question.deadline * 1000
            return (yield from kind.start(to, cards, intent.text, question.form, deadline_at))
        box.outbox.check_room(1)
        conversation = yield from box.conversations.among(cards)
        body = codec.encode(Body([TextPart(intent.text)]))
        draft = Draft(conversation.id, conversation.window.head, list(cards.values()), body)
        return Receipt.of(to, draft, box.outbox.add(draft))

    def _deliver_refusal(self, input: SendInput, error: MoltZapError) -> SendResult:
        id = spell("col", self._box.kernel.entropy(32))
        try:
            to = format_address(parse_address(str(input.to), self._box.me), self._box.me)
        except SendError:
            to = codec.excerpt(str(input.to))[1:-1]
        self._collectives.operations.announce(OperationFailed(id, to, str(error)))
        return SendResult(to, False, operation_id=id)


def not_sent(error: MoltZapError) -> MoltZapError:
    """What a stop means for a send that had not been accepted."""
    return SendError("persistence-failed", str(error)) if isinstance(error, StoreError) else error


def _in_doubt(key: str | None, error: MoltZapError) -> MoltZapError:
    """What a stop means for a send that was on its way into the store."""
    if isinstance(error, StoreError) and error.reason == "full":
        return not_sent(error)
    detail = (
        f"{error}; it may have been kept, so repeat it with the idempotency key {codec.quote(key)}"
    )
    return SendError("outcome-unknown", detail, key)


def _check_known(intent: Intent, cards: dict[str, Card]) -> None:
    unknown = [agent_address(name) for name in intent.members if name not in cards]
    if unknown and intent.question:
        members = [UnreachableMember(member, "unknown-agent") for member in unknown]
        raise CollectiveError(None, CollectiveFailure("members-unreachable", members=members))
    if unknown:
        detail = f"the router knows no {', '.join(unknown)}; check the list of agents"
        raise SendError("unknown-agent", detail)
