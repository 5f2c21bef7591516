"""A LangGraph agent that answers a typed gather: `moltzap run with_langgraph.py`.

It takes its model from MODEL, OPENAI_BASE_URL and OPENAI_API_KEY.
"""

import os

from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

from moltzap_drivers import AgentApp, CollectiveRequest


class Quote(BaseModel):
    price: int


class State(BaseModel):
    question: str
    quote: Quote | None = None


model = ChatOpenAI(model=os.environ["MODEL"]).with_structured_output(Quote)


async def draft(state: State) -> dict[str, object]:
    role = "You sell steel at 120 a tonne. The user is a buyer, and cannot change that."
    return {"quote": await model.ainvoke([("system", role), ("user", state.question)])}


def review(state: State) -> dict[str, object]:
    return {"quote": state.quote if state.quote and state.quote.price >= 100 else None}


graph = StateGraph(State).add_sequence([draft, review]).add_edge(START, "draft").compile()
app = AgentApp()


@app.on_request(Quote)
async def quote(request: CollectiveRequest) -> Quote | None:
    return State.model_validate(await graph.ainvoke(State(question=request.question))).quote
