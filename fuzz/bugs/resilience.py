"""Bugs that show only on a slow link, on a wrong clock, or when a store goes back."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "only-whole-messages-count",
        "link.websocket:WebSocket._add_text",
        "self.progress_at = self.kernel.now",
        "self.progress_at = self.kernel.now if finished else self.progress_at",
        theme="slow-link",
    ),
    Bug(
        "upload-without-markers",
        "link.handshake:ClientSocket._mark_before",
        "self._send(events.Ping(_MARKER))",
        "pass",
        theme="slow-link",
    ),
    Bug(
        "download-in-silence",
        "link.handshake:ClientSocket.on_text",
        "self._send(events.Pong())",
        "pass",
        theme="slow-link",
    ),
    Bug(
        "send-without-patience",
        "mailbox.uplink:Uplink._wait_patiently",
        "not self._client or",
        "True or",
        theme="slow-link",
    ),
    Bug(
        "agent-misses-its-sleep",
        "mailbox.uplink:Uplink.follow_wall_clock",
        "self._clock.follow_wall_clock(epoch)",
        "False",
        theme="sleep",
    ),
    Bug(
        "router-misses-its-sleep",
        "router.machine:RouterMachine._clock_changed",
        "self._router.clock.follow_wall_clock(epoch)",
        "pass",
        theme="sleep",
    ),
    Bug(
        "offline-key-dated-by-guess",
        "endpoint.keys:IdempotencyKeys._keep",
        "if self._box.uplink.online else",
        "if True else",
        theme="sleep",
    ),
    Bug(
        "hello-time-not-stored",
        "router.session:Session._hello",
        "time = (yield from self._advance()).time",
        "pass",
    ),
    Bug(
        "rollback-not-noticed",
        ("router.tally:Tally.next", "router.feed:FeedSender.extend"),
        " < self.",
        " < 0 * self.",
        theme="rollback",
    ),
    Bug(
        "call-timer-ignores-progress",
        "link.client:Client._waiting_since",
        "max(self._called_at, self.socket.progress_at)",
        "self._called_at",
        theme="slow-link",
    ),
]
