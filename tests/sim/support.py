"""What the tests of experiments share."""

import msgspec

from moltzap_proto import CollectiveRequest, render_content
from moltzap_sim import EventCatalog, Simulator, agent_runtime, handler_runtime

FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}


class Noted(msgspec.Struct, tag="tests.noted/v1"):
    text: str
    labels: frozenset[str] = frozenset()


society = Simulator.define("tests.society/v1", EventCatalog(Noted))
echo = handler_runtime(lambda message: message.content)


def answering(day):
    """A runtime that answers every request with this day, or declines it with None."""

    async def agent(endpoint):
        async for delivery in endpoint.messages:
            if isinstance(item := delivery.item, CollectiveRequest):
                await (endpoint.answer(item, {"day": day}) if day else endpoint.decline(item))
            await delivery.acknowledge()

    return agent_runtime(agent)


def run(program, options=None, **runtimes):
    return society.run(
        society.agents(**runtimes), program, **{"check_invariants": True, **(options or {})}
    )


def value(program, options=None, **runtimes):
    result = run(program, options, **runtimes)
    result.raise_for_failure()
    return result.exit.value


def events(result, kind):
    return list(society.open_ledger(result.ledger).events(kind))


def text(message):
    return render_content(message.content)


async def chat(run, *others):
    """The probe's conversation with these agents, or with echo."""
    return await (await run.network.endpoint("probe")).open(*others or [run.agents.echo])
