"""Notes to ourselves, hidden in the nonces of our own posts.

If an endpoint loses its store, its posts in the router's log are all that it has left. A few things
that it needs then are in no post's body, such as the idempotency key of a send. They ride in a
nonce, because a reader of any version accepts whatever bytes a nonce has.

Such a nonce is 10 random bytes, followed by the memo masked with a keyed hash of those bytes. To
anyone without the author's secret all of it looks random, even if the same memo is sent twice. It
stays fit to be a nonce, too: two are equal only if their memos and their random bytes are.
"""

import hashlib

from ..contract import Entropy
from .identity import Identity

_SALT_SIZE = 10


def hide_memo(memo: bytes, author: Identity, entropy: Entropy) -> bytes:
    """A nonce that holds `memo`, and is 10 bytes longer."""
    salt = entropy(_SALT_SIZE)
    return salt + _mask(memo, salt, author)


def read_memo(nonce: bytes, author: Identity) -> bytes:
    """The memo in one of our own nonces. A nonce that holds none gives random bytes."""
    return _mask(nonce[_SALT_SIZE:], nonce[:_SALT_SIZE], author)


def _mask(data: bytes, salt: bytes, author: Identity) -> bytes:
    pad = hashlib.blake2b(salt, key=author.memo_key, digest_size=len(data)).digest()
    return (int.from_bytes(data) ^ int.from_bytes(pad)).to_bytes(len(data))
