"""What the parts of one run share: its world, its loop, its recorder, and how it has ended."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from moltzap_drivers.external import ExternalError, interceptor
from moltzap_proto import Policy, TokenBudgetError
from moltzap_proto.models.budget import TokenBudget, Usage

from ..errors import StalledError, describe
from ..ledger import events
from ..ledger.analysis import tokens_of
from ..ledger.catalog import EventCodec
from ..world.world import World
from .actors import Actor, adopt, current_address
from .externals import MODEL_KEYS, Externals
from .judging import Judge
from .loop import VirtualLoop
from .proxy import EndpointProxy
from .recorder import Events, Recorder, Sink
from .replay import Comparer
from .result import Exit
from .reuse import PaidCalls
from .threads import Threads, watcher
from .watchdog import Watchdog


class RunState:
    """The ground that the roster's agents and the program's controls stand on.

    It knows neither of them. The `Session` builds them on it, and drives the run.
    """

    def __init__(
        self,
        run_id: str,
        seed: int,
        settings: events.RunStarted,
        codec: EventCodec,
        sink: Sink,
        paid: PaidCalls,
    ) -> None:
        self.world = world = World(seed, faults=settings.faults)
        self.threads = Threads(self._on_thread_awaited, self.fail)
        self.loop = VirtualLoop(world.schedule, self._step, adopt, self.threads)
        self.threads.loop = self.loop
        self._stop_on_failure = settings.stop_on_failure
        self.recorder = Recorder(run_id, world.schedule, codec, sink, self.abort)
        self.events = Events(self.recorder)
        self.budget = TokenBudget(settings.token_budget)
        self._costly = set(MODEL_KEYS)  # the keys of calls that are known to use tokens
        self.watchdog = Watchdog(world, settings.max_virtual_time)
        self.proxies: dict[str, EndpointProxy] = {}
        self.actors: list[Actor] = []
        self.failures: list[BaseException] = []
        self.failing: dict[str | None, ExternalError] = {}  # by agent, if its latest call failed
        self.exit: Exit | None = None
        self.trouble: BaseException | None = None  # what ended the run with no result
        self._comparer = sink if isinstance(sink, Comparer) else None
        self.externals = Externals(self.recorder, self._comparer, paid)
        self._context = copy_context()
        self._context.run(interceptor.set, self._call_outside)
        self._context.run(watcher.set, self.threads)

    def new_actor(self, address: str | None) -> Actor:
        self.actors.append(Actor(address, self._context))
        return self.actors[-1]

    def add_endpoint(self, name: str, policy: Policy | None = None) -> EndpointProxy:
        host = self.world.add_agent(name, policy=policy)
        if policy and policy.provider:
            actor, replaying = self.new_actor(f"agent:{name}"), self._comparer is not None
            host.assess = Judge(self.loop, actor, policy, replaying).assess
        self.proxies[name] = EndpointProxy(host, self.loop)
        return self.proxies[name]

    def end(self, exit: Exit) -> None:
        """End the run in good order. Only the first ending counts."""
        if not (self.exit or self.trouble):
            self.exit = exit
            error = describe(exit.error) if exit.error else None
            self.recorder.record("program", events.ProgramEnded(exit.kind, error))
            self.loop.stop()

    def fail(self, error: BaseException) -> None:
        """End the run as the program's failure."""
        self.end(Exit("failed", error=error))

    def on_runtime_failure(self, error: BaseException) -> None:
        self.failures.append(error)
        if self._stop_on_failure:
            self.fail(error)

    def abort(self, error: BaseException) -> None:
        """End the run with no result, and its ledger incomplete."""
        self.trouble = self.trouble or error
        self.recorder.open = False
        self.loop.stop()

    def _on_thread_awaited(self, agent: str | None) -> None:
        self.recorder.record(agent or "program", events.ThreadAwaited(agent))

    async def _call_outside(
        self, key: str, fn: Callable[[], Any], request: Any, duration: float
    ) -> Any:
        """A spent budget ends the whole run, or its silence would pass for the agents' own."""
        if key in self._costly:
            try:
                self.budget.check()
            except TokenBudgetError as error:
                self.fail(error)
                raise
        try:
            result = await self.externals.call(key, fn, request, duration)
        except ExternalError as error:
            self.failing[current_address()] = error
            raise
        self.failing.pop(current_address(), None)
        if (usage := Usage(*tokens_of(result))).total:  # or else an `Owner` may pay an estimate
            self.budget.spend(usage)
            self._costly.add(key)
        return result

    def _step(self) -> None:
        if verdict := self.watchdog.verdict(self.loop):
            self.fail(StalledError(f"{verdict}: {self.watchdog.who_waits(self.actors)}"))
        else:
            self.world.step()
