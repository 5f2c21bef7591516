"""The base class of the checkers, and the facts about a run that they share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from msgspec import structs

from moltzap_proto import Call, InboundItem, MoltZapError, Reply
from moltzap_proto.schema.endpoint import QueuedEnding
from moltzap_proto.schema.keys import HELD_ITEMS

from ..router_log import Entry, RouterLog, rows_of
from ..world.happenings import Happening
from ..world.world import World
from .conditions import Conditions
from .oracle import Oracle
from .wiretap import Said


class InvariantError(MoltZapError):
    """A run broke one of the protocol's promises, which `invariant` names."""

    def __init__(self, invariant: str, detail: str) -> None:
        super().__init__(invariant, detail)
        self.invariant = invariant
        self.detail = detail

    def __str__(self) -> str:
        return f"invariant {self.invariant} is broken: {self.detail}"


class Facts:
    """What is known about a run, shared by its checkers."""

    def __init__(self, world: World, on_entry: Callable[[Entry], None]) -> None:
        self.world = world
        self.log = RouterLog(world, on_entry)
        self.liars: set[str] = set()
        self.oracle = Oracle(self.log, self.liars)
        self.conditions = Conditions(world)
        self.router_lies = False  # or has forgotten, which to its agents is the same
        self.rebuilt: set[str] = set()  # the agents that have lost a store
        self.robbed: set[str] = set()  # those of the liars who are so only by a thief's doing
        self.faults: set[str] = set()  # the kinds so far
        self.rejected: set[str] = set()  # the ids of rejected posts, and of their operations
        self.interrupted: set[tuple[str, str]] = set()  # who has failed which operation at a mark
        self.may_forget: defaultdict[str, set[Entry]] = defaultdict(set)  # as its owner asked
        self.violations: list[InvariantError] = []

    @property
    def clocks_wrong(self) -> bool:
        """Whether any clock, a monotonic one included, has failed to keep the true time."""
        return self.wall_clocks_wrong or "suspend" in self.faults

    @property
    def wall_clocks_wrong(self) -> bool:
        return bool(self.faults & {"clock-skew", "clock-jump"})

    def has_lost_profile(self, name: str) -> bool:
        """Whether an agent's owner lacks any of the secrets that the name has had before."""
        world = self.world
        return len(world.former_secrets[name]) < world.all_secrets[name].index(world.secrets[name])

    def holds(self, name: str, id: str) -> bool:
        """Whether the end of this operation waits at an agent for a key to be trusted."""
        held = rows_of(HELD_ITEMS, self.world.host(name).disk.rows)
        return any(isinstance(e.entry, QueuedEnding) and e.entry.item.id == id for e in held)

    def honest(self) -> list[str]:
        return [name for name in self.world.agents if name not in self.liars]

    def remembered(self, name: str, due: list[Entry], held: Iterable[Any]) -> list[Entry]:
        """`due`, without what this agent may have forgotten unless it is among the `held`."""
        ids = {message.post_id for message in held}
        return [e for e in due if e not in self.may_forget[name] or e.post.formatted_id in ids]

    def ask(self, name: str, request: object) -> Any:
        return self.world.wait(self.world.call(name, request), 60)

    def read_all(self, name: str, request: Any) -> Iterator[Any]:
        cursors = set()
        while request.cursor not in cursors:
            cursors.add(request.cursor)
            page = self.ask(name, request)
            yield from page
            if page.next_cursor is None:
                return
            request = structs.replace(request, cursor=page.next_cursor)
        raise InvariantError("true-reads", f"{name}'s pages of {request!r} go round in a circle")


class Checker:
    """Watches a few promises. It hears nothing of what happens inside a dishonest member."""

    # Whether its promises are kept even when the router lies. If not, it is then told no more.
    distrusts_router = False
    # Whether it takes the log never to go back. If so, `Healing` takes over at a restore.
    needs_one_log = False
    # Whether it takes a name to keep its key. If so, those in `keys` take over at a change.
    needs_one_key = False
    # The kinds of happening that `on_happening` is called for. Naming fewer only saves time.
    hears: tuple[type, ...] = get_args(Happening)

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.log = facts.log
        self.oracle = facts.oracle

    def fail(self, invariant: str, detail: str) -> None:
        when = f"at {self.facts.world.now:.3f} s"
        self.facts.violations.append(InvariantError(invariant, f"{when}, {detail}"))

    def on_entry(self, entry: Entry) -> None:
        """The router has stored a record."""

    def on_happening(self, name: str, happening: Happening) -> None:
        """What a world's observers are told, if it is of a kind that this checker `hears`."""

    def on_message(self, name: str, said: Said) -> None:
        """This agent or the router has written a message on the agent's link."""

    def on_reply(self, name: str, call: Call, reply: Reply) -> None:
        """A host's call has ended."""

    def on_item(self, name: str, item: InboundItem) -> None:
        """A host could see this item, for the first time or again."""

    def at_end(self) -> None:
        """The run is over, wherever it stood. Check what has to hold at any moment."""

    def when_quiet(self) -> None:
        """The world has settled, but the router may have done harm that does not heal."""

    def at_rest(self) -> None:
        """Every fault has healed and every deadline has passed. Check what has to hold by now."""
