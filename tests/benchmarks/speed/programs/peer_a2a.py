"""a2a-sdk: each member is an agent behind JSON-RPC, and the requester calls them all at once."""

import asyncio
import json

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_message_text, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    Role,
    SendMessageRequest,
)
from starlette.applications import Starlette

from ..child import obey_async
from ..workload import ANSWER, TEXT, Laps, check_answers, names
from .asgi import serve


class Member(AgentExecutor):
    """It replies with a message, which is cheaper than a task."""

    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_text_message(json.dumps(ANSWER)))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


def _card(name, port):
    url = f"http://127.0.0.1:{port}/{name}"
    interface = AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    return AgentCard(
        name=name,
        description="A member",
        version="1",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="vote", name="Vote", description="Votes yes", tags=["vote"])],
    )


def members(size):
    def make_app(port):
        routes = []
        for name in names(size):
            handler = DefaultRequestHandler(Member(), InMemoryTaskStore(), _card(name, port))
            routes += create_jsonrpc_routes(handler, f"/{name}")
        return Starlette(routes=routes)

    serve(make_app)


async def requester(port, size):
    async def ask(client, question):
        request = SendMessageRequest(message=new_text_message(question, role=Role.ROLE_USER))
        (reply,) = [reply async for reply in client.send_message(request)]
        return json.loads(get_message_text(reply.message))

    async def gather(size, seconds):
        question, laps = TEXT, Laps(seconds)
        for _ in laps:
            answers = await asyncio.gather(*(ask(client, question) for client in clients[:size]))
            check_answers(answers, size)
        return laps.summary()

    # A pool each, because one shared httpx pool slows down as its connections multiply.
    clients, tls = [], httpx.create_ssl_context()
    for name in names(size):
        http = httpx.AsyncClient(verify=tls, trust_env=False, timeout=60)
        config = ClientConfig(streaming=False, httpx_client=http)
        clients.append(await create_client(_card(name, port), config))
    await obey_async(gather)
