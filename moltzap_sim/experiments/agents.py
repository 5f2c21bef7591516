"""The roster's agents while a run lasts: starting, killing and rerunning their runtimes."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Literal

from moltzap_drivers import HarnessEndpoint, MemoryKeyValueStore
from moltzap_proto import calls

from ..errors import RosterError, describe
from ..ledger.events import RuntimeEnded, RuntimeReady
from .actors import Actor
from .loop import wake
from .owners import Owner
from .proxy import EndpointProxy
from .runtimes import Runtime, RuntimeContext
from .state import RunState


class Readiness:
    """The agents whose runtimes have yet to say that they are ready. The program waits for them."""

    def __init__(self) -> None:
        self.unready: dict[str, None] = {}
        self._all_ready = asyncio.Event()

    def mark_ready(self, name: str) -> None:
        self.unready.pop(name, None)
        if not self.unready:
            self._all_ready.set()

    async def wait(self) -> None:
        if self.unready:
            await self._all_ready.wait()


class Agent:
    """One agent of the roster, which the program knows by its `name` and `address`."""

    def __init__(
        self, state: RunState, readiness: Readiness, runtime: Runtime, proxy: EndpointProxy
    ) -> None:
        self.name = proxy.host.name
        self.address = f"agent:{self.name}"
        self._state = state
        self._readiness = readiness
        self._runtime = runtime
        self._proxy = proxy
        self._random = state.world.random_for(f"runtime/{self.name}")
        self._store = MemoryKeyValueStore()
        self._owner = Owner(self.address, state.recorder, state.budget)
        self._actor: Actor | None = None
        self._ready = False
        self._ending: RuntimeEnded | None = None
        self._waiting: list[asyncio.Future[None]] = []

    def __repr__(self) -> str:
        return self.address

    async def ended(self) -> RuntimeEnded:
        """Wait until its runtime has ended. After a restart, this waits for the new one."""
        while not (ending := self._ending):
            self._waiting.append(self._state.loop.create_future())
            await self._waiting[-1]
        return ending

    async def instruct(self, text: str) -> str:
        """Give a model agent a task as its owner, and wait for what it says when that turn ends."""
        return await self._owner.instruct(text)

    def _launch(self) -> None:
        self._actor = actor = self._state.new_actor(self.address)
        self._ready, self._ending = False, None
        actor.start(self._state.loop, self._run(actor))

    def _kill(self, outcome: Literal["crashed", "stopped"]) -> None:
        if self._actor:
            self._end(self._actor, RuntimeEnded(self.address, outcome))

    async def _run(self, actor: Actor) -> None:
        async def call(request: object) -> Any:
            if not actor.alive:
                raise asyncio.CancelledError
            # An app outlives a handler that keeps failing, and so would hide a server's trouble.
            if type(request) is calls.Park and (error := self._state.failing.get(self.address)):
                error.add_note(f"{self.name} parked an item after this")
                self._state.on_runtime_failure(error)
            return await self._proxy.call(request)

        endpoint, ready = HarnessEndpoint(call, self.name), partial(self._on_ready, actor)
        context = RuntimeContext(
            self.name, endpoint, self._random, self._state.events, self._store, ready, self._owner
        )
        try:
            await self._runtime.run(context)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            # A live process would die of its failed disk too, so that is no bug of the agent's.
            crashed = self._proxy.host.disk.failed
            ending = RuntimeEnded(self.address, "crashed" if crashed else "failed", describe(error))
            self._end(actor, ending, error)
        else:
            self._end(actor, RuntimeEnded(self.address, "succeeded"))

    def _on_ready(self, actor: Actor) -> None:
        if actor.alive and not self._ready:
            self._ready = True
            self._state.recorder.record(self.address, RuntimeReady(self.address))
            self._readiness.mark_ready(self.name)

    def _end(self, actor: Actor, ending: RuntimeEnded, error: BaseException | None = None) -> None:
        if not actor.alive:
            return
        actor.kill()
        self._ending = ending
        self._state.recorder.record(self.address, ending)
        for waiting in self._waiting:
            wake(waiting)
        self._waiting.clear()
        if ending.outcome in ("succeeded", "failed") and self.name in self._readiness.unready:
            why = f": {ending.error}" if error else ""
            refusal = RosterError(f"the runtime of {self.name} ended before it was ready{why}")
            refusal.__cause__ = error
            self._state.abort(refusal)
        elif error and ending.outcome == "failed":
            error.add_note(f"raised by the runtime of {self.name}")
            self._state.on_runtime_failure(error)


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
