"""Sending: from the host's call to the outbox, and the wait for the router to confirm it.

A send is either refused, having changed nothing, or accepted whole. Everything that can refuse it
comes first: the input, the members' cards and capabilities, and the firewall. Its posts then enter
the outbox in one step, and from there they go out whatever becomes of the call.
"""

import math
from collections.abc import Callable
from functools import partial

from msgspec import structs

from .. import calls, codec
from ..addresses import agent_address, format_address, join_addresses, parse_address
from ..collectives.base import Asking
from ..collectives.collectives import Collectives
from ..errors import CollectiveError, MoltZapError, SendError, ServiceRpcError, StoreError
from ..firewall import candidates
from ..firewall.attachments import attach
from ..firewall.outgoing import OutgoingFilter
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body
from ..posts.hashing import format_id
from ..posts.identity import Card
from ..posts.post import Draft
from ..schema.endpoint import REJECTIONS, Receipt
from ..values import (
    Candidate,
    CollectiveFailure,
    CollectiveResponse,
    Guidance,
    OperationFailed,
    SendInput,
    SendResult,
    UnreachableMember,
)
from .intent import Intent, Question, is_multicast, read_intent
from .keys import IdempotencyKeys, SendKey
from .recipients import check_keys, key_needs
from .replies import check_reply_to

PATIENCE = 5.0  # seconds that a send waits for the router, before and after it is accepted
# A send that comes before the link is up may wait this long for a connection that is only slow. A
# script that left any sooner would hang up in the middle of the dial, and so it would on every run.
_SLOW_DIAL = 30.0
_CLOCK_AGE = 60.0  # a deadline is set from a reading of the router's clock no older than this


class Sender:
    """Serves `calls.Send`, and accepts the questions of the calls that wait for a result."""

    def __init__(
        self,
        mailbox: Mailbox,
        collectives: Collectives,
        outgoing: OutgoingFilter,
        keys: IdempotencyKeys,
    ) -> None:
        self._box = mailbox
        self._collectives = collectives
        self._outgoing = outgoing
        self._keys = keys

    @serves(calls.Send)
    def send(self, request: calls.Send, call: HostCall) -> Steps[SendResult]:
        call.on_stop = not_sent
        return self._send(request, call)

    def _send(self, request: calls.Send, call: HostCall) -> Steps[SendResult]:
        box = self._box
        try:
            receipt = yield from self.accept(
                call, request.input, request.idempotency_key, request.guard_answers
            )
        except (SendError, CollectiveError) as error:
            if request.failure_delivery != "inbound" or is_multicast(request.input):
                raise
            return self._deliver_refusal(request.input, error)
        pending = SendResult(
            receipt.to, True, receipt.post_id, receipt.operation_id, None, receipt.guidance
        )
        box.journal.after_commit(partial(setattr, call, "on_stop", lambda _: pending))
        # A post behind the window waits all the same, so that a fast host cannot fill the outbox.
        if not request.wait and box.outbox.awaits(receipt.last_id):
            return pending
        until = box.kernel.now + PATIENCE
        latest = until if box.uplink.online else box.kernel.now + _SLOW_DIAL
        while True:
            result = yield from self._result(receipt, pending)
            awaited = (yield from self._overtaken(receipt)) if result else receipt.last_id
            if result and not awaited:
                return result
            if box.kernel.now >= until and box.uplink.may_answer and not box.uplink.error:
                until = min(box.kernel.now + 1, latest)
            if box.kernel.now >= until or box.uplink.stopped:
                return pending
            yield Wait(awaited, until, interruptible=True)

    def accept(
        self, call: HostCall, input: SendInput, key: str | None, guard_answers: bool = False
    ) -> Steps[Receipt]:
        """Returns in the step that puts the send into the outbox, or finds that it was put."""
        box = self._box
        intent = read_intent(input, box.me)
        keyed = SendKey(self._keys, key, intent)
        receipt = yield from keyed.find()
        if not receipt:
            cards = yield from self._prepare(intent)
            if guard_answers and is_multicast(input):
                places = yield from box.conversations.at(cards)
                yield from self._collectives.answering.refuse_in_chat(places, intent.body.content)
            if intent.reply_to:
                yield from check_reply_to(box, cards, intent.reply_to)
            to = format_address(intent.members, box.me)
            enqueue = self._enqueue(to, intent, keyed)
            receipt = yield from (
                self._outgoing.in_order(to, enqueue) if self._outgoing.active else enqueue
            )
        box.uplink.hurry(box.kernel.now + PATIENCE)
        call.on_stop = partial(_in_doubt, keyed.key)
        box.journal.after_commit(partial(setattr, call, "on_stop", lambda error: error))
        return receipt

    def _result(self, receipt: Receipt, pending: SendResult) -> Steps[SendResult | None]:
        """What has become of a send's last post, or None if the router has yet to say."""
        box = self._box
        if box.outbox.awaits(receipt.last_id):
            return None
        if (stamp := (yield from box.conversations.stamp_of(receipt.last_post))) is not None:
            late = receipt.late_after is not None and stamp > receipt.late_after
            return structs.replace(pending, pending=False, late=late or None)
        if not (yield from self._is_rejected(receipt.last_id)):
            return None
        # A gather has a post for each member, and is rejected only if all of them are.
        whole = receipt.post_id or (
            yield from self._is_rejected(str(receipt.operation_id).encode())
        )
        return structs.replace(pending, pending=False, rejected=bool(whole) or None)

    def _is_rejected(self, id: bytes) -> Steps[bool]:
        return (yield from self._box.journal.get(REJECTIONS, id)) is not None

    def _overtaken(self, receipt: Receipt) -> Steps[bytes | None]:
        """A gather's request that is still in the outbox, though its last one has left."""
        if receipt.post_id or not receipt.operation_id:
            return None
        found = yield from self._collectives.operations.find(receipt.operation_id)
        return next(filter(self._box.outbox.holds, found[0].posts), None) if found else None

    def _prepare(self, intent: Intent) -> Steps[dict[str, Card]]:
        """Get what the send needs from the router: cards, capabilities and the time.

        An answer needs only the time, since its request came with the requester's card.
        """
        box = self._box
        until = box.kernel.now + PATIENCE
        try:
            box.uplink.check()
            yield from box.rebuild.wait(until)
            if intent.response:
                yield from box.uplink.measure_time(math.inf, until)
                cards = {}
            else:
                cards = yield from box.contacts.resolve(intent.members, until)
                if len(cards) < len(intent.members):
                    raise _unknown(intent, cards)
                needs = intent.needs
                if box.contacts.any_changed:
                    yield from check_keys(box, intent)
                    needs += yield from key_needs(box, intent)
                if needs:
                    until = yield from self._check_understood(intent, needs, until)
            if intent.question:
                yield from box.uplink.measure_time(_CLOCK_AGE, until)
            box.uplink.check()
        except ServiceRpcError as error:
            if error.reason == "not-registered":
                raise SendError("not-registered", error.detail) from None
            if error.reason == "key-revoked":
                raise SendError("key-revoked", error.detail) from None
            if error.reason == "version-mismatch":
                raise SendError("version-mismatch", error.detail) from None
            raise SendError("network-unavailable", error.detail) from None
        return cards

    def _check_understood(self, intent: Intent, needs: list[str], until: float) -> Steps[float]:
        """Refuse a send that some members could not read, for it would look like their silence.

        Returns the time until which the send may wait for the router, which this can put off.
        """
        box = self._box
        lacking = yield from box.capabilities.lacking(needs, intent.members, until)
        if lacking and box.contacts.behind:
            # The reply to this comes after the news of keys, however slow the link is.
            until = box.kernel.now + PATIENCE
            lacking = yield from box.capabilities.lacking(needs, intent.members, until)
        if not lacking:
            return until
        # A key that has just gone has taken its statement with it.
        yield from box.kernel.until(lambda: not box.contacts.behind, box.key_log, until)
        yield from check_keys(box, intent)
        if box.contacts.behind:  # so we cannot tell an old version from a new key
            detail = "the router's news of changed keys has yet to arrive; try again"
            raise SendError("network-unavailable", detail)
        raise _outdated(intent, needs, lacking)

    def _enqueue(self, to: str, intent: Intent, keyed: SendKey) -> Steps[Receipt]:
        """Another call may use the key during any wait, so it is looked up after each."""
        if receipt := (yield from keyed.find()):
            return receipt
        if intent.response:
            places = yield from self._box.conversations.at(intent.members)
            receipt = yield from self._answer(to, places, intent.response, keyed)
        elif intent.question:
            receipt = yield from self._ask(to, intent, intent.question, keyed)
        else:
            receipt = yield from self._multicast(to, intent, keyed)
        yield from keyed.remember(receipt)
        return receipt

    def _multicast(self, to: str, intent: Intent, keyed: SendKey) -> Steps[Receipt]:
        box, body = self._box, intent.body
        guidance = yield from self._check(to, keyed, candidates.message, body.content, body=body)
        box.outbox.check_room(1)
        cards = yield from check_keys(box, intent)  # again, after any wait
        conversation = yield from box.conversations.among(cards)
        readers = yield from box.contacts.readers(cards.values())
        plaintext = codec.encode((yield from box.marks.announce(conversation.id, body)))
        draft = Draft(
            conversation.id, conversation.window.head, readers, plaintext, memo=keyed.memo
        )
        receipt = Receipt.of(to, draft, box.outbox.add(draft))
        self._outgoing.on_multicast(receipt, body)
        return structs.replace(receipt, guidance=guidance)

    def _ask(self, to: str, intent: Intent, question: Question, keyed: SendKey) -> Steps[Receipt]:
        clock, collectives = self._box.clock, self._collectives
        deadline_at = clock.time() + question.deadline * 1000
        guidance = yield from self._check(
            to, keyed, candidates.question, intent.text, question.form.schema, body=intent.body
        )
        if clock.time() >= deadline_at:
            raise CollectiveError(None, CollectiveFailure("deadline-passed"))
        cards = yield from check_keys(self._box, intent)  # again, after any wait
        asking = Asking(
            self._box.me,
            to,
            cards,
            intent.text,
            question.form,
            deadline_at,
            question.enough,
            memo=keyed.memo,
            metadata=intent.metadata,
        )
        receipt = yield from collectives.ask(question.op, asking)
        self._box.notify("asked", (question.op, receipt.operation_id, to))
        self._outgoing.on_question(receipt)
        return structs.replace(receipt, guidance=guidance)

    def _answer(
        self, to: str, conversations: list[bytes], response: CollectiveResponse, keyed: SendKey
    ) -> Steps[Receipt]:
        answering = self._collectives.answering
        reply = yield from answering.prepare(conversations, response)
        if isinstance(reply, Receipt):
            return reply
        guidance = yield from self._check(to, keyed, candidates.answer, reply.content)
        if self._outgoing.active:
            yield from answering.recheck(reply)
        return (yield from answering.post(reply, guidance, keyed.memo))

    def _check(
        self,
        to: str,
        keyed: SendKey,
        fill_in: Callable[..., Candidate],
        *said: object,
        body: Body | None = None,
    ) -> Steps[Guidance | None]:
        if not self._outgoing.active:
            return None
        guidance = yield from self._outgoing.check(
            to, lambda base: attach(fill_in(base, base.agent, *said), body or Body([]))
        )
        yield from keyed.find()  # only a send to another address can have taken it: a conflict
        return guidance

    def _deliver_refusal(self, input: SendInput, error: MoltZapError) -> SendResult:
        id = format_id("col", self._box.kernel.entropy(32))
        try:
            to = format_address(parse_address(join_addresses(input.to), self._box.me), self._box.me)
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


def _unknown(intent: Intent, cards: dict[str, Card]) -> MoltZapError:
    """The refusal of a send to members who have none of these cards."""
    unknown = [agent_address(name) for name in intent.members if name not in cards]
    if intent.question:
        members = [UnreachableMember(member, "unknown-agent") for member in unknown]
        return CollectiveError(None, CollectiveFailure("members-unreachable", members=members))
    detail = f"the router knows no {', '.join(unknown)}; check the list of agents"
    return SendError("unknown-agent", detail)


def _outdated(intent: Intent, needs: list[str], lacking: list[str]) -> MoltZapError:
    """The refusal of a send to members who are `lacking` what it `needs`."""
    outdated = [agent_address(name) for name in lacking]
    detail = f"{', '.join(outdated)} must upgrade moltzap to understand {', '.join(needs)}"
    if not intent.question:
        return SendError("version-mismatch", detail)
    members = [UnreachableMember(member, "version-mismatch") for member in outdated]
    failure = CollectiveFailure("members-unreachable", members=members, detail=detail)
    return CollectiveError(None, failure)
