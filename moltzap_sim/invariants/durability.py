"""Checks that whatever leaves an endpoint is already on its disk.

A crash at just the wrong step shows the same faults, but only rarely. This looks at the disk at
the moment when each post, item or reply leaves, so it needs no crash at all. `Feeds` does the same
for the router.
"""

from collections import defaultdict

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.link import messages
from moltzap_proto.schema.endpoint import DELIVERIES, DELIVERY_NUMBERS, ENDINGS, OUTBOX
from moltzap_proto.schema.healing import RESENDS

from ..router_log import rows_of
from ..world.happenings import Crashed, Happening, Stored
from .checker import Checker, Facts
from .wiretap import Said


class Durability(Checker):
    """Compares each post, item and reply that leaves an endpoint with what its disk has taken."""

    distrusts_router = True
    hears = (proto.Call, proto.Notice, Crashed, Stored)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._unsynced: defaultdict[str, set[bytes]] = defaultdict(set)  # sealed posts
        self._synced: defaultdict[str, set[bytes]] = defaultdict(set)
        self._tokens: defaultdict[str, set[str]] = defaultdict(set)  # of items ever stored
        self._overtaken: dict[tuple[str, int], proto.Commit] = {}  # in flight at each call

    def on_happening(self, name: str, happening: Happening) -> None:
        world = self.facts.world
        if name not in world.secrets:
            return
        match happening:
            case Stored(changes, sync):
                self._unsynced[name].update(rows_of(OUTBOX, changes))
                self._unsynced[name].update(r.sealed for r in rows_of(RESENDS, changes) if r.sealed)
                if sync or world._durability == "process":
                    self._synced[name] |= self._unsynced.pop(name)
                for table in (DELIVERIES, ENDINGS):
                    self._tokens[name].update(row.delivery_token for row in rows_of(table, changes))
                # A request that is withdrawn in the commit that brings it shows only as a deletion.
                gone = [key for key in changes if key.startswith(DELIVERY_NUMBERS.prefix)]
                self._tokens[name].update(key.partition(b"/")[2].decode() for key in gone)
            case Crashed(lost=lost) if lost:
                self._unsynced.pop(name, None)
            case proto.Notice(topic="delivery"):
                self._check_item(name, happening.value)
            case proto.Call() if commit := world.host(name).commit_in_flight:
                self._overtaken[name, happening.id] = commit

    def on_message(self, name: str, said: Said) -> None:
        if said.from_agent and said.envelope.method == "append":
            posts = said.params(messages.Append).posts
            if not self._synced[name].issuperset(posts):
                self.fail("stored-first", f"{name} sent a post that is not synced to its disk")

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        host, commit = self.facts.world.host(name), self._overtaken.pop((name, call.id), None)
        # A send may be answered early, with what is already stored, when its machine is stopping.
        if reply.error or isinstance(call.request, calls.Send):
            return
        if commit and commit is host.commit_in_flight:
            detail = f"{name}'s reply to {call.request!r:.100} overtook a commit that it had seen"
            self.fail("stored-first", detail)
        for value in reply.value if isinstance(reply.value, proto.Page) else [reply.value]:
            if isinstance(value, proto.Delivery):
                self._check_item(name, value)
        if type(call.request) is calls.Acknowledge:
            # Only an ending can come back, when the `Ask` that consumed it is cancelled.
            position = host.disk.rows.get(DELIVERY_NUMBERS.prefix + call.request.token.encode())
            if position and not self._is_ending(name, DELIVERY_NUMBERS.decode(position)):
                self.fail("stored-first", f"{name} acknowledged an item that its disk still holds")

    def _is_ending(self, name: str, position: int) -> bool:
        row = self.facts.world.host(name).disk.rows.get(DELIVERIES.prefix + position.to_bytes(8))
        item = row and DELIVERIES.decode(row).item
        return isinstance(item, proto.CollectiveResult | proto.OperationFailed)

    def _check_item(self, name: str, delivery: proto.Delivery) -> None:
        if delivery.delivery_token not in self._tokens[name]:
            self.fail("stored-first", f"{name} was given {delivery.item!r:.200} before its commit")
