"""An `AgentApp` in the simulator, where time is exact and a crash costs nothing."""

import asyncio
import logging
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field

from moltzap_drivers import AgentApp, Answered, Declined, ListenError, NoAnswer, Policy
from moltzap_proto import Finding, PlainLanguage
from moltzap_sim import Simulator, agent_runtime
from moltzap_sim.network import Verdict
from tests.conformance.support import FORM, outcomes, question, text

society = Simulator.define("tests.apps/v1")


def simulate(app, program, *, policy=None, seed=0):
    """Run `program(run, alice, carol)` while the app is bob."""

    async def main(run):
        peers = [await run.network.endpoint(name) for name in ("alice", "carol")]
        await program(run, *peers)

    roster = society.agents(bob=agent_runtime(app.serve, policy=policy))
    result = society.run(roster, main, seed=seed, check_invariants=True)
    result.raise_for_failure()
    return result


def now():
    return asyncio.get_running_loop().time()


async def say(sender, *texts, to="agent:bob"):
    for each in texts:
        await sender.multicast(to, each)


async def heard(endpoint, after=60):
    await asyncio.sleep(after)
    return [text(each.item) for each in await endpoint.inbox()]


async def parked(app):
    return {text(each.item): (each.attempt, each.parked) for each in await app.endpoint.parked()}


def test_conversations_run_side_by_side_up_to_the_limit_and_each_in_order():
    app, running, most, order = AgentApp(concurrency=2), set(), [], []

    @app.on_message
    async def slow(message):
        assert message.address not in running
        running.add(message.address)
        most.append(len(running))
        await asyncio.sleep(10 if message.text == "a1" else 1)
        running.remove(message.address)
        order.append(message.text)

    async def program(run, alice, carol):
        await say(alice, "a1", "a2", "a3")
        await say(carol, "c1", "c2")
        await say(carol, "g1", "g2", to="group:alice,bob")
        await asyncio.sleep(60)

    simulate(app, program)
    assert order == ["c1", "c2", "g1", "g2", "a1", "a2", "a3"] and max(most) == 2


def test_a_long_backlog_in_one_conversation_holds_up_no_other():
    app = AgentApp()

    @app.on_message
    async def chat(message):
        return await asyncio.sleep(3600) if message.sender == "agent:alice" else "at once"

    async def program(run, alice, carol):
        run.faults.crash("bob")
        await asyncio.gather(*(say(alice, str(number)) for number in range(300)))
        await say(carol, "and me?")
        run.faults.restart("bob")
        assert await heard(carol, 5) == ["at once"]

    simulate(app, program)


def test_a_request_waits_for_a_busy_handler_but_not_for_one_that_awaits_a_result():
    app, asked_at = AgentApp(concurrency=1), {}

    @app.on_message
    async def chat(message):
        await asyncio.sleep(5)
        if message.text == "ask":
            await app.endpoint.gather("agent:carol", "Well?", FORM, deadline=100)

    @app.on_request
    async def answer(request):
        asked_at[request.sender] = round(now())

    async def program(run, alice, carol):
        await say(alice, "ask", "queued")
        await say(carol, "queued")
        for peer in (alice, carol):
            await peer.send(question("agent:bob"))
        await asyncio.sleep(200)

    simulate(app, program)
    assert asked_at == {"agent:alice": 5, "agent:carol": 5}


def test_a_request_goes_to_the_first_handler_with_its_form():
    class Quote(BaseModel):
        """What it costs."""

        price: int = Field(description="In cents")

    @dataclass
    class SameShape:
        price: int

    @dataclass
    class Day:
        day: str

    app, with_bare = AgentApp(), AgentApp()
    app.on_request(Quote)(lambda request: Quote(price=1))
    app.on_request(SameShape)(lambda request: SameShape(2))
    with_bare.on_request(lambda request: {"day": "mon"})
    with_bare.on_request(Quote)(lambda request: None)

    def expect(*expected):
        async def program(run, alice, carol):
            for form, outcome in zip((SameShape, Day), expected, strict=True):
                result = await alice.gather("agent:bob", "Well?", form, deadline=60)
                assert outcomes(result) == {"bob": outcome}

        return program

    simulate(app, expect(Answered({"price": 1}), Declined()))
    simulate(with_bare, expect(Declined(), Answered({"day": "mon"})))


def test_results_and_failures_have_handlers():
    app, seen = AgentApp(), []

    @app.on_message
    async def ask(message):
        await app.endpoint.send(question("agent:nobody"), failure_delivery="inbound")
        return question(message.address, deadline=5)

    app.on_result(lambda result: seen.append(outcomes(result)) or "Too late.")
    app.on_failure(lambda failure: seen.append(failure.to))

    async def program(run, alice, carol):
        await say(alice, "ask me")
        await asyncio.sleep(60)
        assert text((await alice.inbox())[-1].item) == "Too late."

    simulate(app, program)
    assert seen == ["agent:nobody", {"alice": NoAnswer()}]


def test_a_failing_item_is_retried_with_backoff_then_parked_and_can_come_again(caplog):
    app, tries, broken = AgentApp(attempts=4), [], True

    @app.on_message
    async def chat(message):
        tries.append((message.text, app.delivery.attempt, round(now())))
        if broken and message.text == "s3cret":
            raise KeyError(message.text)
        return message.text

    async def program(run, alice, carol):
        nonlocal broken
        await say(alice, "s3cret", "next")
        assert await heard(alice) == ["next"]
        assert await parked(app) == {"s3cret": (4, "KeyError: 's3cret'")}
        broken = False
        await (await app.endpoint.parked())[0].retry()
        assert await heard(alice) == ["next", "s3cret"]

    caplog.set_level(logging.DEBUG, "moltzap")
    simulate(app, program)
    expected = [("s3cret", attempt, time) for attempt, time in enumerate([0, 1, 3, 7], 1)]
    assert tries == [*expected, ("next", 1, 7), ("s3cret", 1, 60)]
    assert "raised KeyError: parked" in caplog.text and "s3cret" not in caplog.text


def test_a_handler_may_settle_its_item_itself_or_await_a_cancelled_task():
    app = AgentApp(attempts=1)

    @app.on_message
    async def chat(message):
        if message.text == "park":
            await app.delivery.park("for a person")
        elif message.text == "later" and app.delivery.attempt < 3:
            await app.delivery.retry(after=10)
        elif message.text == "cancelled":
            task = asyncio.ensure_future(asyncio.sleep(1))
            task.cancel()
            await task
        return message.text

    async def program(run, alice, carol):
        await say(alice, "park", "cancelled", "later")
        assert await heard(alice) == ["later"]
        assert await parked(app) == {
            "park": (1, "for a person"),
            "cancelled": (1, "CancelledError: "),
        }

    simulate(app, program)


def test_a_refused_reply_is_dropped_if_no_other_would_do_and_else_tried_again():
    app, calls = AgentApp(attempts=2), []

    def no_thanks(candidate):
        return Finding("block", "Enough.", "stop") if candidate.text == "Thanks!" else None

    @app.on_message
    async def chat(message):
        calls.append(message.text)
        return {"stop": "Thanks!", "revise": '{"raw": "json"}', "type": 5}[message.text]

    @app.on_request
    async def answer(request):
        calls.append(request.question)
        await asyncio.sleep(10 * (request.question == "late"))
        return {"day": "mon" if app.delivery.attempt > 1 else "never"}

    async def program(run, alice, carol):
        await say(alice, "stop", "revise", "type")
        assert await heard(alice) == []
        result = await alice.gather("agent:bob", "invalid", FORM, deadline=60)
        assert outcomes(result) == {"bob": Answered({"day": "mon"})}
        await alice.gather("agent:bob", "late", FORM, deadline=5)
        await asyncio.sleep(60)
        assert list(await parked(app)) == ["revise", "type"] and not await app.endpoint.inbox()

    simulate(app, program, policy=Policy(outgoing=[no_thanks, PlainLanguage()]))
    assert calls == ["stop", "revise", "revise", "type", "type", "invalid", "invalid", "late"]


def test_an_item_that_kills_its_process_is_tried_alone_and_then_parked():
    app, running, deaths, runs = AgentApp(), set(), [], []

    @app.on_message
    async def chat(message):
        running.add(message.text)
        await asyncio.sleep(1 if message.text == "poison" else 2)
        if message.text == "poison":
            deaths.append(sorted(running))
            running.clear()
            runs[0].faults.restart("bob")
            await asyncio.sleep(1)
        running.remove(message.text)
        return message.text

    async def program(run, alice, carol):
        runs.append(run)
        await say(alice, "poison", "behind")
        await say(carol, "bystander")
        assert await heard(alice) == ["behind"] and await heard(carol) == ["bystander"]
        ((attempt, reason),) = (await parked(app)).values()
        assert attempt == 5 and "died while handling it alone" in reason

    simulate(app, program)
    assert deaths == [["bystander", "poison"]] * 2 + [["poison"]] * 3


def test_messages_taken_together_get_one_reply_although_more_come_after_a_crash():
    app, runs = AgentApp(), []

    @app.on_message
    async def chat(message):
        await asyncio.sleep(1)
        others = [text(each.item) for each in await app.delivery.following()]
        await app.delivery.reply(" ".join([message.text, *others]))
        if runs:
            await say(runs[0][1], "c")
            runs.pop()[0].faults.restart("bob")
            await asyncio.sleep(1)

    async def program(run, alice, carol):
        runs.append((run, alice))
        await say(alice, "a", "b")
        assert await heard(alice) == ["a b", "c"]

    simulate(app, program)


def test_a_message_that_a_link_holds_back_is_not_taken_along():
    app = AgentApp()

    @app.on_message
    async def chat(message):
        await asyncio.sleep(1)
        return " ".join([message.text, *(text(d.item) for d in await app.delivery.following())])

    async def program(run, alice, carol):
        await say(alice, "a", "b")
        await asyncio.sleep(0.1)
        with run.links.shape(alice, run.agents.bob, Verdict("hold")):
            await say(alice, "c")
            assert await heard(alice) == ["a b"]
        assert await heard(alice) == ["a b", "c"]

    simulate(app, program)


def test_a_long_pause_is_not_taken_for_a_stalled_run():
    app = AgentApp(backoff=7200)
    app.on_message(lambda message: str(1 / (app.delivery.attempt - 1)))

    async def program(run, alice, carol):
        await say(alice, "hello")
        assert text((await alice.receive()).item) == "1.0" and round(now()) == 7200

    simulate(app, program)


def test_plain_handlers_that_ask_give_the_same_ledger_each_time():
    def once():
        app = AgentApp()

        @app.on_message
        def chat(message):
            with pytest.raises(TypeError, match="blocking_endpoint"):
                app.endpoint  # noqa: B018
            result = app.blocking_endpoint.gather(message.sender, "Day?", FORM, deadline=3)
            return result.closed_by

        async def program(run, alice, carol):
            await asyncio.gather(say(alice, "1", "2"), say(carol, "1", "2"))
            await asyncio.sleep(1)
            run.faults.restart("bob")
            await asyncio.sleep(60)
            assert len(await alice.history("agent:bob")) == 7  # it asked once more after the crash

        return society.open_ledger(simulate(app, program, seed=3).ledger).records

    assert list(once()) == list(once())


def test_misuse_is_refused_where_it_is_made():
    app = AgentApp()
    with pytest.raises(ValueError, match="concurrency"):
        AgentApp(concurrency=0)
    with pytest.raises(TypeError, match="one argument"):
        app.on_message(lambda message, endpoint: None)
    with pytest.raises(TypeError, match="only on_request takes a form"):
        app.on_result(int)
    with pytest.raises(TypeError, match="an open async endpoint"):
        app.serve("bob")
    app.on_message(print)
    with pytest.raises(ValueError, match="already"):
        app.on_message(print)

    async def program(run, alice, carol):
        await asyncio.sleep(1)
        for second in (AgentApp().serve(app.endpoint), app.endpoint.receive()):
            with pytest.raises(ListenError, match="already-listening"):
                await second

    simulate(app, program)


def test_a_stop_reaches_a_task_that_has_not_begun_and_no_later_one():
    app = AgentApp()
    app.on_message(lambda message: "served")

    async def bob(endpoint):
        await asyncio.sleep(10)  # until alice is registered
        early = asyncio.create_task(app.serve(endpoint))
        app.stop()
        await early
        await endpoint.multicast("agent:alice", "stopped")
        await app.serve(endpoint)

    async def main(run):
        alice = await run.network.endpoint("alice")
        await say(alice, "hello")
        assert await heard(alice) == ["stopped", "served"]

    society.run(society.agents(bob=agent_runtime(bob)), main).raise_for_failure()


def test_a_parked_reason_looks_inside_a_group_and_survives_a_broken_error():
    class Unprintable(Exception):
        def __str__(self):
            raise KeyError

    app = AgentApp(attempts=1)

    @app.on_message
    async def fail(message):
        raise ExceptionGroup("in a TaskGroup", [ValueError("no stock"), Unprintable()])

    async def program(run, alice, carol):
        await say(alice, "order")
        await asyncio.sleep(5)
        assert await parked(app) == {"order": (1, "ValueError: no stock; Unprintable")}

    simulate(app, program)


@pytest.mark.parametrize("withdrawn_at", [1, 5], ids=["during-an-attempt", "between-attempts"])
def test_a_withdrawn_request_is_not_retried_and_holds_nothing_up(withdrawn_at):
    app, tried = AgentApp(backoff=30), []
    app.on_message(lambda message: "next")

    @app.on_request
    async def outage(request):
        tried.append(app.delivery.attempt)
        await asyncio.sleep(2)
        raise ConnectionError

    async def program(run, alice, carol):
        async with alice.gathering("agent:bob", "Price?", FORM, deadline=600):
            await asyncio.sleep(withdrawn_at)
        await say(alice, "hello")
        assert await heard(alice, after=5) == ["next"]
        await asyncio.sleep(600)
        assert tried == [1] and not await app.endpoint.parked()

    simulate(app, program)
