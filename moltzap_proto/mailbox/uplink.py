"""An endpoint's link to its router, which outlives any one connection.

The uplink dials, proves the agent's key, and hands the feed to its consumer. When a connection is
lost it backs off and dials again, unless the cause is one that dialling cannot mend. The rest of
the endpoint makes its calls through it, and need not know which connection carries them.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from enum import Enum, auto
from typing import Protocol, TypeAlias, TypeVar

from .. import codec
from ..contract import Notice, Report
from ..errors import NotConnectedError, RpcTimeoutError, ServiceRpcError
from ..kernel.kernel import Kernel, Steps
from ..link import messages
from ..link.client import ROUTER_FAILING, Client
from ..link.dialect import Dialect
from ..link.messages import Challenge, Empty, Envelope, Hello, Time, Welcome
from ..link.receipts import Claim
from ..link.websocket import ABNORMAL, GOING_AWAY, CloseInfo
from ..posts.identity import Identity
from ..urls import ServerUrl
from ..values import Problem
from .clock import RouterClock

T = TypeVar("T")
_Waiter: TypeAlias = Callable[[Callable[[], object], Hashable, float | None], Steps[bool]]

FIRST_BACKOFF = 0.1
HURRIED_BACKOFF = 1.0
MAX_BACKOFF = 30.0
RESTORE_POLL = 30.0  # between the dials of a link that has stopped for the wrong store
# These say that the router runs on an empty store or an old one, as after the loss of its disk.
WRONG_STORE = ("router-changed", "not-registered", "feed-mismatch")
# Dialling again cannot mend these, so the link stops and the host's calls fail.
FINAL = ("replaced", "version-mismatch", "key-revoked", *WRONG_STORE)

ROUTER_TOO_OLD = "router-too-old"  # why a request fails that the router has no capability for


class LinkState(Enum):
    """Where the link stands. `TRANSITIONS` lists the states that may follow each."""

    WAITING = auto()
    DIALLING = auto()
    ONLINE = auto()
    STOPPED = auto()


TRANSITIONS = {
    LinkState.WAITING: (LinkState.DIALLING, LinkState.STOPPED),
    LinkState.DIALLING: (LinkState.ONLINE, LinkState.WAITING, LinkState.STOPPED),
    LinkState.ONLINE: (LinkState.WAITING, LinkState.STOPPED),
    # It goes on only by `take_back`, or when the router's store has been restored.
    LinkState.STOPPED: (LinkState.STOPPED, LinkState.WAITING, LinkState.ONLINE),
}


class FeedConsumer(Protocol):
    """Whoever takes the feed, and can say where a new connection should carry on."""

    def bookmark(self) -> tuple[int, bytes]:
        """The position of the last record taken, and its hash."""

    def marks(self) -> tuple[bytes, ...]:
        """The latest marks of restores that the feed has brought."""

    def on_feed(self, feed: messages.Feed) -> None: ...
    def on_break(self, page: messages.Break) -> None: ...


class Uplink:
    """Keeps one connection to the router up, for as long as that can be done.

    Tasks wait on this object to be woken when the link comes or goes, or tells the time.
    """

    def __init__(
        self,
        kernel: Kernel,
        identity: Identity,
        clock: RouterClock,
        url: ServerUrl,
        router_id: str,
        heartbeat: float | None,
        dialect: Dialect,
    ) -> None:
        self._kernel = kernel
        self._identity = identity
        self._clock = clock
        self.url = url
        self.router_id = router_id
        self.dialect = dialect
        self._heartbeat = heartbeat
        self._state = LinkState.WAITING
        self.online = self.stopped = False  # whether that is the state
        self._client: Client | None = None
        self._welcomed: Client | None = None  # the latest connection that came up
        self._consumer: FeedConsumer | None = None
        self._timer: int | None = None
        self._failures = 0
        self._awaits_restore = False  # it has stopped, but still asks the router now and then
        self._dialled_at = self._hurry_until = float("-inf")
        self.error: ServiceRpcError | None = None  # why the last attempt failed, if it did
        # Why the router last failed to store our posts. It outlasts the connection, since a router
        # with a full disk welcomes us each time, and the link would look well in between.
        self.append_error: ServiceRpcError | None = None
        self.claim: Claim | None = None  # our card and its receipt, which each `hello` shows
        self.session = 0  # counts the times that the link has come up
        self.breaks_ahead = 0  # how many that the last welcome announced have yet to be passed
        self.served: tuple[str, ...] = ()  # the capabilities of the router that last welcomed us
        self.on_welcome: list[Callable[[Welcome], None]] = []  # called each time the link comes up
        self.on_keys: Callable[[], None] = lambda: None  # the router's log of key changes has grown

    @property
    def takes_posts(self) -> bool:
        """A post that was sealed before a break must not reach the log after it."""
        return self.online and not self.breaks_ahead

    def pass_break(self) -> None:
        self.breaks_ahead = max(self.breaks_ahead - 1, 0)
        self._kernel.wake(self)

    @property
    def heard(self) -> float | None:
        """When the router last showed that it is serving us, if only by part of a message."""
        return self._welcomed.socket.progress_at if self._welcomed else None

    @property
    def answering(self) -> bool:
        """Whether a connection is getting on, at a pace that a slow link could explain."""
        return bool(self._client and self._client.socket.connected and self.may_answer)

    @property
    def may_answer(self) -> bool:
        """Like `answering`, but a dial counts too, until the slowest link would have replied."""
        return bool(self._client and self._kernel.now < self._client.overdue_at)

    def start(self, consumer: FeedConsumer) -> None:
        self._consumer = consumer
        self._dial()

    def stop(self, error: ServiceRpcError | None = None) -> None:
        self._enter(LinkState.STOPPED)
        self._awaits_restore = False
        if error:
            self._fail(NotConnectedError(error.reason, error.detail))
        self._kernel.timers.cancel(self._timer)
        if self._client:
            self._client.close(error)
        self._kernel.wake_all()  # whoever waits for the router would wait for ever

    def take_back(self) -> bool:
        """Dial again if another process has replaced us, and say whether one had."""
        if not (self.stopped and self.error and self.error.reason == "replaced"):
            return False
        self.error = None
        self._enter(LinkState.WAITING)
        self._dial()
        return True

    def check(self) -> None:
        """Raise if the link has stopped."""
        if self.stopped and self.error:
            raise NotConnectedError(self.error.reason, self.error.detail)

    def hurry(self, until: float) -> None:
        """Someone is waiting: dial at once, and then every second."""
        self._hurry_until = max(self._hurry_until, until)
        if self._state is LinkState.WAITING:
            self._dial_at(self._dialled_at + FIRST_BACKOFF)

    def redial_if_overdue(self) -> None:
        """Give up on a connection that may have died without a word."""
        if self._client and self._kernel.now >= self._client.overdue_at:
            self._client.socket.abort("it stopped answering")

    def follow_wall_clock(self, epoch: float) -> None:
        """After a sleep the connection has most likely died, so we begin a new one at once.

        If the clock was only set forward, the new `hello` corrects our guess before any record
        comes, and so no request is taken for expired on our wall clock's word.
        """
        if self._clock.follow_wall_clock(epoch):
            self._failures = 0
            if self._client and self.online:
                self._client.socket.abort("this computer has slept, or its clock was set")
            self.hurry(self._kernel.now)

    def pause(self, paused: bool) -> None:
        if self._client and self.online:
            self._client.socket.pause(paused)

    def call(
        self,
        method: str,
        params: object,
        shape: type[T],
        then: Callable[[T | ServiceRpcError], None] | None = None,
    ) -> None:
        assert self._client and self.online
        client, asked_at = self._client, self._kernel.now

        def replied(outcome: "T | ServiceRpcError") -> None:  # quoted, or each call would build it
            if isinstance(outcome, ServiceRpcError):
                client.close(outcome)
                if method == "append" and outcome.reason == ROUTER_FAILING:
                    self.append_error = outcome
            elif method == "append":
                self.append_error = None
            elif isinstance(outcome, Time):
                self._clock.observe_reply(outcome.time, asked_at)
            if then:
                then(outcome)

        client.call(method, params, shape, replied)

    def request(
        self, method: str, params: object, shape: type[T], until: float | None, *, needs: str = ""
    ) -> Steps[T]:
        """Make a call that is safe to repeat, on as many connections as it takes.

        It fails at `until` only if the link is not getting on by then.

        `needs` names the router's capability for the method. It is checked on each connection,
        because routers of different versions may share one address.
        """
        if until is not None:  # the caller may have used it up, waiting for something else
            until = max(until, self._kernel.now)
        while True:
            if until is not None:
                self.hurry(until)
            yield from self._wait_patiently(lambda: self.online or self.stopped, self, until)
            if not self.online:
                raise self._out_of_reach()
            if needs and needs not in self.served:
                detail = f"the router at {self.url} must upgrade moltzap: it does not serve {needs}"
                raise ServiceRpcError(ROUTER_TOO_OLD, detail)
            outcome = yield from self._attempt(method, params, shape, until, self._wait_patiently)
            if outcome is None:
                raise self._out_of_reach()
            if not isinstance(outcome, ServiceRpcError):
                return outcome

    def sync(self, until: float | None) -> Steps[int]:
        """A time such that every record stamped up to it is certified, and no more will come."""
        return (yield from self.request("sync", Empty(), Time, until)).time

    def sync_some_day(self) -> Steps[int]:
        """A `sync` for background work. It never raises, and outlasts even a stop of the link."""
        while True:
            with suppress(ServiceRpcError):
                return (yield from self.sync(None))
            yield from self._kernel.until(lambda: not self.stopped, self)

    def catch_up(self, until: float | None) -> Steps[bool]:
        """Sync, unless the link fails first: the caller would rather go on with what is stored."""
        earlier, wait = self.error, self._kernel.until
        self.hurry(self._kernel.now)

        def decided() -> bool:
            return self.online or self.stopped or self.error is not earlier

        with suppress(ServiceRpcError):
            while (yield from wait(decided, self, until)) and self.online:
                earlier = None
                outcome = yield from self._attempt("sync", Empty(), Time, until, wait)
                if not isinstance(outcome, ServiceRpcError):
                    return outcome is not None
        return False

    def measure_time(self, max_age: float, until: float) -> Steps[None]:
        """Learn the router's time, unless we did lately or the router is known to be away."""

        def settled() -> bool:
            # A question that is asked just before a break would only fail at that.
            at = None if self.breaks_ahead else self._clock.measured_at
            return bool(self.error) or (at is not None and self._kernel.now - at <= max_age)

        if self.online and not settled():
            self.call("sync", Empty(), Time, lambda _: self._kernel.wake(self))
        # An old reading is good enough to go on with, and a sync may queue behind a long feed.
        wait = self._wait_patiently if self._clock.measured_at is None else self._kernel.until
        yield from wait(settled, self, until)

    def _wait_patiently(
        self, condition: Callable[[], object], topic: Hashable, until: float | None
    ) -> Steps[bool]:
        """Like `Kernel.until`, but it waits past `until` for a connection that is only slow.

        A connection that was dialled later does not count. Otherwise a router that hangs up on
        every dial could keep a caller waiting for ever.
        """
        deadline = until
        while not (yield from self._kernel.until(condition, topic, deadline)):
            assert until is not None
            if not self._client or self._dialled_at > until:
                return False
            if (deadline := self._client.overdue_at) <= self._kernel.now:
                return False
        return True

    def on_challenge(self, challenge: Challenge, version: int) -> None:
        # As a task, it comes after whatever the last connection left to be certified.
        self._kernel.spawn(self._say_hello(self._client, challenge, version))

    def on_notification(self, envelope: Envelope) -> None:
        if envelope.method == "feed" and self.online and self._consumer:
            self._consumer.on_feed(codec.decode_as(envelope.params, messages.Feed))
        elif envelope.method == "break" and self.online and self._consumer:
            self._consumer.on_break(codec.decode_as(envelope.params, messages.Break))
        elif envelope.method == "keys" and self.online:
            self.on_keys()

    def on_lost(self, error: ServiceRpcError, info: CloseInfo) -> None:
        self._client = None
        if self.stopped and not self._awaits_restore:
            return
        if self.online:
            self._kernel.emit(Notice("disconnect", info))
        if error.reason in FINAL:
            self.stop(error)
            self._awaits_restore = error.reason in WRONG_STORE and 2 in self.dialect.versions
        if self.stopped:
            if self._awaits_restore:
                self._dial_after(RESTORE_POLL)
            return
        if self.online and info.code in (ABNORMAL, GOING_AWAY):
            self._failures = 0
        else:
            self._fail(error)
        if self.online and self._kernel.now - self._dialled_at > MAX_BACKOFF:
            self._failures = 0  # the last trouble is long past
        self._enter(LinkState.WAITING)
        backoff = min(FIRST_BACKOFF * 2 ** min(self._failures, 10), MAX_BACKOFF)
        if self._kernel.now <= self._hurry_until:
            backoff = min(backoff, HURRIED_BACKOFF)
        self._failures += 1
        self._dial_after(backoff)

    def _out_of_reach(self) -> ServiceRpcError:
        if self.error:
            return NotConnectedError(self.error.reason, self.error.detail)
        detail = f"the router at {self.url} did not reply in time"
        timeout: ServiceRpcError = RpcTimeoutError("timeout", detail)
        return timeout

    def _enter(self, state: LinkState) -> None:
        assert state in TRANSITIONS[self._state], (self._state, state)
        self._state = state
        self.online, self.stopped = state is LinkState.ONLINE, state is LinkState.STOPPED
        self._kernel.wake(self)

    def _fail(self, error: ServiceRpcError) -> None:
        if not self.error or self.error.reason != error.reason:
            self._kernel.emit(Report(Problem(error.reason, error.detail)))
        self.error = error

    def _dial_after(self, backoff: float) -> None:
        jitter = int.from_bytes(self._kernel.entropy(2)) / 2**17
        self._dial_at(self._kernel.now + backoff * (1 - jitter))

    def _dial_at(self, when: float) -> None:
        self._kernel.timers.cancel(self._timer)
        self._timer = self._kernel.timers.set(when, self._dial)

    def _dial(self) -> None:
        if not self.stopped:  # else calls go on failing until the router has welcomed us
            self._enter(LinkState.DIALLING)
        self._dialled_at = self._kernel.now
        self._client = Client(
            self._kernel, self, self.url, self.router_id, self._heartbeat, self.dialect.versions
        )

    def _say_hello(self, client: Client | None, challenge: Challenge, version: int) -> Steps[None]:
        yield from ()
        if not client or client is not self._client:
            return
        assert self._consumer
        name, asked_at = self._identity.name, self._kernel.now

        def greeted(outcome: Welcome | ServiceRpcError) -> None:
            if isinstance(outcome, ServiceRpcError):
                client.close(outcome)
                return
            self._clock.observe_reply(outcome.time, asked_at)
            self.error, self._awaits_restore = None, False
            self.session += 1
            self._welcomed = client
            self.served, self.breaks_ahead = outcome.capabilities, outcome.breaks
            self._enter(LinkState.ONLINE)
            for observer in self.on_welcome:
                observer(outcome)
            self._kernel.emit(Notice("connect"))

        proof = self._identity.sign(challenge.statement(name))
        marks, claim = self._consumer.marks(), self.claim if version >= 2 else None
        hello = Hello(version, name, proof, *self._consumer.bookmark(), marks, claim)
        client.call("hello", hello, Welcome, greeted)

    def _attempt(
        self, method: str, params: object, shape: type[T], until: float | None, wait: _Waiter
    ) -> Steps[T | ServiceRpcError | None]:
        outcomes: list[T | ServiceRpcError] = []

        def replied(outcome: T | ServiceRpcError) -> None:
            outcomes.append(outcome)
            self._kernel.wake(replied)

        self.call(method, params, shape, replied)
        # Waiting ends the step, so the feed that came before the reply is certified first.
        yield from wait(lambda: outcomes, replied, until)
        self.check()  # a feed that broke just before the reply makes a sync's promise void
        return outcomes[0] if outcomes else None
