"""Turns what happens in a world into the ledger's core events."""

from typing import Any, Literal

import msgspec

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResult,
    Decision,
    Delivery,
    Multicast,
    Notice,
    OperationFailed,
    Report,
    Stopped,
    render_content,
)

from ..ledger import events
from ..world.faults import Fault
from ..world.happenings import Crashed, FaultBegan, FaultEnded, Happening, Started
from ..world.world import ROUTER, SECOND, World
from . import plaintext
from .checks import Checks
from .plaintext import Plain
from .recorder import Recorder

SIMULATOR = "simulator"


def address(name: str) -> str:
    return name if name == ROUTER or name.startswith("agent:") else f"agent:{name}"


class Chronicle:
    """Observes a world, and records each post and each item once, whatever crashes repeat."""

    hears = (Notice, Report, Started, Crashed, Stopped, FaultBegan, FaultEnded)

    def __init__(self, world: World, recorder: Recorder) -> None:
        self._world = world
        self._record = recorder.record
        self._posts: dict[str, int] = {}  # the latest record about each post, by its id
        self._requests: dict[str, Plain] = {}  # by post id
        self._operations: dict[str, tuple[events.CollectiveStarted, int] | None] = {}
        self._delivered: set[tuple[str, str]] = set()
        self._awaited: dict[str, set[str]] = {}  # answers and closes on their way, by reader
        self._faults: dict[int, int] = {}
        self._checks = Checks()
        world.announces_refused_text = True

    def observe(self, name: str, happening: Happening) -> None:
        if name.endswith(SECOND):  # no runtime plays it, and the fault itself is recorded
            return
        match happening:
            case Notice():
                self._on_notice(name, happening)
            case Report(problem):
                self._record(address(name), events.ProblemReported(problem.kind, problem.detail))
            case Started() if name == ROUTER:
                self._record(ROUTER, events.RouterStarted())
            case Crashed() | Stopped() if name == ROUTER:
                self._record(ROUTER, events.RouterStopped())
            case Crashed() | Stopped():  # a commit may have outlived its notices
                for delivery in plaintext.read_inbox(self._world.host(name).disk.rows):
                    self._on_delivery(name, delivery)
            case FaultBegan(fault, number):
                began = events.FaultInjected(number, msgspec.to_builtins(fault), _targets(fault))
                self._faults[number] = self._record(SIMULATOR, began)
            case FaultEnded(fault, number):
                ended = events.FaultHealed(number, fault.kind, _targets(fault))
                self._record(SIMULATOR, ended, self._faults.pop(number))

    def _on_notice(self, name: str, notice: Notice) -> None:
        match notice.topic:
            case "delivery":
                self._on_delivery(name, notice.value)
            case "posted":
                self._on_sent(plaintext.read_posted(name, notice))
            case "appended":
                for id, record in plaintext.read_appended(notice):
                    if id not in self._posts:
                        post = plaintext.read_sealed(record, self._world.all_secrets)
                        if (id := post.id) not in self._posts:
                            self._on_sent(post)
                    committed = events.PostCommitted(id, record.sequence, record.stamp)
                    self._posts[id] = self._record(ROUTER, committed, self._posts[id], id)
            case "raw_notification" if awaited := self._awaited.get(name):
                for id in plaintext.read_feed(notice):
                    if id in awaited:
                        awaited.remove(id)
                        arrived = events.PostArrived(address(name), id)
                        self._record(arrived.agent, arrived, self._posts[id], id)
            case "refused":
                self._checks.on_refused(address(name), *notice.value)
            case "decided":
                self._on_decision(address(name), notice.value)
            case "connect" | "disconnect":
                changed = events.LinkChanged(address(name), notice.topic == "connect")
                self._record(changed.agent, changed)

    def _on_decision(self, agent: str, decision: Decision) -> None:
        decided = self._checks.describe(agent, decision)
        cause = self._posts.get(decided.post_id or "")
        self._record(agent, decided, cause, decision.check_id)

    def _on_sent(self, post: Plain) -> None:
        sender, members, operation = address(post.author), post.readers, post.operation_id
        role: Literal["message", "request", "answer", "close"] = "message"
        cause = None
        if post.request:
            role, cause = "close" if post.closes else "answer", self._posts.get(post.request)
            if request := self._requests.get(post.request):
                members, operation = request.readers, request.operation_id
                for reader in members if post.closes else [request.author]:
                    if reader != post.author:
                        self._awaited.setdefault(reader, set()).add(post.id)
        elif operation:
            role, cause = "request", self._begin(operation, post)
        others = [name for name in members if name != post.author]
        to = address(others[0]) if len(others) == 1 else "group:" + ",".join(members)
        sent = events.PostSent(
            sender,
            to,
            post.id,
            role,
            post.content,
            operation,
            post.reply_to,
            post.metadata,
            post.closed_by,
        )
        checking = [address(name) for name in others if self._world.policies.get(name)]
        self._checks.on_sent(sent, checking)
        self._posts[post.id] = self._record(sender, sent, cause, operation or post.id)

    def _begin(self, id: str, request: Plain) -> int | None:
        terms = request.terms
        assert terms
        self._requests[request.id] = request
        if id not in self._operations:
            sender, question = address(request.author), render_content(request.content)
            started = events.CollectiveStarted(
                id, terms.op, sender, question, terms.requested_schema, terms.deadline_at
            )
            self._operations[id] = started, self._record(sender, started, None, id)
        operation = self._operations[id]
        return operation[1] if operation else None

    def _on_delivery(self, name: str, delivery: Delivery) -> None:
        if (name, delivery.delivery_token) in self._delivered:
            return
        self._delivered.add((name, delivery.delivery_token))
        agent, item = address(name), delivery.item
        post = origin(item)
        cause = self._posts.get(post[1]) if post else None
        if isinstance(item, CollectiveResult | OperationFailed):
            cause = self._end(agent, item)
        correlation = getattr(item, "id", post and post[1])
        self._record(agent, events.ItemDelivered(agent, item), cause, correlation)

    def _end(self, agent: str, item: CollectiveResult | OperationFailed) -> int | None:
        if not (operation := self._operations.get(item.id)):
            return None
        self._operations[item.id] = None
        started, cause = operation
        known = item.id, started.op, started.requester
        if isinstance(item, CollectiveResult):
            ended = events.CollectiveEnded(*known, item.outcomes, item.closed_by)
        else:
            ended = events.CollectiveEnded(*known, [], error=item.error)
        return self._record(agent, ended, cause, item.id)


def origin(item: Any) -> tuple[str, str] | None:
    """The sender and the post id of an item that one peer sent."""
    post = item.message if isinstance(item, Multicast) else item
    return (post.sender, post.post_id) if isinstance(item, Multicast | CollectiveRequest) else None


def _targets(fault: Fault) -> list[str]:
    return [address(name) for name in fault.targets]
