# pyright: strict
"""What a type checker must see through the one import. It is checked, and never run."""

from dataclasses import dataclass
from typing import assert_never, assert_type

from moltzap_drivers import (
    AgentApp,
    Answered,
    CollectiveRequest,
    CollectiveResult,
    HarnessEndpoint,
    InboundDelivery,
    Message,
    Multicast,
    OperationFailed,
    blocking,
    threaded,
)


@dataclass
class Quote:
    price: int


app = AgentApp()


@app.on_message
def chat(message: Message) -> str:
    return app.blocking_endpoint.multicast(message.address, message.text).to


@app.on_request(Quote)
async def quote(request: CollectiveRequest) -> Quote | None:
    return Quote(app.delivery.attempt)


@app.on_request
async def other(request: CollectiveRequest) -> None:
    assert_type(await quote(request), Quote | None)


def narrow(delivery: InboundDelivery) -> None:
    if isinstance(delivery.item, Multicast):
        assert_type(delivery.item.message.text, str)
    match delivery.item:
        case Multicast() | CollectiveRequest() | OperationFailed():
            pass
        case CollectiveResult(outcomes=outcomes):
            if isinstance(outcomes[0].outcome, Answered):
                assert_type(list(outcomes[0].outcome.content), list[str])
        case _:
            assert_never(delivery.item)


async def results(endpoint: HarnessEndpoint) -> None:
    ending = await endpoint.result("col_1")
    assert_type(ending.item, CollectiveResult | OperationFailed)
    narrow(ending)
    result = await endpoint.gather("agent:bob", "Price?", Quote, deadline=60)
    assert_type(result.answers(Quote)["agent:bob"], Quote)
    assert_type((await endpoint.open_requests())[0], CollectiveRequest)
    assert_type([message.text for message in await endpoint.history("agent:bob")], list[str])
    async for delivery in endpoint.messages:
        narrow(delivery)


def twins() -> None:
    with blocking.connect(worker=True) as one, threaded.open_endpoint() as another:
        for endpoint in (one, another):
            assert_type(endpoint.result("col_1").item, CollectiveResult | OperationFailed)
