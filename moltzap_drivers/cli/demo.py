"""The demo: agents schedule a meeting from private calendars, over real sockets and stores."""

import inspect
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveResult,
    SendInput,
    render_collective_result,
)

from .. import blocking
from .console import CommandError, new_app, show
from .serving import Driver, DriverOption, run_async

app = new_app()

SLOTS = ["mon 10:00", "tue 14:00", "wed 09:00", "thu 16:00", "fri 11:00"]
BUSY = {
    "alice": {"mon 10:00": "board meeting"},
    "bob": {"tue 14:00": "dentist", "fri 11:00": "job interview"},
    "carol": {"mon 10:00": "school run"},
    "dave": dict.fromkeys(SLOTS, "holiday"),
    "erin": {},
    "frank": {"wed 09:00": "physiotherapy"},
}
DEADLINE = 4
PATIENCE = 30


@app.command()
def demo(driver: DriverOption = Driver.asyncio) -> None:
    """Watch six agents schedule a meeting, in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="moltzap-demo-") as folder:
        if driver is Driver.blocking:
            with suppress(StopIteration):  # the story never suspends, so it needs no event loop
                Demo(blocking, Path(folder)).play().send(None)
        else:
            from .. import aio

            run_async(driver, Demo(aio, Path(folder)).play)


def free_slots(name: str) -> list[str]:
    return [slot for slot in SLOTS if slot not in BUSY[name]]


def earliest_common_slot(result: CollectiveResult) -> str:
    outcomes = [entry.outcome for entry in result.outcomes]
    answers = [outcome.content["free"] for outcome in outcomes if isinstance(outcome, Answered)]
    return next((slot for slot in SLOTS if all(slot in free for free in answers)), "no slot")


async def done(value: Any) -> Any:
    """A call's result, awaited if need be, so that one story serves `aio` and `blocking`."""
    return await value if inspect.isawaitable(value) else value


class Demo:
    """The demo's story, on `driver`, which is the module `aio` or `blocking`."""

    def __init__(self, driver: Any, home: Path) -> None:
        self._driver = driver
        self._home = home
        self._started = time.monotonic()

    async def play(self) -> None:
        async with AsyncExitStack() as stack:
            router = await self._enter(
                stack, self._driver.serve_router(self._home / "router.db", port=0)
            )
            self._say(f"A router listens at {router.url}")
            for name in BUSY:
                await done(self._driver.register(name, router.url, home=self._home))
            self._say(f"Registered {', '.join(BUSY)}, each with a key, a store and a calendar")
            agents = {name: await self._open(stack, name) for name in BUSY if name != "frank"}
            async with AsyncExitStack() as first_life:
                frank = await self._open(first_life, "frank")
                operation_id = await self._ask(agents["alice"])
                await done(frank.receive(timeout=PATIENCE))
            self._say("frank receives the question, and is stopped before he can answer")
            for name in ("bob", "carol", "dave"):
                await self._respond(name, agents[name])
            self._say("erin stays silent")
            agents["frank"] = await self._open(stack, "frank")
            self._say("frank comes back, and his inbox offers the question again")
            await self._respond("frank", agents["frank"])
            self._say("Nobody but alice can read the answers until the deadline has passed")
            await self._compare(agents, operation_id)

    async def _ask(self, alice: Any) -> str:
        free = {"type": "array", "items": {"type": "string", "enum": free_slots("alice")}}
        form = {"type": "object", "properties": {"free": free}, "required": ["free"]}
        group, question = "group:" + ",".join(BUSY), "Which of these slots are you free in?"
        sent = await done(
            alice.send(SendInput(group, question, Collective("all_gather", DEADLINE, form)))
        )
        self._say(
            f"alice asks all, with a {DEADLINE} s deadline: {', '.join(free_slots('alice'))}?"
        )
        return str(sent.operation_id)

    async def _respond(self, name: str, agent: Any) -> None:
        delivery = await done(agent.receive(timeout=PATIENCE))
        offered = delivery.item.requested_schema["properties"]["free"]["items"]["enum"]
        if free := [slot for slot in free_slots(name) if slot in offered]:
            await done(agent.answer(delivery.item, {"free": free}))
            self._say(f"{name} answers {', '.join(free)}, and keeps the calendar private")
        else:
            await done(agent.decline(delivery.item))
            self._say(f"{name} has no free slot, and declines")
        await done(delivery.acknowledge())

    async def _compare(self, agents: dict[str, Any], operation_id: str) -> None:
        results = {
            name: (await done(agent.result(operation_id, timeout=PATIENCE))).item
            for name, agent in agents.items()
        }
        self._say("alice closes the all_gather, which reveals the answers:")
        show(f"\n{render_collective_result(results['alice'])}\n")
        for name, result in results.items():
            if result != results["alice"]:
                raise CommandError(f"{name} holds a different result from alice: {result}")
            self._say(f"{name} derives the result from the log: {earliest_common_slot(result)}")
        self._say(f"All {len(results)} agents hold the same result")

    async def _open(self, stack: AsyncExitStack, name: str) -> Any:
        return await self._enter(stack, self._driver.open_endpoint(name, home=self._home))

    async def _enter(self, stack: AsyncExitStack, context: Any) -> Any:
        if self._driver is blocking:
            return stack.enter_context(context)
        return await stack.enter_async_context(context)

    def _say(self, text: str) -> None:
        show(f"{time.monotonic() - self._started:5.2f} s  {text}")
