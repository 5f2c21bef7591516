"""Pushing one agent's feed down its connection, no faster than the connection takes it."""

from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import TypeVar

from ..contract import Load, Loaded
from ..errors import StoreError
from ..kernel.kernel import Kernel, Steps
from ..kernel.tables import damaged
from ..limits import MAX_PAGE
from ..link import messages
from ..link.websocket import CONGESTED, GOING_AWAY, SocketState, WebSocket
from ..posts.record import Record
from ..schema.restores import RESTORES
from ..schema.router import FEEDS, RECORDS, feed_key
from ..schema.trimming import floor_key, floor_of
from .breaks import PendingBreak
from .feed_reader import FeedReader, Reading
from .tally import went_back

Y = TypeVar("Y")
S = TypeVar("S")

_BATCH = 512
_size_of = attrgetter("size")


class FeedSender:
    """Sends one connection the records of its agent's feed, from `position` on, and its `breaks`.

    It holds only how far it has sent, and where the feed ends. A slow reader's records wait in the
    store, and so cost the router no memory.

    The router's `Tally` vouches for the records that this router wrote. The last one sent may be
    another router's, though, so it is looked up again before anything is sent to follow it.
    """

    def __init__(
        self,
        kernel: Kernel,
        reader: FeedReader,
        socket: WebSocket,
        name: str,
        position: int,
        hash: bytes,
        on_store_failed: Callable[[StoreError], None],
        breaks: Sequence[PendingBreak] = (),
        restores: bytes | None = None,
    ) -> None:
        if breaks and breaks[0].at_once:
            position, hash = breaks[0].page.position, breaks[0].page.hash
        self._breaks = deque(breaks)
        self._restores = restores  # the store's row of them when the `breaks` were worked out
        self.on_store_failed = on_store_failed
        self._kernel = kernel
        self._reader = reader
        self._socket = socket
        self._name = name
        self._sent = self._end = position
        self._hash = hash  # of the last record sent
        self._written_here = 0  # the latest position that this router is known to have written
        self._reading = False
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()

    @property
    def last_key(self) -> bytes:
        """Where the store lists the last record that was sent."""
        return feed_key(self._name, self._sent)

    def check(self, found: Mapping[bytes, bytes]) -> bool:
        """Whether the feed can go on, by `RESTORES` and the rows under `last_key` and `floor_key`.

        If it cannot, this ends the connection.
        """
        entry = found.get(self.last_key)
        if found.get(RESTORES.prefix) != self._restores:  # nothing may cross a mark unannounced
            self.on_store_failed(went_back())
        elif self._breaks and self._breaks[0].at_once:
            return True
        elif floor_of(self._name, found).position > self._sent:
            self._hang_up_at_gap()
        elif self._sent and (entry is None or FEEDS.decode(entry).hash != self._hash):
            self.on_store_failed(went_back())
        else:
            return True
        return False

    def extend(self, end: int, newest: list[Record] | None = None) -> None:
        """The feed now reaches `end`. An agent who keeps up gets `newest` without a read."""
        if end < self._end:  # the store answers in order, so this is no stale reading
            self.on_store_failed(went_back())
            return
        self._end = end
        if newest:
            keeping_up = self._sent == self._written_here == end - len(newest) and not self._breaks
            self._written_here = end
            if keeping_up and self._has_room() and (size := sum(map(_size_of, newest))) <= MAX_PAGE:
                self._push(newest, size)
        self.pump()

    def after(self, position: int, then: Callable[[], None]) -> None:
        """Call `then` once every break, and every record up to `position`, has been pushed."""
        self._waiting.append((position, then))
        self.extend(position)

    def pump(self) -> None:
        """Send more, if the feed has more and the connection has room."""
        while self._waiting and self._waiting[0][0] <= self._sent and not self._breaks:
            self._waiting.popleft()[1]()
        if (self._sent < self._end or self._breaks) and self._has_room():
            self._reading = True
            ahead = self._breaks[0] if self._breaks else None
            if ahead and (ahead.at_once or self._sent >= ahead.page.position):
                self._kernel.spawn(self._catch_up(self._send_break(ahead)))
            else:
                self._reader.add(self._catch_up(self._send_records()))

    def reassure(self) -> None:
        """Send an empty batch, which shows any version of agent that it is being served."""
        self._send([])

    def _hang_up_at_gap(self) -> None:
        self._socket.close(GOING_AWAY, "records that were still to come have expired", linger=True)

    def _has_room(self) -> bool:
        socket = self._socket
        return (
            not self._reading and socket.state is SocketState.OPEN and socket.undrained < CONGESTED
        )

    def _push(self, records: list[Record], size: int) -> None:
        """Send records that are this large in all."""
        fits = size <= messages.BATCH_SIZE
        for batch in [records] if fits else messages.in_batches(records, _size_of):
            self._send(batch)
        self._hash = records[-1].hash

    def _send(self, records: list[Record]) -> None:
        self._socket.send(messages.notification("feed", messages.Feed(self._sent, records)))
        self._sent += len(records)

    def _catch_up(self, steps: Generator[Y, S, None]) -> Generator[Y, S, None]:
        """Take these steps while nothing else may be sent, and then see what is left to send."""
        if self._socket.state is not SocketState.OPEN:
            return
        try:
            yield from steps
        except StoreError as error:
            self.on_store_failed(error)
        self._reading = False
        self.pump()

    def _send_break(self, pending: PendingBreak) -> Steps[None]:
        """Send the next few pages of the first break."""
        pages = yield from pending.read()
        if pending.page.kind == "gap":  # its heads are true only for as long as the floor stays
            loaded: Loaded = yield Load([floor_key(self._name)])
            if floor_of(self._name, dict(loaded.rows)).position != pending.page.position:
                self._hang_up_at_gap()
                return
        for page in pages:
            self._socket.send(messages.notification("break", page))
        if page.more:
            self._breaks[0] = pending.following(page)
        else:
            self._breaks.popleft()
            self._sent, self._hash = page.position, page.hash

    def _send_records(self) -> Reading:
        """Send the next records up to any break, as far as the reader's turn has room for them."""
        end = self._breaks[0].page.position if self._breaks else self._end
        positions = range(self._sent + 1, end + 1)[:_BATCH]
        places = [feed_key(self._name, position) for position in positions]
        index = yield places
        keys: list[bytes] = []
        size = 0
        for place in takewhile(index.__contains__, places):
            entry = FEEDS.decode(index[place])
            if not self._reader.reserve(entry.size, MAX_PAGE):
                if not keys:
                    return  # by leaving this turn early, it is among the first in the next
                break
            keys.append(RECORDS.prefix + entry.post_id)
            size += entry.size
        found = yield [RESTORES.prefix, self.last_key, floor_key(self._name), *keys]
        if not self.check(found):
            return
        if not (index.keys() >= {*places} and found.keys() >= {*keys}):
            raise damaged(f"the feed of {self._name} has a gap")
        self._push([RECORDS.decode(found[key]) for key in keys], size)
