"""What a host can ask of a machine. Each goes in a `Call`, and its docstring names the reply."""

import math
from types import UnionType
from typing import Any

from msgspec import Struct

from .addresses import check_name
from .urls import parse_url
from .values import FailureDelivery, SendInput

__all__ = [
    "Acknowledge",
    "Ask",
    "Attach",
    "CatchUp",
    "Describe",
    "Dial",
    "Flush",
    "NextNotification",
    "ReadAgents",
    "ReadConversations",
    "ReadDecisions",
    "ReadHistory",
    "ReadInbox",
    "ReadNews",
    "ReadOpenRequests",
    "ReadPolicy",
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
    "Rpc",
    "Send",
    "Shutdown",
    "StopListening",
    "Verify",
]


def _expect(name: str, value: object, kind: type | UnionType) -> None:
    """Inside the machine, a host's slip would fail every call and not only its own."""
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {getattr(kind, '__name__', kind)}, not {value!r:.80}")


class _Waiting(Struct, frozen=True, kw_only=True):
    timeout: float | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None and math.isnan(self.timeout):
            raise ValueError("timeout must be a number of seconds or None")


class _Paged(Struct, frozen=True, kw_only=True):
    cursor: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        _expect("cursor", self.cursor, str | None)
        _expect("limit", self.limit, int | None)
        if self.limit is not None and self.limit < 1:
            raise ValueError("limit must be at least 1")


class Ready(Struct, frozen=True):
    """None, once an endpoint's or a router's store is open."""


class Register(Struct, frozen=True):
    """The router's id, once it knows this name by this secret's keys. `router_id` pins it."""

    name: str
    secret: bytes
    server_url: str
    router_id: str | None = None
    invite: str | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        parse_url(self.server_url)

    def __repr__(self) -> str:
        return f"Register({self.name!r}, server_url={self.server_url!r})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("name", self.name), ("server_url", self.server_url)]


class Send(Struct, frozen=True):
    """A `SendResult`, once the posts are certified or have been in the outbox for 5 s."""

    input: SendInput
    idempotency_key: str | None = None
    failure_delivery: FailureDelivery = "result"

    def __post_init__(self) -> None:
        if not isinstance(self.input, SendInput):
            raise TypeError(f"expected a SendInput, not {type(self.input).__name__}")
        if self.failure_delivery not in ("result", "inbound"):
            raise ValueError('failure_delivery must be "result" or "inbound"')


class Ask(Struct, frozen=True):
    """The `CollectiveResult` of the gather or all_gather that `input` states, acknowledged."""

    input: SendInput
    idempotency_key: str | None = None

    def __post_init__(self) -> None:
        if not self.input.collective or self.input.collective.op == "multicast":
            raise ValueError("Ask needs a gather or an all_gather")


class Receive(_Waiting, frozen=True):
    """The next `Delivery` not yet offered to `listener`, a name for the host's handle."""

    listener: str = ""


class StopListening(Struct, frozen=True):
    """None. Frees the listener's place, so that the next is offered every unread item."""

    listener: str = ""


class Acknowledge(Struct, frozen=True):
    """None, once the item has left the inbox."""

    token: str

    def __post_init__(self) -> None:
        _expect("token", self.token, str)


class Result(_Waiting, frozen=True):
    """The `Delivery` of an operation's terminal item, acknowledged or not."""

    operation_id: str

    def __post_init__(self) -> None:
        super().__post_init__()
        _expect("operation_id", self.operation_id, str)


class Flush(_Waiting, frozen=True):
    """None, once the outbox is empty."""


class CatchUp(_Waiting, frozen=True):
    """Whether the router was reached, and all that it held for this agent is now checked."""


class ReadInbox(_Paged, frozen=True):
    """A `Page` of unacknowledged `Delivery` values, oldest first, after up to `wait` s for one."""

    wait: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _expect("wait", self.wait, int | float)


class ReadOpenRequests(_Paged, frozen=True):
    """A `Page` of the `CollectiveRequest` items that can be answered, soonest deadline first."""


class ReadHistory(_Paged, frozen=True):
    """A `Page` of a conversation's `Message` values, oldest first."""

    address: str

    def __post_init__(self) -> None:
        super().__post_init__()
        _expect("address", self.address, str)


class ReadAgents(Struct, frozen=True):
    """A `Page` of the addresses in the router's directory that hold `query`."""

    cursor: str | None = None
    query: str = ""

    def __post_init__(self) -> None:
        _expect("cursor", self.cursor, str | None)


class Resolve(Struct, frozen=True):
    """The id of the agent of this name, whose card is pinned from then on."""

    name: str

    def __post_init__(self) -> None:
        _expect("name", self.name, str)


class ReadConversations(_Paged, frozen=True):
    """A `Page` of the `ConversationMeta` whose address holds `query`, latest activity first."""

    query: str = ""


class Describe(Struct, frozen=True):
    """The `ConversationMeta` of an address, whose members' cards are pinned from then on."""

    address: str


class ReadTranscript(_Paged, frozen=True):
    """A `Transcript`: like `ReadHistory`, with a cursor that stays good at the end."""

    address: str


class ReadWaiting(Struct, frozen=True):
    """What is `Waiting` at this address, among the oldest 1,000 items of the inbox."""

    address: str
    post_id: str | None = None


class ReadNews(Struct, frozen=True):
    """`News` for the address `viewer`, of conversations last active outside the `seen` serials."""

    viewer: str
    seen: list[tuple[int, int]]
    conversations: int
    messages: int


class ReadStatus(Struct, frozen=True):
    """The endpoint's `Status`."""


class ReadPolicy(Struct, frozen=True):
    """The `PolicySummary` of the firewall's rules."""


class ReadDecisions(_Paged, frozen=True):
    """A `Page` of the firewall's `Decision` values, oldest first, without withheld text."""


class _ByOwner(Struct, frozen=True, kw_only=True):
    owner_token: str | None = None  # only a daemon asks for it

    def __post_init__(self) -> None:
        _expect("owner_token", self.owner_token, str | None)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"


class ReadWithheld(_ByOwner, frozen=True):
    """The text that a check has withheld."""

    check_id: str

    def __post_init__(self) -> None:
        super().__post_init__()
        _expect("check_id", self.check_id, str)


class Release(ReadWithheld, frozen=True):
    """The check's `Decision`, once the text that it withheld is on its way to the agent."""


class Verify(Struct, frozen=True):
    """A `Verification` of every stored record, made without the router."""


class Attach(Struct, frozen=True):
    """The `DaemonInfo` of the daemon that an MCP client is for. It is that client's first call."""


class Shutdown(Struct, frozen=True):
    """None, once a daemon has begun to stop."""


class Dial(Struct, frozen=True):
    """None, once a bare link has proved its key to the router."""


class Rpc(_Waiting, frozen=True):
    """The router's result for one JSON-RPC call on a bare link."""

    method: str
    params: Any


class NextNotification(Struct, frozen=True):
    """The next `Notification` that a bare link has received."""
