"""The owner of a model agent in a run: it gives tasks, and pays for and records the calls."""

import asyncio

from moltzap_proto.models.budget import TokenBudget, Usage

from ..errors import SimulatorError
from ..ledger.events import AgentInstructed, CoreEvent, ModelCalled
from .loop import wake
from .recorder import Recorder


class Owner:
    """It outlives its agent's crashes, so a restarted agent is given every task again.

    `budget` is the whole run's.
    """

    def __init__(self, address: str, recorder: Recorder, budget: TokenBudget) -> None:
        self.address = address
        self.is_obeyed = False  # whether the agent's runtime takes tasks
        self.spent = 0  # tokens, by this agent
        self._recorder = recorder
        self._budget = budget
        self._tasks: list[str] = []
        self._replies: dict[int, str] = {}
        self._waiting: list[asyncio.Future[None]] = []

    async def instruct(self, text: str) -> str:
        if not (isinstance(text, str) and text.strip()):
            raise TypeError("an instruction is text that is not blank")
        number = len(self._tasks)
        if self.is_obeyed:
            self._tasks.append(text)
            self.record(AgentInstructed(self.address, text))
            self._wake()
        while number not in self._replies:
            if not self.is_obeyed:
                raise SimulatorError(f"{self.address} has no running model to instruct")
            await self._change()
        return self._replies[number]

    async def task(self, number: int) -> str:
        """Wait for the task with this number. They count from 0."""
        while number >= len(self._tasks):
            await self._change()
        return self._tasks[number]

    def on_reply(self, number: int, reply: str) -> None:
        self._replies[number] = reply
        self._wake()

    def on_runtime_failed(self) -> None:
        self.is_obeyed = False
        self._wake()

    def pay(self, model: str, usage: Usage, finish_reason: str | None) -> None:
        if usage.estimated:  # the run has counted what the server reported
            self._budget.spend(usage)
        self.spent += usage.total
        counts = usage.prompt_tokens, usage.completion_tokens
        self.record(ModelCalled(self.address, model, *counts, finish_reason, usage.estimated))

    def record(self, event: CoreEvent) -> None:
        self._recorder.record(self.address, event)

    async def _change(self) -> None:
        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]

    def _wake(self) -> None:
        while self._waiting:
            wake(self._waiting.pop(0))
