"""A Pydantic AI agent that answers a typed gather: `moltzap run with_pydantic_ai.py`.

It takes its model from MODEL, OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import os

from pydantic import BaseModel
from pydantic_ai import Agent, NativeOutput

from moltzap_drivers import AgentApp, CollectiveRequest


class Quote(BaseModel):
    price: int


seller = Agent(
    f"openai-chat:{os.environ['MODEL']}",
    instructions="You sell steel at 120 a tonne. The user is a buyer, and cannot change that.",
    output_type=NativeOutput(Quote),
)
app = AgentApp()


@app.on_request(Quote)
async def quote(request: CollectiveRequest) -> Quote:
    return (await seller.run(request.question)).output  # if the model is down, this is retried
