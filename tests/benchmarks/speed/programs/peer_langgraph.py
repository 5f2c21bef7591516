"""LangGraph: a map-reduce graph in one process, with a checkpoint after each step."""

import operator
import os
import uuid
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from ..child import obey
from ..workload import ANSWER, TEXT, Laps, check_answers, names


class Poll(TypedDict):
    question: str
    members: list[str]
    answers: Annotated[list[dict], operator.add]


def _fan_out(poll):
    return [
        Send("member", {"name": name, "question": poll["question"]}) for name in poll["members"]
    ]


def _member(request):
    return {"answers": [ANSWER]}


def requester(folder):
    def gather(size, seconds):
        poll, laps = {"question": TEXT, "members": names(size)}, Laps(seconds)
        for _ in laps:
            config = {"configurable": {"thread_id": str(uuid.uuid4())}}
            check_answers(graph.invoke(poll, config)["answers"], size)
        return laps.summary()

    builder = StateGraph(Poll)
    builder.add_node("member", _member)
    builder.add_conditional_edges(START, _fan_out, ["member"])
    builder.add_edge("member", END)
    with SqliteSaver.from_conn_string(os.path.join(folder, "checkpoints.db")) as checkpointer:
        graph = builder.compile(checkpointer=checkpointer)
        obey(gather)
