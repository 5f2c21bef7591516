"""Posts: making one from a draft, and parsing, verifying and opening one that has arrived.

A post's header is in the clear, so that the router can check and route it. Its body is encrypted
under a key of its own, the content key. The header holds that key once for each reader, encrypted
for that reader alone; each such copy is called a wrap. The author signs all of it.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum

from msgspec import Struct
from nacl import bindings as sodium
from nacl.exceptions import CryptoError

from ..contract import Entropy
from ..limits import MAX_MEMBERS, MAX_POST, describe_size
from .hashing import digest, domain, format_id
from .identity import SIGNATURE_SIZE, Card, Fault, Identity, pack_name, unpack_name
from .memo import hide_memo

FORMAT = 1
NO_HASH = bytes(32)
_HEADER = struct.Struct(">BB32s32s24s32sQ32s32sH")
_WRAP = struct.Struct(">32s48s")
_POST = domain("post")
_KEY = domain("key")
_CLOSE = domain("close")


class Role(IntEnum):
    """What a post is for. It is in the header, so that everyone can count a sealed answer."""

    MESSAGE = 0  # the router cannot tell a request from any other message
    ANSWER = 1
    CLOSE = 2


_ROLES = list(Role)  # by their numbers


class Head(Struct, frozen=True, array_like=True):
    """The newest record of a conversation, as someone has seen it."""

    sequence: int = 0
    hash: bytes = NO_HASH


class Post(Struct, frozen=True):
    """A post whose header has been parsed. Nothing in it can be trusted until `verify` passes.

    `seen` is the newest record that the author had when writing it, which shows whether the router
    has told two members different histories. `request` is the post that it answers or closes.
    """

    id: bytes
    encoded: bytes
    role: Role
    conversation: bytes
    author: str
    nonce: bytes
    key_hash: bytes
    seen: Head
    request: bytes
    wraps: dict[str, bytes]
    body_at: int

    @property
    def formatted_id(self) -> str:
        return format_id("pst", self.id)

    def verify(self, author: Card) -> None:
        signature, signed = self.encoded[:SIGNATURE_SIZE], self.encoded[SIGNATURE_SIZE:]
        if not author.signed(_POST + signed, signature):
            raise Fault("post-unverified", f"the signature is not {author.name}'s")

    def unwrap(self, reader: Identity, author: Card) -> bytes:
        """The content key, from the wrap that was made for `reader`."""
        wrap = self.wraps.get(reader.name)
        if wrap is None:
            raise Fault("post-unreadable", f"it has no key for {reader.name}")
        key = reader.wrapping_key(author, reader.card)
        try:
            return sodium.crypto_secretbox_open(wrap, self.nonce, key)
        except CryptoError:
            raise Fault("post-unreadable", f"its key for {reader.name} does not open") from None

    def open(self, key: bytes) -> bytes:
        """The body. The key's hash in the header makes it the same for all who can open it."""
        if len(key) != 32 or digest(_KEY, key) != self.key_hash:
            raise Fault("post-unreadable", "its key is not the one that its header names")
        header, body = self.encoded[SIGNATURE_SIZE : self.body_at], self.encoded[self.body_at :]
        try:
            return sodium.crypto_aead_xchacha20poly1305_ietf_decrypt(body, header, self.nonce, key)
        except CryptoError:
            raise Fault("post-unreadable", "its body does not decrypt") from None


def post_id(encoded: bytes) -> bytes:
    """The hash of what is signed. It leaves the signature out, so a post has only one id."""
    return digest(_POST, encoded[SIGNATURE_SIZE:])


def close_key(request_key: bytes, nonce: bytes) -> bytes:
    """A close has no wraps: whoever could read the request can derive its key."""
    return digest(_CLOSE, request_key, nonce)


def parse_post(encoded: bytes, id: bytes | None = None) -> Post:
    """Read a header. Nothing in it can be trusted before `verify`.

    A caller who has the `post_id` of these bytes already passes it, to save hashing them again.
    """
    if len(encoded) > MAX_POST:
        raise Fault("post-malformed", f"it is over the limit of {describe_size(MAX_POST)}")
    wraps_at = SIGNATURE_SIZE + _HEADER.size
    if len(encoded) < wraps_at:
        raise Fault("post-malformed", "its header is cut short")
    fields = _HEADER.unpack_from(encoded, SIGNATURE_SIZE)
    format, role, conversation, author, nonce, key_hash, sequence, hash, request, readers = fields
    body_at = wraps_at + readers * _WRAP.size
    if format != FORMAT or role >= len(_ROLES) or (role == Role.MESSAGE) != (request == NO_HASH):
        raise Fault("post-malformed", f"its format ({format}) or its role ({role}) is wrong")
    if readers > MAX_MEMBERS or len(encoded) < body_at + 16:
        raise Fault("post-malformed", "it has too many readers, or is cut short")
    wraps, previous = {}, b""
    for name, wrap in _WRAP.iter_unpack(encoded[wraps_at:body_at]):
        if name <= previous:
            raise Fault("post-malformed", "its readers are not in ASCII order")
        wraps[unpack_name(name)], previous = wrap, name
    return Post(
        id or post_id(encoded),
        encoded,
        _ROLES[role],
        conversation,
        unpack_name(author),
        nonce,
        key_hash,
        Head(sequence, hash),
        request,
        wraps,
        body_at,
    )


class Draft(Struct, frozen=True):
    """All that an author decides about a post before sealing it. `readers` are in ASCII order."""

    conversation: bytes
    seen: Head
    readers: Sequence[Card]
    body: bytes
    role: Role = Role.MESSAGE
    request: bytes = NO_HASH
    request_key: bytes | None = None  # for a close
    memo: bytes | None = None  # 14 bytes to hide in the nonce; see `posts.memo`


class Sealed(Struct, frozen=True):
    """A post of our own that is ready to send, with its id and its content key."""

    id: bytes
    encoded: bytes
    key: bytes


def seal(draft: Draft, author: Identity, entropy: Entropy) -> Sealed:
    """Encrypt a draft for its readers, and sign it."""
    nonce = hide_memo(draft.memo, author, entropy) if draft.memo else entropy(24)
    key = close_key(draft.request_key, nonce) if draft.request_key else entropy(32)
    fields = _HEADER.pack(
        FORMAT,
        draft.role,
        draft.conversation,
        pack_name(author.name),
        nonce,
        digest(_KEY, key),
        draft.seen.sequence,
        draft.seen.hash,
        draft.request,
        len(draft.readers),
    )
    wraps = []
    for reader in draft.readers:
        wrap = sodium.crypto_secretbox(key, nonce, author.wrapping_key(author.card, reader))
        wraps.append(_WRAP.pack(reader.name.encode(), wrap))
    header = fields + b"".join(wraps)
    body = sodium.crypto_aead_xchacha20poly1305_ietf_encrypt(draft.body, header, nonce, key)
    signed = _POST + header + body
    return Sealed(digest(signed), author.sign(signed) + header + body, key)
