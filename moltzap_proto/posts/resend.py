"""Messages that are sent a second time, in a new post that proves which was their first.

A post cannot simply be appended again after a restore, because its `seen` may name a record that
the router has lost. So its body is sealed anew, with one more key in front, `first`. That holds the
first post's header and content key, from which a reader makes the same ciphertext and so the same
id. Nobody can therefore claim another's post as their first, or change a message by resending it.
"""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from nacl import bindings as sodium

from .identity import SIGNATURE_SIZE, Fault
from .post import Post, Role, parse_post
from .record import MAX_TIME

_OPENING = b'{"first":'
_NO_TEXT = bytes(16)  # as long as the ciphertext of an empty body


class _First(Struct, frozen=True):
    """The value of `first`, as it is written in a body."""

    id: str
    header: bytes
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]
    stamp: Annotated[int, Meta(ge=0, lt=MAX_TIME)]
    restore: Annotated[bytes, Meta(max_length=16)]


class Original(Struct, frozen=True):
    """A message as it was first sealed. The `post` need not have its signature.

    `stamp` is when the router first recorded it, or 0 if its author never saw that happen.
    `restore` is the last mark that its author had passed when sending it again, if any.
    """

    post: Post
    key: bytes
    body: bytes
    stamp: int = 0
    restore: bytes = b""


def enclose(original: Original) -> bytes:
    """The body of a post that sends this message again."""
    post = original.post
    header = post.encoded[SIGNATURE_SIZE : post.body_at]
    first = _First(post.formatted_id, header, original.key, original.stamp, original.restore)
    return _OPENING + msgspec.json.encode(first) + b"," + original.body[1:]


def find_original(post: Post, body: bytes) -> Original | None:
    """The message that a post with this body sends again, if it can prove that it does."""
    if not body.startswith(_OPENING):
        return None
    written, _, rest = body[len(_OPENING) :].partition(b"},")
    try:
        first = msgspec.json.decode(written + b"}", type=_First)
        unsigned = bytes(SIGNATURE_SIZE) + first.header
        nonce = parse_post(unsigned + _NO_TEXT).nonce
        ciphertext = sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(
            b"{" + rest, first.header, nonce, first.key
        )
        earlier = parse_post(unsigned + ciphertext)
    except (msgspec.DecodeError, UnicodeError, RecursionError, Fault):
        return None
    # A member's new key begins a new conversation among the same names.
    same_place = earlier.conversation == post.conversation or list(earlier.wraps) == list(
        post.wraps
    )
    if (
        same_place
        and (earlier.formatted_id, earlier.body_at) == (first.id, len(unsigned))
        and (earlier.author, earlier.role) == (post.author, Role.MESSAGE)
    ):
        return Original(earlier, first.key, b"{" + rest, first.stamp, first.restore)
    return None
