"""Questions whose form is a class, and whose answers are instances."""

import datetime
from decimal import Decimal

import pydantic
import pytest

from moltzap_proto import CollectiveError
from tests.conformance.support import GROUP, SOON, agents, ending, respond, take


class Line(pydantic.BaseModel):
    sku: str
    quantity: pydantic.PositiveInt
    price: Decimal


class Quote(pydantic.BaseModel):
    lines: list[Line]
    ships: datetime.date | None = None


QUOTE = Quote(lines=[Line(sku="bolt", quantity=2, price=Decimal("0.10"))])


async def test_every_member_reads_the_same_nested_answers(net):
    async def fumble(endpoint):
        request = await take(endpoint)
        line = {"sku": "nut", "quantity": "3", "price": "cheap"}
        with pytest.raises(CollectiveError) as refused:
            await endpoint.answer(request, {"lines": [line, line | {"quantity": 0}]})
        assert [each.field for each in refused.value.failure.fields] == ["lines[1].quantity"]
        await endpoint.answer(request, {"lines": [line]})

    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        for member in (bob, carol):
            await member.catch_up(timeout=SOON)
        result, _, _ = await net.together(
            alice.all_gather(GROUP, "Your price?", Quote, deadline=60),
            respond(bob, QUOTE),
            fumble(carol),
        )
        assert result.answers()["agent:carol"]["lines"][0]["quantity"] == 3
        for each in (result, await ending(bob, result.id)):
            assert each.answers(Quote) == {"agent:bob": QUOTE}
            assert each.answers(Quote).rejected["agent:carol"].startswith("lines[0].price: ")
