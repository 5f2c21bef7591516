"""Questions that end before everyone has replied, and watching replies as they come."""

import pytest

from moltzap_proto import (
    Answered,
    CollectiveError,
    Declined,
    MemberOutcome,
    NoAnswer,
    ReadError,
    SendError,
)
from tests.conformance.support import FORM, SOON, agents, ending, outcomes, question, respond, take

NAMES = "alice", "bob", "carol", "dave"
GROUP = "group:" + ",".join(NAMES)
MONDAY = {"day": "mon"}


async def assert_spared(member, request, cause):
    assert await member.catch_up(timeout=SOON)
    assert not await member.open_requests()
    with pytest.raises(CollectiveError, match=cause) as refused:
        await member.answer(request, MONDAY)
    assert refused.value.failure.kind == "request-expired"


async def test_enough_answers_end_a_question_and_spare_the_rest(net):
    async with agents(net, *NAMES) as (alice, bob, carol, dave):

        async def members():
            request = await take(dave)
            await respond(bob, None)  # a decline is no answer
            await respond(carol, MONDAY)
            return request

        for ask in (alice.gather, alice.all_gather):
            result, request = await net.together(
                ask(GROUP, "Which day?", FORM, deadline=600, enough=1), members()
            )
            assert result.closed_by == "enough"
            assert outcomes(result) == {
                "bob": Declined(),
                "carol": Answered(MONDAY),
                "dave": NoAnswer(),
            }
            await alice.flush(timeout=SOON)
            await assert_spared(dave, request, "enough answers")
        assert await take(bob) == await take(carol) == await take(dave) == result
        for enough in (0, 4, True, 1.5, "2"):
            with pytest.raises(SendError, match="enough must be a whole number from 1 to 3"):
                await alice.gather(GROUP, "Which day?", FORM, deadline=600, enough=enough)


async def test_a_question_can_be_followed_and_withdrawn(net):
    async with agents(net, *NAMES) as (alice, bob, carol, dave):
        for op, shown in ("gather", Answered(MONDAY)), ("all_gather", NoAnswer()):
            id = (await alice.send(question(GROUP, op, 600))).operation_id
            await respond(bob, MONDAY)
            request = await take(carol)
            await alice.catch_up(timeout=SOON)
            progress = await alice.progress(id)
            assert progress.replied == ["agent:bob"] and progress.closed_by is None
            assert progress.waiting == ["agent:carol", "agent:dave"]
            assert progress.outcomes == [MemberOutcome("agent:bob", shown)] * (op == "gather")
            with pytest.raises(ReadError, match="only its requester"):
                await carol.withdraw(id)

            await alice.withdraw(id)
            await alice.withdraw(id)
            result = await ending(alice, id)
            assert result.closed_by == (await alice.progress(id)).closed_by == "withdrawn"
            assert outcomes(result) == {"bob": shown, "carol": NoAnswer(), "dave": NoAnswer()}
            await alice.flush(timeout=SOON)
            await assert_spared(carol, request, "withdrawn")
            await dave.catch_up(timeout=SOON)
            assert [each.item for each in await dave.inbox()] == [result] * (op == "all_gather")
        for call in (alice.withdraw, alice.progress):
            with pytest.raises(ReadError, match="has no operation"):
                await call("col_" + "A" * 43)


async def test_gathering_yields_each_reply_and_withdraws_when_it_is_left(net):
    async with agents(net, *NAMES) as (alice, bob, carol, dave):
        async with alice.gathering(GROUP, "Which day?", FORM, deadline=600) as replies:
            request = await take(dave)
            await respond(carol, MONDAY)
            assert await anext(replies) == MemberOutcome("agent:carol", Answered(MONDAY))
            await respond(bob, None)
            assert await anext(replies) == MemberOutcome("agent:bob", Declined())
        assert replies.result.closed_by == "withdrawn" and not await alice.inbox()
        await alice.flush(timeout=SOON)
        await assert_spared(dave, request, "withdrawn")

        async with alice.gathering(GROUP, "Again?", FORM, deadline=600, enough=1) as replies:
            await respond(dave, MONDAY)
            heard = [(each.member, each.outcome.kind) async for each in replies]
        silent = [("agent:bob", "no-answer"), ("agent:carol", "no-answer")]
        assert heard == [("agent:dave", "answered"), *silent]
        assert replies.result.closed_by == "enough"

        with pytest.raises(ZeroDivisionError):
            async with alice.gathering(GROUP, "And now?", FORM, deadline=600):
                raise ZeroDivisionError
        assert (await take(alice)).closed_by == "withdrawn"  # what it had is not lost

        async def wait_in_vain():
            async with alice.gathering(GROUP, "Anyone?", FORM, deadline=600) as replies:
                await anext(replies)

        if net.overlaps:
            await net.cancel_after(1, wait_in_vain())
            assert (await take(alice)).closed_by == "withdrawn"
