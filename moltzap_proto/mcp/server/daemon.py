"""An endpoint and its MCP server, as one machine."""

from functools import partial
from typing import Any

from ... import calls
from ...contract import Report
from ...endpoint.machine import EndpointMachine
from ...kernel.handlers import serves
from ...kernel.hostcalls import HostCall
from ...kernel.kernel import Steps
from ...posts.hashing import digest, domain
from ...values import DaemonInfo, Problem
from ..extension import REVISION, VERSION, ConnectError
from .access import AccessCheck, HttpError, same_secret
from .http import HttpConnection
from .monitor import DaemonMonitor
from .serving import Serving

MAX_CONNECTIONS = 4096
MAX_STRANGERS = 512  # connections that have not yet passed the access check
_BYSTANDING = (
    calls.ReadStatus,
    calls.StopListening,
    calls.Shutdown,
)  # these are no use of the agent


class DaemonMachine(Serving, EndpointMachine):
    """An `EndpointMachine` that also serves MCP over HTTP on the connections that it is given.

    Requests need `token` as their bearer token, unless it is None. The owner's calls need
    `owner_token` too. Clients are told `process_id`. The rest is the endpoint's.
    """

    _wait_for_one_post = 0.0  # a daemon's download goes on when its client leaves

    def __init__(
        self,
        *,
        token: str | None,
        owner_token: str | None = None,
        process_id: int = 0,
        **endpoint: Any,
    ) -> None:
        super().__init__(**endpoint)
        identity = self._box.identity
        self._server.daemon = DaemonInfo(
            VERSION, identity.card.agent_id, identity.name, process_id, REVISION
        )
        session_key = digest(domain("session"), identity.token_key)
        self._access = AccessCheck(token, session_key, self._kernel.entropy)
        self._owner_token = owner_token
        self._strangers: dict[int, HttpConnection] = {}
        self._monitor = DaemonMonitor(self._box)

    def _before_actions(self) -> None:
        super()._before_actions()
        self._monitor.count(self._kernel.actions)

    def _accept(self, connection: int) -> None:
        if len(self._strangers) >= MAX_STRANGERS:  # so that a crowd cannot keep a newcomer out
            next(iter(self._strangers.values())).abort("too many silent connections")
        on_known = partial(self._strangers.pop, connection, None)
        http = HttpConnection(
            self._kernel, connection, self._access, self._server, on_known, self._monitor.page
        )
        self._strangers[connection] = http
        if len(self._kernel.streams) > MAX_CONNECTIONS:
            http.refuse(HttpError(503, f"the daemon has {MAX_CONNECTIONS:,} connections already"))

    def _make_room(self) -> None:
        """The older half of the strangers go. A lone one is spared."""
        detail = f"{len(self._kernel.streams):,} connections use them all; raise ulimit -n"
        self._kernel.emit(Report(Problem("out-of-descriptors", detail)))
        for stranger in list(self._strangers.values())[: len(self._strangers) // 2]:
            stranger.abort("out of file descriptors")

    @serves(calls.Shutdown)
    def _shut_down(self, request: calls.Shutdown, call: HostCall) -> Steps[None]:
        call.on_stop = lambda _: None
        return self._stop()

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        if not isinstance(request, _BYSTANDING):
            self._take_link_back()
        steps = super()._serve(call, request)
        if isinstance(request, calls.OwnerCall) or (
            isinstance(request, calls.ReadDecisions) and request.owner_token is not None
        ):
            return self._as_owner(request.owner_token, steps)
        return steps

    def _take_link_back(self) -> None:
        """A daemon that another process has replaced dials again when it is next used.

        Nobody reopens a daemon, so it would otherwise be useless for good. It does not dial by
        itself, because two daemons of one agent would then oust each other for ever.
        """
        if self._box.uplink.take_back():
            self._kernel.spawn(self._report_replacement())

    def _report_replacement(self) -> Steps[None]:
        yield from ()
        detail = "another process connected as this agent, and this daemon has taken the link back"
        self._box.problems.report("was-replaced", f"{detail}; use only one copy of a profile")

    def _as_owner(self, token: str | None, steps: Steps[Any]) -> Steps[Any]:
        if not (self._owner_token and same_secret(token or "", self._owner_token)):
            raise ConnectError("unauthorized", "this call needs the profile's owner token")
        return (yield from steps)

    def _hang_up(self) -> None:
        super()._hang_up()
        for stream in list(self._kernel.streams.values()):
            if isinstance(stream, HttpConnection):
                stream.finish()
