"""Three agents plan lunch through a router: `python lunch.py`. It leaves nothing behind."""

import asyncio
import tempfile
from pathlib import Path

from moltzap_drivers import CollectiveRequest, CollectiveResult, aio, render_collective_result

FORM = {
    "type": "object",
    "properties": {"day": {"type": "string", "enum": ["mon", "tue"]}},
    "required": ["day"],
}


async def organise(home: Path) -> CollectiveResult:
    async with aio.open_endpoint("alice", home=home) as alice:
        await alice.multicast("group:bob,carol", "Planning lunch.")
        return await alice.all_gather("group:bob,carol", "Which day?", FORM, deadline=60)


async def take_part(name: str, day: str | None, home: Path) -> CollectiveResult | None:
    """In real use each member is a process of its own, with its own home."""
    async with aio.open_endpoint(name, home=home) as agent:
        async for delivery in agent.messages:
            item = delivery.item
            if isinstance(item, CollectiveRequest):
                await (agent.answer(item, {"day": day}) if day else agent.decline(item))
            await delivery.acknowledge()
            if isinstance(item, CollectiveResult):
                return item
    return None


async def main(home: Path) -> None:
    async with aio.serve_router(home / "router.db", port=0) as router:
        for name in ("alice", "bob", "carol"):
            await aio.register(name, router.url, home=home)
        alices, bobs, carols = await asyncio.gather(
            organise(home), take_part("bob", "tue", home), take_part("carol", None, home)
        )
    assert alices == bobs == carols
    print(render_collective_result(alices))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
