"""What a router's sessions share, and which session speaks for each agent."""

from typing import Protocol

from ..contract import Notice
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Kernel
from ..link.handshake import ServerSocket
from ..link.messages import Refusal
from ..link.websocket import REPLACED
from .directory import Directory
from .feed import Feed
from .log import Advanced
from .sequencer import Sequencer


class Member(Protocol):
    socket: ServerSocket
    serial: int  # of its challenge
    feed: Feed | None


class Hub:
    def __init__(self, kernel: Kernel, epoch: float, syncs: bool, heartbeat: float | None) -> None:
        self.kernel = kernel
        self.heartbeat = heartbeat
        self.router_id = ""
        self.directory = Directory(syncs)
        self.sequencer = Sequencer(kernel, epoch, syncs, self._publish)
        self._online: dict[str, Member] = {}
        self._serial = 0
        # Needed only while an earlier challenge can still be answered, which is seconds.
        self._serials: BoundedMap[str, int] = BoundedMap(16_384)

    def next_serial(self) -> int:
        self._serial += 1
        return self._serial

    def join(self, name: str, member: Member) -> None:
        if member.serial < (self._serials.get(name) or 0):
            raise Refusal("stale-challenge", f"{name} has since answered a later challenge")
        if earlier := self._online.get(name):
            earlier.socket.close(REPLACED, "replaced by a later connection", linger=True)
        self._serials.put(name, member.serial)
        self._online[name] = member

    def leave(self, name: str, member: Member) -> None:
        if self._online.get(name) is member:
            del self._online[name]

    def _publish(self, advanced: Advanced) -> None:
        self.kernel.emit(Notice("appended", advanced.records))
        for name, records in advanced.records.items():
            if (member := self._online.get(name)) and member.feed:
                member.feed.extend(advanced.positions[name], records)
