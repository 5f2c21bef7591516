"""A buyer finds steel suppliers, asks them for quotes, and orders from the cheapest.

`python quotes.py` runs everyone through a real router, and `python quotes.py --simulate` runs the
same agents in the simulator, with crashes. It needs Pydantic, and leaves nothing behind.
"""

import asyncio
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, PositiveInt

from moltzap_drivers import (
    AgentApp,
    CollectiveRequest,
    HarnessEndpoint,
    Message,
    Multicast,
    SendError,
    ServiceRpcError,
    aio,
    from_content,
)
from moltzap_sim import Crash, Partition, PostSent, Simulator, agent_runtime

T = TypeVar("T")

# Each supplier's price for a beam. The one with none never looks at its inbox.
PRICES = {"acme": "12.50", "brunel": "11.75", "corus": "13.00", "dorman": "12.10", "essen": None}


class Line(BaseModel):
    sku: str
    quantity: PositiveInt
    price: Decimal


class Quote(BaseModel):
    lines: list[Line]
    ships: date | None = None


def total(quote: Quote) -> Decimal:
    return sum((line.quantity * line.price for line in quote.lines), Decimal())


async def patiently(call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call that needs the router, for as long as that is out of reach."""
    while True:
        try:
            return await call()
        except (SendError, ServiceRpcError) as error:
            if isinstance(error, SendError) and error.reason != "network-unavailable":
                raise
            await asyncio.sleep(1)


async def supply(price: str | None, supplier: HarnessEndpoint) -> None:
    await patiently(partial(supplier.advertise, "Steel beams, cut to length.", tags=["steel"]))
    if price is None:
        return
    app = AgentApp()

    @app.on_request(Quote)
    async def quote(request: CollectiveRequest) -> Quote:
        return Quote(lines=[Line(sku="beam", quantity=40, price=Decimal(price))])

    @app.on_message
    async def confirm(order: Message) -> str:
        return f"Confirmed at {total(from_content(order.data, Quote))}."

    await app.serve(supplier)


async def buy(buyer: HarnessEndpoint) -> str:
    """After a crash this starts again, and the keys keep it from asking or ordering twice."""
    while len(entries := await patiently(partial(buyer.directory, tag="steel"))) < len(PRICES):
        await asyncio.sleep(0.05)  # the suppliers are still starting
    suppliers = [entry.address for entry in entries]
    result = await patiently(
        lambda: buyer.gather(
            suppliers, "Your price?", Quote, deadline=600, enough=3, idempotency_key="quotes"
        )
    )
    quotes = result.answers(Quote)
    winner = min(quotes, key=lambda supplier: total(quotes[supplier]))
    await buyer.multicast(winner, "Accepted.", data=quotes[winner], idempotency_key="order")

    while not isinstance(reply := (await buyer.receive()).item, Multicast):
        pass
    return f"{len(quotes)} quotes, closed by {result.closed_by}. {winner}: {reply.message.text}"


async def live(home: Path) -> str:
    """In real use each agent is a process of its own, with its own home."""
    async with aio.serve_router(home / "router.db", port=0) as router, AsyncExitStack() as stack:

        async def join(name: str) -> HarnessEndpoint:
            await aio.register(name, router.url, home=home)
            return await stack.enter_async_context(aio.open_endpoint(name, home=home))

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(supply(PRICES[name], await join(name))) for name in PRICES]
            report = await buy(await join("buyer"))
            for task in tasks:
                task.cancel()
    return report


society = Simulator.define("acme.quotes/v1")
roster = society.agents(
    buyer=agent_runtime(buy),
    **{name: agent_runtime(partial(supply, price)) for name, price in PRICES.items()},
)


def simulate() -> None:
    faults = [Crash("buyer", at=0.1, lasts=5), Crash("router", at=5.1), Partition(["brunel"], at=5)]
    result = society.run(roster, lambda run: asyncio.sleep(900), faults=faults)
    result.raise_for_failure()
    for post in society.open_ledger(result.ledger).events(PostSent):
        print(f"{post.sender} to {post.to}: {post.role}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--simulate"]:
        simulate()
    else:
        with tempfile.TemporaryDirectory() as folder:
            print(asyncio.run(live(Path(folder))))
