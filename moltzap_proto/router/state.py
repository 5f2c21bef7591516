"""What all of a router's connections share, and which connection speaks for each agent.

An agent has one connection at a time. When two compete, the one whose challenge was issued later
wins, whichever says `hello` last, so that a delayed old connection cannot oust a live new one.
"""

from collections.abc import Iterable, Mapping
from typing import Protocol

from ..contract import Notice
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Kernel
from ..link.dialect import Dialect
from ..link.handshake import HttpResponse, ServerSocket
from ..link.messages import Refusal
from ..link.websocket import FAILED, GOING_AWAY, REPLACED
from ..posts.post import Head
from ..schema.keys import KEY_LOG_END, REVOKED, RevokedKeys
from ..schema.router import NO_SERIAL, Serial
from .admission import Admission
from .clock import StampClock
from .feed import FeedSender
from .feed_reader import FeedReader
from .log import Advanced, read
from .monitor import Monitor
from .presence import Presence
from .recount import Recounter
from .registry import Registry
from .retention import Periods, Retention
from .sequencer import Sequencer
from .tally import Tally, went_back
from .visits import Visits

_SPARE_HANDSHAKES = 256  # so that a full router can still say that it is full


class AgentConnection(Protocol):
    """As much of a `Session` as the shared state needs to see."""

    socket: ServerSocket
    serial: Serial  # of its challenge
    feed: FeedSender | None

    def end_if_revoked(self, revoked: RevokedKeys) -> None: ...
    def on_key_log(self, end: Head) -> None: ...


class RouterState:
    """The router's parts, the agents who are online, and the strangers who have yet to log in."""

    def __init__(
        self,
        kernel: Kernel,
        admission: Admission,
        epoch: float,
        syncs: bool,
        heartbeat: float | None,
        dialect: Dialect,
        periods: Periods,
    ) -> None:
        self.kernel = kernel
        self.admission = admission
        self.heartbeat = heartbeat
        self.dialect = dialect
        self.router_id = ""
        self.monitor = Monitor(kernel)
        self.registry = Registry(syncs)
        self.feed_reader = FeedReader(kernel)
        self.clock = StampClock(kernel, self.monitor, epoch, self._on_clock_leap)
        self.sequencer = Sequencer(
            kernel, self.monitor, self.clock, syncs, self._publish, self._on_went_back
        )
        self.retention = Retention(
            kernel, self.monitor, self.clock.time, periods, 1 in dialect.versions
        )
        self.recounter = Recounter(kernel, self.monitor)
        self.visits = Visits(kernel, self.sequencer, self.clock.time)
        self.online: dict[str, AgentConnection] = {}
        self.presence = Presence(kernel, self.online, self.clock.time)
        self._strangers: dict[AgentConnection, None] = {}  # oldest first
        self._challenges = 0
        self._key_log_end = Head()
        # Needed only while an earlier challenge can still be answered, which is seconds.
        self._serials: BoundedMap[str, Serial] = BoundedMap(16_384)

    def arrive(self, member: AgentConnection) -> None:
        """The oldest stranger makes room, so that idle sockets cannot lock agents out."""
        self.monitor.totals["connections_total"] += 1
        self._strangers[member] = None
        room = self.admission.limits.max_connections + _SPARE_HANDSHAKES
        if len(self.online) + len(self._strangers) > room:
            next(iter(self._strangers)).socket.abort("too many handshakes at once")

    def drop_older_strangers(self) -> None:
        """Free descriptors for newcomers, and for the store. A lone stranger is spared."""
        detail = f"{len(self.online):,} agents and {len(self._strangers):,} handshakes use them all"
        self.monitor.report("out-of-descriptors", f"{detail}; raise the limit with ulimit -n")
        for stranger in list(self._strangers)[: len(self._strangers) // 2]:
            stranger.socket.abort("out of file descriptors")

    def next_serial(self, round: int) -> Serial:
        self._challenges += 1
        return round, self._challenges

    def check_room(self, name: str) -> None:
        limit = self.admission.limits.max_connections
        if len(self.online) >= limit and name not in self.online:
            raise Refusal("router-full", f"this router holds at most {limit:,} connected agents")

    def join(self, name: str, member: AgentConnection, login: Serial) -> None:
        """Let a connection speak for `name`, whose latest login at any router is `login`."""
        if member.serial < max(login, self._serials.get(name) or NO_SERIAL):
            raise Refusal("stale-challenge", f"{name} has since answered a later challenge")
        self.check_room(name)
        self.close_if_older(name, member.serial)
        self._serials.put(name, member.serial)
        del self._strangers[member]
        self.online[name] = member
        self.kernel.emit(Notice("joined", name))
        self.presence.reconsider(name)

    def close_if_older(self, name: str, login: Serial) -> None:
        if (member := self.online.get(name)) and member.serial < login:
            member.socket.close(REPLACED, "replaced by a later connection", linger=True)

    def follow_keys(self, found: Mapping[bytes, bytes], names: Iterable[str]) -> None:
        """Act on the log of key changes, and on the revoked keys that were `found` with it."""
        if (end := read(found, KEY_LOG_END, b"", Head())) != self._key_log_end:
            self._key_log_end = end
            self.registry.forget()
        for name in names:
            if member := self.online.get(name):
                member.end_if_revoked(read(found, REVOKED, name.encode(), RevokedKeys()))
                member.on_key_log(end)

    def leave(self, name: str | None, member: AgentConnection) -> None:
        self._strangers.pop(member, None)
        if name and self.online.get(name) is member:
            del self.online[name]
            self.visits.end(name)
            self.kernel.emit(Notice("left", name))
            self.presence.reconsider(name)

    def page(self, path: bytes) -> HttpResponse | None:
        """What an operator's plain HTTP request for this path is shown, if anything."""
        trouble = self.sequencer.trouble()
        if path == b"/healthz":
            return HttpResponse(503, trouble) if trouble else HttpResponse(200, "ok")
        if path == b"/metrics":
            return self.monitor.metrics(
                agents_connected=len(self.online),
                handshakes_open=len(self._strangers) - 1,  # not the one who asks
                store_up=int(not trouble),
                clock_ahead_seconds=round(self.clock.ahead),
                deletion_waits=int(self.retention.waiting),
            )
        return None

    def _on_went_back(self) -> None:
        """Forget all that the store has told us. `hello` then checks each agent's feed afresh."""
        self.monitor.totals["store_rollbacks_total"] += 1
        self.monitor.report("store-went-back", went_back().detail)
        self.sequencer.tally = Tally(self.sequencer.tally.slot)
        self.registry.forget()
        self._serials.clear()
        for member in [*self.online.values(), *self._strangers]:
            member.socket.close(FAILED, "the router's store has gone back", linger=True)

    def _on_clock_leap(self) -> None:
        """Agents learn the time in `hello`. Without a new one, their deadlines would be early."""
        self.retention.hurry()
        for member in list(self.online.values()):
            member.socket.close(GOING_AWAY, "the router's clock has leapt forward", linger=True)

    def _publish(self, advanced: Advanced) -> None:
        self.monitor.totals["records_total"] += advanced.appended
        self.kernel.emit(Notice("appended", advanced.records))
        if advanced.uncounted:
            self.recounter.start()
        for name, revoked in advanced.revoked.items():  # another router may have done it just now
            if member := self.online.get(name):
                member.end_if_revoked(revoked)
        # Also feeds with no new record: a resent post may stem from a commit that seemed to fail.
        for name, position in advanced.positions.items():
            if (member := self.online.get(name)) and member.feed:
                member.feed.extend(position, advanced.records.get(name))
