"""What a message's body holds: content, and for a question the terms of answering it.

A later version may add kinds of part, so a reader keeps what it understands of a message. A
question is different: a member that skipped a term would judge the answers by other rules than its
peers, so a question with anything unknown in it is dropped.
"""

import re
from typing import Any, TypeGuard

import msgspec

from .. import codec
from ..limits import MAX_CONTENT, MAX_METADATA, MAX_POST, describe_size
from ..values import DataPart, Op, Part, TextPart, Value
from .identity import Fault

_POST_ID = re.compile("pst_[A-Za-z0-9_-]{43}")
_MARK_ID = re.compile("[A-Za-z0-9+/]{21}[AQgw]==")


class Terms(Value, frozen=True, forbid_unknown_fields=True):
    """What makes a message a question: its kind, its deadline and the form of its answers.

    Only a gather has a nonce, which gives all its separate requests one id.
    """

    op: Op
    deadline_at: int
    requested_schema: dict[str, Any]
    answer_limit: int
    nonce: bytes | None = None
    enough: int | None = None  # only for an all_gather, whose members must agree on its ending


class Body(Value, frozen=True):
    """The JSON that is sealed in a message or a request."""

    content: list[Part]
    collective: Any = None
    reply_to: str | None = None
    metadata: dict[str, str] = {}  # noqa: RUF012
    restore: bytes | None = None  # the last mark that its author has passed; see `mailbox.marks`


def is_post_id(value: object) -> TypeGuard[str]:
    """Whether `value` is spelt as a post's id is."""
    return isinstance(value, str) and _POST_ID.fullmatch(value) is not None


def is_metadata(value: object) -> TypeGuard[dict[str, str]]:
    """Whether a JSON value is an object of strings, within the limit."""
    return (
        isinstance(value, dict)
        and all(isinstance(text, str) for text in value.values())
        and len(codec.encode(value)) <= MAX_METADATA
    )


def _is_mark_id(value: object) -> bool:
    return isinstance(value, str) and _MARK_ID.fullmatch(value) is not None


def decode_body(plaintext: bytes) -> tuple[list[Part], Terms | None]:
    """The content and the terms of `read_body`, for those who need no more."""
    body = read_body(plaintext)
    return body.content, body.collective


def read_body(plaintext: bytes) -> Body:
    """A peer's body, with `Terms` or None as `collective`. Raises a `Fault` if it is dropped."""
    try:
        written = codec.decode(plaintext, MAX_POST)
        replaced = _replace_unknown_parts(written)
        _drop_wrong_extras(written)
        body = msgspec.convert(written, Body)
    except (codec.CodecError, msgspec.ValidationError):
        raise Fault("post-undecodable", "its body is not a list of text and data parts") from None
    # A notice can be longer than the part that it replaces, so the limit applies to what is kept.
    if (replaced or len(plaintext) > MAX_CONTENT) and len(codec.encode(body.content)) > MAX_CONTENT:
        raise Fault("post-undecodable", f"its content is over {describe_size(MAX_CONTENT)}")
    if not body.content:
        raise Fault("post-empty", "it holds nothing to deliver")
    if replaced and body.collective is not None:
        raise Fault("collective-malformed", "its question is not one text")
    if body.collective is None:
        return body
    try:
        terms = msgspec.convert(body.collective, Terms)
    except msgspec.ValidationError:
        raise Fault("collective-malformed", "its collective part has wrong fields") from None
    # A question replies to nothing, so no firewall would check what it claimed to.
    return msgspec.structs.replace(body, collective=terms, reply_to=None)


def _drop_wrong_extras(body: object) -> None:
    """The first release ignores these keys, and we must not lose a message that it would keep."""
    if isinstance(body, dict):
        extras = ("replyTo", is_post_id), ("metadata", is_metadata), ("restore", _is_mark_id)
        for key, is_right in extras:
            if key in body and not is_right(body[key]):
                del body[key]


def _replace_unknown_parts(body: object) -> bool:
    """Put a notice in the place of each part of an unknown type, and say whether there was one.

    The notice is stored with the message and `verify` derives it again, so its words never change.
    """
    parts = body.get("content") if isinstance(body, dict) else None
    if not isinstance(parts, list):
        return False
    replaced = False
    for index, part in enumerate(parts):
        kind = part.get("type") if isinstance(part, dict) else None
        if isinstance(kind, str) and kind not in (TextPart.type, DataPart.type):
            notice = f"[a part of type {codec.excerpt(kind, 40)} that this version cannot read]"
            parts[index], replaced = {"type": TextPart.type, "text": notice}, True
    return replaced
