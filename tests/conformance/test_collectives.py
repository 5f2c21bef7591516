"""gather and all_gather, from both sides."""

import pickle

import msgspec
import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveError,
    Declined,
    NoAnswer,
    OperationFailed,
    ReadError,
    SendError,
    SendInput,
)
from tests.conformance.support import (
    FORM,
    GROUP,
    SOON,
    agents,
    ending,
    outcomes,
    question,
    respond,
    response,
    take,
    text,
)


async def refusal(call):
    with pytest.raises(CollectiveError) as refused:
        await call
    return pickle.loads(pickle.dumps(refused.value))


async def test_a_gather_asks_each_member_apart(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        result, request, _ = await net.together(
            alice.gather("group:carol,bob", "Which day?", FORM, deadline=60),
            respond(bob, {"day": "tue", "seats": "3", "vegan": None}),
            respond(carol, None),
        )
        assert msgspec.to_builtins(request) == {
            "kind": "collectiveRequest",
            "id": result.id,
            "op": "gather",
            "postId": request.post_id,
            "from": "agent:alice",
            "to": "agent:alice",
            "question": "Which day?",
            "requestedSchema": FORM,
            "deadlineAt": request.deadline_at,
        }
        assert msgspec.to_builtins(result) == {
            "kind": "collectiveResult",
            "id": result.id,
            "op": "gather",
            "to": GROUP,
            "question": "Which day?",
            "outcomes": [
                {
                    "member": "agent:bob",
                    "outcome": {"kind": "answered", "content": {"day": "tue", "seats": 3}},
                },
                {"member": "agent:carol", "outcome": {"kind": "declined"}},
            ],
            "closedAt": result.closed_at,
            "closedBy": "settled",
        }
        assert not await alice.inbox() and not await bob.inbox()
        assert await ending(alice, result.id) == result
        with pytest.raises(ReadError, match="only its requester"):
            await bob.result(result.id, timeout=1)


async def test_an_all_gather_gives_everyone_the_same_result(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, carol):
        result, request, _ = await net.together(
            alice.all_gather(GROUP, "Which day?", FORM, deadline=60),
            respond(bob, {"day": "mon"}),
            respond(carol, None),
        )
        assert (request.op, request.to, result.closed_by) == ("all_gather", GROUP, "settled")
        assert outcomes(result) == {"bob": Answered({"day": "mon"}), "carol": Declined()}
        assert result.close_post_id.startswith("pst_")
        assert await take(bob) == await take(carol) == result


async def test_a_member_who_was_away_throughout_still_gets_the_result(net):
    await net.register("carol")
    async with agents(net, "alice", "bob") as (alice, bob):
        result, _ = await net.together(
            alice.all_gather(GROUP, "Which day?", FORM, deadline=3), respond(bob, {"day": "mon"})
        )
    assert outcomes(result) == {"bob": Answered({"day": "mon"}), "carol": NoAnswer()}
    assert result.closed_by == "deadline"
    async with net.open("carol") as carol:
        assert await take(carol) == result  # and not the expired request
        assert not await carol.open_requests()


async def test_a_requester_who_was_away_counts_the_answers_that_were_on_time(net):
    await net.register("alice")
    async with agents(net, "bob", "carol") as (bob, carol):
        async with net.open("alice") as alice:
            sent = await alice.send(question(GROUP, deadline=4))
        _, late = await net.together(respond(bob, {"day": "tue"}), take(carol))
        await net.sleep(4.2)
        assert (await refusal(carol.answer(late, {"day": "mon"}))).failure.kind == "request-expired"
    async with net.open("alice") as alice:
        result = await take(alice)
        assert (result.id, result.closed_by) == (sent.operation_id, "deadline")
        assert outcomes(result) == {"bob": Answered({"day": "tue"}), "carol": NoAnswer()}


async def test_an_answer_that_is_stamped_late_says_so_and_changes_nothing(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        sent = await alice.send(question("agent:bob", deadline=3))
        request = await take(bob)
        await net.stop_router()

        async def restart_late():
            await net.sleep(3.1)
            await net.start_router()

        await net.together(bob.answer(request, {"day": "mon"}), restart_late())
        await bob.flush(timeout=SOON)
        assert (await bob.answer(request, {"day": "mon"})).late is True
        assert outcomes(await ending(alice, sent.operation_id)) == {"bob": NoAnswer()}


async def test_a_gather_ends_with_what_it_holds_if_the_router_stays_away(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, _):
        sent = await alice.send(question(GROUP, deadline=3))
        await respond(bob, {"day": "mon"})
        await bob.multicast("agent:alice", "answered")
        assert text(await take(alice)) == "answered"
        await net.stop_router()
        result = await ending(alice, sent.operation_id)
        assert result.closed_by == "offline"
        assert outcomes(result) == {"bob": Answered({"day": "mon"}), "carol": NoAnswer()}
        await net.start_router()


async def test_a_refused_question_asks_nobody(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        error = await refusal(alice.gather("group:bob,xavier,yann", "?", FORM, deadline=5))
        assert error.failure.kind == "members-unreachable"
        assert [entry.member for entry in error.failure.members] == ["agent:xavier", "agent:yann"]
        assert "agent:xavier" in str(error) and "agent:yann" in str(error)

        form = {"type": "object", "properties": {"code": {"type": "string", "regex": "x"}}}
        error = await refusal(alice.gather("agent:bob", "?", form, deadline=5))
        assert error.failure.kind == "schema-invalid" and "properties.code.regex" in str(error)

        with pytest.raises(SendError, match="membership-invalid"):
            await alice.all_gather("agent:bob", "?", FORM, deadline=5)
        for deadline in (0, 1.5, True, 30 * 86_400 + 1):
            with pytest.raises(SendError, match="whole seconds"):
                await alice.send(SendInput("agent:bob", "?", Collective("gather", deadline, FORM)))
        await alice.multicast("agent:bob", "the only one")
        assert text(await take(bob)) == "the only one"


async def test_a_refusal_can_arrive_as_an_item(net):
    async with agents(net, "alice", "bob") as (alice, _):
        for input, words in (
            (question("agent:nobody"), "agent:nobody"),
            (response("agent:bob", {"day": "mon"}), "no such request"),
        ):
            sent = await alice.send(input, failure_delivery="inbound")
            item = await take(alice)
            assert isinstance(item, OperationFailed) and words in item.error
            assert (item.id, item.to) == (sent.operation_id, input.to)


async def test_a_refused_answer_names_every_field_and_leaves_the_request_open(net):
    async with agents(net, "alice", "bob") as (alice, bob):
        sent = await alice.send(question("agent:bob"))
        request = await take(bob)
        error = await refusal(bob.answer(request, {"seats": 0, "pet": "cat"}))
        assert (error.id, error.failure.kind) == (request.id, "answer-invalid")
        assert [(field.field, field.reason) for field in error.failure.fields] == [
            ("day", "missing"),
            ("seats", "invalid"),
            ("pet", "unexpected"),
        ]
        assert request.id not in str(error)
        assert '"mon"' in str(await refusal(bob.answer(request, {"day": "sun"})))
        with pytest.raises(SendError, match="32 KiB"):
            await bob.answer(request, {"day": "x" * 40_000})
        assert list(await bob.open_requests()) == [request]

        first = await bob.answer(request, {"day": "mon", "seats": 2})
        assert await bob.answer(request, {"seats": "2", "day": "mon"}) == first
        assert (await refusal(bob.decline(request))).failure.kind == "request-answered"
        assert not await bob.open_requests()
        result = await ending(alice, sent.operation_id)
        assert outcomes(result) == {"bob": Answered({"day": "mon", "seats": 2})}


async def test_an_answer_without_an_id_takes_the_one_open_request(net):
    async with agents(net, "alice", "bob", "carol") as (alice, bob, _):
        answer = response("agent:alice", {"day": "mon"})
        assert (await refusal(bob.send(answer))).failure.kind == "request-none"
        for asks in ("Lunch?", "Dinner?"):
            await alice.send(question("agent:bob", asks=asks))
        lunch, dinner = await take(bob), await take(bob)

        error = await refusal(bob.send(answer))
        assert error.failure.kind == "request-ambiguous"
        assert all(words in str(error) for words in (lunch.id, dinner.id, "Lunch?", "Dinner?"))
        elsewhere = response("agent:carol", {"day": "mon"}, lunch.id)
        assert (await refusal(bob.send(elsewhere))).failure.kind == "request-none"

        await bob.decline(lunch)
        sent = await bob.send(answer)
        assert sent.operation_id == dinner.id
        assert await bob.send(answer) == sent


async def test_a_key_rejoins_an_operation_and_asks_nobody_again(net):
    await net.register("alice")
    async with agents(net, "bob") as (bob,):
        async with net.open("alice") as alice:
            sent = await alice.send(question("agent:bob"), idempotency_key="lunch")
        await respond(bob, {"day": "tue"})
        async with net.open("alice") as alice:
            for _ in range(2):
                result = await alice.gather(
                    "agent:bob", "Which day?", FORM, deadline=60, idempotency_key="lunch"
                )
                assert result.id == sent.operation_id
                assert outcomes(result) == {"bob": Answered({"day": "tue"})}
            assert not await alice.inbox()
            await alice.multicast("agent:bob", "no second request")
        assert text(await take(bob)) == "no second request"


async def test_the_result_goes_to_the_call_or_to_messages_but_not_to_both(net):
    if not net.overlaps:
        pytest.skip("blocking calls cannot overlap")
    async with agents(net, "alice", "bob") as (alice, bob):

        async def answer_and_say_so():
            await respond(bob, {"day": "mon"})
            await bob.multicast("agent:alice", "answered")

        _, item, _ = await net.together(
            alice.gather("agent:bob", "Waited for?", FORM, deadline=60),
            take(alice),
            answer_and_say_so(),
        )
        assert text(item) == "answered"

        await net.cancel_after(0.5, alice.gather("agent:bob", "Abandoned?", FORM, deadline=60))
        await respond(bob, {"day": "tue"})
        assert (await take(alice)).question == "Abandoned?"
