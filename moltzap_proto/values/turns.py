"""Conversations and context, as hosts see them."""

from collections.abc import Iterator
from typing import Literal

from .base import Value
from .firewall import Guidance
from .items import Delivery, InboundItem, Multicast
from .messages import Message
from .sends import SendResult

MAX_COUNTED = 100  # counting further would make a turn's cost grow with the conversations


class ConversationMeta(Value, frozen=True):
    """A fixed set of members: `participants` are all their addresses, `name` lists the others."""

    id: str
    type: Literal["dm", "group"]
    name: str
    participants: list[str]
    address: str


class ConversationWithParticipants(ConversationMeta, frozen=True):
    """A conversation, and the send that was just made to it."""

    sent: SendResult


class Transcript(Value, frozen=True):
    """A page of messages. As a cursor, `checkpoint` gives those that come after it, at any time."""

    items: list[Message]
    checkpoint: str
    next_cursor: str | None = None


class Waiting(Value, frozen=True):
    """The items that wait at one address, from which a turn is made.

    `time` is a recent post's stamp if one was asked for, or else now.
    """

    deliveries: list[Delivery]
    time: int
    meta: ConversationMeta | None = None


class Source(Value, frozen=True):
    """Another conversation that has news, from which a turn's context is made.

    It holds `length` messages. An endpoint numbers all the messages that it admits, and `serial` is
    the number of the last one here.
    """

    id: str
    serial: int
    length: int
    newest: list[Message]


class News(Value, frozen=True):
    """The conversations that have news, the most recent first.

    `top` is the serial of the endpoint's latest message. `more` counts the conversations that did
    not fit in `sources`, up to 100.
    """

    top: int
    sources: list[Source]
    more: int


class ContextOptions(Value, frozen=True):
    """How much of the other conversations a turn carries. Zero selects nothing."""

    max_conversations: int = 5
    max_messages_per_conv: int = 3

    def __post_init__(self) -> None:
        for limit in (self.max_conversations, self.max_messages_per_conv):
            if not isinstance(limit, int) or limit < 0:
                raise ValueError(f"a context limit is a whole number from 0 up, not {limit!r}")


class ContextBlock(Value, frozen=True):
    """The newest `messages` of one other conversation, after `omitted` earlier new ones."""

    conversation_id: str
    address: str
    messages: list[Message]
    omitted: int


class Context(Value, frozen=True):
    """What is new elsewhere: a sequence of blocks, and the same as `text` for a model.

    `omitted` counts the further conversations that have news, up to 100.
    """

    blocks: list[ContextBlock]
    omitted: int
    text: str

    def __iter__(self) -> Iterator[ContextBlock]:
        return iter(self.blocks)

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: int) -> ContextBlock:
        return self.blocks[index]

    def __str__(self) -> str:
        return self.text


class Turn(Value, frozen=True, kw_only=True):
    """What a model is given at one time: the messages waiting at an address, or one other item.

    `text` is a lone message as it was written, and anything else rendered. `prompt` is the
    context, the turn and the owner's guidance together, with all that peers wrote quoted.
    """

    id: str
    conversation_id: str | None
    address: str
    sender: str
    text: str
    created_at: int
    conversation_meta: ConversationMeta | None
    coalesced_messages: list[Message]
    context_blocks: Context
    guidance: Guidance | None
    item: InboundItem
    prompt: str
    attempt: int = 1


def address_of(delivery: Delivery) -> str:
    """The conversation that an item belongs to, which is where a reply goes."""
    item = delivery.item
    return item.message.address if isinstance(item, Multicast) else item.to
