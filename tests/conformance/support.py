"""What the scenarios share."""

from contextlib import AsyncExitStack, asynccontextmanager

from moltzap_proto import Collective, CollectiveResponse, SendInput, render_content

SOON = 30  # a bound for what should take milliseconds
GROUP = "group:alice,bob,carol"
FORM = {
    "type": "object",
    "properties": {
        "day": {"type": "string", "enum": ["mon", "tue"]},
        "seats": {"type": "integer", "minimum": 1},
        "vegan": {"type": "boolean"},
    },
    "required": ["day"],
}


@asynccontextmanager
async def agents(net, *names):
    await net.register(*names)
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(net.open(name)) for name in names]


async def take(endpoint):
    """The next item, acknowledged."""
    delivery = await endpoint.receive(timeout=SOON)
    await delivery.acknowledge()
    return delivery.item


async def respond(endpoint, content):
    """Answer the next request, or decline it if there is no content."""
    request = await take(endpoint)
    await (endpoint.decline(request) if content is None else endpoint.answer(request, content))
    return request


async def ending(endpoint, operation_id):
    return (await endpoint.result(operation_id, timeout=SOON)).item


def text(item):
    return render_content(item.message.content)


def question(to, op="gather", deadline=60, asks="Which day?"):
    return SendInput(to, asks, Collective(op, deadline, FORM))


def response(to, content, id=None):
    return SendInput(to, collective_response=CollectiveResponse("accept", content, id))


def outcomes(result):
    return {entry.member.removeprefix("agent:"): entry.outcome for entry in result.outcomes}
