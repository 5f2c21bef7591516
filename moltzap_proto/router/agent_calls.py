"""The calls that an agent may make once it has proved its key.

Each method takes the call's parameters and a function that sends the reply. Those that write hand
their work to the sequencer and return at once, so that the agent's next call need not wait for the
disk, and the reply goes out when the transaction has committed.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, TypeAlias

from msgspec import structs

from ..contract import Load, Loaded, Notice
from ..kernel.kernel import Steps
from ..limits import KIB
from ..link import messages
from ..link.dialect import CapabilityList
from ..link.entries import EntryBody, Search
from ..link.keys import ReadKeyLog
from ..link.messages import Empty
from ..link.receipts import Claims
from ..posts.identity import Card, Fault
from ..posts.post import parse_post, post_id
from ..schema.router import STATEMENTS
from .call_queue import CallQueue
from .directory import search_directory
from .feed import FeedSender
from .keys import read_key_log
from .log import Advanced, Checked, Stated
from .receipts import read_claims
from .returns import reinstate
from .sequencer import Submission, Submitter
from .state import RouterState
from .trickle import Trickle
from .trimming import Progress

# Against the post rate a post or a call counts as one unit, and one more for each of these.
BYTES_A_UNIT = 4 * KIB
_NAMES_A_UNIT = 16
_UNITS_A_SEARCH = 2

_BODIES: dict[str, type[Any]] = {"capabilities": CapabilityList, "entry": EntryBody}

Respond: TypeAlias = Callable[[object], None]
# The shape of each method's parameters, and the function that serves it, by its name on the link.
Methods: TypeAlias = dict[str, tuple[type[Any], Callable[[Any, Respond], Steps[None]]]]


class AgentCalls:
    """Serves the agent with this `card`, on one connection and in one link `version`."""

    def __init__(
        self,
        router: RouterState,
        connection: Submitter,
        queue: CallQueue,
        feed: FeedSender,
        card: Card,
        version: int,
    ) -> None:
        self._router = router
        self._connection = connection
        self._queue = queue
        self._feed = feed
        self._card = card
        self._version = version
        slowed = version < 2 and router.sequencer.quota
        self._trickle = Trickle(router, connection, queue, feed) if slowed else None
        self.methods: Methods = {
            "append": (messages.Append, self._append),
            "sync": (Empty, self._sync),
            "lookup": (messages.Names, self._lookup),
            "agents": (messages.ListAgents, self._agents),
        }
        if version >= 2:
            self.methods |= {
                "publish": (messages.Publish, self._publish),
                "directory": (Search, self._directory),
                "capabilities": (messages.Names, self._capabilities),
                "taken": (messages.Taken, self._taken),
                "keys": (ReadKeyLog, self._keys),
                "receipts": (messages.Names, self._receipts),
                "reinstate": (Claims, self._reinstate),
            }

    def _append(self, params: messages.Append, respond: Respond) -> Steps[None]:
        queue, registry = self._queue, self._router.registry
        posts: list[Checked] = []
        faults: dict[int, Fault] = {}  # by the post's index
        left_out: dict[bytes, str] = {}  # why, by the post's id
        follows = _predecessors(params.posts) if params.in_order and self._version >= 2 else {}
        for index, encoded in enumerate(params.posts):
            if index and queue.must_wait():
                if posts:
                    yield from self._submit(posts, lambda done: left_out.update(done.left_out))
                posts = []
                yield from queue.wait()
            units = (index > 0) + len(encoded) // BYTES_A_UNIT  # the call has paid for one post
            try:
                posts.append((yield from registry.check(encoded, self._card, self._version)))
                if index in follows:
                    posts[-1] = structs.replace(posts[-1], follows=follows[index])
                units += len(posts[-1].members) // _NAMES_A_UNIT
            except Fault as fault:
                if self._version < 2:
                    raise  # version 1 can only refuse the whole call
                faults[index] = fault
            queue.spend(units)
            queue.unpaid -= len(encoded) * 4 // 3  # as base64

        # A post may fail today's checks although it was taken earlier. Its members have it then,
        # so it must not be rejected, and only the transaction can tell that for certain.
        doubtful = [post_id(params.posts[index]) for index in faults] if faults else []

        def appended(advanced: Advanced) -> None:
            left_out.update(advanced.left_out)
            if faults or left_out:
                respond(self._rejections(params.posts, faults, left_out, advanced.held))
            else:
                respond(messages.Appended())

        # The first release gives a call 30 s, and on a slow link its own large post would take
        # longer than that to come back. So there the reply goes ahead of it.
        early = self._version < 2 and max(map(len, params.posts), default=0) > messages.BATCH_SIZE
        yield from self._submit(posts, appended, doubtful, early)

    def _submit(
        self,
        posts: list[Checked],
        then: Callable[[Advanced], object],
        doubtful: Sequence[bytes] = (),
        early: bool = False,
    ) -> Steps[None]:
        """Hand posts to the sequencer. Only an agent that may have to be slowed waits here."""
        if self._trickle:
            yield from self._trickle.append(posts, then, early)
        else:
            self._router.sequencer.submit(
                Submission(self._connection, then, posts, doubtful=doubtful, before_feeds=early)
            )

    def _rejections(
        self,
        posts: Sequence[bytes],
        faults: Mapping[int, Fault],
        left_out: Mapping[bytes, str],
        held: Set[bytes],
    ) -> messages.Appended:
        """Reject the posts that failed a check and are not `held`, and those that were left out."""
        rejected = []
        for index, encoded in enumerate(posts):
            id = post_id(encoded)
            if index in faults:
                if id not in held:
                    rejected.append(self._reject(index, encoded, faults[index]))
            elif id in left_out and self._version >= 2:
                fault = Fault(left_out[id], "its post is not stored")
                rejected.append(self._reject(index, encoded, fault))
        return messages.Appended(tuple(rejected))

    def _reject(self, index: int, encoded: bytes, fault: Fault) -> messages.Rejection:
        self._router.kernel.emit(Notice("rejected", encoded))
        monitor = self._router.monitor
        monitor.refusals[fault.kind] += 1
        monitor.report("post-rejected", f"{self._card.name}: {fault.kind}: {fault.detail}")
        return messages.Rejection(index, fault.kind)

    def _sync(self, params: Empty, respond: Respond) -> Steps[None]:
        """The reply follows every record stamped up to its time, which is what it promises."""
        yield from ()
        name, feed = self._card.name, self._feed

        def promised(advanced: Advanced) -> None:
            feed.after(advanced.positions[name], lambda: respond(messages.Time(advanced.time)))

        self._router.sequencer.submit(Submission(self._connection, promised, syncing=name))

    def _taken(self, params: messages.Taken, respond: Respond) -> Steps[None]:
        yield from ()
        progress = Progress(params.position, params.hash, durable=True)
        self._router.retention.note(self._card.name, progress)
        respond(Empty())

    def _keys(self, params: ReadKeyLog, respond: Respond) -> Steps[None]:
        page = yield from read_key_log(params)
        self._queue.spend(len(page.changes) // _NAMES_A_UNIT)
        respond(page)

    def _lookup(self, params: messages.Names, respond: Respond) -> Steps[None]:
        self._queue.spend(len(params.names) // _NAMES_A_UNIT)
        cards = yield from self._router.registry.cards(params.names)
        respond(messages.Cards([card.encoded for card in cards.values()]))

    def _agents(self, params: messages.ListAgents, respond: Respond) -> Steps[None]:
        page = yield from self._router.registry.names(params.after)
        self._queue.spend(len(page.names) // _NAMES_A_UNIT)
        respond(page)

    def _publish(self, params: messages.Publish, respond: Respond) -> Steps[None]:
        statement, router = params.statement, self._router
        statement.verify(self._card, router.router_id, statement.kind)
        statement.read(_BODIES[statement.kind])
        table = STATEMENTS[statement.kind]
        loaded: Loaded = yield Load([table.prefix + statement.name.encode()])
        held = table.decode(loaded.rows[0][1]) if loaded.rows else None
        if held and held.version >= statement.version:
            respond(messages.Published(held))  # so that its author can sign a later version
            return

        def stored(_: Advanced) -> None:
            router.presence.reconsider(statement.name)
            respond(messages.Published())

        stated = Stated(statement, self._card)
        router.sequencer.submit(Submission(self._connection, stored, statement=stated))

    def _directory(self, params: Search, respond: Respond) -> Steps[None]:
        found = yield from search_directory(self._router, params)
        self._queue.spend(_UNITS_A_SEARCH + len(found.entries) // _NAMES_A_UNIT)
        respond(found)

    def _capabilities(self, params: messages.Names, respond: Respond) -> Steps[None]:
        self._queue.spend(len(params.names) // _NAMES_A_UNIT)
        respond(messages.Statements((yield from self._router.registry.capabilities(params.names))))

    def _receipts(self, params: messages.Names, respond: Respond) -> Steps[None]:
        self._queue.spend(len(params.names) // _NAMES_A_UNIT)
        respond(Claims((yield from read_claims(params.names))))

    def _reinstate(self, params: Claims, respond: Respond) -> Steps[None]:
        """A claim that fails is no fault of this agent's, whose posts will show what came of it."""
        self._queue.spend(len(params.claims) // _NAMES_A_UNIT)
        yield from reinstate(self._router, params.claims)
        respond(Empty())


def _predecessors(posts: Sequence[bytes]) -> dict[int, bytes]:
    """The id of the post that comes before each in its conversation, by the later one's index."""
    last: dict[bytes, bytes] = {}
    before = {}
    for index, encoded in enumerate(posts):
        with suppress(Fault):
            post = parse_post(encoded)
            if post.conversation in last:
                before[index] = last[post.conversation]
            last[post.conversation] = post.id
    return before
