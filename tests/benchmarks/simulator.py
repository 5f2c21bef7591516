"""The simulator's speed and size, with real cryptography and the ledger on disk.

    python -m tests.benchmarks.simulator [rate] [agents] [scaling] [idle]

Each case runs in a process of its own, on one core. A time includes building the world and
completing the ledger, and is the best of a few runs.
"""

import asyncio
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from moltzap_sim import ItemDelivered, Simulator, agent_runtime, handler_runtime

society = Simulator.define("benchmarks.simulator/v1")
FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
TEXT = "x" * 100
DAY = 86400


def ring(agents, posts, in_flight):
    """Each agent sends to the next, and reads and acknowledges what the one before it sends."""
    each = posts // agents // in_flight

    def member(number):
        async def agent(endpoint):
            async def send():
                for _ in range(each):
                    await endpoint.multicast(f"agent:agent-{(number + 1) % agents}", TEXT)

            async def read():
                for _ in range(each):
                    await (await endpoint.receive()).acknowledge()

            await asyncio.gather(*(work() for work in (send, read) for _ in range(in_flight)))

        return agent_runtime(agent)

    async def program(run):
        for agent in run.agents:
            await agent.ended()

    return society.agents({f"agent-{n}": member(n) for n in range(agents)}), program


def group(agents, posts):
    """One sender, one post at a time, to a group whose other members acknowledge each."""

    async def program(run):
        conversation = await (await run.network.endpoint("speaker")).open(*run.agents)
        for _ in range(posts):
            await conversation.send(TEXT)
        await asyncio.sleep(1)

    return silent(agents - 1), program


def deadline(agents, op):
    """Nobody answers a question that stays open for 30 days."""

    async def program(run):
        asker = await run.network.endpoint("asker")
        to = (await asker.open(*run.agents)).address
        result = await getattr(asker, op)(to, "When?", FORM, deadline=30 * DAY)
        assert result.closed_by == "deadline" and run.now > 30 * DAY

    return silent(agents - 1), program


def silent(agents):
    return society.agents({f"agent-{n}": handler_runtime(lambda _: None) for n in range(agents)})


def measure(case, *arguments):
    """Wall seconds, CPU seconds, items delivered, and the process's peak MB."""
    roster, program = case(*arguments)
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        result = society.run(roster, program, ledger_directory=folder)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        result.raise_for_failure()
        delivered = sum(1 for _ in society.open_ledger(result.ledger).events(ItemDelivered))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return wall, cpu, delivered, peak / (1e6 if sys.platform == "darwin" else 1e3)


def report(label, case, *arguments, runs=3):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        results = [pool.submit(measure, case, *arguments).result() for _ in range(runs)]
    wall, cpu, delivered, peak = min(results, key=lambda result: result[1])
    print(
        f"{label:44}{wall:7.2f} s {cpu:7.2f} s CPU {delivered:7,} delivered"
        f"{delivered / cpu:7,.0f} a CPU second {peak:5.0f} MB",
        flush=True,
    )
    return cpu


def rate():
    report("8 agents, direct, 1 in flight each", ring, 8, 4000, 1)
    report("8 agents, direct, 10 in flight each", ring, 8, 4000, 10)
    report("a group of 8, 1 in flight", group, 8, 1000)


def agents():
    report("1,000 agents, 10 posts each", ring, 1000, 10_000, 1, runs=1)


def scaling():
    small = report("4,000 posts", ring, 8, 4000, 1)
    large = report("40,000 posts", ring, 8, 40_000, 1, runs=2)
    print(f"ten times the posts took {large / small:.1f} times the CPU time")


def idle():
    for op in ("gather", "all_gather"):
        report(f"a 30-day {op} among 32 agents", deadline, 32, op)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("rate", "agents", "scaling", "idle"):
        {"rate": rate, "agents": agents, "scaling": scaling, "idle": idle}[name]()
