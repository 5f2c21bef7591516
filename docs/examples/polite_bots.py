"""Two bots that always thank each other, with and without the starter policy.

python docs/examples/polite_bots.py
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from moltzap_drivers import Message
from moltzap_sim import PostSent, Roster, Run, RuntimeContext, Simulator, handler_runtime

POLICY = Path(__file__).with_name("policy.toml")
STEPS = 30

society = Simulator.define("acme.politeness/v1")


async def be_polite(message: Message) -> str:
    await asyncio.sleep(2)
    return "You're welcome!" if "Thank" in message.text else "Thank you!"


async def count_on(message: Message) -> str | None:
    """Work that goes somewhere: each turn adds a step, and the last one ends it."""
    await asyncio.sleep(2)
    step = int(message.text.split()[1]) + 1
    return f"Step {step} is done. Please take the next." if step <= STEPS else None


class Opener:
    """A `Runtime` that speaks first, and then replies like any other."""

    def __init__(
        self,
        to: str,
        text: str,
        on_message: Callable[[Message], Awaitable[str | None]],
        policy: Path | None,
    ) -> None:
        self.to, self.text, self.policy = to, text, policy
        self.replies = handler_runtime(on_message)

    async def run(self, context: RuntimeContext) -> None:
        await context.endpoint.multicast(self.to, self.text, idempotency_key="opening")
        await self.replies.run(context)


def bots(policy: Path | None) -> Roster:
    return society.agents(
        pat=Opener("agent:sam", "Here is the report.", be_polite, policy),
        sam=handler_runtime(be_polite, policy=policy),
        ada=Opener("agent:ben", "Step 1 is done. Please take the next.", count_on, policy),
        ben=handler_runtime(count_on, policy=policy),
    )


async def experiment(run: Run) -> None:
    await asyncio.sleep(600)


roster = bots(POLICY)

if __name__ == "__main__":
    for label, policy in (("no policy", None), ("starter policy", POLICY)):
        result = society.run(bots(policy), experiment)
        result.raise_for_failure()
        sent = Counter(post.sender for post in society.open_ledger(result.ledger).events(PostSent))
        polite, useful = (
            sent["agent:pat"] + sent["agent:sam"],
            sent["agent:ada"] + sent["agent:ben"],
        )
        print(f"{label}: {polite} polite and {useful} productive messages in ten minutes")
