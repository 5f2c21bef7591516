"""Drives one run from start to end: it starts the roster, runs the program, and winds down."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from moltzap_proto import Notice, Stopped

from ..errors import RosterError
from ..invariants import InvariantError, Invariants
from ..ledger import events
from ..ledger.catalog import EventCodec
from ..world.happenings import Crashed, Happening, Started
from ..world.world import ROUTER
from .agents import Agent, Agents, Readiness
from .chronicle import SIMULATOR, Chronicle
from .controls import Faults, LinkController, Network
from .recorder import LiveLedger, Sink
from .result import Exit
from .reuse import PaidCalls
from .runtimes import Runtime, as_policy
from .state import RunState

_CANCELLATIONS = 10  # a task that outlasts this many at the end of a run is abandoned


class Run:
    """What an experiment's program is given, to watch and steer the run with."""

    def __init__(self, session: "Session") -> None:
        state = session.state
        self.agents = Agents(session.agents)
        self.network = Network(state)
        self.links = session.links
        self.faults = Faults(state)
        self.events = state.events
        self.ledger = LiveLedger(state.recorder)
        self.random = state.world.random_for("program")
        self._world = state.world

    @property
    def now(self) -> float:
        """Virtual seconds since the run began."""
        return self._world.now


Program: TypeAlias = Callable[[Run], Awaitable[Any]]


class Session:
    """One run of an experiment, whether it writes a new ledger or replays an old one."""

    def __init__(
        self,
        run_id: str,
        seed: int,
        settings: events.RunStarted,
        codec: EventCodec,
        sink: Sink,
        paid: PaidCalls,
    ) -> None:
        self.state = state = RunState(run_id, seed, settings, codec, sink, paid)
        self.links = LinkController(state)
        self.agents: dict[str, Agent] = {}
        self.failures = state.failures
        self.interruption: BaseException | None = None
        self._settings = settings
        self._readiness = Readiness()
        self._invariants = Invariants(state.world) if settings.check_invariants else None
        chronicle = Chronicle(state.world, state.recorder)
        state.world._observe_only(chronicle.observe, *chronicle.hears)
        state.world._observe_only(state.watchdog.observe, *state.watchdog.hears)
        state.world._observe_only(self._supervise, Notice, Crashed, Stopped, Started)

    def run(self, runtimes: Mapping[str, Runtime], program: Program) -> Exit:
        """Ctrl-C ends the run in good order, and is left in `interruption`."""
        state = self.state
        try:
            state.recorder.record(SIMULATOR, self._settings)
            state.recorder.record(ROUTER, events.RouterStarted())
            state.new_actor(None).start(state.loop, self._main(program))
            for name, runtime in runtimes.items():
                self._readiness.unready[name] = None
                proxy = state.add_endpoint(name, as_policy(getattr(runtime, "policy", None)))
                self.agents[name] = Agent(state, self._readiness, runtime, proxy)
                self.agents[name]._launch()
            state.loop.run_forever()
        except KeyboardInterrupt as interruption:
            self.interruption = interruption
            state.end(Exit("interrupted"))
        except BaseException as error:
            state.abort(error)
        finally:
            self._wind_down()
        if state.trouble:
            raise state.trouble
        try:
            if self._invariants:
                self._invariants.check()
        except InvariantError as error:
            self.failures.insert(0, error)
        assert state.exit
        return state.exit

    async def _main(self, program: Program) -> None:
        state = self.state
        try:
            await self._await_roster()
            state.recorder.record(SIMULATOR, events.ProgramStarted())
            state.end(Exit("succeeded", await program(Run(self))))
        except asyncio.CancelledError:
            state.end(Exit("interrupted"))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            state.fail(error)

    async def _await_roster(self) -> None:
        seconds = self._settings.startup_timeout
        try:
            async with asyncio.timeout(seconds):
                await self._readiness.wait()
        except TimeoutError:
            late = ", ".join(self._readiness.unready)
            why = f"not ready within the startup_timeout of {seconds} s: {late}"
            self.state.abort(RosterError(why))
            raise

    def _supervise(self, name: str, happening: Happening) -> None:
        """A runtime lives and dies with its endpoint's process."""
        state = self.state
        if type(happening) is Notice and happening.topic == "delivery":
            self.links._judge(name, happening.value)
        elif type(happening) in (Crashed, Stopped) and name in state.proxies:
            state.proxies[name].on_down()
            if name in self.agents:
                self.agents[name]._kill("crashed")
        elif type(happening) is Started and name in self.agents and not state.exit:
            self.agents[name]._launch()

    def _wind_down(self) -> None:
        state = self.state
        try:
            for actor in state.actors:
                for error in actor.unheard_errors():
                    error.add_note(f"raised by a task of {actor.label} that nothing awaited")
                    self.failures.append(error)
            for agent in self.agents.values():
                agent._kill("stopped")
            for _ in range(_CANCELLATIONS):
                for actor in state.actors:
                    actor.kill()
                state.loop.run_ready()
            state.recorder.record(SIMULATOR, events.RunEnded())
        finally:
            state.externals.close(patient=not self.interruption)
            state.recorder.open = False
            state.threads.close()
            state.loop.close()
