"""Noticing an answer inside a chat message, so that it is refused before a group can read it.

A model that means to answer a request often wraps its answer: in reasoning, prose, tags or a list,
without its envelope, or as broken JSON. An answer cannot be taken back, so none is ever guessed
from such text. Nor is the text decoded, since much of it is no JSON. It is searched for pairs of a
name and a value, in any notation, and those are compared with the request's form.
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

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt]))?")
_QUOTES = str.maketrans(dict.fromkeys("'`\u2018\u2019\u201c\u201d\u201e", '"'))
_PAIR = re.compile(
    r'<(?:\w{1,20}(?: name)?="?|arg_key>)?(?P<tag>[\w -]{1,80})"?(?:</arg_key)?>\s{0,40}'
    r"(?:<arg_value>)?"
    r'|(?<=[\w"*)\]?])[ \t]?(?P<sign>=>|->|[:=\uff1a|]| is )'
)
_QUOTED_NAME = re.compile(r'"([^"\n]+)"\Z|\{\s*"?(\w+)"?\Z|,\s*"?(\w+)"\Z')
_CLAUSE_START = re.compile(r".*[\n.,:;!>|({\[]", re.DOTALL)
_VALUE = re.compile(r'[\s"*\[]*([^"*\n,;<|}\]]*)')
_NUMBER = re.compile(r"\W?\d[\d._]*(?: ?\S+)?")  # perhaps with a currency or a unit
_TAG = re.compile(r"<[^<>]{1,80}>")
_REACH = 120  # characters on each side of a sign in which its name and its value are looked for
# Names that wrap an answer or a tool call, and so do not show that an object is something else.
_WRAPPING = frozenset(
    {"action", "answer", "arguments", "collectiveresponse", "content", "id", "to", "think"}
)


class _Pair(Struct, frozen=True):
    """A name and the start of its value, as `_plain` and `_value` give them.

    It is `marked` if written as data is, in quotes, braces or a tag. In prose, it `leads` if the
    name starts its clause and a sign follows, as in "Day: tue" and unlike "Good day: all is well".
    """

    name: str
    value: str
    marked: bool = False
    leads: bool = False


def refuse_answers(content: Iterable[Part], requests: Iterable[tuple[str, Schema, bool]]) -> None:
    """Raise `MessageTextError` if a message holds an answer to any of these requests.

    Each is given as its id, its form, and whether it has been answered already.
    """
    said = None
    for id, form, answered in requests:
        if said is None:
            texts = [quote(p.value) if isinstance(p, DataPart) else p.text for p in content]
            said = [(_bare(text), set(_pairs(text))) for text in map(_unescaped, texts)]
        if any(_holds_answer(bare, pairs, form) for bare, pairs in said):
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


def _holds_answer(bare: str, pairs: set[_Pair], form: Schema) -> bool:
    if any(
        pair.name == "action"
        and pair.value in ("accept", "decline")
        and (pair.marked or pair.leads)
        for pair in pairs
    ):
        return True
    fields = form.get("properties", {})
    needed = form.get("required") or list(fields)
    if len(needed) == 1 and _is_choice(bare, fields.get(needed[0], False)):
        return True
    objects = [each for each in _within(form) if "properties" in each]
    known = _WRAPPING.union(_plain(name) for each in objects for name in each["properties"])
    foreign = {pair.name for pair in pairs if pair.marked} - known
    if foreign and not fields and isinstance(form.get("additionalProperties"), dict):
        return True  # the form is a map, in which any name may stand
    return any(_fills(each, pairs, len(foreign)) for each in objects)


def _fills(schema: Schema, pairs: set[_Pair], foreign: int) -> bool:
    """Whether the pairs state a choice of this object's, all that it requires, or little else."""
    fields = {_plain(name): field for name, field in schema["properties"].items()}
    marked, stated = set(), set()
    for pair in pairs:
        if (field := fields.get(pair.name)) is None:
            continue
        if _is_choice(pair.value, field):
            return True
        if pair.marked:
            marked.add(pair.name)
        elif pair.leads and _is_free(field):
            stated.add(pair.name)
    stated |= marked
    required = set(map(_plain, schema.get("required", ())))
    return len(marked) > foreign or (bool(stated) and stated >= required)


def _is_choice(value: str, field: Any) -> bool:
    """Whether `value` is an option, a number or a boolean that this field takes."""
    for each in _within(field, into_objects=False):
        options = each.get("enum", [each["const"]] if "const" in each else [])
        if value and any(_value(str(option)) == value for option in options):
            return True
        if _has_type(each, "boolean") and value in ("true", "false", "yes", "no"):
            return True
        if _has_type(each, "number", "integer") and value == "#":
            return True
    return False


def _is_free(field: Any) -> bool:
    """Whether the field takes text or an object, of which any words could be the start."""
    return field is True or any(
        not each.keys() & {"enum", "const", "oneOf", "anyOf", "allOf", "items"}
        and ("type" not in each or _has_type(each, "string", "object", "array"))
        for each in _within(field, into_objects=False)
    )


def _has_type(schema: Schema, *names: str) -> bool:
    stated = schema.get("type", [])
    return any(name in names for name in ([stated] if isinstance(stated, str) else stated))


def _within(schema: Any, into_objects: bool = True) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        if into_objects or not _has_type(schema, "object"):
            for inner in subschemas(schema):
                yield from _within(inner, into_objects)


def _pairs(text: str) -> Iterator[_Pair]:
    for found in _PAIR.finditer(text):
        after = _VALUE.match(text, found.end(), found.end() + _REACH)
        value = _value(re.split(r"[.!?](?:\s|\Z)| \(", after[1])[0]) if after else ""
        before = text[max(found.start() - _REACH, 0) : found.start()]
        if found["tag"]:
            yield _Pair(_plain(found["tag"]), value, marked=True)
        elif found["sign"] != " is " and (quoted := _QUOTED_NAME.search(before)):
            yield _Pair(_plain("".join(quoted.groups(""))), value, marked=True)
        else:
            start = _CLAUSE_START.match(before)
            words = re.findall(r"\w+", before[start.end() if start else 0 :])
            own = [word for word in words if word.lower() not in ("my", "final")]
            for count in range(1, min(len(own), 4) + 1):  # a name may be written as several words
                leads = count == len(own) and found["sign"] != " is "
                yield _Pair(_plain("".join(own[-count:])), value, leads=leads)


def _unescaped(text: str) -> str:
    """Text with one kind of quote, and without the escapes of JSON inside JSON."""

    def meaning(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else "\n" if escape[2] else ""

    return _ESCAPE.sub(meaning, text).translate(_QUOTES)


def _bare(text: str) -> str:
    """What is left of a text without its reasoning and its tags, read as one value."""
    last = re.split(r"</(?:think|thinking|thought|reasoning)>", text)[-1]
    return _value(_TAG.sub("", last).strip(' \t\r\n"*[].!'))


def _value(text: str) -> str:
    """A value as it is compared. Every number is `#`, since a wrong one leaks as much."""
    return "#" if _NUMBER.fullmatch(text.strip()) else _plain(text)


def _plain(text: str) -> str:
    """Without the case and the punctuation in which `start_date` and "Start date" differ."""
    return re.sub(r"[\W_]+", "", text.casefold())
