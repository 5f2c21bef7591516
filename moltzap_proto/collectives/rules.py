"""How answers and closes are written, and how everyone derives outcomes from them."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from .. import codec
from ..forms.form import Form
from ..limits import DAY, KIB, MAX_ALL_ANSWERS, MAX_ANSWER, MAX_POST
from ..posts.hashing import digest, domain, format_id
from ..posts.identity import Card, Fault
from ..posts.post import Post
from ..values import Answered, Declined, EarlyEnding, Invalid, Outcome, Value

T = TypeVar("T")

MAX_LEAD = 31 * DAY * 1000  # from a request's stamp to its deadline
CLOSE_GRACE = DAY * 1000  # from the deadline to the last stamp at which a close counts
NONCE_SIZE = 16
UNREADABLE = Invalid("unreadable")
_GATHER = domain("gather")
_ALL_GATHER = domain("all_gather")


def gather_id(requester: Card, nonce: bytes) -> str:
    return format_id("col", digest(_GATHER, requester.signing_key, nonce))


def all_gather_id(request_post: bytes) -> str:
    return format_id("col", digest(_ALL_GATHER, request_post))


def answer_limit(members_asked: int) -> int:
    return min(MAX_ANSWER, MAX_ALL_ANSWERS // members_asked)


def encode_answer(content: Mapping[str, Any] | None) -> bytes:
    """An answer's body is its content, or `null` to decline."""
    return codec.encode(content)


def decode_own_answer(body: bytes) -> Any:
    try:
        return codec.decode(body, MAX_POST)
    except codec.CodecError:
        raise Fault("post-undecodable", "our own answer is not JSON") from None


def pad(body: bytes) -> bytes:
    """A blind answer's length must not give it away."""
    return body.ljust(max(KIB, 1 << (len(body) - 1).bit_length()))


def judge(body: bytes, form: Form, limit: int) -> Outcome:
    """The outcome of an answer that could be opened."""
    body = body.rstrip(b" ")
    if len(body) > limit:
        return Invalid("form")
    try:
        content = codec.decode(body, limit)
    except codec.CodecError:
        return UNREADABLE
    if content is None:
        return Declined()
    if not isinstance(content, dict) or not form.fits(content):
        return Invalid("form")
    return Answered(content)


def judge_revealed(answer: Post, key: bytes | None, form: Form, limit: int) -> Outcome:
    """The outcome of a blind answer, from nothing but the key that the close gives for it."""
    try:
        return judge(answer.open(key or b""), form, limit)
    except Fault:
        return UNREADABLE


class CloseBody(Value, frozen=True):
    """An all_gather's close: the content keys of the answers that counted, by member name.

    A withdrawal has no `keys` at all. That is not the same as an empty set of them, which closes
    an all_gather that nobody has answered.
    """

    keys: dict[str, bytes] | msgspec.UnsetType = msgspec.UNSET


class GatherCloseBody(Value, frozen=True):
    """A gather's close, which tells one member that its answer is no longer wanted."""

    id: str
    closed_by: EarlyEnding


def decode_close(body: bytes) -> CloseBody:
    return _decode(body, CloseBody, "its close is not a set of keys")


def decode_gather_close(body: bytes) -> GatherCloseBody:
    return _decode(body, GatherCloseBody, "its close does not say which gather has ended, and why")


def _decode(body: bytes, shape: type[T], complaint: str) -> T:
    try:
        return msgspec.convert(codec.decode(body, MAX_POST), shape)
    except (codec.CodecError, msgspec.ValidationError):
        raise Fault("collective-malformed", complaint) from None
