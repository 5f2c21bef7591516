"""Turning an endpoint's items into turns, and settling each turn when the host is done with it."""

from collections import deque
from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile

from msgspec import structs

from .. import calls
from ..addresses import agent_address, normalise_name
from ..errors import ListenError
from ..text.parsing import parse_message_text
from ..text.rendering import guidance_lines, render_content, render_item
from ..values import (
    CollectiveRequest,
    CollectiveResult,
    Context,
    ContextOptions,
    ConversationMeta,
    ConversationWithParticipants,
    Delivery,
    Guidance,
    Multicast,
    SendInput,
    SendResult,
    Status,
    Turn,
    Waiting,
    address_of,
)
from .checkpoints import Checkpoints, Peek, Program, nothing
from .quoting import message_line, without_tags

MAX_COALESCED = 100
_HOW_TO_ANSWER = "Your whole reply must be one of those two objects."


class Presenter:
    """Gives a host one turn at a time, and settles it: acknowledged, or handed back.

    Its methods are programs: generators that a host runs against an endpoint and a key-value
    store. A program may be closed at any yield. The next picks up what it left, so nothing is lost.
    """

    def __init__(
        self,
        status: Status,
        options: ContextOptions | None,
        listener: str = "",
        worker: bool = False,
    ) -> None:
        self._me = agent_address(status.agent_name)
        self._checkpoints = Checkpoints(status.agent_id)
        self._options = options
        self._listener = listener
        self._worker = worker
        self._asking = False
        self._received: Delivery | None = None  # taken from the endpoint, and in no turn yet
        self._open: tuple[Turn, deque[str], Peek] | None = None
        self._handed_back: calls.Retry | None = None  # until the endpoint has been told

    def next_turn(self, timeout: float | None) -> Program[Turn]:
        """Settle the open turn, and wait for another."""
        if self._asking:
            raise ListenError("already-listening", "another task is waiting for the next turn")
        self._asking = True
        try:
            if self._open:
                yield from self.done(self._open[0])
            yield from self._tell_of_hand_back()
            if self._received is None:
                self._received = yield calls.Receive(self._listener, self._worker, timeout=timeout)
            assert self._received
            turn = yield from self._present(self._received)
            self._received = None
            return turn
        finally:
            self._asking = False

    def done(self, turn: Turn) -> Program[None]:
        """Acknowledge a turn's items, and then commit its context.

        In that order, a crash in between can only repeat some context. It never drops any.
        """
        opened = self._open
        if opened is None or opened[0] is not turn:
            return
        _, tokens, peeked = opened
        if self._worker and tokens:  # at once, or another worker would get the turn's later items
            yield calls.Acknowledge(tokens[0], list(tokens)[1:])
            tokens.clear()
        while tokens:
            yield calls.Acknowledge(token := tokens[0])
            if tokens and tokens[0] == token:
                tokens.popleft()
        yield from self._checkpoints.commit(peeked)
        if self._open is opened:
            self._open = None

    def retry(self, turn: Turn, after: float) -> Program[None]:
        """Hand a turn back, so that it comes again in `after` seconds, with its context.

        This is noted before the first yield, so a host that is being cancelled still hands it back.
        """
        if self._open and self._open[0] is turn:
            if tokens := self._open[1]:  # the first item's retry holds back those that follow it
                self._handed_back = calls.Retry(tokens[0], after, turn.attempt)
            self._open = None
        yield from self._tell_of_hand_back()

    def reply(self, turn: Turn, text: str, key: str | None) -> Program[SendResult]:
        """Send what `text` states to the turn's conversation, under the idempotency `key`."""
        input = parse_message_text(turn.address, text)
        response = input.collective_response
        if response and response.id is None and isinstance(turn.item, CollectiveRequest):
            response = structs.replace(response, id=turn.item.id)
        sent: SendResult = yield calls.Send(
            structs.replace(input, collective_response=response), key, guard_answers=True
        )
        return sent

    def start_conversation(
        self, names: Sequence[str], text: str, key: str | None
    ) -> Program[ConversationWithParticipants]:
        """Send exactly this text to these agents, as one conversation."""
        names = [names] if isinstance(names, str) else names
        to = "group:" + ",".join(normalise_name(name).removeprefix("agent:") for name in names)
        sent: SendResult = yield calls.Send(SendInput(to, text), key)
        meta: ConversationMeta = yield calls.Describe(sent.to)
        return ConversationWithParticipants(**structs.asdict(meta), sent=sent)

    def _tell_of_hand_back(self) -> Program[None]:
        if retry := self._handed_back:
            yield retry
            if self._handed_back is retry:
                self._handed_back = None

    def _present(self, first: Delivery) -> Program[Turn]:
        asked = first.item.post_id if isinstance(first.item, CollectiveRequest) else None
        waiting: Waiting = yield calls.ReadWaiting(address_of(first), asked)
        deliveries = _coalesce(first, waiting.deliveries)
        peeked = nothing()
        if self._options and waiting.meta:
            peeked = yield from self._checkpoints.peek(waiting.meta, self._options)
        turn = compose_turn(deliveries, waiting, peeked.context, self._me)
        self._open = turn, deque(delivery.delivery_token for delivery in deliveries), peeked
        return turn


def _coalesce(first: Delivery, waiting: list[Delivery]) -> list[Delivery]:
    """The messages that follow a message, up to any other item, so that order is kept."""
    onward = dropwhile(lambda other: other.delivery_token != first.delivery_token, waiting)
    messages = takewhile(lambda other: isinstance(other.item, Multicast), onward)
    return list(islice(messages, MAX_COALESCED)) or [first]


def compose_turn(deliveries: list[Delivery], waiting: Waiting, context: Context, me: str) -> Turn:
    """The turn that presents these items to the agent at the address `me`."""
    item, address, guidance = deliveries[0].item, address_of(deliveries[0]), _merge(deliveries)
    messages = [d.item.message for d in deliveries if isinstance(d.item, Multicast)]
    if isinstance(item, Multicast):
        id, sender, time = item.message.post_id, item.message.sender, item.message.sent_at
        lines = "\n".join(map(message_line, messages))
        text = lines if len(messages) > 1 else render_content(item.message.content)
        quoted = f"New in your conversation with {address}:\n{lines}"
    else:
        id, sender = (
            (item.post_id, item.sender) if isinstance(item, CollectiveRequest) else (item.id, me)
        )
        time = item.closed_at if isinstance(item, CollectiveResult) else waiting.time
        text = quoted = without_tags(render_item(item, _HOW_TO_ANSWER))
    return Turn(
        id=id,
        conversation_id=waiting.meta.id if waiting.meta else None,
        address=address,
        sender=sender,
        text=text,
        created_at=time,
        conversation_meta=waiting.meta,
        coalesced_messages=messages,
        context_blocks=context,
        guidance=guidance,
        item=item,
        prompt="\n".join(filter(None, [context.text, quoted, *guidance_lines(guidance)])),
        attempt=deliveries[0].attempt,
    )


def _merge(deliveries: list[Delivery]) -> Guidance | None:
    """Each instruction once, under the first check's id."""
    given = [delivery.guidance for delivery in deliveries if delivery.guidance]
    instructions = dict.fromkeys(entry for one in given for entry in one.instructions)
    return structs.replace(given[0], instructions=list(instructions)) if given else None
