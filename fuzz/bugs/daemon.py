"""Bugs that make a host behind a daemon see something else than an embedded one would."""

from ..planting import Bug

FUZZER = "daemon"

BUGS = [
    Bug(
        "client-resends-without-key",
        "mcp.client.machine:McpClientMachine._send",
        "idempotency_key=key",
        "idempotency_key=None",
    ),
    Bug(
        "client-repeats-items",
        "mcp.client.listener:RemoteListener._is_new",
        "self.holds or ",
        "True or ",
    ),
    Bug(
        "host-header-by-prefix",
        "mcp.server.access:AccessCheck.check_source",
        "_HOST.fullmatch",
        "_HOST.match",
    ),
    Bug(
        "lost-ask-reply-not-given-back",
        "mcp.server.dispatch:Server.hang_up",
        "[*visit.calls, visit.unconfirmed]",
        "visit.calls",
    ),
]
