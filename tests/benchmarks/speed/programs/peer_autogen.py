"""AutoGen's distributed runtime: a gRPC host, a worker with the members, and one that asks."""

import asyncio
import socket
import time
from dataclasses import dataclass
from itertools import cycle, islice

from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    TopicId,
    TypeSubscription,
    message_handler,
    try_get_known_serializers_for_type,
)
from autogen_ext.runtimes.grpc import GrpcWorkerAgentRuntime, GrpcWorkerAgentRuntimeHost

from ..child import obey_async, say, tally
from ..workload import ANSWER, TEXT, Laps, check_answers, names


@dataclass
class Question:
    text: str


@dataclass
class Answer:
    vote: str


@dataclass
class Note:
    text: str


class Member(RoutedAgent):
    @message_handler
    async def on_question(self, message: Question, ctx: MessageContext) -> Answer:
        return Answer(**ANSWER)

    @message_handler
    async def on_note(self, message: Note, ctx: MessageContext) -> None:
        tally.add()


async def router():
    with socket.create_server(("127.0.0.1", 0)) as probe:  # the host cannot tell its own port
        port = probe.getsockname()[1]
    host = GrpcWorkerAgentRuntimeHost(f"127.0.0.1:{port}")
    host.start()
    asyncio.get_running_loop().call_later(0.2, say, port)  # nor when it has begun to listen
    await asyncio.Future()


async def _worker(port):
    runtime = GrpcWorkerAgentRuntime(f"127.0.0.1:{port}")
    for kind in (Question, Answer, Note):
        runtime.add_message_serializer(try_get_known_serializers_for_type(kind))
    await runtime.start()
    return runtime


async def members(port, size):
    runtime = await _worker(port)
    for name in names(size):
        await Member.register(runtime, name, lambda: Member("a member"))
        await runtime.add_subscription(TypeSubscription(name, name))
    await obey_async()


async def requester(port):
    async def gather(size, seconds):
        question, laps = Question(TEXT), Laps(seconds)
        agents = [AgentId(name, "default") for name in names(size)]
        for _ in laps:
            answers = await asyncio.gather(*(runtime.send_message(question, to) for to in agents))
            check_answers(list(map(vars, answers)), size)
        return laps.summary()

    async def flood(size, count):
        """Publishing waits for nothing, so all the messages are in flight at once."""
        note, topics = Note(TEXT), [TopicId(name, "default") for name in names(size)]
        started = time.monotonic()
        for topic in islice(cycle(topics), count):
            await runtime.publish_message(note, topic)
        return {"done": count, "owed": count, "started": started}

    runtime = await _worker(port)
    await obey_async(gather, flood)
