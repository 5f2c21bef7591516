"""Reads a model's whole message as the send that it states: chat, a question or an answer.

A model without tools can only write text, so it asks and answers by writing one JSON object. Text
that tries to be such an object and fails is refused and never sent as chat, because in a group that
would show everyone an answer which was meant to stay sealed.
"""

import re
from collections.abc import Sequence
from typing import Any

from ..codec import CodecError, decode
from ..errors import MessageTextError, StatedOperation
from ..forms.faults import FormFaults
from ..forms.fields import Bounds, Number
from ..forms.schemas import normalise
from ..limits import MAX_DEADLINE, MAX_MEMBERS, MIN_DEADLINE
from ..values import Collective, CollectiveResponse, Op, SendInput

_OPERATIONS: dict[str, StatedOperation] = {
    "gather": "gather",
    "all_gather": "all_gather",
    "action": "answer",
}
_DEADLINE = Number(whole=True, bounds=Bounds(MIN_DEADLINE, MAX_DEADLINE))
_ENOUGH = Number(whole=True, bounds=Bounds(1, MAX_MEMBERS - 1))
_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*[\w+-]*\s*")

_KEY = f"({'|'.join(_OPERATIONS)})"
_QUOTE = r"""(?:\\?["'`\u2018-\u201f])"""
# An operation's key in text that no decoder takes.
_BROKEN_KEY = re.compile(
    rf"{_QUOTE}{_KEY}{_QUOTE}\s*:"  # in any quotes
    rf"|[{{,]\s*{_QUOTE}?{_KEY}{_QUOTE}?\s*(?::|\Z)"  # short of a quote, or cut off
    rf"|\{{\s*{_QUOTE}{_KEY}{_QUOTE}"  # short of its colon
)


def parse_message_text(to: str | Sequence[str], text: str) -> SendInput:
    """The send that `text` states: an operation if all of it is one, else a multicast of it.

    Raises `MessageTextError` for a botched operation, which as chat could expose an answer.
    """
    try:
        text.encode()
    except UnicodeError:
        raise MessageTextError("message", "the text is not well-formed Unicode") from None
    stated = _read_object(text)
    match _operation_of(stated):
        case "gather" | "all_gather" as op:
            return _question(to, op, stated)
        case "answer":
            return _answer(to, stated)
        case _:
            return SendInput(to=to, text=text)


def _operation_of(stated: dict[str, Any]) -> StatedOperation:
    return next((_OPERATIONS[key] for key in stated if key in _OPERATIONS), "message")


def _read_object(text: str) -> dict[str, Any]:
    """The JSON object that is all of `text`, or an empty one for any other harmless text."""
    body, fence_open = _unfence(text.strip().removeprefix("\ufeff").lstrip())
    if not body.startswith("{"):
        return {}
    data = body.encode()
    try:
        stated: dict[str, Any] = decode(data, len(data))  # size is for the endpoint to judge
    except CodecError as error:
        if match := _BROKEN_KEY.search(body):
            operation = _OPERATIONS["".join(match.groups(""))]
            remedy = "write one JSON object, in straight double quotes, and nothing else"
            raise MessageTextError(operation, f"{error}; {remedy}") from None
        return {}
    if fence_open and (operation := _operation_of(stated)) != "message":
        raise MessageTextError(operation, "the code fence is not closed")
    return stated


def _unfence(text: str) -> tuple[str, bool]:
    """`text` without its code fence, and whether it has one that never closes."""
    opening = _FENCE.match(text)
    if opening is None:
        return text, False
    fence, body = opening[1], text[opening.end() :]
    return body.rstrip(fence[0]).rstrip(), not body.endswith(fence)


def _question(to: str | Sequence[str], op: Op, stated: dict[str, Any]) -> SendInput:
    faults = _check_keys(stated, required=(op, "deadline", "requestedSchema"), optional=("enough",))
    question = stated[op]
    if not isinstance(question, str) or not question.strip():
        faults.add((op,), "must be the question, as a string that is not blank")
    deadline: Any = _DEADLINE.coerce(stated.get("deadline", MIN_DEADLINE))
    if _DEADLINE.problem(deadline):
        faults.add(("deadline",), f"must be whole seconds, {_DEADLINE.bounds}")
    enough: Any = _ENOUGH.coerce(stated.get("enough"))
    if enough is not None and _ENOUGH.problem(enough):
        faults.add(("enough",), f"must be a whole number of answers, {_ENOUGH.bounds}")
    form = None
    if "requestedSchema" in stated:
        form = normalise(stated["requestedSchema"], ("requestedSchema",), faults)
    if faults:
        raise MessageTextError(op, faults.describe())
    collective = Collective(op, int(deadline), form, enough and int(enough))
    return SendInput(to=to, text=question, collective=collective)


def _answer(to: str | Sequence[str], stated: dict[str, Any]) -> SendInput:
    action = stated["action"]
    unset = ("id", "content") if action == "decline" else ("id",)  # some models fill in every key
    stated = {k: v for k, v in stated.items() if k not in unset or v not in (None, "")}
    if action == "accept":
        faults = _check_keys(stated, required=("action", "content"), optional=("id",))
    elif action == "decline":
        faults = _check_keys(stated, required=("action",), optional=("id",))
    else:
        faults = _check_keys(stated, required=("action",), optional=("id", "content"))
        faults.add(("action",), 'must be "accept" or "decline"')
    if not isinstance(stated.get("id", ""), str):
        faults.add(("id",), "must be the request's id, as a string")
    if action != "decline" and not isinstance(stated.get("content", {}), dict):
        faults.add(("content",), "must be an object that maps the form's fields to values")
    if faults:
        raise MessageTextError("answer", faults.describe())
    response = CollectiveResponse(action, stated.get("content"), stated.get("id"))
    return SendInput(to=to, collective_response=response)


def _check_keys(
    stated: dict[str, Any], required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> FormFaults:
    faults = FormFaults()
    for key in required:
        if key not in stated:
            faults.add((key,), "missing")
    allowed = required + optional
    unexpected = f"unexpected (the keys are {', '.join(allowed)})"
    for key in stated:
        if key not in allowed:
            faults.add((key,), unexpected)
    return faults
