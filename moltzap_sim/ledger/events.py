"""The events that every ledger can hold. Agents appear as `agent:` addresses."""

from typing import Any, Literal

from msgspec import Struct

from moltzap_proto import DataPart, InboundItem, MemberOutcome, TextPart

CORE_PREFIX = "moltzap."


def _tag(class_name: str) -> str:
    words = "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in class_name)
    return f"{CORE_PREFIX}{words.strip('-')}/v1"


class CoreEvent(
    Struct,
    frozen=True,
    rename="camel",
    omit_defaults=True,
    repr_omit_defaults=True,
    tag_field="_tag",
    tag=_tag,
):
    """The base of the events that the simulator records. `PostSent` is `moltzap.post-sent/v1`."""


class RunStarted(CoreEvent, frozen=True):
    """The first record. It holds what a replay needs beside the seed."""

    agents: list[str]
    faults: list[dict[str, Any]]
    startup_timeout: float | None = None
    max_virtual_time: float | None = None
    check_invariants: bool = False
    stop_on_failure: bool = False
    token_budget: int | None = None


class RunEnded(CoreEvent, frozen=True):
    """The last record."""


class ProgramStarted(CoreEvent, frozen=True):
    """The program has started, which it does once every runtime is ready."""


class ProgramEnded(CoreEvent, frozen=True):
    """How the program ended. Its value is not recorded."""

    outcome: Literal["succeeded", "failed", "interrupted"]
    error: str | None = None


class RouterStarted(CoreEvent, frozen=True):
    """The router has started, for the first time or again."""


class RouterStopped(CoreEvent, frozen=True):
    """The router has crashed, or its store has failed."""


class RuntimeReady(CoreEvent, frozen=True):
    """An agent's runtime is ready, for the first time or after a restart."""

    agent: str


class RuntimeEnded(CoreEvent, frozen=True):
    """A runtime returned, raised, was killed by a fault, or was still running at the end."""

    agent: str
    outcome: Literal["succeeded", "failed", "crashed", "stopped"]
    error: str | None = None


class LinkChanged(CoreEvent, frozen=True):
    """An endpoint has connected to the router, or found that it no longer is."""

    agent: str
    connected: bool


class PostSent(CoreEvent, frozen=True):
    """A post is in its sender's outbox. An answer's fields are its one `DataPart`.

    A close that reveals no answers, since it only tells members to stop, has `closed_by`.
    """

    sender: str
    to: str
    post_id: str
    role: Literal["message", "request", "answer", "close"]
    content: list[TextPart | DataPart]
    operation_id: str | None = None
    reply_to: str | None = None
    metadata: dict[str, str] = {}
    closed_by: Literal["enough", "withdrawn"] | None = None


class PostCommitted(CoreEvent, frozen=True):
    """The router has stored a post as record `sequence` of its conversation.

    A message that a restore has lost is committed again, under the same id.
    """

    post_id: str
    sequence: int
    stamp: int


class ItemDelivered(CoreEvent, frozen=True):
    """An item has entered an agent's inbox."""

    agent: str
    item: InboundItem


class ItemShaped(CoreEvent, frozen=True):
    """A link policy has kept an item from an agent's runtime, for good or for a while."""

    agent: str
    post_id: str
    action: Literal["drop", "delay", "hold"]
    seconds: float = 0


class PostArrived(CoreEvent, frozen=True):
    """A post has reached an agent at a moment that no `ItemDelivered` marks.

    It is an answer that has reached the requester's endpoint, a close that has reached a member's,
    or an item that a link policy has let go. An answer may arrive and still not count.
    """

    agent: str
    post_id: str


class CollectiveStarted(CoreEvent, frozen=True):
    """A gather or an all_gather has been accepted. Its requests follow as `PostSent`."""

    operation_id: str
    op: Literal["gather", "all_gather"]
    requester: str
    question: str
    requested_schema: dict[str, Any]
    deadline_at: int


class CollectiveEnded(CoreEvent, frozen=True):
    """The first of an operation's terminal items has arrived. A failure has no `outcomes`."""

    operation_id: str
    op: Literal["gather", "all_gather"]
    requester: str
    outcomes: list[MemberOutcome]
    closed_by: Literal["settled", "deadline", "offline", "enough", "withdrawn"] | None = None
    error: str | None = None


class FirewallDecided(CoreEvent, frozen=True):
    """An agent's policy has judged something at `address`. A `refusal` has stopped it.

    `text` is what was stopped, unless a rule found it `secret`. `post_id` names an incoming post,
    and `reasons` are the owner's words for each of the `rules`.
    """

    agent: str
    check_id: str
    direction: Literal["incoming", "outgoing"]
    address: str
    outcome: Literal["allow", "revise", "hold", "block"]
    rules: list[str]
    refusal: str | None = None
    kind: Literal["message", "question", "answer", "entry"] | None = None
    sender: str | None = None
    text: str | None = None
    secret: bool = False
    post_id: str | None = None
    reasons: list[str] = []


class FaultInjected(CoreEvent, frozen=True):
    """A fault has begun. `fault` is its JSON, and `targets` are addresses or `router`."""

    number: int
    fault: dict[str, Any]
    targets: list[str]


class FaultHealed(CoreEvent, frozen=True):
    """The fault that was injected with this `number` has ended."""

    number: int
    kind: str
    targets: list[str]


class ProblemReported(CoreEvent, frozen=True):
    """The record's producer has met something that it would log, such as a forged post."""

    kind: str
    detail: str


class ExternalCalled(CoreEvent, frozen=True):
    """An `external` call has ended. `agent` is None for the program's own."""

    agent: str | None
    key: str
    occurrence: int
    request: Any
    duration: float
    outcome: Literal["succeeded", "failed", "cancelled"]
    result: Any = None
    error: str | None = None


class ThreadAwaited(CoreEvent, frozen=True):
    """Virtual time has stood still for work on a thread. A replay does that work again."""

    agent: str | None


class ModelCalled(CoreEvent, frozen=True):
    """An agent's model has replied. The `ExternalCalled` before this holds the texts.

    The tokens are `estimated` from their size if the server did not count them.
    """

    agent: str
    model: str
    prompt_tokens: int
    completion_tokens: int
    finish_reason: str | None = None
    estimated: bool = False


class ToolCalled(CoreEvent, frozen=True):
    """An agent's model has used a tool. `arguments` is the JSON text that it wrote."""

    agent: str
    name: str
    arguments: str
    result: str
    failed: bool = False


class AgentInstructed(CoreEvent, frozen=True):
    """The program has given an agent a task, as its owner."""

    agent: str
    text: str


CORE_EVENTS: list[type[Struct]] = list(CoreEvent.__subclasses__())
