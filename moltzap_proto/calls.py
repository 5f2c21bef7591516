"""Everything that a host can ask of a machine. Each of these goes in a `Call` event.

A call is declared here and nowhere else. Its class gives its arguments, the type of its reply, the
checks on its arguments, and the name under which it travels to a daemon. One method of a machine's
parts is marked `@serves` for it. CONTRIBUTING.md shows how to add one.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from .addresses import check_name
from .argument_types import check_types
from .durations import parse_duration
from .errors import ServiceConfigError
from .limits import MAX_DEADLINE
from .urls import parse_url
from .values import (
    AgentKeys,
    AgentListing,
    CollectiveRequest,
    CollectiveResult,
    ConversationMeta,
    DaemonInfo,
    Decision,
    Delivery,
    DirectoryEntry,
    FailureDelivery,
    Forgotten,
    Message,
    News,
    Notification,
    Page,
    PolicySummary,
    Progress,
    SendInput,
    SendResult,
    Status,
    Transcript,
    Verification,
    Waiting,
)

__all__ = [
    "Acknowledge",
    "Advertise",
    "Ask",
    "Attach",
    "CatchUp",
    "Describe",
    "Dial",
    "Flush",
    "Forget",
    "HandBack",
    "NextNotification",
    "Park",
    "ReadAgents",
    "ReadConversations",
    "ReadDecisions",
    "ReadDirectory",
    "ReadHistory",
    "ReadInbox",
    "ReadKeys",
    "ReadNews",
    "ReadOpenRequests",
    "ReadParked",
    "ReadPolicy",
    "ReadProgress",
    "ReadStatus",
    "ReadTranscript",
    "ReadWaiting",
    "ReadWithheld",
    "Ready",
    "Receive",
    "Register",
    "Release",
    "Resolve",
    "Result",
    "Retain",
    "Retry",
    "Rpc",
    "SearchAgents",
    "Send",
    "Shutdown",
    "StartAsking",
    "StopAsking",
    "StopListening",
    "TakeFollowing",
    "Trust",
    "Unpark",
    "Verify",
    "Withdraw",
]


R = TypeVar("R")


class BaseCall(Struct, Generic[R], frozen=True):
    """Base of every call. `R` is the type of its reply.

    Making a call checks the types of its arguments, so that a host's slip raises in the host's own
    code and never inside a machine.
    """

    # The name under which a daemon takes this call from anyone who has its token, or None if it
    # does not. Clients of other versions use the name, so it never changes.
    wire_name: ClassVar[str | None] = None
    # The first revision of the daemon's extension that has this call.
    since: ClassVar[int] = 1
    # Arguments that the endpoint checks itself, because it refuses them with a `SendError`.
    checked_later: ClassVar[tuple[str, ...]] = ()
    # Whether a host makes this call on its way out, so that it must run even in a cancelled task.
    cleans_up: ClassVar[bool] = False
    # Whether its reply depends on the mail, so that a new connection must fetch that first.
    reads_mail: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_types(self, self.checked_later)
        self._check()

    def _check(self) -> None:
        """Raise `ValueError` for an argument that has the right type and a wrong value."""

    @property
    def revision(self) -> int:
        """The revision that a daemon needs for this call, with these arguments.

        An older daemon would ignore an argument that it does not know, so a call that gains one
        overrides this.
        """
        return self.since

    @property
    def waits(self) -> bool:
        """Whether the reply may rightly take any length of time."""
        return False


class WaitingCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that wait for up to `timeout` seconds, or for ever."""

    timeout: float | None = None

    def _check(self) -> None:
        if self.timeout is not None and math.isnan(self.timeout):
            raise ValueError("timeout must be a number of seconds or None")

    @property
    def waits(self) -> bool:
        return True


class PagedCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that read up to `limit` entries, from where an earlier page ended."""

    cursor: str | None = None
    limit: int | None = None

    def _check(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise ValueError("limit must be at least 1")


class OwnerCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that an agent's owner may make and its model may not.

    Only a daemon asks for `owner_token`: whoever runs an endpoint in its own process owns it.
    """

    owner_token: str | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


def _check_tokens(tokens: Iterable[object]) -> None:
    if not all(isinstance(token, str) for token in tokens):
        raise TypeError("a delivery token is text")


# Starting and stopping.


class Ready(BaseCall[None], frozen=True):
    """Wait until an endpoint's or a router's store is open."""


class Register(BaseCall[str], frozen=True):
    """Claim a name for this secret's keys. The reply is the router's id, which `router_id` pins."""

    name: str
    secret: bytes
    server_url: str
    router_id: str | None = None
    invite: str | None = None
    reissue: str | None = None  # a code from the operator, for a name that another key has had
    receipt: bytes | None = None  # of an earlier registration, which a restore may have lost

    def _check(self) -> None:
        check_name(self.name)
        parse_url(self.server_url)

    def __repr__(self) -> str:
        return f"Register({self.name!r}, server_url={self.server_url!r})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("name", self.name), ("server_url", self.server_url)]


class Attach(BaseCall[DaemonInfo], frozen=True):
    """Find out whose daemon an MCP client has reached. It is that client's first call.

    With `worker`, a daemon that is too old to have workers is refused.
    """

    worker: bool = False


class Shutdown(BaseCall[None], frozen=True):
    """Make a daemon stop. The reply comes once it has begun to."""

    wire_name = "Shutdown"


# Sending.


def _revision_for(input: SendInput) -> int:
    """The first revision of a daemon that can make this send."""
    newer = getattr(input.collective, "enough", None), input.data, input.reply_to, input.metadata
    return 1 if all(each is None for each in newer) else 2


class Send(BaseCall[SendResult], frozen=True):
    """Send a message, a question or an answer.

    The reply comes once its posts are certified, or have been in the outbox for 5 s. Without
    `wait` it comes once they are stored, unless many others are ahead of them in the outbox. A
    daemon of the first release always waits.

    `guard_answers` is for what a model may have written. A message that holds an answer to a
    request which is open at its address is then refused. A client does that for an older daemon.
    """

    wire_name = "Send"
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None
    failure_delivery: FailureDelivery = "result"
    guard_answers: bool = False
    wait: bool = True

    def _check(self) -> None:
        if self.failure_delivery not in ("result", "inbound"):
            raise ValueError('failure_delivery must be "result" or "inbound"')

    @property
    def revision(self) -> int:
        return _revision_for(self.input)


class Ask(BaseCall[CollectiveResult], frozen=True):
    """Start the gather or all_gather that `input` states. Its result is acknowledged."""

    wire_name = "Ask"
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None
    handling: str | None = None  # as in `Result`

    def _check(self) -> None:
        if getattr(self.input.collective, "op", "multicast") == "multicast":
            raise ValueError("Ask needs a gather or an all_gather")

    @property
    def revision(self) -> int:
        return _revision_for(self.input)

    @property
    def waits(self) -> bool:
        return True


class Withdraw(BaseCall[None], frozen=True):
    """End an operation of our own before its time. One that is already ending keeps its result."""

    wire_name = "Withdraw"
    since = 2

    operation_id: str


class ReadProgress(WaitingCall[Progress], frozen=True):
    """Find out who has replied to a question so far.

    With `seen`, which lists members' addresses, first wait until someone else has replied or the
    operation has ended, and leave out those members' outcomes.
    """

    wire_name = "ReadProgress"
    since = 2

    operation_id: str
    seen: list[str] | None = None
    handling: str | None = None  # as in `Result`

    def _check(self) -> None:
        super()._check()
        if not all(isinstance(member, str) for member in self.seen or ()):
            raise ValueError("seen must be a list of addresses")


class StartAsking(BaseCall[str], frozen=True):
    """Like `Ask`, but the reply is the operation's id, and comes at once.

    The result is kept from the listener until `StopAsking`, or for a minute after it has come.
    """

    wire_name = "StartAsking"
    since = 2
    checked_later = ("idempotency_key",)

    input: SendInput
    idempotency_key: str | None = None

    def _check(self) -> None:
        if getattr(self.input.collective, "op", "multicast") == "multicast":
            raise ValueError("StartAsking needs a gather or an all_gather")


class StopAsking(BaseCall[None], frozen=True):
    """End what `StartAsking` began. A result that it does not `acknowledge` arrives as an item."""

    wire_name = "StopAsking"
    since = 2
    cleans_up = True

    operation_id: str
    withdraw: bool = False
    acknowledge: bool = False


class Flush(WaitingCall[None], frozen=True):
    """Wait until the outbox is empty."""

    wire_name = "Flush"


# Receiving.


class Receive(WaitingCall[Delivery], frozen=True):
    """Wait for the next item not yet offered to `listener`, which names the host's handle.

    A `worker` shares the inbox with other workers. It holds each item that it gets, and the rest
    of that conversation waits meanwhile. So does a listener with a `limit` on how many it holds.
    With `attempts`, the holder's death counts as an attempt, and parks the item after that many.
    `holding` gives the token and attempt of each item that it held before a lost connection.
    """

    wire_name = "Receive"

    listener: str = ""
    worker: bool = False
    limit: int | None = None
    attempts: int | None = None
    holding: dict[str, int] = {}

    def _check(self) -> None:
        super()._check()
        if any(each is not None and each < 1 for each in (self.limit, self.attempts)):
            raise ValueError("limit and attempts must be at least 1")
        _check_tokens(self.holding)

    @property
    def holds(self) -> bool:
        return bool(self.worker or self.limit or self.attempts or self.holding)

    @property
    def revision(self) -> int:
        return 2 if self.holds else 1


class StopListening(BaseCall[None], frozen=True):
    """Free the listener's place, so that its unacknowledged items are offered to others.

    `died` says that it left without a word, which counts against the items that it held.
    """

    wire_name = "StopListening"

    listener: str = ""
    died: bool = False


class Acknowledge(BaseCall[None], frozen=True):
    """Take an item out of the inbox, and `also` these, in one commit."""

    wire_name = "Acknowledge"

    token: str
    also: list[str] = []

    def _check(self) -> None:
        _check_tokens(self.also)

    @property
    def revision(self) -> int:
        return 2 if self.also else 1


class Retry(BaseCall[None], frozen=True):
    """End an attempt at an item. It is offered again in `after` seconds.

    Its conversation's later items wait for it. A call that names its `attempt` is safe to repeat.
    """

    wire_name = "Retry"
    since = 2

    token: str
    after: float = 0
    attempt: int | None = None

    def _check(self) -> None:
        if not 0 <= self.after <= MAX_DEADLINE:
            raise ValueError(f"after must be from 0 to {MAX_DEADLINE:,} seconds, not {self.after}")


class HandBack(BaseCall[None], frozen=True):
    """Give up an item that `listener` holds and has not begun on. That is no attempt."""

    wire_name = "HandBack"
    since = 2

    token: str
    listener: str = ""


class Park(BaseCall[None], frozen=True):
    """Set an item aside, with the reason, so that its conversation can go on."""

    wire_name = "Park"
    since = 2

    token: str
    reason: str


class Unpark(BaseCall[bool], frozen=True):
    """Put a parked item at the end of the inbox. The reply says whether it was parked."""

    wire_name = "Unpark"
    since = 2

    token: str


class ReadParked(PagedCall[Page[Delivery]], frozen=True):
    """List the parked items, oldest first."""

    wire_name = "ReadParked"
    since = 2


class TakeFollowing(BaseCall[list[Delivery]], frozen=True):
    """Find the messages that wait right behind this one. Every attempt at it gets the same.

    They end before any of the tokens in `stop_at`, which a simulation's links are holding back.
    """

    wire_name = "TakeFollowing"
    since = 2

    token: str
    stop_at: list[str] = []

    def _check(self) -> None:
        _check_tokens(self.stop_at)


class Result(WaitingCall[Delivery], frozen=True):
    """Wait for the item that ends an operation, whether or not it has been acknowledged.

    `handling` is the token of the item whose handler waits here, so that requests can pass it.
    """

    wire_name = "Result"

    operation_id: str
    handling: str | None = None


class CatchUp(WaitingCall[bool], frozen=True):
    """Fetch and check all that the router holds for this agent. False if it cannot be reached."""

    wire_name = "CatchUp"


# Reading.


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


class ReadAgents(BaseCall[Page[str]], frozen=True):
    """List the addresses of the router's agents that contain `query`."""

    wire_name = "ReadAgents"

    cursor: str | None = None
    query: str = ""


class Advertise(BaseCall[None], frozen=True):
    """Put this agent's entry in the router's directory. With no description, take it back."""

    wire_name = "Advertise"
    since = 2

    description: str | None
    tags: list[str] = []


class ReadDirectory(PagedCall[Page[DirectoryEntry]], frozen=True):
    """List the directory's entries that have each word of `query`, and `tag`."""

    wire_name = "ReadDirectory"
    since = 2

    query: str | None = None
    tag: str | None = None

    @property
    def waits(self) -> bool:
        return True  # the firewall may ask its provider about each entry


class SearchAgents(PagedCall[AgentListing], frozen=True):
    """List the agents whose address or directory entry matches. With `tag`, only the latter."""

    wire_name = "SearchAgents"
    since = 2

    query: str = ""
    tag: str = ""

    @property
    def waits(self) -> bool:
        return True  # as `ReadDirectory` does


class Resolve(BaseCall[str], frozen=True):
    """Find the id of the agent of this name, whose card is pinned from then on."""

    wire_name = "Resolve"

    name: str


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


# Forgetting.


class Forget(OwnerCall[Forgotten], frozen=True):
    """Delete what was said at an address, except what is still under way."""

    wire_name = "Forget"
    since = 2

    address: str

    @property
    def waits(self) -> bool:
        return True


class Retain(OwnerCall[None], frozen=True):
    """Delete what is older than `duration`, now and from now on, or with None delete nothing."""

    wire_name = "Retain"
    since = 2
    checked_later = ("duration",)  # by `_check`, which takes text as well as a number

    duration: str | float | None

    def _check(self) -> None:
        try:
            if self.duration is not None:
                parse_duration("a retention", self.duration)
        except ServiceConfigError as error:
            raise ValueError(str(error)) from None

    @property
    def waits(self) -> bool:
        return True


# Keys.


class ReadKeys(BaseCall[AgentKeys], frozen=True):
    """Find out which key is pinned for a name, and whether the router offers a new one."""

    wire_name = "ReadKeys"
    since = 2

    name: str


class Trust(OwnerCall[AgentKeys], frozen=True):
    """Pin the new key of a name that has this fingerprint, and deliver what is held for it.

    The fingerprint of a key that has been revoked since only has what is held for it delivered.
    """

    wire_name = "Trust"
    since = 2

    name: str
    fingerprint: str

    @property
    def waits(self) -> bool:
        return True  # for the whole feed so far


# The firewall.


class ReadPolicy(BaseCall[PolicySummary], frozen=True):
    """List the firewall's rules."""

    wire_name = "ReadPolicy"


class ReadDecisions(PagedCall[Page[Decision]], frozen=True):
    """List the firewall's decisions, oldest first, without any text that it withheld.

    A stopped sender chooses a group's names, so only `owner_token` shows the address of a group in
    which nothing has passed. `hide_senders`, which is for a model, treats its own name likewise.
    """

    wire_name = "ReadDecisions"
    owner_token: str | None = None
    hide_senders: bool = False

    def __repr__(self) -> str:
        return "ReadDecisions(…)"


class ReadWithheld(OwnerCall[str], frozen=True):
    """Read the text that a check has withheld."""

    wire_name = "ReadWithheld"

    check_id: str


class Release(OwnerCall[Decision], frozen=True):
    """Let the agent see the text that a check has withheld."""

    wire_name = "Release"

    check_id: str


# The bare link.


class Dial(BaseCall[None], frozen=True):
    """Connect a bare link, and prove its key to the router."""


class Rpc(WaitingCall[Any], frozen=True):
    """Make one JSON-RPC call on a bare link. The reply is the router's result."""

    method: str
    params: Any

    def _check(self) -> None:
        super()._check()
        self.method.encode()  # a lone surrogate raises here


class NextNotification(BaseCall[Notification], frozen=True):
    """Wait for the next notification that a bare link receives."""
