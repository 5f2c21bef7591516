"""A Pydantic AI agent with sync tools, in a simulation. `test_research.py` runs this file."""

import asyncio
import importlib
import json
import sys
import time

import duckdb
import pandas
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from moltzap_sim import Simulator, ThreadAwaited, agent_runtime, external_transport
from moltzap_sim.ledger import ledger_rows

url, key, folder = sys.argv[1:]
society = Simulator.define("trial.pydantic/v1")
FORM = {"type": "object", "properties": {"day": {"type": "string"}}}


def free_day() -> str:
    time.sleep(0.1)
    return "tue"


def roster(library):
    async def member(endpoint):
        client = importlib.import_module(library).AsyncClient(transport=external_transport())
        provider = OpenAIProvider(base_url=url, api_key=key, http_client=client)
        agent = Agent(OpenAIChatModel("scripted", provider=provider), tools=[free_day])
        async for delivery in endpoint.messages:
            said = await agent.run(delivery.item.question)
            await endpoint.answer(delivery.item, {"day": said.output})
            await delivery.acknowledge()

    return society.agents(ann=agent_runtime(member), bob=agent_runtime(member))


async def program(run):
    probe = await run.network.endpoint("probe")
    result = await probe.gather("group:ann,bob", "When?", FORM, deadline=60)
    await asyncio.sleep(1)
    return [entry.outcome.content["day"] for entry in result.outcomes]


seen = []
for library in ("httpx", "httpx2"):
    options = {"ledger_directory": folder, "metadata": {"library": library}}
    result = society.run(roster(library), program, stop_on_failure=True, **options)
    result.raise_for_failure()
    assert list(society.open_ledger(result.ledger).events(ThreadAwaited))
    seen += [result.exit.value, society.replay(result.ledger, roster(library), program).exit.value]

runs, calls = (pandas.DataFrame(ledger_rows(folder, table)) for table in ("runs", "calls"))
query = (
    "SELECT runs.metadata_library, sum(calls.prompt_tokens) FROM runs JOIN calls USING (run_id)"
    " GROUP BY 1 ORDER BY 1"
)
print(json.dumps({"seen": seen, "tokens": duckdb.sql(query).fetchall()}))
