"""Everything that an endpoint stores: each table, and the shape of its rows.

A table's name, its keys, and its rows' fields and tags are a stored format, which every later
version must read. The names of the classes are not. A new table needs nothing more, and neither
does a new field that comes last and has a default. Any other change needs a migration in `SCHEMA`,
at the end of this file.

Rows that hold users' values are JSON, because MessagePack has no large integers.
"""

from enum import Enum
from typing import Any, cast

from msgspec import Struct

from ..kernel.tables import Table, number
from ..posts.body import Terms
from ..posts.hashing import format_id
from ..posts.post import NO_HASH, Draft, Head, Sealed
from ..posts.record import Record
from ..values import (
    CollectiveRequest,
    CollectiveResult,
    Decision,
    Delivery,
    EarlyEnding,
    Guidance,
    Message,
    OperationFailed,
    Outcome,
    Problem,
)
from .migration import Rewrite, Schema

# The link to the router, and what it has taught us.


class Bookmark(Struct, frozen=True, array_like=True):
    """The last record taken from the feed, which is where a new connection carries on."""

    position: int = 0
    hash: bytes = NO_HASH
    stamp: int = 0


class PeerCapabilities(Struct, frozen=True, array_like=True):
    """The newest statement seen from a peer. It is not `current` if the router last showed none."""

    version: int
    names: tuple[str, ...]
    current: bool = True


BOOKMARK = Table("feed", Bookmark)
CLOCK_SKEW = Table("skew", float)  # the router's clock minus our wall clock, for starting offline
CARDS = Table("card", bytes)  # the first card pinned for each name; `keys` has later ones
PEER_CAPABILITIES = Table("capabilities", PeerCapabilities)  # by name
PROBLEMS = Table("problems", list[Problem], json=True)

# Conversations.


class Membership(Struct, frozen=True, array_like=True):
    """Who is in a conversation. It is not `trusted` if a card is invalid.

    A member's card here is the first that was pinned for its name, unless it is among `cards`.
    """

    names: tuple[str, ...]
    trusted: bool = True
    cards: tuple[bytes, ...] = ()


class Activity(Struct, frozen=True, array_like=True):
    """How many messages a conversation has, and where its latest ranks among all messages."""

    serial: int = 0
    messages: int = 0


def post_key(conversation: bytes, seen: Head, post_id: bytes) -> bytes:
    """A post's key in `STAMPS`.

    A replay has the same `seen` as its original, so it can be part of the key. That makes new rows
    fall next to each other, which a random id alone would not.
    """
    return conversation + number(seen.sequence) + post_id


MEMBERS = Table("members", Membership)  # by conversation
HEADS = Table("head", Head)  # by conversation
RECORDS = Table("record", Record)  # by conversation and sequence number
MESSAGES = Table("message", Message, json=True)  # what the host may read, keyed as `RECORDS`
ACTIVITY = Table("activity", Activity)  # by conversation
# The sequence number of each message that was admitted when later records had come already, as a
# released one is. It is by conversation, and by how many messages that had with this one.
LATE_MESSAGES = Table("message-late", int)
RECENT = Table("recent", bytes)  # each conversation's id, by the serial of its `Activity`
STAMPS = Table("stamp", int)  # when each genuine post was stamped, by `post_key`

# The inbox.


class InboxCounts(Struct, array_like=True):
    """How many items the inbox has ever held, and how many now wait or are parked."""

    added: int = 0
    unread: int = 0
    parked: int = 0


class Attempt(Struct, frozen=True, omit_defaults=True):
    """How the present attempt at an item stands. Its number is in the item's `Delivery`."""

    due: int = 0  # the router's time before which it is not offered
    running: bool = False  # a host that counts attempts has got it, and has not finished
    suspect: bool = False  # the last attempt ended with the death of its process
    alone: bool = False  # its host is running nothing else
    following: list[int] | None = None  # the numbers of the messages that are handled with it


DELIVERIES = Table("inbox", Delivery, json=True)  # by number
DELIVERY_NUMBERS = Table("inbox-token", int)  # by token
INBOX_COUNTS = Table("inbox-counts", InboxCounts)
ATTEMPTS = Table("inbox-attempt", Attempt)  # by number
PARKED = Table("inbox-parked", Delivery, json=True)  # by number
PARKED_NUMBERS = Table("inbox-parked-token", int)  # by token

# Sending.


class OutboxCounts(Struct, array_like=True):
    """How many posts the outbox has ever held, and how many still wait for the router."""

    added: int = 0
    waiting: int = 0


class Receipt(Struct, frozen=True, array_like=True):
    """What is remembered of an accepted send, so that a repeat can be given the same result.

    `last_post` is the `post_key` of the send's last post. The router deals with posts in order, so
    once that one is certified or rejected, they all are, but for any that the outbox has set aside.
    """

    to: str
    last_post: bytes
    post_id: str | None
    operation_id: str | None = None
    late_after: int | None = None
    guidance: Guidance | None = None

    @property
    def last_id(self) -> bytes:
        return self.last_post[-32:]

    @classmethod
    def of(
        cls, to: str, draft: Draft, sealed: Sealed, operation_id: str | None = None
    ) -> "Receipt":
        key = post_key(draft.conversation, draft.seen, sealed.id)
        return cls(to, key, format_id("pst", sealed.id), operation_id)


class KeyUse(Struct, frozen=True, array_like=True):
    """The send that an idempotency key was first used for, and when the key is forgotten."""

    fingerprint: bytes
    receipt: Receipt
    expires: int  # on the router's clock
    own_expiry: int = 0  # on our own, which must have passed too


OUTBOX = Table("outbox", bytes)  # sealed posts, by number
OUTBOX_COUNTS = Table("outbox-counts", OutboxCounts)
# Why the router rejected a post, by its id. A gather of which it took no request is here too.
REJECTIONS = Table("rejected", str)
KEY_USES = Table("key", KeyUse)  # by idempotency key
KEY_EXPIRY = Table("key-expiry", tuple[int, bytes])  # by time and idempotency key

# Operations: the gathers that we asked, and the all_gathers that we take part in.


class Operation(Struct, frozen=True):
    """An open gather or all_gather.

    `posts` are its requests: one for an all_gather, and one for each of `asked` for a gather.
    """

    id: str
    to: str
    requester: str
    asked: list[str]
    question: str
    terms: Terms
    posts: list[bytes]
    conversation: bytes | None = None  # of an all_gather
    request_key: bytes | None = None
    enough: int | None = None  # how many answers that fit the form end it
    conversations: list[bytes] = []  # of a gather's `posts`, unless the first release asked it

    @property
    def places(self) -> list[bytes]:
        """The conversations in which it began, and so ends."""
        return [self.conversation] if self.conversation else self.conversations


class OperationState(Enum):
    """How far an operation has come. `collectives.operations` has the transitions."""

    OPEN = "open"  # it waits for answers, or for a peer's close
    CLOSING = "closing"  # our close is in the outbox, so the result stands
    ENDED = "ended"  # its ending is with the firewall


class Standing(Struct, frozen=True, array_like=True):
    """The part of an open operation that changes, kept apart so that updating it is cheap."""

    due: int  # when the log must be consulted again
    answered: int = 0
    state: OperationState = OperationState.OPEN
    fitting: int = 0  # how many of the answers are known to fit the form


class Answer(Struct, frozen=True, omit_defaults=True):
    """An answer that counts. Its outcome is known at once in a gather, and else at the close."""

    outcome: Outcome | None = None
    sequence: int = 0  # orders the answers: in an all_gather, it is the number of the record
    key: bytes | None = None  # for the requester to reveal
    unchecked: bool = False  # whether its `seen` could not be compared with our history


OPERATIONS = Table("operation", Operation, json=True)  # by id
PROGRESS = Table("operation-progress", Standing)  # by id
ANSWERS = Table("operation-answer", Answer, json=True)  # by id and member
AWAITED_ANSWERS = Table("operation-awaited", str)  # a gather's id, by request post and member
OPERATIONS_DUE = {  # ids, by time and id
    "gather": Table("operation-due-gather", str),
    "all_gather": Table("operation-due-all_gather", str),
}
ENDINGS = Table("ending", Delivery, json=True)  # each operation's terminal item, by id

# Requests: the questions that were put to us.


class RequestState(Enum):
    """How far a request has come. `collectives.requests` has the transitions."""

    UNSCREENED = "unscreened"  # the firewall has not let it through, so the host cannot know of it
    ENDED_UNSCREENED = "ended-unscreened"  # likewise, and meanwhile its operation has ended
    OPEN = "open"  # the host can answer it until its deadline
    ANSWERED = "answered"
    ENDED = "ended"  # without an answer of ours
    FORGOTTEN = "forgotten"  # only its id is left


class Request(Struct, frozen=True, omit_defaults=True):
    """A peer's question, kept so that no id is taken twice and no answer given twice."""

    conversation: bytes
    requester: str
    post: bytes
    terms: Terms
    state: RequestState = RequestState.UNSCREENED
    answer: bytes | None = None  # its hash
    receipt: Receipt | None = None
    cause: EarlyEnding | None = None  # why the requester no longer wants an answer

    @property
    def admitted(self) -> bool:
        """Whether the firewall has let the host know of it, and it is not forgotten."""
        return self.state in (RequestState.OPEN, RequestState.ANSWERED, RequestState.ENDED)


REQUESTS = Table("request", Request, json=True)  # by id
OPEN_REQUESTS = Table("request-open", CollectiveRequest, json=True)  # by deadline and id
OPEN_REQUESTS_AT = Table("request-open-at", str)  # ids, by conversation, deadline and id
LATEST_REQUEST = Table("request-latest", str)  # the id last shown or answered, by conversation

# Rebuilding a lost store.


class PartialGather(Struct, frozen=True):
    """A gather of ours whose requests are still being collected from the log."""

    id: str
    question: str
    terms: Terms
    members: dict[str, bytes]  # each one's request
    answers: dict[str, tuple[bytes, int, bool]]  # conversation, sequence and whether it is forked
    conversations: dict[str, bytes] = {}  # of each member's request


class Rebuilding(Struct, frozen=True):
    """A store that has not yet caught up with the log, and how many `posts` of ours it has met."""

    posts: int = 0
    gather: PartialGather | None = None
    first_item: int = 0  # the inbox position from which observers have not been told


REBUILDING = Table("rebuilding", Rebuilding, json=True)
REBUILT_AT = Table("rebuilt-at", int)
REBUILT_KEYS = Table("rebuilt-key", tuple[bytes, Receipt])  # a fingerprint's start, by a key's tag
REQUEST_IDS = Table("request-id", str)  # by the request's post id, which is all an answer names

# The firewall.


class QueuedPost(Struct, frozen=True, tag="post"):
    """A message that waits to be checked. It is a question if it has a `request`."""

    screen: bool  # whether a policy was in force when it came
    conversation: bytes
    sequence: int
    message: Message
    request: CollectiveRequest | None = None
    expired: bool = False  # whether the request's deadline had already passed when it came


class QueuedEnding(Struct, frozen=True, tag="ending"):
    """An operation's terminal item as the log has it, whose answers wait to be checked."""

    screen: bool
    item: CollectiveResult | OperationFailed


class HeldText(Struct, frozen=True):
    """Text that a check has withheld, and the keys in `WITHHELD_ENTRIES` that its release frees.

    The text of a post is left empty until its release, since the post's record has it.
    """

    text: str
    parked: list[str]


_ENTRY = cast("type[QueuedPost | QueuedEnding]", QueuedPost | QueuedEnding)
# These two are by lane and number, and by post id or operation id.
CHECK_QUEUE: Table[QueuedPost | QueuedEnding] = Table("check-queue", _ENTRY, json=True)
WITHHELD_ENTRIES: Table[QueuedPost | QueuedEnding] = Table("check-parked", _ENTRY, json=True)
CHECK_COUNT = Table("check-count", int)  # how many entries have ever been queued
HELD_TEXTS = Table("check-held", HeldText, json=True)  # by check id
UNCONFIRMED_MESSAGES = Table("check-sent", tuple[int, Message], json=True)  # by lane and post id
OWN_QUESTIONS = Table("check-asked", str)  # ids, by lane and id
DECISIONS = Table("decision", Decision, json=True)  # by number
DECISION_NUMBERS = Table("decision-number", int)  # by check id
DECISION_COUNT = Table("decision-count", int)

# Migrations. Each works on rows as plain data, so that it stays right when the classes change.


def _name_the_tag(entry: Any) -> Any:
    """Format 1 tagged a check's entry with the name that its class happened to have."""
    return entry | {"type": {"Posted": "post", "Ended": "ending"}[entry["type"]]}


def _name_the_operation_state(row: Any) -> Any:
    """Format 1 had a flag for an operation that was closing."""
    due, answered, closing = row
    return [due, answered, "closing" if closing else "open"]


def _name_the_request_state(row: Any) -> Any:
    """Format 1 spread a request's state over two flags and the presence of an answer."""
    admitted, ended = row.pop("admitted", False), row.pop("ended", False)
    if "answer" in row:
        state = "answered"
    elif admitted:
        state = "ended" if ended else "open"
    else:
        state = "ended-unscreened" if ended else "unscreened"
    return row | {"state": state}


SCHEMA = Schema(
    "agent",
    migrations=[
        # To format 2.
        [
            Rewrite(CHECK_QUEUE, _name_the_tag),
            Rewrite(WITHHELD_ENTRIES, _name_the_tag),
            Rewrite(PROGRESS, _name_the_operation_state),
            Rewrite(REQUESTS, _name_the_request_state),
        ],
    ],
)
