"""One run from start to end: a world, a loop, the roster's runtimes and the program."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import copy_context
from typing import Any, TypeAlias

from moltzap_drivers.external import interceptor
from moltzap_proto import Notice, Policy, Stopped

from ..errors import RosterError, StalledError, describe
from ..invariants import InvariantError, Invariants
from ..ledger import events
from ..ledger.catalog import EventCodec
from ..world.happenings import Crashed, Happening, Started
from ..world.world import ROUTER, World
from .actors import Actor, adopt
from .agents import Agent, Agents
from .chronicle import SIMULATOR, Chronicle
from .controls import Faults, LinkController, Network
from .externals import Externals
from .gate import Gate
from .judging import Judge
from .loop import VirtualLoop
from .recorder import Events, LiveLedger, Recorder, Sink
from .replay import Comparer
from .result import Exit
from .runtimes import Runtime, as_policy
from .watchdog import Watchdog

_CANCELLATIONS = 10  # a task that outlasts this many at the end of a run is abandoned


class Run:
    """What a program gets."""

    def __init__(self, session: "Session") -> None:
        self.agents = Agents(session.agents)
        self.network = Network(session)
        self.links = session.links
        self.faults = Faults(session)
        self.events = session.events
        self.ledger = LiveLedger(session.recorder)
        self.random = session.world.random_for("program")
        self._world = session.world

    @property
    def now(self) -> float:
        """Virtual seconds since the run began."""
        return self._world.now


Program: TypeAlias = Callable[[Run], Awaitable[Any]]


class Session:
    def __init__(
        self, run_id: str, seed: int, settings: events.RunStarted, codec: EventCodec, sink: Sink
    ) -> None:
        self.world = world = World(seed, faults=settings.faults)
        self.loop = VirtualLoop(world.schedule, self._step, adopt)
        self.recorder = Recorder(run_id, world.schedule, codec, sink, self.abort)
        self.events = Events(self.recorder)
        self.links = LinkController(self)
        self.gates: dict[str, Gate] = {}
        self.agents: dict[str, Agent] = {}
        self.unready: dict[str, None] = {}
        self.failures: list[BaseException] = []
        self.interruption: BaseException | None = None
        self.replaying = isinstance(sink, Comparer)
        self._settings = settings
        self._watchdog = Watchdog(world, settings.max_virtual_time)
        self._externals = Externals(self.recorder, sink if isinstance(sink, Comparer) else None)
        self._context = copy_context()
        self._context.run(interceptor.set, self._externals.call)
        self._actors: list[Actor] = []
        self._all_ready = asyncio.Event()
        self._exit: Exit | None = None
        self._trouble: BaseException | None = None
        self._invariants = Invariants(world) if settings.check_invariants else None
        world.observe(Chronicle(world, self.recorder).observe)
        world.observe(self._watchdog.observe)
        world.observe(self._supervise)

    def run(self, runtimes: Mapping[str, Runtime], program: Program) -> Exit:
        """Ctrl-C ends the run in good order, and is left in `interruption`."""
        try:
            self.recorder.record(SIMULATOR, self._settings)
            self.recorder.record(ROUTER, events.RouterStarted())
            self.new_actor(None).start(self.loop, self._main(program))
            for name, runtime in runtimes.items():
                self.unready[name] = None
                gate = self.add_gate(name, as_policy(getattr(runtime, "policy", None)))
                self.agents[name] = Agent(self, runtime, gate)
                self.agents[name]._launch()
            self.loop.run_forever()
        except KeyboardInterrupt as interruption:
            self.interruption = interruption
            self._end(Exit("interrupted"))
        except BaseException as error:
            self.abort(error)
        finally:
            self._wind_down()
        if self._trouble:
            raise self._trouble
        try:
            if self._invariants:
                self._invariants.check()
        except InvariantError as error:
            self.failures.insert(0, error)
        assert self._exit
        return self._exit

    def new_actor(self, address: str | None) -> Actor:
        self._actors.append(Actor(address, self._context))
        return self._actors[-1]

    def add_gate(self, name: str, policy: Policy | None = None) -> Gate:
        host = self.world.add_agent(name, policy=policy)
        if policy and policy.provider:
            host.assess = Judge(self, name, policy).assess
        self.gates[name] = Gate(host)
        return self.gates[name]

    def on_ready(self, name: str) -> None:
        self.unready.pop(name, None)
        if not self.unready:
            self._all_ready.set()

    def fail(self, error: BaseException) -> None:
        """End the run as the program's failure."""
        self._end(Exit("failed", error=error))

    def abort(self, error: BaseException) -> None:
        """End the run with no result, and its ledger incomplete."""
        self._trouble = self._trouble or error
        self.recorder.open = False
        self.loop.stop()

    async def _main(self, program: Program) -> None:
        try:
            await self._await_roster()
            self.recorder.record(SIMULATOR, events.ProgramStarted())
            self._end(Exit("succeeded", await program(Run(self))))
        except asyncio.CancelledError:
            self._end(Exit("interrupted"))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self.fail(error)

    async def _await_roster(self) -> None:
        try:
            async with asyncio.timeout(self._settings.startup_timeout):
                if self.unready:
                    await self._all_ready.wait()
        except TimeoutError:
            late, seconds = ", ".join(self.unready), self._settings.startup_timeout
            self.abort(RosterError(f"not ready within the startup_timeout of {seconds} s: {late}"))
            raise

    def _step(self) -> None:
        if verdict := self._watchdog.verdict(self.loop):
            self.fail(StalledError(f"{verdict}: {self._watchdog.who_waits(self._actors)}"))
        else:
            self.world.step()

    def _supervise(self, name: str, happening: Happening) -> None:
        if type(happening) is Notice and happening.topic == "delivery":
            self.links._judge(name, happening.value)
        elif isinstance(happening, Crashed | Stopped) and name in self.gates:
            self.gates[name].on_down()
            if name in self.agents:
                self.agents[name]._kill("crashed")
        elif type(happening) is Started and name in self.agents and not self._exit:
            self.agents[name]._launch()

    def _end(self, exit: Exit) -> None:
        if not (self._exit or self._trouble):
            self._exit = exit
            error = describe(exit.error) if exit.error else None
            self.recorder.record("program", events.ProgramEnded(exit.kind, error))
            self.loop.stop()

    def _wind_down(self) -> None:
        try:
            for agent in self.agents.values():
                agent._kill("stopped")
            for _ in range(_CANCELLATIONS):
                for actor in self._actors:
                    actor.kill()
                self.loop.run_ready()
            self.recorder.record(SIMULATOR, events.RunEnded())
        finally:
            self.recorder.open = False
            self._externals.close()
            self.loop.close()
