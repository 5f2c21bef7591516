"""The calls that look at an agent's inbox, conversations and status, and take nothing out."""

import msgspec

from ..values import (
    CollectiveRequest,
    ConversationMeta,
    Delivery,
    Message,
    News,
    Page,
    Status,
    Transcript,
    Verification,
    Waiting,
)
from .base import BaseCall, PagedCall

__all__ = [
    "Describe",
    "ReadConversations",
    "ReadHistory",
    "ReadInbox",
    "ReadNews",
    "ReadOpenRequests",
    "ReadStatus",
    "ReadTranscript",
    "ReadWaiting",
    "Verify",
]


class ReadInbox(PagedCall[Page[Delivery]], frozen=True):
    """List the unacknowledged items, oldest first, after waiting up to `wait` seconds for one."""

    wire_name = "ReadInbox"
    reads_mail = True

    wait: float = 0

    @property
    def waits(self) -> bool:
        return self.wait > 0


class ReadOpenRequests(PagedCall[Page[CollectiveRequest]], frozen=True):
    """List the requests that can still be answered, soonest deadline first."""

    wire_name = "ReadOpenRequests"
    reads_mail = True


class ReadHistory(PagedCall[Page[Message]], frozen=True):
    """List a conversation's messages, oldest first."""

    wire_name = "ReadHistory"
    reads_mail = True

    address: str


class ReadTranscript(PagedCall[Transcript], frozen=True):
    """Like `ReadHistory`, with a cursor that stays good at the end of the conversation."""

    wire_name = "ReadTranscript"

    address: str


class ReadConversations(PagedCall[Page[ConversationMeta]], frozen=True):
    """List the conversations whose address contains `query`, the most recently active first."""

    wire_name = "ReadConversations"
    reads_mail = True

    query: str = ""


class Describe(BaseCall[ConversationMeta], frozen=True):
    """Describe the conversation at an address. Its members' cards are pinned from then on."""

    wire_name = "Describe"

    address: str


class ReadWaiting(BaseCall[Waiting], frozen=True):
    """Find the unacknowledged items of one address, among the oldest 1,000 of the inbox."""

    wire_name = "ReadWaiting"

    address: str
    post_id: str | None = None


class ReadNews(BaseCall[News], frozen=True):
    """Find what is new to the conversation at `viewer` in the agent's other conversations.

    `seen` lists ranges of serials. A conversation whose latest message lies in one is left out.
    """

    wire_name = "ReadNews"
    reads_mail = True

    viewer: str
    seen: list[tuple[int, int]]
    conversations: int
    messages: int

    def _check(self) -> None:
        try:
            msgspec.convert(self.seen, list[tuple[int, int]])
        except msgspec.ValidationError as error:
            raise ValueError(f"seen must be pairs of integers: {error}") from None


class ReadStatus(BaseCall[Status], frozen=True):
    """Find out who the agent is, whether it is connected, and what has gone wrong lately."""

    wire_name = "ReadStatus"


class Verify(BaseCall[Verification], frozen=True):
    """Check every stored record again, without the router."""

    wire_name = "Verify"

    @property
    def waits(self) -> bool:
        return True
