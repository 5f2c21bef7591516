"""Checks that what an owner asks to be forgotten goes, and works out what may then be missing.

The checkers of histories and reads demand every message that `Facts.may_forget` does not list. So
they are the ones to notice if an endpoint deletes too much, too soon, or without being asked.
"""

from contextlib import suppress

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.addresses import parse_address
from moltzap_proto.durations import parse_duration
from moltzap_proto.endpoint.sweep import FORGOTTEN
from moltzap_proto.posts.post import parse_post
from moltzap_proto.schema.endpoint import MEMBERS, MESSAGES, RECORDS

from ..world.happenings import Happening, Started
from .checker import Checker, Facts


def stands_in(item: object) -> bool:
    """Whether this is what a host gets when it asks again for a result that is forgotten."""
    return isinstance(item, proto.OperationFailed) and item.error == FORGOTTEN


class Forgetting(Checker):
    """Follows each agent's `Forget` and `Retain` calls."""

    distrusts_router = True

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        # The members that each open `Forget` is about, and the rows that it must delete.
        self._forgets: dict[tuple[str, int], tuple[tuple[str, ...], list[bytes]]] = {}
        self._ages: dict[str, dict[int, float]] = {}  # the retentions that may be in force, by call

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Call(id, calls.Forget(address=address)):
                with suppress(proto.SendError):
                    members = parse_address(address, name)
                    self._forgets[name, id] = members, self._rows_at(name, members)
            case proto.Call(id, calls.Retain(duration=duration)) if duration:
                self._ages.setdefault(name, {})[id] = parse_duration("", duration)
        if self._forgets or name in self._ages:
            self._allow(name)
        if type(happening) is Started:
            self._ages.pop(name, None)
            self._forgets = {key: each for key, each in self._forgets.items() if key[0] != name}

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        if isinstance(call.request, calls.Retain) and name in self._ages and not reply.error:
            self._ages[name] = {id: age for id, age in self._ages[name].items() if id >= call.id}
        members, due = self._forgets.pop((name, call.id), ((), []))
        rows = self.facts.world.host(name).disk.rows if due else {}
        if not reply.error and (left := [key for key in due if key in rows]):
            self.fail("forgotten-is-gone", f"{name} has forgotten {members}, but holds {left[0]!r}")

    def _allow(self, name: str) -> None:
        """Note what this agent has leave to delete by now."""
        forgetting = {members for (who, _), (members, _) in self._forgets.items() if who == name}
        before = 0.0
        if ages := self._ages.get(name):
            now = min(self.facts.world.host(name).clock.wall() * 1000, self.log.time())
            before = now - min(ages.values()) * 1000 + 1
        if forgetting or before:
            self.facts.may_forget[name].update(
                entry
                for entry in self.log.entries
                if name in entry.members and (entry.members in forgetting or entry.stamp <= before)
            )

    def _rows_at(self, name: str, members: tuple[str, ...]) -> list[bytes]:
        """The keys of the stored messages, and of their records unless those may be sent again."""
        rows, found = self.facts.world.host(name).disk.rows, []
        for key in rows:
            place = key.removeprefix(MESSAGES.prefix)
            if place != key and MEMBERS.decode(rows[MEMBERS.prefix + place[:-8]]).names == members:
                found.append(key)
                if record := rows.get(RECORDS.prefix + place):
                    post = parse_post(RECORDS.decode(record).post)
                    if post.author != name:
                        found.append(RECORDS.prefix + place)
        return found
