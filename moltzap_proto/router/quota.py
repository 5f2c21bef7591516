"""The quota: how many bytes of posts one agent may have stored.

It is judged inside the transaction that appends, so it holds however many routers share the store.
Two kinds of post get past it. An all_gather that is open must be able to end, so each of an agent's
messages earns it one small close. And link version 1 cannot reject a single post, so there an agent
who is over its quota is slowed to a trickle instead.
"""

import re
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any

from ..errors import ServiceConfigError
from ..limits import KIB
from ..posts.post import Post, Role, parse_post
from ..schema.router import EXEMPTED, MEMBERS, RECORDS, TRICKLE
from ..schema.trimming import trimmed_key
from .use import UseCounts

QUOTA_EXCEEDED = "quota-exceeded"
TRICKLE_RATE = 100  # bytes a second
# An honest close holds a name and a key for each reader of its request. That request holds nearly
# as much, so exempt closes take up less than twice as much as the posts that earned them.
_CLOSE_BASE = 512
_CLOSE_A_READER = 100
_SPARE_ROOM = 64 * KIB  # past the quota, for closes whose requests a retention may have deleted

_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,6})?) ?(?:([kmgt])(i?)b|b)?", re.IGNORECASE)


def parse_quota(value: str | int) -> int:
    """The bytes in a text such as `500MB` or `2GiB`, or a number of bytes as it is."""
    size = value if isinstance(value, int) else 0
    if isinstance(value, str) and (written := _SIZE.fullmatch(value.strip())):
        power = "kmgt".index(written[2].lower()) + 1 if written[2] else 0
        size = round(float(written[1]) * (KIB if written[3] else 1000) ** power)
    if not 1000 <= size < 2**63:  # less would refuse nearly every post, and is surely a slip
        raise ServiceConfigError(
            "the quota must be a size of at least 1kB, written like 500MB or 2GiB, "
            f"not {value!r:.40}"
        )
    return size


def quota_keys(posts: Iterable[tuple[Post, bool]]) -> Iterable[bytes]:
    """What a `QuotaCheck` must find, beside the use, for these posts and whether each trickles."""
    for post, trickles in posts:
        if post.role is Role.CLOSE:
            yield from (RECORDS.prefix + post.request, EXEMPTED.prefix + post.request)
            yield MEMBERS.prefix + post.conversation
            yield trimmed_key(post.author, post.conversation)
        if trickles:
            yield TRICKLE.prefix + post.author.encode()


class QuotaCheck:
    """Says, for one transaction at `time`, which of its new posts may be appended."""

    def __init__(
        self,
        quota: int,
        time: int,
        use: UseCounts,
        found: Mapping[bytes, bytes],
        changes: MutableMapping[bytes, Any],
    ) -> None:
        self._quota = quota
        self._time = time
        self._use = use
        self._found = found
        self._changes = changes
        self._waiting: set[str] = set()  # the authors of posts that must be offered again

    def admits(self, post: Post, trickles: bool) -> bool:
        """Ask in the order of the posts. One that `trickles` is only put off, and not rejected."""
        if trickles and post.author in self._waiting:
            return False  # or it would overtake the one that was put off
        if self._use.of(post.author) + len(post.encoded) <= self._quota or self._exempt(post):
            return True
        if trickles and self._trickle(post):
            return True
        self._waiting.add(post.author)
        return False

    def _exempt(self, close: Post) -> bool:
        """Use up the exemption of the message that this post closes, if it has one."""
        if close.role is not Role.CLOSE or self._row(EXEMPTED.prefix + close.request):
            return False
        record = self._row(RECORDS.prefix + close.request)
        if not record:
            return self._may_have_lost_its_request(close)
        request = parse_post(RECORDS.decode(record).post)
        if (
            request.role is not Role.MESSAGE
            or (request.author, request.conversation) != (close.author, close.conversation)
            or not _is_small(close, len(request.wraps))
        ):
            return False
        self._changes[EXEMPTED.prefix + close.request] = EXEMPTED.encode(True)
        return True

    def _may_have_lost_its_request(self, close: Post) -> bool:
        """Nothing is left of a deleted request to check, so such closes share a little room."""
        members = self._row(MEMBERS.prefix + close.conversation)
        if not (members and self._row(trimmed_key(close.author, close.conversation))):
            return False
        fits = self._use.of(close.author) + len(close.encoded) <= self._quota + _SPARE_ROOM
        return fits and _is_small(close, len(MEMBERS.decode(members)))

    def _trickle(self, post: Post) -> bool:
        """A post goes first and is waited for afterwards, so that none is too large ever to go."""
        key = TRICKLE.prefix + post.author.encode()
        if (row := self._row(key)) and self._time < TRICKLE.decode(row):
            return False
        self._changes[key] = TRICKLE.encode(self._time + len(post.encoded) * 1000 // TRICKLE_RATE)
        return True

    def _row(self, key: bytes) -> bytes | None:
        row: bytes | None = self._changes.get(key) or self._found.get(key)
        return row


def _is_small(close: Post, readers: int) -> bool:
    return len(close.encoded) <= _CLOSE_BASE + _CLOSE_A_READER * readers
