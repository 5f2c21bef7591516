"""What a message's body holds: content, and for a question the terms of answering it."""

from typing import Any

import msgspec

from .. import codec
from ..limits import MAX_CONTENT, MAX_POST, describe_size
from ..values import Op, Part, Value
from .identity import Fault


class Terms(Value, frozen=True, forbid_unknown_fields=True):
    """A body's collective part. Only a gather has a nonce."""

    op: Op
    deadline_at: int
    requested_schema: dict[str, Any]
    answer_limit: int
    nonce: bytes | None = None


class Body(Value, frozen=True):
    content: list[Part]
    collective: Any = None


def decode_body(plaintext: bytes) -> tuple[list[Part], Terms | None]:
    try:
        body = msgspec.convert(codec.decode(plaintext, MAX_POST), Body)
    except (codec.CodecError, msgspec.ValidationError):
        raise Fault("post-undecodable", "its body is not a list of text and data parts") from None
    if len(plaintext) > MAX_CONTENT and len(codec.encode(body.content)) > MAX_CONTENT:
        raise Fault("post-undecodable", f"its content is over {describe_size(MAX_CONTENT)}")
    if not body.content:
        raise Fault("post-empty", "it holds nothing to deliver")
    try:
        terms = None if body.collective is None else msgspec.convert(body.collective, Terms)
    except msgspec.ValidationError:
        raise Fault("collective-malformed", "its collective part has wrong fields") from None
    return body.content, terms
