"""Runtimes in which a chat model, or an outside program, takes the agent's turns."""

import os
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from msgspec import Struct

from moltzap_drivers import ChatModel, CommandModel, HarnessEndpoint, ModelApp
from moltzap_drivers.handles.endpoint import DEFAULT_CONTEXT
from moltzap_drivers.profiles.policies import PolicyLike
from moltzap_proto import ContextOptions, Policy, SendError, ServiceRpcError
from moltzap_proto.models.budget import Usage
from moltzap_proto.models.completions import Completion
from moltzap_proto.models.loop import ToolUsed

from ..ledger.events import ProblemReported, ToolCalled
from .owners import Owner
from .runtimes import Runtime, RuntimeContext, as_policy


class _ModelRuntime(Struct, frozen=True):
    """The runtime that `model_runtime` and `command_runtime` make: it serves a `ModelApp`."""

    model: ChatModel | CommandModel
    instructions: str
    context: ContextOptions | None
    duration: float
    policy: Policy | None
    # These come last and have defaults, so that a roster pickled by version 0.1 still loads.
    task: str | None = None
    functions: Sequence[Callable[..., Any]] = ()
    token_budget: int | None = None

    def __post_init__(self) -> None:
        # So that a mistake in these shows where it was made, and not in the run.
        ModelApp(self.model, functions=self.functions, token_budget=self.token_budget)

    async def run(self, context: RuntimeContext) -> None:
        owner = context._owner
        assert owner
        owner.is_obeyed = True
        context.ready()
        try:
            await _RecordedApp(self, context, owner).serve(context.endpoint)
        except Exception:
            owner.on_runtime_failed()
            raise


class _RecordedApp(ModelApp):
    """A `ModelApp` in a run, which takes its owner's tasks and records all that it does."""

    _steady = True

    def __init__(self, runtime: _ModelRuntime, context: RuntimeContext, owner: Owner) -> None:
        super().__init__(
            runtime.model,
            instructions=runtime.instructions,
            task=runtime.task,
            functions=runtime.functions,
            token_budget=runtime.token_budget,
            context=runtime.context,
            store=context.store,
        )
        self._duration = runtime.duration
        self._owner = owner
        self._budget.spent = owner.spent  # which a crash must not reset

    async def _carry_out_tasks(self, endpoint: HarnessEndpoint) -> None:
        await super()._carry_out_tasks(endpoint)
        for number in count():
            task = await self._owner.task(number)
            self._owner.on_reply(number, await self._carry_out(task, str(number), endpoint))

    def _is_fatal(self, error: Exception) -> bool:
        """Only the simulated network's trouble is outlasted. Any other would pass for slowness."""
        return not isinstance(error, SendError | ServiceRpcError)

    def _on_completion(self, model: str, completion: Completion, usage: Usage) -> None:
        self._owner.pay(model, usage, completion.finish_reason)

    def _on_tool(self, used: ToolUsed) -> None:
        call, agent = used.call, self._owner.address
        self._owner.record(ToolCalled(agent, call.name, call.arguments, used.result, used.failed))

    def _on_giving_up(self, reason: str) -> None:
        self._owner.record(ProblemReported("no-reply", reason))


def model_runtime(
    base_url: str,
    model: str,
    *,
    instructions: str = "",
    api_key: str | None = None,
    policy: PolicyLike | None = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
    duration: float = 1.0,
    task: str | None = None,
    functions: Sequence[Any] = (),
    token_budget: int | None = None,
    **options: Any,
) -> Runtime:
    """Let a model at an OpenAI-compatible endpoint take the turns. It needs the `model` extra.

    Each call takes `duration` virtual seconds and is recorded, without the key. `options` are
    `ChatModel`'s, such as `temperature`. A call that fails despite its retries ends the runtime.
    """
    functions = list(functions or ())
    if functions and all(isinstance(each, dict) for each in functions):
        options["functions"], functions = functions, []  # the server's own option of that name
    chat = ChatModel(base_url, model, api_key=api_key, **options)
    firewall = as_policy(policy)
    return _ModelRuntime(
        chat, instructions, context, duration, firewall, task, functions, token_budget
    )


def command_runtime(
    command: str | Sequence[str | os.PathLike[str]],
    *,
    instructions: str = "",
    policy: PolicyLike | None = None,
    context: ContextOptions | None = DEFAULT_CONTEXT,
    duration: float = 1.0,
    task: str | None = None,
    functions: Sequence[Callable[..., Any]] = (),
    token_budget: int | None = None,
    timeout: float = 120,
) -> Runtime:
    """Let an outside program take the turns, as `moltzap run --exec` does.

    Each call is recorded, so a replay does not run the program. `timeout` is in real seconds.
    """
    program, firewall = CommandModel(command, timeout=timeout), as_policy(policy)
    return _ModelRuntime(
        program, instructions, context, duration, firewall, task, list(functions), token_budget
    )
