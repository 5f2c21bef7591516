"""The host's calls that look across conversations, latest activity first."""

from collections.abc import Iterator

from .. import calls, codec
from ..addresses import agent_address, format_address, normalise_name
from ..errors import ReadError
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.paging import read_cursor
from ..kernel.tables import END, number
from ..limits import MAX_PAGE
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import format_id
from ..schema.endpoint import DELIVERIES, LATE_MESSAGES, MEMBERS, MESSAGES, RECENT
from ..values import MAX_COUNTED, ConversationMeta, Message, News, Page, Source, Waiting, address_of
from .reader import read_address
from .sender import PATIENCE

_PAGE = 200  # conversations; with 256 members in each, that stays near 1 MiB
_MAX_MESSAGES = 1000
_LOOK_AHEAD = 1000


class Overview:
    """Serves the calls that list conversations, and that find what is new or waiting in them."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._journal = mailbox.journal

    @serves(calls.Describe)
    def describe(self, request: calls.Describe, call: HostCall) -> Steps[ConversationMeta]:
        members = read_address(request.address, self._box.me)
        yield from self._box.contacts.resolve(members, self._box.kernel.now + PATIENCE)
        return self._meta((yield from self._ids_of(request.address))[0], members)

    @serves(calls.ReadWaiting)
    def waiting(self, request: calls.ReadWaiting, call: HostCall) -> Steps[Waiting]:
        time = self._box.clock.time()
        try:
            ids = yield from self._ids_of(request.address)
        except ReadError:  # a refusal, delivered as an item, may be about any text
            return Waiting([], time)
        meta = self._meta(ids[0], read_address(request.address, self._box.me))
        rows, _ = yield from self._journal.scan(DELIVERIES, limit=_LOOK_AHEAD)
        deliveries = [delivery for _, delivery in rows if address_of(delivery) == meta.address]
        for id in ids if request.post_id else ():
            latest = yield from self._source(id, len(deliveries) + 8)
            time = next((m.sent_at for m in latest.newest if m.post_id == request.post_id), time)
        return Waiting(deliveries, time, meta)

    @serves(calls.ReadConversations)
    def conversations(
        self, request: calls.ReadConversations, call: HostCall
    ) -> Steps[Page[ConversationMeta]]:
        stop = END if request.cursor is None else read_cursor(request.cursor)
        query, limit = normalise_name(request.query), min(request.limit or _PAGE, _PAGE)
        found: list[ConversationMeta] = []
        while True:
            rows, more = yield from self._journal.scan(RECENT, b"", stop, limit=_PAGE, reverse=True)
            for key, id in rows:
                if len(found) == limit:
                    return Page(found, stop.hex())
                stop, meta = key, (yield from self._look_up(id))
                if meta and (query in meta.address or query in meta.participants):
                    found.append(meta)
            if not more:
                return Page(found)
            yield from self._box.kernel.sleep(0)

    @serves(calls.ReadNews)
    def news(self, request: calls.ReadNews, call: HostCall) -> Steps[News]:
        """Reads a bounded number of rows, however many conversations there are."""
        top, viewer = self._box.conversations.serial, (yield from self._ids_of(request.viewer))
        wanted = min(max(request.conversations, 0), _PAGE)
        enough = wanted + MAX_COUNTED + len(viewer)  # the viewer's own rows do not count
        active: list[bytes] = []
        for low, high in _gaps(request.seen, top):
            stop, more = number(high + 1), True
            while more and len(active) < enough:
                rows, more = yield from self._journal.scan(
                    RECENT, number(low), stop, limit=enough - len(active), reverse=True
                )
                active += [id for _, id in rows]
                stop = rows[-1][0] if rows else stop
        others = [id for id in active if id not in viewer]
        sources, size = [], 0
        for id in others[:wanted]:
            sources.append((yield from self._source(id, request.messages)))
            size += len(codec.encode(sources[-1]))
            if size >= MAX_PAGE:
                break
        return News(top, sources, min(len(others) - len(sources), MAX_COUNTED))

    def _ids_of(self, address: str) -> Steps[list[bytes]]:
        """An address's conversations. The first one's id stands for them all."""
        members = read_address(address, self._box.me)
        cards = yield from self._box.contacts.known(members)
        if unknown := [agent_address(name) for name in members if name not in cards]:
            raise ReadError("unknown-agent", f"there is no {', '.join(unknown)}")
        return (yield from self._box.conversations.at(members))

    def _source(self, id: bytes, limit: int) -> Steps[Source]:
        """A conversation's last `limit` messages, in the order in which the host could read them.

        That is the order of the log, but for a message that the firewall has released since. It is
        new to the host, however far back in the history it stands.
        """
        activity = yield from self._box.conversations.activity(id)
        limit = min(max(limit, 1), _MAX_MESSAGES)
        places = range(activity.messages, max(activity.messages - limit, 0), -1)
        start = id + number(places.stop + 1)
        late_rows, _ = yield from self._journal.scan(LATE_MESSAGES, start, id + END, limit=limit)
        late = {int.from_bytes(key[-8:]): id + number(sequence) for key, sequence in late_rows}
        late_keys = set(late.values())
        rows, _ = yield from self._journal.scan(MESSAGES, id, id + END, limit=limit, reverse=True)
        in_order = (message for key, message in rows if key not in late_keys)
        newest: list[Message] = []
        size = 0
        for place in places:
            if place in late:
                message = yield from self._journal.get(MESSAGES, late[place])
                size += len(codec.encode(message))
            else:
                message = next(in_order, None)
            if message is None or size > MAX_PAGE:
                break
            newest.append(message)
        return Source(format_id("cnv", id), activity.serial, activity.messages, newest[::-1])

    def _look_up(self, id: bytes) -> Steps[ConversationMeta | None]:
        """An address is listed once, for whichever of its conversations was active last."""
        conversations, members = (
            self._box.conversations,
            (yield from self._journal.require(MEMBERS, id)).names,
        )
        ids = yield from conversations.at(members)
        for other in ids if len(ids) > 1 else ():
            if (yield from conversations.activity(other)).serial > (
                yield from conversations.activity(id)
            ).serial:
                return None
        return self._meta(ids[0], members)

    def _meta(self, id: bytes, members: tuple[str, ...]) -> ConversationMeta:
        me = self._box.me
        return ConversationMeta(
            id=format_id("cnv", id),
            type="dm" if len(members) == 2 else "group",
            name=", ".join(name for name in members if name != me),
            participants=list(map(agent_address, members)),
            address=format_address(members, me),
        )


def _gaps(seen: list[tuple[int, int]], top: int) -> Iterator[tuple[int, int]]:
    """The spans of serials from `top` down to 1 that `seen` leaves out. All ends are inclusive."""
    for low, high in [*sorted(seen, reverse=True), (0, 0)]:
        if max(high, 0) < top:
            yield max(high, 0) + 1, top
        top = min(top, low - 1)
