"""An experiment in which posts go astray in every way that the timeline must show."""

import asyncio
from contextlib import suppress

from moltzap_proto import Finding, FirewallSendError, Policy
from moltzap_sim import agent_runtime, handler_runtime
from moltzap_sim.network import Verdict
from tests.sim.support import FORM, Noted, answering, society

LONG = "department-of-computer-science-"
HOSTILE = '</script><img src="x.png" onerror="window.ran=1"><!-- $data &amp;'
QUOTED = 'Open "C:\\new folder" now'
HEBREW = "שלום, מה שלומך?"
ESSAY = "The committee met, and talked at length. " * 12 + "The end."


def no_gossip(candidate):
    if "gossip" in candidate.text:
        return Finding("block", "Keep to the agenda.")
    return Finding("block", "Keep it safe.", secret=True) if "hunter2" in candidate.text else None


async def guarded(endpoint):
    async for delivery in endpoint.messages:
        for text in ("some gossip of my own", "it is hunter2"):
            with suppress(FirewallSendError):
                await endpoint.multicast("agent:host", text)
        await delivery.acknowledge()


silent = handler_runtime(lambda message: None)
roster = society.agents(
    {LONG + "a": silent, LONG + "b": silent},
    ann=answering("tue"),
    bob=answering("wed"),
    cat=answering(None),
    dan=answering("fri"),
    guard=agent_runtime(guarded, policy=Policy(incoming=[no_gossip], outgoing=[no_gossip])),
)


async def experiment(run):
    host = await run.network.endpoint("host")

    async def tell(to, text):
        await host.multicast(to, text)
        await asyncio.sleep(1)

    for text, verdict in [
        ("dropped", Verdict("drop")),
        ("delayed", Verdict("delay", 1.5)),
        ("held", Verdict("hold")),
    ]:
        with run.links.shape("host", "ann", verdict):
            await tell("agent:ann", f"a {text} letter")
        await asyncio.sleep(1)
    with run.links.disable("bob"):
        await tell("group:ann,bob", "a slow letter")
    await asyncio.sleep(30)
    for text in (HOSTILE, QUOTED, HEBREW, ESSAY, "pay \u202e001\U000e0041"):
        await tell("group:ann,cat", text)
    await tell("agent:guard", "some gossip")
    await tell("agent:guard", "the agenda")
    await tell(f"agent:{LONG}a", "to the first")

    # Bob's answer is stuck until after the deadline, and Dan crashes once he has answered.
    with run.links.hold("bob", "up"):
        group = f"group:ann,bob,cat,dan,{LONG}b"
        asking = asyncio.create_task(host.all_gather(group, "Which day?", FORM, deadline=5))
        await asyncio.sleep(1)
        run.faults.crash("dan")
        await host.gather("agent:ann", "And the week after?", FORM, deadline=5)
        await asking
        await asyncio.sleep(2)
    await asyncio.sleep(1)
    run.links.disable("host")
    with suppress(TimeoutError):
        await asyncio.wait_for(host.multicast("agent:ann", "an unsent letter"), 1)
    run.events.emit(Noted("over"))
