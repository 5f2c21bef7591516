"""Noticing an answer inside a chat message, so that it is refused before a group can read it.

A model that means to answer a request often wraps its answer: in reasoning, prose, tags or a list,
without its envelope, or as broken JSON. An answer cannot be taken back, so none is ever guessed
from such text. `pairs` finds the names and values in it, and here they are compared with the form.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from ..codec import quote
from ..errors import MessageTextError
from ..forms.expanding import subschemas
from ..forms.fields import Schema
from ..values import DataPart, Part
from .pairs import Pair, pairs_in, plain, rows_in

# Any number counts, since one that the form would refuse leaks as much.
_AMOUNT = r"[\s\"]*(?:[A-Z]{3} )?[-~$\u20ac\u00a3\u00a5.]{0,3}\d"
_NUMBER = re.compile(rf"{_AMOUNT}[\d.,_]*(?:e\d+)? ?(?:[^\w\s]|[A-Z]{{3}}|dollars|euros)?\s*")
_NUMBER_AND_UNIT = re.compile(rf"{_AMOUNT}\S*(?: \S+)?\s*")
# Names that a model writes in the place of a field's own, as in "Answer: tue" or "I pick tue".
_ANY_FIELD = frozenset(
    {"accept", "answer", "choice", "choose", "content", "pick", "response", "select", "value"}
)
# Names that come with an answer or a tool call, and do not show that an object is something else.
_WRAPPING = _ANY_FIELD.union(
    ("action", "arguments", "collectiveresponse", "id", "parameters", "to"),
    ("confidence", "explanation", "reason", "reasoning", "think", "thinking", "thought"),
)


class _Field(Struct, frozen=True):
    """What one field of a form takes. It is `free` if any words could start its value."""

    name: str
    options: frozenset[str]
    boolean: bool
    number: bool
    free: bool

    @classmethod
    def of(cls, name: str, schema: Any) -> "_Field":
        kinds = list(_within(schema, into_objects=False))
        options = [option for each in kinds for option in each.get("enum", ())]
        for each in kinds:
            options += [each["const"], each.get("title", "")] if "const" in each else []
        free = schema is True or any(
            not each.keys() & {"enum", "const", "oneOf", "anyOf", "allOf", "items"}
            and ("type" not in each or _has_type(each, "string", "object", "array"))
            for each in kinds
        )
        return cls(
            plain(name),
            frozenset(plain(str(option)) for option in options) - {""},
            any(_has_type(each, "boolean") for each in kinds),
            any(_has_type(each, "number", "integer") for each in kinds),
            free,
        )

    def takes(self, value: str) -> bool:
        """Whether all of `value` is one of its options, or a boolean or a number that it takes."""
        return (
            plain(value) in self.options
            or (self.boolean and plain(value) in ("true", "false", "yes", "no"))
            or (self.number and bool(_NUMBER.fullmatch(value)))
        )

    def is_chosen_by(self, pair: Pair) -> bool:
        """After a label, even the start of a value gives it away, as in "Day: Tuesday, I hope"."""
        if self.takes(pair.value) or self.takes(pair.clause):
            return True
        if pair.notation in ("sign", "prose"):
            return self.number and bool(_NUMBER_AND_UNIT.fullmatch(pair.clause))
        said, first = plain(pair.value), plain("".join(pair.value.split()[:1]))
        return (self.number and bool(re.match(_AMOUNT, pair.value))) or any(
            said.startswith(option) if len(option) > 2 else first == option
            for option in self.options
        )


def refuse_answers(content: Iterable[Part], requests: Iterable[tuple[str, Schema, bool]]) -> None:
    """Raise `MessageTextError` if a message holds an answer to any of these requests.

    Each is given as its id, its form, and whether it has been answered already.
    """
    said = None
    for id, form, answered in requests:
        if said is None:
            texts = [quote(p.value) if isinstance(p, DataPart) else p.text for p in content]
            said = [(rows_in(text), set(pairs_in(text))) for text in texts]
        if any(_is_bare_answer(rows, form) or _names_answer(pairs, form) for rows, pairs in said):
            raise MessageTextError("answer", _hint(id, answered))


def _hint(id: str, answered: bool) -> str:
    found = f"this message holds an answer to the open request {id}, so it was not sent as chat"
    if answered:
        return f"{found}; you have answered already, and that stays sealed until the result"
    return (
        f"{found}. To answer, use the tool for that if you have one, or else write only "
        f'{{"action":"accept","id":"{id}","content":{{...}}}} with nothing around it. '
        "To chat, leave the answer out"
    )


def _is_bare_answer(rows: list[list[str]], form: Schema) -> bool:
    """Whether a line is nothing but values for the fields that the form needs.

    Several such lines among others are more likely a list of the options, and are let through.
    """
    properties = form.get("properties", {})
    fields = [_Field.of(name, properties.get(name)) for name in form.get("required") or properties]
    count = sum(
        bool(row)
        and (len(row) <= len(fields) or any(field.options for field in fields))  # not a table's row
        and all(any(field.takes(value) for field in fields) for value in row)
        and all(any(field.takes(value) for value in row) for field in fields)
        for row in rows
    )
    return count == 1 or 0 < count == len(rows)


def _names_answer(pairs: set[Pair], form: Schema) -> bool:
    if any(
        pair.name == "action"
        and plain(pair.clause) in ("accept", "decline")
        and pair.notation in ("data", "label")
        for pair in pairs
    ):
        return True
    objects = [each for each in _within(form) if "properties" in each]
    known = _WRAPPING.union(plain(name) for each in objects for name in each["properties"])
    foreign = {pair.name for pair in pairs if pair.notation == "data"} - known
    is_map = not form.get("properties") and isinstance(form.get("additionalProperties"), dict)
    if foreign and is_map:  # in which any name may stand
        return True
    return any(_fills(each, pairs, len(foreign)) for each in objects)


def _fills(schema: Schema, pairs: set[Pair], foreign: int) -> bool:
    """Whether the pairs state a choice of this object's, all that it requires, or little else."""
    fields = {}
    for name, inner in schema["properties"].items():
        title = inner.get("title", name) if isinstance(inner, dict) else name
        fields[plain(str(title))] = fields[plain(name)] = _Field.of(name, inner)
    required = set(map(plain, schema.get("required", ())))
    # One name before a colon may be chance, but all of several are not.
    telling = ("label", "sign") if len(required) > 1 else ("label",)
    as_data, stated = set(), set()
    for pair in pairs:
        if (field := fields.get(pair.name)) is None:
            if pair.name in _ANY_FIELD and _stands_in(pair, fields.values(), foreign):
                return True
        elif field.is_chosen_by(pair):
            return True
        elif pair.notation == "data":
            as_data.add(field.name)
        elif field.free and pair.notation in telling:
            stated.add(field.name)
    stated |= as_data
    return len(as_data) > foreign or (bool(stated) and stated >= required)


def _stands_in(pair: Pair, fields: Iterable[_Field], foreign: int) -> bool:
    """Other data is full of numbers and booleans, so amid it only an option counts."""
    if foreign or pair.name == "value":
        return any(plain(pair.clause) in field.options for field in fields)
    return any(field.takes(pair.clause) for field in fields)


def _has_type(schema: Schema, *names: str) -> bool:
    stated = schema.get("type", [])
    return any(name in names for name in ([stated] if isinstance(stated, str) else stated))


def _within(schema: Any, into_objects: bool = True) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        if into_objects or not _has_type(schema, "object"):
            for inner in subschemas(schema):
                yield from _within(inner, into_objects)
