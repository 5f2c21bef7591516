"""What a message can carry beside its text, and lists as addresses."""

import dataclasses
from decimal import Decimal

import pytest

from moltzap_proto import DataPart, SendError, TextPart, from_content
from tests.conformance.support import FORM, GROUP, agents, respond, take

TRACE = {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}


@dataclasses.dataclass
class Order:
    sku: str
    price: Decimal


async def test_data_a_reply_and_metadata_arrive_as_they_were_sent(net):
    order = Order("bolt", Decimal("0.10"))
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        both = [carol.address, "agent:Bob", bob.address]
        options = {"data": order, "metadata": TRACE, "idempotency_key": "k"}
        sent = await alice.multicast(both, "Accepted.", **options)
        assert await alice.multicast(GROUP, "Accepted.", **options) == sent
        first = (await take(bob)).message
        assert first.content == [TextPart("Accepted."), DataPart({"sku": "bolt", "price": "0.10"})]
        assert (first.address, first.text, first.reply_to) == (GROUP, "Accepted.", None)
        assert (from_content(first.data, Order), first.metadata) == (order, TRACE)

        await bob.multicast(GROUP, data=0, reply_to=first)
        reply = (await take(alice)).message
        assert (reply.text, reply.data, reply.reply_to, reply.metadata) == ("", 0, sent.post_id, {})
        assert (await alice.history(GROUP)).items == [first, reply]

        for to, wrong, cause in [
            (GROUP, options | {"metadata": {}}, "idempotency-conflict"),
            (GROUP, options | {"data": 1}, "idempotency-conflict"),
            ([bob.address], {"reply_to": first}, "no message at this address"),
            (GROUP, {"reply_to": "the last one"}, "reply_to must be"),
            (GROUP, {"metadata": {"n": 1}}, "metadata maps strings to strings"),
            (GROUP, {"metadata": {"n": "x" * 5000}}, "4 KiB"),
            (GROUP, {"data": object()}, "not JSON"),
            (GROUP, {"data": "x" * 262_100}, "256 KiB"),
            ([], {}, "the list of addresses is empty"),
            ([bob.address, "carol"], {}, "did you mean agent:carol"),
        ]:
            with pytest.raises(SendError, match=cause):
                await alice.multicast(to, "Accepted.", **wrong)

        result, request = await net.together(
            alice.gather([bob.address], "Which day?", FORM, deadline=60, metadata=TRACE),
            respond(bob, {"day": "mon"}),
        )
        assert (request.metadata, result.answers()) == (TRACE, {bob.address: {"day": "mon"}})
        assert (await bob.verify()).problems == []
