"""The posts that an endpoint has accepted, kept until the router has recorded or rejected them.

A post is stored before it is sent, and sent again after every reconnection, always in order. The
router's reply to `append` does not end that. Only the post's return in our own feed does, because
that is the proof that every member will get it. The one exception is a rejection.

After a restore the posts wait for the messages that must be sent again, which are in `Resends`.
If some of those are parked, the posts to the same members are set aside, and the others go ahead.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

from msgspec import Struct

from ..contract import Notice
from ..errors import SendError, ServiceRpcError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps, Wait
from ..kernel.tables import number
from ..limits import MAX_OUTBOX, MIB
from ..link.messages import MAX_APPEND, Append, Appended, in_batches
from ..posts.identity import Fault, Identity
from ..posts.post import Draft, Post, Sealed, parse_post, post_id, seal
from ..schema.endpoint import OUTBOX, OUTBOX_COUNTS, OutboxCounts
from .resends import Resends
from .uplink import Uplink

_WINDOW_POSTS = MAX_APPEND
_WINDOW_SIZE = MIB
EMPTY = "outbox empty"  # what a task waits on to be woken when the last post has left

OnRejected: TypeAlias = Callable[[bytes, str], Steps[None]]  # takes a sealed post and the reason


class Posted(Struct, frozen=True):
    """The value of a `posted` notice."""

    id: bytes
    draft: Draft


class Sending(Struct, frozen=True):
    """A post that is on its way. One that was sealed in this run need not be opened again."""

    position: int
    encoded: bytes
    opened: tuple[bytes, bytes] | None = None  # its content key and its body


class _Aside(Struct):
    """The posts that wait outside the window, behind the messages that are `parked`."""

    parked: set[tuple[str, ...]]
    start: int  # the position of the first
    conversations: set[bytes]


class Outbox:
    """A durable queue of sealed posts, which sends them to the router by itself.

    Only the oldest posts, called the window, are in memory and with the router at any time. A task
    can wait on a post's id to be woken when that post leaves.
    """

    def __init__(
        self, kernel: Kernel, journal: Journal, uplink: Uplink, author: Identity, resends: Resends
    ) -> None:
        self._resends = resends
        self._kernel = kernel
        self._journal = journal
        self._uplink = uplink
        self._author = author
        self._counts = OutboxCounts()
        self._window: dict[bytes, Sending] = {}  # by post id
        self._window_size = 0
        # Posts with a lower number have been in the window, and have been committed.
        self._loaded = self._committed = 0
        self._session = 0
        self._unsent: dict[bytes, Sending] = {}  # those in the window that this session has not had
        self._aside: _Aside | None = None
        self._overtaken: set[bytes] = set()  # the ids of those that have ever been set aside

    def __len__(self) -> int:
        """How many posts wait for the router, with the messages that are to be sent again."""
        return self._counts.waiting + len(self._resends)

    @property
    def added(self) -> int:
        """How many posts it has ever accepted."""
        return self._counts.added

    def load(self, on_rejected: OnRejected) -> Steps[None]:
        """Begin to send. `on_rejected` runs in the step that takes a rejected post out."""
        self._on_rejected = on_rejected
        self._counts = (yield from self._journal.get(OUTBOX_COUNTS, b"")) or OutboxCounts()
        self._committed = self._counts.added
        self._kernel.spawn(self._serve())
        self._kernel.spawn(self._follow(self._uplink))
        self._kernel.spawn(self._follow(self._resends))

    def awaits(self, post_id: bytes) -> bool:
        """Whether the post is in the window. One that waits behind the window gives False."""
        return post_id in self._window

    def holds(self, post_id: bytes) -> bool:
        """Whether the post is in the window, or has left it to let later ones pass."""
        return post_id in self._window or post_id in self._overtaken

    def check_room(self, posts: int) -> None:
        if self._counts.waiting + posts > MAX_OUTBOX:
            detail = (
                f"the outbox holds at most {MAX_OUTBOX:,} unconfirmed posts; wait for the router"
            )
            raise SendError("outbox-full", detail)

    def seal(self, draft: Draft) -> Sealed:
        return seal(draft, self._author, self._kernel.entropy)

    def add(self, draft: Draft) -> Sealed:
        """Seal and store a post. It goes out once this step has been committed."""
        sealed = self.seal(draft)
        position = self._counts.added
        self._journal.put(OUTBOX, number(position), sealed.encoded)
        self._count(added=1, waiting=1)
        self._journal.sync()
        if self._loaded == position and self._has_room():
            self._enter_window(
                sealed.id, Sending(position, sealed.encoded, (sealed.key, draft.body))
            )
        self._journal.after_commit(partial(self._on_committed, position, Posted(sealed.id, draft)))
        return sealed

    def confirm(self, post: Post) -> Steps[Sending | None]:
        """Forget a post that has come back. None if we were not waiting for these bytes."""
        if post.id not in self._window:
            yield from self._refill()
        sending = self._window.get(post.id) or (yield from self._behind_window(post))
        if not sending or sending.encoded != post.encoded:
            return None
        self._remove(post.id, sending)
        return sending

    def take_out(self, leaves: Callable[[int, bytes], Steps[bool]]) -> Steps[None]:
        """Show `leaves` each post and its position, in order, and drop those that it chooses."""
        start, more = b"", True
        while more:
            rows, more = yield from self._journal.scan(OUTBOX, start, limit=_WINDOW_POSTS)
            for key, encoded in rows:
                if (yield from leaves(int.from_bytes(key), encoded)):
                    self._remove(post_id(encoded), Sending(int.from_bytes(key), encoded))
                    self._journal.sync()  # or a power cut could send it after all
                start = key + b"\0"

    def _behind_window(self, post: Post) -> Steps[Sending | None]:
        """Look for a post among those that wait their turn.

        One of them can come back if it was sent before a crash, which undid the rejections that had
        made room for it. It comes back only once, so if we missed it, it would wait for ever.
        """
        first = min(self._loaded, self._aside.start) if self._aside else self._loaded
        start, more = number(first), first < self._counts.added
        while more:
            rows, more = yield from self._journal.scan(OUTBOX, start, limit=_WINDOW_POSTS)
            for key, encoded in rows:
                if encoded == post.encoded:
                    return Sending(int.from_bytes(key), encoded)
                start = key + b"\0"
        return None

    def _remove(self, id: bytes, sending: Sending) -> None:
        self._leave_window(id)
        self._overtaken.discard(id)
        self._journal.delete(OUTBOX, number(sending.position))
        self._count(added=0, waiting=-1)
        self._kernel.wake(id)
        self._kernel.wake(self if len(self) else EMPTY)

    def _count(self, added: int, waiting: int) -> None:
        self._counts.added += added
        self._counts.waiting += waiting
        self._journal.put(OUTBOX_COUNTS, b"", self._counts)

    def _has_room(self) -> bool:
        return len(self._window) < _WINDOW_POSTS and self._window_size < _WINDOW_SIZE

    def _enter_window(self, id: bytes, sending: Sending) -> None:
        if id not in self._window:  # it is there if it has gone ahead of posts that were set aside
            self._window[id] = self._unsent[id] = sending
            self._window_size += len(sending.encoded)
        self._loaded = sending.position + 1

    def _leave_window(self, id: bytes) -> None:
        self._unsent.pop(id, None)
        if sending := self._window.pop(id, None):
            self._window_size -= len(sending.encoded)

    def _on_committed(self, position: int, posted: Posted) -> None:
        self._committed = position + 1
        self._kernel.emit(Notice("posted", posted))
        self._kernel.wake(self)

    def _follow(self, topic: Uplink | Resends) -> Steps[None]:
        while True:
            yield Wait(topic)
            self._kernel.wake(self)
            if topic is self._resends and not len(self):
                self._kernel.wake(EMPTY)

    def _serve(self) -> Steps[None]:
        while True:
            parked = self._resends.parked if len(self._resends) else set()
            if self._aside and self._aside.parked != parked:
                self._take_back(self._aside)
            yield from self._refill()
            if parked is not None and self._transmit(parked):
                yield from self._kernel.sleep(0)
            else:
                yield Wait(self)

    def _refill(self) -> Steps[None]:
        if self._loaded == self._counts.added or not self._has_room():
            return
        room = _WINDOW_POSTS - len(self._window)
        rows, more = yield from self._journal.scan(OUTBOX, number(self._loaded), limit=room)
        for key, encoded in rows:
            if not self._has_room():
                return
            self._enter_window(post_id(encoded), Sending(int.from_bytes(key), encoded))
        if not more:
            self._loaded = self._counts.added

    def _transmit(self, parked: set[tuple[str, ...]]) -> bool:
        """Send what is due. Gives whether that has made room, by setting some posts aside."""
        if not self._uplink.takes_posts:
            return False
        window, held = self._window, len(self._window)
        if self._session != self._uplink.session:
            self._session, self._unsent = self._uplink.session, dict(window)
        due = [id for id, each in self._unsent.items() if each.position < self._committed]
        due.sort(key=lambda id: window[id].position)
        for id in due:
            del self._unsent[id]
        if parked:
            due = [id for id in due if not self._set_aside(id, parked)]
        for ids in in_batches(due, lambda id: len(window[id].encoded)):
            posts = [window[id].encoded for id in ids]
            self._uplink.call("append", Append(posts), Appended, partial(self._on_reply, ids))
        return len(window) < held

    def _set_aside(self, id: bytes, parked: set[tuple[str, ...]]) -> bool:
        """Take a post out of the window if it must not overtake the parked messages."""
        sending = self._window[id]
        aside = self._aside or _Aside(parked, sending.position, set())
        with suppress(Fault):
            post = parse_post(sending.encoded)
            if tuple(post.wraps) in parked or post.conversation in aside.conversations:
                aside.start = min(aside.start, sending.position)
                aside.conversations.add(post.conversation)
                self._aside = aside
                self._overtaken.add(id)
                self._leave_window(id)
                return True
        return False

    def _take_back(self, aside: _Aside) -> None:
        """Fill the window again from the first post that was set aside, so that order is kept."""
        for id in list(self._unsent):
            self._loaded = min(self._loaded, self._window[id].position)
            self._leave_window(id)
        self._loaded, self._aside = min(self._loaded, aside.start), None

    def _on_reply(self, ids: list[bytes], reply: Appended | ServiceRpcError) -> None:
        if isinstance(reply, Appended) and reply.rejected:
            # As a task, it comes after the records that the router sent before this reply.
            self._kernel.spawn(self._take_rejections(ids, reply))

    def _take_rejections(self, ids: list[bytes], reply: Appended) -> Steps[None]:
        reasons = {rejection.index: rejection.reason for rejection in reply.rejected}
        for index, id in enumerate(ids):
            # A post that has come back meanwhile was delivered, whatever the router says now.
            if index in reasons and (sending := self._window.get(id)):
                self._remove(id, sending)
                self._journal.sync()  # or a power cut could send what the host was told is dropped
                yield from self._on_rejected(sending.encoded, reasons[index])
