"""A host that may be killed at any moment: `agent.py NAME DRIVER`, with a log as its memory.

It does what any careful host does: it sends under idempotency keys, and writes an item down before
acknowledging it. bob sends messages, alice asks questions, and everyone receives and answers.
"""

import inspect
import json
import os
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio
import msgspec

from moltzap_drivers import aio, blocking
from moltzap_proto import CollectiveError, CollectiveRequest, SendError

NAMES = ["alice", "bob", "carol", "dave"]
GROUP = "group:" + ",".join(NAMES)
FORM = {"type": "object", "properties": {"echo": {"type": "string"}}, "required": ["echo"]}


def is_silent(name, step):
    """Some questions must run into their deadline."""
    return name == "dave" and step % 25 in (13, 24)


def read_log(home, name):
    path = home / f"{name}.log"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


async def done(value):
    return await value if inspect.isawaitable(value) else value


class Host:
    def __init__(self, name, home):
        self.name, self.home = name, home
        path = home / f"{name}.log"
        self.log = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.ftruncate(self.log, path.read_bytes().rfind(b"\n") + 1)  # a line that a kill cut short
        self.step = sum(entry["event"] == "sent" for entry in read_log(home, name))

    def note(self, event, **fields):
        os.write(self.log, msgspec.json.encode({"event": event, **fields}) + b"\n")

    async def run(self, driver):
        async with AsyncExitStack() as stack:
            if driver == "blocking":
                self.endpoint = stack.enter_context(blocking.open_endpoint(self.name))
            else:
                self.endpoint = await stack.enter_async_context(aio.open_endpoint(self.name))
            self.note("up")
            await self.send()  # the step that a kill may have cut short
            await self.until("finish", self.send)
            await done(self.endpoint.flush())
            self.note("finished")
            await self.until("exit", None)
            while not await done(self.endpoint.catch_up()):
                await self.drain()
            await self.drain()
            await done(self.endpoint.flush())

    async def until(self, flag, work):
        parent = os.getppid()
        while not (self.home / flag).exists():
            assert os.getppid() == parent, "the test has gone"
            if work:
                await work()
            await self.drain()

    async def send(self):
        endpoint, step, key = self.endpoint, self.step, f"step-{self.step}"
        try:
            if self.name == "bob":
                to = GROUP if step % 2 else "agent:carol"
                text = str(step).ljust(50_000 if step % 20 == 7 else 0)
                result = await done(endpoint.multicast(to, text, idempotency_key=key))
            elif self.name == "alice":
                ask = endpoint.all_gather if step % 2 else endpoint.gather
                deadline = 1 if is_silent("dave", step) else 300
                result = await done(
                    ask(GROUP, str(step), FORM, deadline=deadline, idempotency_key=key)
                )
            else:
                return
        except SendError as error:
            assert error.reason == "network-unavailable", error
            return
        self.note("sent", step=step, result=result)
        self.step += 1

    async def drain(self):
        with suppress(TimeoutError):
            while True:
                delivery = await done(self.endpoint.receive(timeout=0.02))
                self.note("offered", token=delivery.token, item=delivery.item)
                if isinstance(delivery.item, CollectiveRequest):
                    await self.answer(delivery.item)
                await done(delivery.acknowledge())
                self.note("acknowledged", token=delivery.token)

    async def answer(self, request):
        if is_silent(self.name, int(request.question)):
            return
        try:
            content = {"echo": f"{self.name} {request.question}"}
            self.note("answered", result=await done(self.endpoint.answer(request, content)))
        except CollectiveError as error:
            assert error.failure.kind == "request-expired", error


if __name__ == "__main__":
    name, driver = sys.argv[1:]
    host = Host(name, Path(os.environ["MOLTZAP_CONFIG_HOME"]))
    if driver == "blocking":
        with suppress(StopIteration):  # it never suspends, so it needs no event loop
            host.run(driver).send(None)
    else:
        anyio.run(host.run, driver, backend=driver)
