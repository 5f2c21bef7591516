"""Making the candidate that rules are shown, from a message, a question or an answer.

Whatever the candidate says, at any depth, goes into its `text`, so that a rule which reads only
that misses nothing. Each function fills in a blank candidate, which `Histories` provides.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from ..codec import quote
from ..forms.form import copy_schema
from ..values import Candidate, Part, TextPart

HISTORY = 256  # the most messages that a rule is shown


def message(base: Candidate, sender: str, content: Sequence[Part]) -> Candidate:
    return structs.replace(base, sender=sender, text=text_of(content))


def text_of(content: Sequence[Part]) -> str:
    """All that a message's parts say, with data as `name: value` lines."""
    return "\n".join(
        [part.text if isinstance(part, TextPart) else _words(part.value) for part in content]
    )


def question(base: Candidate, sender: str, text: str, form: dict[str, Any] | None) -> Candidate:
    text = f"{text}\n{_words(form)}" if form else text
    form = None if form is None else copy_schema(form)
    return structs.replace(base, kind="question", sender=sender, text=text, form=form)


def answer(base: Candidate, sender: str, content: dict[str, Any] | None) -> Candidate:
    """A decline has no content."""
    return structs.replace(
        base, kind="answer", sender=sender, text=_words(content or {}), content=content
    )


def _words(value: object) -> str:
    """JSON as `name: value` lines, without the escapes that would hide text from a rule."""
    return "\n".join(_lines(value, ""))


def _lines(value: object, label: str) -> Iterator[str]:
    if isinstance(value, dict | list) and label:
        yield label.rstrip()
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _lines(inner, f"{name}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, "")
    else:
        yield label + (value if isinstance(value, str) else quote(value))
