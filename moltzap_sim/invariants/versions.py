"""Checks that an agent of the first release is sent nothing that it could not read."""

import json
import math
from typing import Any

import moltzap_proto as proto

from ..router_log import Entry
from ..world.happenings import Happening, Started
from .checker import Checker, Facts

_TERMS = {"op", "deadlineAt", "requestedSchema", "answerLimit", "nonce"}
_FIELD_TYPES = ("string", "number", "integer", "boolean", "array")


class Versions(Checker):
    """Reads each honest post as the first release would, if one of its members is that old."""

    hears = (proto.Call, proto.Notice, Started)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._upgraded: set[str] = set()  # whoever has ever run today's version
        self._old_since: dict[str, float] = {}  # when the router met each as the first release
        self._new_since: dict[str, float] = {}  # and as today's version
        self._first_sent: dict[tuple[str, str], float] = {}  # by author and text

    def on_happening(self, name: str, happening: Happening) -> None:
        now, old = self.facts.world.now, name in self.facts.world.first_release
        match happening:
            case Started() if old:
                self._new_since.pop(name, None)
            case Started():
                self._upgraded.add(name)
                self._old_since.pop(name, None)
            case proto.Notice(topic="connect"):
                (self._old_since if old else self._new_since).setdefault(name, now)
            case proto.Call(request=request) if hasattr(request, "input"):
                self._first_sent.setdefault((name, str(request.input.text)), now)

    def on_entry(self, entry: Entry) -> None:
        if entry.author in self.facts.liars or entry not in self.oracle.contents:
            return
        sent = self._first_sent.get((entry.author, self.oracle.message(entry.author, entry).text))
        old = {name for name in self.facts.world.first_release if name not in self._upgraded}
        old |= self._known_to(entry.author, self._old_since, sent)
        if old & set(entry.members) and not _is_plain(json.loads(entry.body or b"{}")):
            self.fail("old-can-read", f"{entry} needs more than the first release understands")

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        """Nobody is told to upgrade who has done so."""
        members = getattr(getattr(reply.error, "failure", None), "members", None) or ()
        blamed = {each.member[6:] for each in members if each.reason == "version-mismatch"}
        if blamed:
            sent = self._first_sent.get((name, str(call.request.input.text)))
            if wronged := blamed & self._known_to(name, self._new_since, sent):
                self.fail("refused-for-cause", f"{name} takes {sorted(wronged)} for outdated")

    def _known_to(self, sender: str, since: dict[str, float], sent: float | None) -> set[str]:
        """Those whose change of version came early enough for a send at this time to know of it."""
        conditions = self.facts.conditions
        return {
            name
            for name, time in since.items()
            if name not in self.facts.liars
            and conditions.calm_since(sender) <= time < (sent or -math.inf) - conditions.lag(name)
        }


def _is_plain(body: dict[str, Any]) -> bool:
    terms = body.get("collective") or {"op": "gather", "requestedSchema": {"properties": {}}}
    fields = terms["requestedSchema"]["properties"].values()
    return (
        all(part["type"] in ("text", "data") for part in body["content"])
        and terms.keys() <= _TERMS
        and terms["op"] in ("gather", "all_gather")
        and all(field.get("type") in _FIELD_TYPES for field in fields)
    )
