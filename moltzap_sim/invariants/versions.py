"""Checks that an agent of the first release is sent nothing that it could not read."""

import json
from typing import Any

from moltzap_proto.posts.post import Role

from ..router_log import Entry
from ..world.happenings import Happening, Started
from .checker import Checker, Facts

_TERMS = {"op", "deadlineAt", "requestedSchema", "answerLimit", "nonce"}
_FIELD_TYPES = ("string", "number", "integer", "boolean", "array")


class Versions(Checker):
    """Reads each honest post as the first release would, if one of its members is that old."""

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._upgraded: set[str] = set()  # whoever has ever run today's version

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is Started and name not in self.facts.world.first_release:
            self._upgraded.add(name)

    def on_entry(self, entry: Entry) -> None:
        old = [name for name in self.facts.world.first_release if name not in self._upgraded]
        if entry.author in self.facts.liars or not set(old) & set(entry.members):
            return
        if entry.post.role is Role.MESSAGE and not _is_plain(json.loads(entry.body or b"{}")):
            self.fail("old-can-read", f"{entry} needs more than the first release understands")


def _is_plain(body: dict[str, Any]) -> bool:
    terms = body.get("collective") or {"op": "gather", "requestedSchema": {"properties": {}}}
    fields = terms["requestedSchema"]["properties"].values()
    return (
        all(part["type"] in ("text", "data") for part in body["content"])
        and terms.keys() <= _TERMS
        and terms["op"] in ("gather", "all_gather")
        and all(field.get("type") in _FIELD_TYPES for field in fields)
    )
