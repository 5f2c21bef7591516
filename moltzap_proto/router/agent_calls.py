"""The calls that an agent may make once it has proved its key.

Each method takes the call's parameters and a function that sends the reply. Those that write hand
their work to the sequencer and return at once, so that the agent's next call need not wait for the
disk, and the reply goes out when the transaction has committed.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from ..kernel.kernel import Steps
from ..limits import KIB
from ..link import messages
from ..link.dialect import CapabilityList
from ..link.messages import Empty
from ..posts.identity import Card
from .call_queue import CallQueue
from .feed import FeedSender
from .log import Advanced, Checked
from .sequencer import Submission, Submitter
from .state import RouterState

# Against the post rate a post or a call counts as one unit, and one more for each of these.
BYTES_A_UNIT = 4 * KIB
_NAMES_A_UNIT = 16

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
        self.methods: Methods = {
            "append": (messages.Append, self._append),
            "sync": (Empty, self._sync),
            "lookup": (messages.Names, self._lookup),
            "agents": (messages.ListAgents, self._agents),
        }
        if version >= 2:
            self.methods |= {
                "publish": (messages.Publish, self._publish),
                "capabilities": (messages.Names, self._capabilities),
            }

    def _append(self, params: messages.Append, respond: Respond) -> Steps[None]:
        queue, submit = self._queue, self._router.sequencer.submit
        posts: list[Checked] = []
        for index, encoded in enumerate(params.posts):
            if posts and queue.must_wait():
                submit(Submission(self._connection, lambda _: None, posts))
                posts = []
                yield from queue.wait()
            posts.append((yield from self._router.registry.check(encoded, self._card)))
            extra = len(encoded) // BYTES_A_UNIT + len(posts[-1].members) // _NAMES_A_UNIT
            queue.spend((index > 0) + extra)  # the call has paid for its first post
            queue.unpaid -= len(encoded) * 4 // 3  # as base64
        submit(Submission(self._connection, lambda _: respond(Empty()), posts))

    def _sync(self, params: Empty, respond: Respond) -> Steps[None]:
        """The reply follows every record stamped up to its time, which is what it promises."""
        yield from ()
        name, feed = self._card.name, self._feed

        def promised(advanced: Advanced) -> None:
            feed.after(advanced.positions[name], lambda: respond(messages.Time(advanced.time)))

        self._router.sequencer.submit(Submission(self._connection, promised, syncing=name))

    def _lookup(self, params: messages.Names, respond: Respond) -> Steps[None]:
        self._queue.spend(len(params.names) // _NAMES_A_UNIT)
        cards = yield from self._router.registry.cards(params.names)
        respond(messages.Cards([card.encoded for card in cards.values()]))

    def _agents(self, params: messages.ListAgents, respond: Respond) -> Steps[None]:
        page = yield from self._router.registry.names(params.after)
        self._queue.spend(len(page.names) // _NAMES_A_UNIT)
        respond(page)

    def _publish(self, params: messages.Publish, respond: Respond) -> Steps[None]:
        yield from ()
        statement = params.statement
        statement.verify(self._card, self._router.router_id, statement.kind)
        statement.read(CapabilityList)
        self._router.sequencer.submit(
            Submission(self._connection, lambda _: respond(Empty()), statement=statement)
        )

    def _capabilities(self, params: messages.Names, respond: Respond) -> Steps[None]:
        self._queue.spend(len(params.names) // _NAMES_A_UNIT)
        respond(messages.Statements((yield from self._router.registry.capabilities(params.names))))
