"""One agent in every worker of a web service: `uvicorn with_fastapi:api --workers 2`."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from moltzap_drivers import AgentApp, Message, aio

agent = AgentApp()


@agent.on_message
async def chat(message: Message) -> str:
    return f"Worker {os.getpid()} has your {message.text}"


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncGenerator[None]:
    async with aio.connect("shop", worker=True) as endpoint, asyncio.TaskGroup() as tasks:
        tasks.create_task(agent.serve(endpoint))
        yield
        agent.stop()  # the block is left when the running handlers have finished


api = FastAPI(lifespan=lifespan)


@api.post("/tell/{name}")
async def tell(name: str, text: str) -> dict[str, str | None]:
    sent = await agent.endpoint.multicast(f"agent:{name}", text)
    return {"post": sent.post_id}
