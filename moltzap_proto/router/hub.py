"""What a router's sessions share, and which session speaks for each agent."""

from typing import Protocol

from ..contract import Notice
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Kernel
from ..link.handshake import Page, ServerSocket
from ..link.messages import Refusal
from ..link.websocket import REPLACED
from .admission import Admission
from .directory import Directory
from .feed import Feed
from .log import NO_SERIAL, Advanced, Serial
from .monitor import Monitor
from .sequencer import Sequencer

_SPARE_HANDSHAKES = 256  # so that a full router can still say that it is full


class Member(Protocol):
    socket: ServerSocket
    serial: Serial  # of its challenge
    feed: Feed | None


class Hub:
    def __init__(
        self,
        kernel: Kernel,
        admission: Admission,
        epoch: float,
        syncs: bool,
        heartbeat: float | None,
    ) -> None:
        self.kernel = kernel
        self.admission = admission
        self.heartbeat = heartbeat
        self.router_id = ""
        self.monitor = Monitor(kernel)
        self.directory = Directory(syncs)
        self.sequencer = Sequencer(kernel, self.monitor, epoch, syncs, self._publish)
        self.online: dict[str, Member] = {}
        self._strangers: dict[Member, None] = {}  # oldest first
        self._challenges = 0
        # Needed only while an earlier challenge can still be answered, which is seconds.
        self._serials: BoundedMap[str, Serial] = BoundedMap(16_384)

    def arrive(self, member: Member) -> None:
        """The oldest stranger makes room, so that idle sockets cannot lock agents out."""
        self.monitor.totals["connections_total"] += 1
        self._strangers[member] = None
        room = self.admission.limits.max_connections + _SPARE_HANDSHAKES
        if len(self.online) + len(self._strangers) > room:
            next(iter(self._strangers)).socket.abort("too many handshakes at once")

    def next_serial(self, round: int) -> Serial:
        self._challenges += 1
        return round, self._challenges

    def check_room(self, name: str) -> None:
        limit = self.admission.limits.max_connections
        if len(self.online) >= limit and name not in self.online:
            raise Refusal("router-full", f"this router holds at most {limit:,} connected agents")

    def join(self, name: str, member: Member, seat: Serial) -> None:
        """`seat` is the latest challenge that the agent is known to have answered elsewhere."""
        if member.serial < max(seat, self._serials.get(name) or NO_SERIAL):
            raise Refusal("stale-challenge", f"{name} has since answered a later challenge")
        self.check_room(name)
        self.unseat(name, member.serial)
        self._serials.put(name, member.serial)
        del self._strangers[member]
        self.online[name] = member

    def unseat(self, name: str, seat: Serial) -> None:
        if (member := self.online.get(name)) and member.serial < seat:
            member.socket.close(REPLACED, "replaced by a later connection", linger=True)

    def leave(self, name: str | None, member: Member) -> None:
        self._strangers.pop(member, None)
        if name and self.online.get(name) is member:
            del self.online[name]

    def page(self, path: bytes) -> Page | None:
        trouble = self.sequencer.trouble()
        if path == b"/healthz":
            return Page(503, trouble) if trouble else Page(200, "ok")
        if path == b"/metrics":
            return self.monitor.metrics(
                agents_connected=len(self.online),
                handshakes_open=len(self._strangers) - 1,  # not the one who asks
                store_up=int(not trouble),
            )
        return None

    def _publish(self, advanced: Advanced) -> None:
        self.monitor.totals["records_total"] += advanced.appended
        self.kernel.emit(Notice("appended", advanced.records))
        # Also feeds with no new record: a resent post may stem from a commit that seemed to fail.
        for name, position in advanced.positions.items():
            if (member := self.online.get(name)) and member.feed:
                member.feed.extend(position, advanced.records.get(name, ()))
