"""`ModelApp`: an `AgentApp` whose handlers give every item to a language model.

The core's `ModelLoop` decides what happens in a turn. This module only carries out its steps.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar, cast

import anyio
import msgspec

from moltzap_proto import (
    ContextOptions,
    Get,
    ModelError,
    MoltZapError,
    Program,
    Put,
)
from moltzap_proto.models.budget import TokenBudget, Usage, usage_of
from moltzap_proto.models.completions import Completion, ToolCall, read_completion
from moltzap_proto.models.loop import AskModel, CallFunction, GaveUp, ModelLoop, ToolUsed, is_tool
from moltzap_proto.models.servers import is_hopeless

from ..apps.app import AgentApp, current_job
from ..apps.plain import call_plain
from ..apps.tasks import task_group
from ..external import ExternalError, external
from ..handles.endpoint import DEFAULT_CONTEXT, HarnessEndpoint
from ..stores.key_values import KeyValueStore, MemoryKeyValueStore
from .chat import ChatModel
from .command import CommandModel
from .functions import Function

log = logging.getLogger("moltzap")

T = TypeVar("T")


class ModelApp(AgentApp):
    """An agent that `model` plays, following the owner's `instructions`.

    It begins with `task`, if there is one. `functions` are further tools, plain or async. Once it
    has spent `token_budget` tokens, `serve` raises `TokenBudgetError` and leaves the items that
    wait. `store` keeps what context it has seen, and which tasks it has done.
    """

    _steady = False  # whether prompts must not depend on timing, as in a simulation
    _duration = 1.0  # of a call, in a simulation

    def __init__(
        self,
        model: ChatModel | CommandModel,
        *,
        instructions: str = "",
        task: str | None = None,
        functions: Sequence[Callable[..., Any]] = (),
        token_budget: int | None = None,
        context: ContextOptions | None = DEFAULT_CONTEXT,
        store: KeyValueStore | None = None,
        concurrency: int = 16,
        attempts: int = 10,
        backoff: float = 1.0,
    ) -> None:
        super().__init__(concurrency=concurrency, attempts=attempts, backoff=backoff)
        self._model = model
        self._instructions = instructions
        self._task = task
        self._functions: dict[str, Function] = {}
        for function in map(Function, functions):
            if function.name in self._functions or is_tool(function.name):
                raise ValueError(f"there is a tool called {function.name} already; rename it")
            self._functions[function.name] = function
        self._budget = TokenBudget(token_budget)
        self._context = context
        self._store = MemoryKeyValueStore() if store is None else store
        self._loops: dict[str, ModelLoop] = {}  # by the address of the agent
        self._fatal: Exception | None = None
        for register in (self.on_message, self.on_request, self.on_result, self.on_failure):
            register(self._take_turn)

    async def serve(self, endpoint: HarnessEndpoint) -> None:
        """Take an endpoint's turns. Raises if the model can take no more of them."""
        described = [function.definition for function in self._functions.values()]
        self._fatal, raised = None, None
        self._loops[endpoint.address] = ModelLoop(
            await endpoint.status(), self._instructions, described, self._context, self._steady
        )
        async with task_group() as start:
            cancel = start(partial(self._obey, endpoint))
            try:
                await super().serve(endpoint)
            except Exception as error:  # kept from the task group, which would wrap it
                raised = error
            cancel()
        if raised := raised or self._fatal:
            raise raised

    async def _obey(self, endpoint: HarnessEndpoint) -> None:
        try:
            await self._carry_out_tasks(endpoint)
        except Exception as error:
            self._end_with(error)

    async def _carry_out_tasks(self, endpoint: HarnessEndpoint) -> None:
        if self._task:
            await self._carry_out(self._task, "", endpoint)
            log.info("the model has taken up its task; the same task sends nothing twice in 7 days")

    async def _carry_out(self, task: str, name: str, endpoint: HarnessEndpoint) -> str:
        """A task is tried as often as an item is, but it cannot be parked, so then this raises."""
        attempt = 1
        while True:
            try:
                program = self._loops[endpoint.address].carry_out(task, name)
                return await self._run(program, endpoint)
            except MoltZapError as error:
                if self._is_fatal(error) or attempt >= self._rules.attempts:
                    raise
                log.warning("the task will be tried again: %s", error)
            await anyio.sleep(self._rules.pause(attempt))
            attempt += 1

    async def _take_turn(self, item: object) -> None:
        delivery, endpoint = self.delivery, self.endpoint
        try:
            await self._run(self._loops[endpoint.address].take(delivery._delivery), endpoint)
        except Exception as error:
            if not self._is_fatal(error):
                if isinstance(error, ModelError):
                    current_job().expected_failure = str(error)
                raise
            self._end_with(error)
            await delivery.retry()
        else:
            if delivery.item.kind == "collectiveRequest":
                await delivery.acknowledge()  # or else returning None would decline it

    def _is_fatal(self, error: Exception) -> bool:
        return is_hopeless(error)

    def _end_with(self, error: Exception) -> None:
        self._fatal = self._fatal or error
        self.stop()

    async def _run(self, program: Program[T], endpoint: HarnessEndpoint) -> T:
        advance = partial(program.send, None)
        with closing(program):
            while True:
                try:
                    step = advance()
                except StopIteration as end:
                    return cast(T, end.value)
                try:
                    advance = partial(program.send, await self._perform(step, endpoint))
                except MoltZapError as error:
                    advance = partial(program.throw, error)

    async def _perform(self, step: Any, endpoint: HarnessEndpoint) -> Any:
        match step:
            case AskModel():
                return await self._ask(self._model.request(step.messages, **step.options))
            case CallFunction():
                return await self._call(step.call, endpoint)
            case ToolUsed():
                return self._on_tool(step)
            case GaveUp():
                return self._on_giving_up(step.reason)
            case Get():
                return self._store.get(step.key)
            case Put():
                return self._store.set(step.key, step.value)
        return await endpoint._request(step)

    async def _ask(self, request: dict[str, Any]) -> Completion:
        self._budget.check()
        call = partial(self._model.complete, request)
        response = await external("model", call, request=request, duration=self._duration)
        completion = read_completion(response)
        usage = usage_of(request, response, completion)
        self._budget.spend(usage)
        self._on_completion(request["model"], completion, usage)
        return completion

    async def _call(self, call: ToolCall, endpoint: HarnessEndpoint) -> ToolUsed:
        """What a function raises goes to the model, which is often the cause."""
        function = self._functions[call.name]
        try:
            run = function.bind(call.arguments)
        except msgspec.DecodeError as error:
            return ToolUsed(call, f"invalid arguments: {error}", failed=True)
        try:
            value = await (run() if function.is_async else call_plain(run, endpoint._call))
            return ToolUsed.returning(call, value)
        except ExternalError:
            raise  # in a simulation, trouble outside must not pass for the tool's behaviour
        except Exception as error:
            log.warning("the function %s raised %s", call.name, type(error).__name__)
            return ToolUsed.raising(call, error)

    def _on_completion(self, model: str, completion: Completion, usage: Usage) -> None:
        log.debug("%s used %d tokens, and %d in all", model, usage.total, self._budget.spent)

    def _on_tool(self, used: ToolUsed) -> None:
        log.debug("a tool %s", "was refused" if used.failed else "was used")

    def _on_giving_up(self, reason: str) -> None:
        log.warning("a turn has ended with no reply: %s", reason)
