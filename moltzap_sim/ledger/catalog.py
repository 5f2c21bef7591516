"""Maps event tags to their classes, and writes and reads events."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ..errors import DefinitionError
from .events import CORE_EVENTS, CORE_PREFIX, CoreEvent

_VERSIONED = re.compile(r"[a-z][a-z0-9-]*(\.[a-z][a-z0-9-]*)+/v[1-9][0-9]*")


def check_versioned(text: object, what: str) -> None:
    if not (isinstance(text, str) and _VERSIONED.fullmatch(text)):
        raise DefinitionError(
            f"{what} must be lowercase dotted words and a version, like 'acme.echo/v1', "
            f"not {text!r}"
        )


def tag_of(kind: type[Struct]) -> str:
    return str(kind.__struct_config__.tag)


class EventCatalog:
    """A definition's own events: msgspec structs, each with a tag like `acme.booked/v1`."""

    def __init__(self, *classes: type[Struct]) -> None:
        self.classes = classes
        tags: dict[str, type[Struct]] = {}
        for kind in classes:
            if not (isinstance(kind, type) and issubclass(kind, Struct)):
                raise DefinitionError(f"an event class must be a msgspec.Struct, not {kind!r}")
            check_versioned(kind.__struct_config__.tag, f"the tag of {kind.__name__}")
            tag = tag_of(kind)
            if tag.startswith(CORE_PREFIX):
                raise DefinitionError(f"{tag}: tags under {CORE_PREFIX} are the simulator's own")
            if kind.__struct_config__.array_like:
                raise DefinitionError(f"{kind.__name__} is array_like, but an event is an object")
            if tag in tags:
                names = f"{tags[tag].__name__} and {kind.__name__}"
                raise DefinitionError(f"the tag {tag} is repeated, by {names}")
            tags[tag] = kind
        self.tags = sorted(tags)


class _Tagged(Struct):
    """Any event, read only as far as its tag."""

    tag: str = msgspec.field(name="_tag")


_read_tag = msgspec.json.Decoder(_Tagged).decode


class EventCodec:
    """Writes and reads the core events and one definition's own. Each has its tag in `_tag`."""

    def __init__(self, own: Iterable[type[Struct]] = ()) -> None:
        self.classes = {tag_of(kind): kind for kind in (*CORE_EVENTS, *own)}

    def check_class(self, kind: type) -> str:
        """Gives its tag."""
        tag = tag_of(kind) if isinstance(kind, type) and issubclass(kind, Struct) else ""
        if self.classes.get(tag) is not kind:
            name = getattr(kind, "__name__", repr(kind))
            raise DefinitionError(f"{name} is not in an EventCatalog of this definition")
        return tag

    def encode_own(self, event: Struct) -> Raw:
        """Constructors check no types, so a bad field is refused here and not when it is read."""
        kind = type(event)
        if isinstance(event, CoreEvent):
            raise DefinitionError(f"only the simulator emits {kind.__name__}")
        tag = self.check_class(kind)
        try:
            # The order keeps a set's members from following PYTHONHASHSEED.
            fields = msgspec.to_builtins(event, str_keys=True, order="deterministic")
            del fields[kind.__struct_config__.tag_field]
            encoded = Raw(msgspec.json.encode({"_tag": tag, **fields}))
            self.decode(encoded)
        except (msgspec.MsgspecError, TypeError, ValueError) as error:
            raise DefinitionError(f"this {kind.__name__} cannot be recorded: {error}") from None
        return encoded

    def decode(self, encoded: Raw) -> tuple[str, Any]:
        """The tag, and the event as its class or else as a dict."""
        tag = _read_tag(encoded).tag
        kind = self.classes.get(tag)
        if kind is None:
            return tag, msgspec.json.decode(encoded)
        if kind.__struct_config__.tag_field == "_tag":
            return tag, msgspec.json.decode(encoded, type=kind)
        fields = msgspec.json.decode(encoded, type=dict[str, Raw])
        del fields["_tag"]
        return tag, msgspec.json.decode(msgspec.json.encode(fields), type=kind)
