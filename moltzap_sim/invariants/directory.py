"""Checks that a search shows each agent's latest entry, and nothing that it did not advertise."""

from collections import defaultdict

import moltzap_proto as proto
from moltzap_proto import calls

from ..world.happenings import Happening
from .checker import Checker, Facts


class Directory(Checker):
    """Works out which descriptions each agent's entry may have. None stands for no entry.

    A call that has succeeded rules out those that had succeeded before it began. One that failed,
    or never returned, may have taken effect, and may yet.
    """

    needs_one_log = True  # a restore takes entries back too
    needs_one_key = True
    hears = (proto.Call,)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._advertised: list[tuple[str, calls.Advertise]] = []  # all calls, in order
        self._stored: defaultdict[str, set[int]] = defaultdict(set)  # indexes of the successful
        self._outdated: set[int] = set()
        # What was known when each open call began.
        self._advertising: dict[tuple[str, int], tuple[int, set[int]]] = {}
        self._searching: dict[tuple[str, int], tuple[set[int], set[str]]] = {}

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Call(request=calls.Advertise() as request):
                earlier = set(self._stored[name])
                self._advertising[name, happening.id] = len(self._advertised), earlier
                self._advertised.append((name, request))
            case proto.Call(request=calls.ReadDirectory()):
                listed = {agent for agent, stored in self._stored.items() if stored}
                self._searching[name, happening.id] = set(self._outdated), listed

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        if isinstance(call.request, calls.Advertise) and not reply.error:
            index, earlier = self._advertising.pop((name, call.id))
            self._stored[name].add(index)
            self._outdated |= earlier
        elif isinstance(call.request, calls.ReadDirectory) and not reply.error:
            outdated, listed = self._searching.pop((name, call.id))
            shown = {entry.address.removeprefix("agent:"): entry for entry in reply.value}
            for agent in self.facts.honest():
                possible = self._possible(agent, call.request, outdated)
                entry = shown.get(agent)
                got = entry.description if entry else None
                # Only a whole listing must show everyone.
                whole = not (call.request.query or call.request.cursor or reply.value.next_cursor)
                if got not in possible and (entry or (whole and agent in listed)):
                    self.fail("latest-entry", f"{name} found {got!r} for {agent}, not {possible}")

    def _possible(
        self, agent: str, search: calls.ReadDirectory, outdated: set[int]
    ) -> list[str | None]:
        """What a search for this tag may show. A tag's case does not matter."""
        tag = search.tag and search.tag.strip().casefold()
        return [
            request.description
            if not tag or tag in (each.strip().casefold() for each in request.tags)
            else None
            for index, (name, request) in enumerate(self._advertised)
            if name == agent and index not in outdated
        ]
