"""What the trials of stores need, inside a version's process, to catch its stores in mid-flight.

The parts that only the release runs may use its private names, since it never changes.
"""

import gc
import threading
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing
from unittest.mock import patch

import anyio

from moltzap_drivers import SqliteStore, aio
from moltzap_proto import (
    AllowedSenders,
    Credentials,
    Judgment,
    Policy,
    Scan,
    StoreError,
    render_content,
)


def screening(stalls):
    """A policy that withholds what carol says. If it `stalls`, no check of "slow" ever ends."""

    def provider(candidate, rules):
        if stalls and "slow" in candidate.text:
            threading.Event().wait()
        return {rule.id: Judgment("complies", 1.0) for rule in rules}

    return Policy("enforcement", [AllowedSenders(["bob"])], [Credentials()], provider=provider)


def open_screened(name, home, stalls, **options):
    return aio.open_endpoint(name, home=home, policy=screening(stalls), **options)


class FailsAfterPosting(SqliteStore):
    """Stops its endpoint just after a post is committed to the outbox, so that it never leaves."""

    def write(self, changes):
        super().write(changes)
        if any(key.startswith(b"outbox/") and value for key, value in changes.items()):
            raise StoreError("unavailable", "a post is in the outbox")


@asynccontextmanager
async def open_with_slow_clock(name, home):
    """An endpoint stores its clock's difference from the router's only if there is one."""
    async with AsyncExitStack() as stack:
        with patch("moltzap_drivers.assembly.epoch", lambda: time.time() - time.monotonic() - 30):
            agent = await stack.enter_async_context(aio.open_endpoint(name, home=home))
        yield agent


async def send_empty_post(agent, to):
    """The members of the conversation each store a problem."""
    with patch("moltzap_proto.endpoint.sender.Body", lambda content: {"content": []}):
        await agent.multicast(to, "lost")


async def leave_unsent(agent, to, text):
    """With the router down, a send waits for seconds after it has been accepted. This does not."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: agent.multicast(to, text, idempotency_key=text))
        while not (await agent.status()).pending:
            await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()


async def send_all(agent, to, texts):
    async with anyio.create_task_group() as tasks:
        for text in texts:
            tasks.start_soon(agent.multicast, to, text)
    await agent.flush()


async def release_and_read_all(agent):
    """The text of every message, once the checks have settled and the owner has overruled them."""

    async def every(read):
        page = await read()
        items = list(page)
        while page.next_cursor:
            items += (page := await read(cursor=page.next_cursor))
        return items

    await agent.catch_up()
    for decision in await every(agent.decisions):
        if decision.refusal:
            await agent.release(decision.check_id)
    await agent.catch_up()
    return [render_content(each.item.message.content) for each in await every(agent.inbox)]


def all_tables():
    return {each.name for each in gc.get_objects() if type(each).__name__ == "Table"}


def rows_of(path):
    with closing(SqliteStore(path)) as store:
        return dict(store.scan(Scan(b"", b"\xff", 10**9, 10**12)))
