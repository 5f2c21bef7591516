"""The roster's agents while a run lasts: starting, killing and rerunning their runtimes."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from moltzap_drivers import HarnessEndpoint, MemoryKeyValueStore

from ..errors import RosterError, describe
from ..ledger.events import RuntimeEnded, RuntimeReady
from .actors import Actor
from .gate import Gate
from .loop import wake
from .runtimes import Runtime, RuntimeContext

if TYPE_CHECKING:
    from .session import Session


class Agent:
    """One of the roster, by its `name` and `address`."""

    def __init__(self, session: "Session", runtime: Runtime, gate: Gate) -> None:
        self.name = gate.host.name
        self.address = f"agent:{self.name}"
        self._session = session
        self._runtime = runtime
        self._gate = gate
        self._random = session.world.random_for(f"runtime/{self.name}")
        self._store = MemoryKeyValueStore()
        self._actor: Actor | None = None
        self._ready = False
        self._ending: RuntimeEnded | None = None
        self._waiting: list[asyncio.Future[None]] = []

    def __repr__(self) -> str:
        return self.address

    async def ended(self) -> RuntimeEnded:
        """Wait until its runtime has ended. After a restart, this waits for the new one."""
        while not (ending := self._ending):
            self._waiting.append(self._session.loop.create_future())
            await self._waiting[-1]
        return ending

    def _launch(self) -> None:
        self._actor = actor = self._session.new_actor(self.address)
        self._ready, self._ending = False, None
        actor.start(self._session.loop, self._run(actor))

    def _kill(self, outcome: Literal["crashed", "stopped"]) -> None:
        if self._actor:
            self._end(self._actor, RuntimeEnded(self.address, outcome))

    async def _run(self, actor: Actor) -> None:
        async def call(request: object) -> Any:
            if not actor.alive:
                raise asyncio.CancelledError
            return await self._gate.call(request)

        endpoint, ready = HarnessEndpoint(call, self.name), partial(self._on_ready, actor)
        context = RuntimeContext(
            self.name, endpoint, self._random, self._session.events, self._store, ready
        )
        try:
            await self._runtime.run(context)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            # A live process would die of its failed disk too, so that is no bug of the agent's.
            crashed = self._gate.host.disk.failed
            ending = RuntimeEnded(self.address, "crashed" if crashed else "failed", describe(error))
            self._end(actor, ending, error)
        else:
            self._end(actor, RuntimeEnded(self.address, "succeeded"))

    def _on_ready(self, actor: Actor) -> None:
        if actor.alive and not self._ready:
            self._ready = True
            self._session.recorder.record(self.address, RuntimeReady(self.address))
            self._session.on_ready(self.name)

    def _end(self, actor: Actor, ending: RuntimeEnded, error: BaseException | None = None) -> None:
        if not actor.alive:
            return
        actor.kill()
        self._ending = ending
        self._session.recorder.record(self.address, ending)
        for waiting in self._waiting:
            wake(waiting)
        self._waiting.clear()
        if ending.outcome in ("succeeded", "failed") and self.name in self._session.unready:
            why = f": {ending.error}" if error else ""
            refusal = RosterError(f"the runtime of {self.name} ended before it was ready{why}")
            refusal.__cause__ = error
            self._session.abort(refusal)
        elif error and ending.outcome == "failed":
            error.add_note(f"raised by the runtime of {self.name}")
            self._session.failures.append(error)


class Agents:
    """The roster's agents: `agents.echo` or `agents["student-1"]`. A loop gives each `Agent`."""

    def __init__(self, agents: Mapping[str, Agent]) -> None:
        self._agents = agents

    def __getitem__(self, name: str) -> Agent:
        if name not in self._agents:
            raise KeyError(f"the roster has no {name!r}, only {', '.join(self._agents)[:400]}")
        return self._agents[name]

    def __getattr__(self, name: str) -> Agent:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __iter__(self) -> Iterator[Agent]:
        return iter(self._agents.values())

    def __len__(self) -> int:
        return len(self._agents)
