"""The router, which puts agents' posts in order, stores them, and feeds them to each member."""

import math
from collections.abc import Iterable
from typing import Any

from ..admin.channel import Secrets
from ..contract import Changed, Committed, Durability, Entropy, Transact, syncs
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.machine import Machine
from ..link.dialect import ROUTER
from ..link.websocket import GOING_AWAY, HEARTBEAT, WebSocket
from ..posts.hashing import format_id
from ..schema.receipts import SECRET_SIZE
from ..schema.router import SCHEMA
from .admission import Admission, Limits, from_version
from .follower import Follower
from .formats import RaiseFormat
from .invites import Invites
from .keys import KeyOffice
from .log import Open
from .operator import OperatorChannel, sparing_the_router
from .quota import parse_quota
from .retention import Periods
from .returns import Reopening
from .roster import Roster
from .session import Session
from .state import RouterState
from .tally import Tally


class RouterMachine(Machine):
    """Serves agents on the connections that its runner accepts, and its operator's calls.

    `epoch` is the Unix time, in seconds, at which `now` was zero. `entropy(n)` gives n random
    bytes. `heartbeat` is the seconds of silence before a ping, or None for no pings.

    `shared` says that other routers write to the same store. With `invites`, a new name needs
    one of those codes, or one that the operator has made. `registration_rate` is new names a
    minute, and `post_rate` is each agent's posts a second. `quota` is what one agent's posts may
    take up, in bytes or as a text such as `"500MB"`. No link version below `min_link_version` is
    served. `operator_secrets` guard the operator's port, if the runner has one.

    A `stand_in` serves only the operator, who may be on any computer. It does nothing unasked, so
    a wrong clock there does not move the time of a shared store.

    A post is deleted when it is older than `retain` and every member has taken it, or when it is
    older than `expire`. Each is a number of seconds or a text such as `"30d"`.
    """

    _dialect = ROUTER  # tests and the simulator override it to stand in for other versions

    _stop_timeout = 5.0

    def __init__(
        self,
        *,
        epoch: float,
        entropy: Entropy,
        durability: Durability = "power",
        heartbeat: float | None = HEARTBEAT,
        shared: bool = False,
        invites: Iterable[str] | None = None,
        max_connections: int = 10_000,
        handshake_timeout: float = 10.0,
        registration_rate: float = math.inf,
        post_rate: float = math.inf,
        retain: str | float | None = None,
        expire: str | float | None = None,
        quota: str | int | None = None,
        min_link_version: int = 1,
        operator_secrets: tuple[bytes, bytes] | None = None,
        stand_in: bool = False,
    ) -> None:
        super().__init__(entropy)
        self._syncs = syncs(durability)
        limits = Limits(max_connections, handshake_timeout, registration_rate, post_rate)
        admission, periods = Admission(limits, invites), Periods.parse(retain, expire)
        dialect = from_version(self._dialect, min_link_version)
        self._router = router = RouterState(
            self._kernel, admission, epoch, self._syncs, heartbeat, dialect, periods
        )
        router.sequencer.quota = None if quota is None else parse_quota(quota)
        self._follower = Follower(self._router) if shared else None
        self._stand_in = stand_in
        self._serve_with(
            Roster(router, shared),
            Invites(router.clock, entropy, self._syncs, needless=invites is None and not stand_in),
            router.recounter,
            Reopening(),
            router.retention,
            KeyOffice(router),
        )
        self._operator = operator_secrets and OperatorChannel(
            self._kernel,
            self._router.monitor,
            Secrets(*operator_secrets),
            self._handlers,
            self._serve,
        )

    def _start(self) -> Steps[None]:
        opening = Open(
            format_id("rtr", self._kernel.entropy(16)), self._kernel.entropy(SECRET_SIZE)
        )
        committed: Committed = yield Transact(opening, self._syncs)
        yield from SCHEMA.migrate(shared=True)
        self._router.router_id, time = committed.result
        self._router.clock.keep_up_with(time)
        if self._router.sequencer.quota or 1 not in self._router.dialect.versions:
            yield Transact(RaiseFormat(), self._syncs)  # an old router would ignore these limits
        if self._router.sequencer.quota:
            self._router.recounter.start()
        if self._router.retention.active:
            self._kernel.spawn(self._router.retention.run(last_used=time))
        if self._follower and not self._stand_in:
            # Few slots keep the table small. Two routers in one slot raise no false alarm.
            self._router.sequencer.tally = Tally(self._kernel.entropy(2))
            self._kernel.spawn(self._follower.run())
            self._kernel.spawn(self._router.presence.run())
            self._kernel.spawn(self._router.visits.keep_renewing())

    def _accept(self, connection: int) -> None:
        Session(self._router, self._follower, connection)

    def _accept_operator(self, connection: int) -> None:
        if not self._operator:
            raise ValueError("a router with a port for its operator needs operator_secrets")
        self._operator.accept(connection)

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        return sparing_the_router(super()._serve(call, request))

    def _make_room(self) -> None:
        self._router.drop_older_strangers()

    def _changed(self, event: Changed) -> None:
        if not self._follower:
            raise ValueError("a router whose store has other writers needs shared=True")
        self._follower.on_changed(event.keys)

    def _clock_changed(self, epoch: float) -> Steps[None]:
        yield from ()
        self._router.clock.follow_wall_clock(epoch)

    def _before_actions(self) -> None:
        self._router.sequencer.flush()

    def _hang_up(self) -> None:
        for stream in list(self._kernel.streams.values()):
            if isinstance(stream, WebSocket):
                stream.close(GOING_AWAY, "the router is stopping")
            else:
                stream.abort("stopped")
        if not self._follower:
            self._router.visits.save()
