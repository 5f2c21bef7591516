"""Checks what the router says on each link against what its store holds at that moment."""

from moltzap_proto.limits import MIB
from moltzap_proto.link import messages
from moltzap_proto.posts.post import post_id

from ..router_log import Entry
from .checker import Checker, Facts
from .wiretap import Said

_STORE_FAULTS = {"slow-disk", "failing-disk", "failed-commit", "full-disk", "damage", "pause"}
_DRIFT = 100  # milliseconds: each sync moves the stored time on by up to one


class Feeds(Checker):
    """Checks that a feed is the stored log, that a sync's promise holds, and that limits do."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._promised = -1  # the latest time that any sync has given
        self._sent_at: dict[bytes, int] = {}  # the time when each post first left its author

    def on_entry(self, entry: Entry) -> None:
        behind = self._sent_at.pop(entry.record.post, 0) - entry.stamp
        if behind > _DRIFT and not self.facts.wall_clocks_wrong:
            self.fail("time-goes-on", f"{entry} is stamped {behind} ms before it was sent")
        if entry.stamp <= self._promised:
            self.fail("sync-promise", f"{entry} is stamped within a time that a sync had closed")

    def on_message(self, name: str, said: Said) -> None:
        envelope = said.envelope
        if said.from_agent:
            if envelope.method == "append":
                posts = said.params(messages.Append).posts
                self._check_size(name, [len(post) for post in posts])
                for post in posts:
                    self._sent_at.setdefault(post, self.log.time())
        elif envelope.method == "feed":
            self._check_feed(name, said)
        elif envelope.method == "break":
            if not (page := said.params(messages.Break)).more:
                said.connection.position = page.position
        elif said.grants("hello"):
            said.connection.position = said.params(messages.Hello).position
            self._check_hello(name, said.result(messages.Time).time)
        elif said.grants("sync"):
            self._check_sync(name, said)
        elif said.grants("append") and bytes(envelope.result) == b"{}":
            if any(post_id(p) not in self.log.by_id for p in said.params(messages.Append).posts):
                self.fail("stored-first", f"the router confirmed a post of {name}'s that it lacks")
        elif said.call and envelope.error and not self.facts.world.router_options:
            crossed = envelope.error.data.reason == "stale-challenge"  # two of its own dials
            revoked = "has been revoked" in envelope.error.message
            revoked &= any(card.name == name for card in self.log.revoked)
            if not (crossed or revoked):
                self.fail("no-false-alarm", f"the router refused {name}: {envelope.error.message}")

    def _check_feed(self, name: str, said: Said) -> None:
        feed, connection = said.params(messages.Feed), said.connection
        start, stop = connection.position, connection.position + len(feed.records)
        stored = [entry.record for entry in self.log.feeds.get(name, [])[start:stop]]
        if len(stored) < len(feed.records):
            self.fail("stored-first", f"the router sent {name} a record that it has not stored")
        elif feed.after != start or feed.records != stored:
            self.fail("one-log", f"{name}'s feed after position {start} is not the log's")
        self._check_size(name, [len(record.post) for record in feed.records])
        connection.position = stop

    def _check_hello(self, name: str, time: int) -> None:
        """A restart must not take the time back. Only a store that fails may let it go unstored."""
        if time > self.log.stored_time() and not self.facts.faults & _STORE_FAULTS:
            self.fail("stored-first", f"the router told {name} a time that it has not stored")

    def _check_sync(self, name: str, said: Said) -> None:
        time, position = said.result(messages.Time).time, said.connection.position
        self._promised = max(self._promised, time)
        for entry in self.log.feeds.get(name, [])[position : position + 1]:
            if entry.stamp <= time:
                self.fail("sync-promise", f"{name}'s sync overtook {entry}")
        if time > self.log.stored_time():
            self.fail("stored-first", f"the router promised {name} a time that it has not stored")

    def _check_size(self, name: str, sizes: list[int]) -> None:
        if sum(sizes[:-1]) > MIB:
            self.fail("bounded-memory", f"one batch on {name}'s link has {sum(sizes):,} bytes")
