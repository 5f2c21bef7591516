"""Bugs that show only at the very edge of a promise."""

from ..planting import Bug

FUZZER = "edges"

BUGS = [
    Bug(
        "step-outlives-failed-commit",
        "kernel.kernel:Kernel._resume",
        "if self._halted:",
        "if False:",
    ),
    Bug(
        "key-expires-a-day-early",
        "endpoint.keys:IdempotencyKeys._keep",
        "self._store(key, KeyUse(fingerprint, receipt, expires, "
        "self._box.clock.wall_time() + KEPT))",
        "self._store(key, KeyUse(fingerprint, receipt, expires and expires - DAY * 1000))",
    ),
    Bug(
        "gather-half-enters-outbox",
        "collectives.gather:Gather.ask",
        "check_room(len(asked))",
        "check_room(1)",
    ),
    Bug(
        "reservation-never-ends",
        "endpoint.asker:Asker._expire_reservation",
        "kernel.now + RESERVED_FOR",
        "None",
    ),
    Bug("backoff-without-limit", "mailbox.uplink:Uplink.on_lost", "10), MAX_BACKOFF)", "10), 1e9)"),
    Bug(
        "heartbeat-counts-as-progress",
        "link.websocket:WebSocket._read_frames",
        "isinstance(event, events.Pong) and event.payload",
        "isinstance(event, events.Pong)",
    ),
    Bug(
        "dead-router-keeps-agents-online",
        "router.presence:Presence._read_others",
        "present.time < alive_since",
        "False",
    ),
    Bug(
        "withdrawn-request-offered-after-check",
        "collectives.requests:Requests.admit",
        "request.state is State.UNSCREENED and ",
        "",
    ),
    Bug(
        "migration-repeats-a-row",
        "schema.migration:Schema._next_page",
        "yield Scan(prefix + resume.start,",
        "yield Scan(prefix + resume.start[:-1],",
    ),
    Bug(
        "unseen-question-shown",
        "firewall.incoming:IncomingFilter._censor",
        "if unseen and unseen.stops",
        "if False",
    ),
    Bug(
        "answerable-unadmitted",
        "collectives.requests:Requests.choose",
        "request.admitted and ",
        "",
    ),
    Bug(
        "only-eight-answers-checked",
        "firewall.incoming:IncomingFilter._evaluate_answers",
        "range(0, len(answers), ",
        "range(0, min(8, len(answers)), ",
    ),
]
