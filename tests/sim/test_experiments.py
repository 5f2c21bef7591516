"""Definitions, rosters, runtimes, the program's end, and the virtual loop."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from moltzap_drivers import aio
from moltzap_proto import Answered, Declined, NoAnswer
from moltzap_sim import (
    CollectiveEnded,
    CollectiveStarted,
    Crash,
    DefinitionError,
    Delay,
    EventCatalog,
    FullDisk,
    ItemDelivered,
    PostCommitted,
    PostSent,
    PowerCut,
    ProgramEnded,
    ProgramStarted,
    RosterError,
    RunEnded,
    RuntimeEnded,
    Simulator,
    SimulatorError,
    StalledError,
    agent_runtime,
    handler_runtime,
)
from tests.sim.support import FORM, Noted, answering, chat, echo, events, run, society, text, value

DAY = 86400


async def hello(run):
    conversation = await chat(run)
    await conversation.send("hello")
    return text(await conversation.receive())


async def idle(run):
    await asyncio.sleep(100)


def test_one_agent_function_runs_unchanged_in_the_simulator_and_live(tmp_path):
    async def doubler(endpoint):
        async for delivery in endpoint.messages:
            await endpoint.answer(delivery.item, {"day": delivery.item.question * 2})
            await delivery.acknowledge()
            break

    async def ask(endpoint):
        return (await endpoint.gather("agent:bob", "mon", FORM, deadline=60)).outcomes

    async def simulated(run):
        return await ask(await run.network.endpoint("alice"))

    async def live():
        async with aio.serve_router(tmp_path / "router.db", port=0) as router:
            for name in ("alice", "bob"):
                await aio.register(name, router.url, home=tmp_path)
            async with (
                aio.open_endpoint("alice", home=tmp_path) as alice,
                aio.open_endpoint("bob", home=tmp_path) as bob,
            ):
                return (await asyncio.gather(ask(alice), doubler(bob)))[0]

    outcomes = value(simulated, bob=agent_runtime(doubler))
    assert outcomes == asyncio.run(live())
    assert outcomes[0].outcome == Answered({"day": "monmon"})


@pytest.mark.parametrize("id", ["echo/v1", "acme.echo", "Acme.echo/v1", "acme.echo/v1\n", None])
def test_a_definition_needs_a_versioned_id(id):
    with pytest.raises(DefinitionError, match=r"like 'acme\.echo/v1'"):
        Simulator.define(id)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (msgspec.defstruct("Bare", []), "the tag of Bare"),
        (msgspec.defstruct("Odd", [], tag="odd"), "the tag of Odd"),
        (msgspec.defstruct("Twin", [], tag="tests.noted/v1"), "repeated, by Noted and Twin"),
        (msgspec.defstruct("Core", [], tag="moltzap.mine/v1"), "the simulator's own"),
        (msgspec.defstruct("Row", [], tag="tests.row/v1", array_like=True), "array_like"),
        (dict, r"must be a msgspec\.Struct"),
    ],
)
def test_a_catalog_refuses_bad_and_repeated_tags(kind, message):
    with pytest.raises(DefinitionError, match=message):
        Simulator.define("tests.bad/v1", EventCatalog(Noted), EventCatalog(kind))


def test_a_roster_is_checked_and_belongs_to_its_definition():
    with pytest.raises(RosterError, match=r"belongs to tests\.other/v1"):
        society.run(Simulator.define("tests.other/v1").agents(echo=echo), hello)
    for runtimes, message in [
        ({"student_1": echo}, "cannot be an agent's name"),
        ({"router": echo}, "the router's"),
        ({"echo": hello}, "no runtime"),
    ]:
        with pytest.raises(RosterError, match=message):
            society.agents(runtimes)


def test_agents_are_found_by_attribute_key_and_loop():
    async def program(run):
        assert run.agents["student-1"].address == "agent:student-1"
        assert [agent.name for agent in run.agents] == ["student-1", "echo"]
        return run.agents.eco

    result = society.run(society.agents({"student-1": echo}, echo=echo), program)
    assert "no 'eco', only student-1, echo" in str(result.exit.error)


def test_a_handler_may_be_async_and_may_stay_silent():
    async def handler(message):
        await asyncio.sleep(5)
        return None if text(message) == "hush" else text(message).upper()

    async def program(run):
        conversation = await chat(run)
        for words in ("hush", "speak"):
            await conversation.send(words)
        return text(await conversation.receive()), round(run.now)

    assert value(program, echo=handler_runtime(handler)) == ("SPEAK", 10)


class Slow:
    """A runtime of the user's own."""

    def __init__(self, seconds, error=None):
        self.seconds, self.error = seconds, error

    async def run(self, context):
        await asyncio.sleep(self.seconds)
        if self.error:
            raise self.error
        context.events.emit(Noted(f"{context.name} {context.random.random()}"))
        context.ready()


def test_the_program_starts_once_every_runtime_is_ready():
    async def program(run):
        return run.now

    result = run(program, one=Slow(3), two=Slow(7))
    assert result.exit.value == 7
    records = [r for r in society.open_ledger(result.ledger).records if type(r.event) is Noted]
    assert [record.producer for record in records] == ["agent:one", "agent:two"]


def test_trouble_with_the_roster_raises_from_run():
    with pytest.raises(RosterError, match=r"startup_timeout of 5\.0 s: two$"):
        run(idle, {"startup_timeout": 5}, one=Slow(3), two=Slow(7))
    with pytest.raises(RosterError, match="one ended before it was ready: OSError: no model"):
        run(idle, one=Slow(3, OSError("no model")))


def test_the_exit_says_how_the_program_ended():
    async def failing(run):
        raise LookupError(object())

    async def cancelled(run):
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    good, bad, cut = (run(program, echo=echo) for program in (hello, failing, cancelled))
    assert good.exit.succeeded and good.exit.value == "hello"
    assert bad.exit.failed and isinstance(bad.exit.error, LookupError)
    assert cut.exit.interrupted and cut.exit.kind == "interrupted"
    assert events(bad, ProgramEnded) == [ProgramEnded("failed", "LookupError: <object object>")]
    with pytest.raises(LookupError):
        bad.raise_for_failure()
    with pytest.raises(SimulatorError, match="interrupted"):
        cut.raise_for_failure()


def test_ctrl_c_completes_the_ledger_and_still_interrupts(tmp_path):
    async def program(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(program, {"ledger_directory": tmp_path}, echo=echo)
    (folder,) = tmp_path.iterdir()
    assert list(society.open_ledger(folder).events(ProgramEnded)) == [ProgramEnded("interrupted")]


def test_a_runtimes_exit_can_be_awaited_and_does_not_end_the_program():
    async def fragile(endpoint):
        await asyncio.sleep(3)
        raise ValueError("broke")

    async def program(run):
        return await run.agents.fragile.ended(), await hello(run)

    result = run(program, fragile=agent_runtime(fragile), echo=echo)
    failed = RuntimeEnded("agent:fragile", "failed", "ValueError: broke")
    assert result.exit.value == (failed, "hello")
    assert events(result, RuntimeEnded) == [failed, RuntimeEnded("agent:echo", "stopped")]
    with pytest.raises(ValueError, match="broke\nraised by the runtime of fragile"):
        result.raise_for_failure()


def test_the_program_is_ordinary_asyncio_on_virtual_time():
    async def program(run):
        queue = asyncio.Queue()

        async def put(seconds):
            await asyncio.sleep(seconds)
            await queue.put(seconds)

        async with asyncio.TaskGroup() as tasks:
            for seconds in (300 * DAY, 1, DAY):
                tasks.create_task(put(seconds))
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(DAY):
                await asyncio.Event().wait()
        return [queue.get_nowait() for _ in range(3)], asyncio.get_running_loop().time()

    assert value(program) == ([1, DAY, 300 * DAY], 301 * DAY)


def test_a_loop_that_polls_lets_the_world_go_on():
    async def program(run):
        task = asyncio.create_task(hello(run))
        while not task.done():
            await asyncio.sleep(0)
        return task.result()

    assert value(program, echo=echo) == "hello"


def test_a_run_works_inside_another_loop_on_threads_and_through_pickle():
    async def notebook():
        result = run(hello, echo=echo)
        await asyncio.sleep(0)
        return result

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: run(hello, echo=echo), range(3)))
    results.append(pickle.loads(pickle.dumps(asyncio.run(notebook()))))
    assert len({result.completion.artifacts.records for result in results}) == 1
    assert len(events(results[-1], PostSent)) == 2


@pytest.mark.parametrize("cut_off", [False, True])
def test_a_run_that_cannot_go_on_says_who_waits_for_what(cut_off):
    async def listen(endpoint):
        await endpoint.receive()

    async def stuck(run):
        if cut_off:  # so that it dials for ever
            run.links.disable(run.agents.bob)
        await (await chat(run, "bob")).receive()

    result = run(stuck, bob=agent_runtime(listen))
    assert isinstance(result.exit.error, StalledError)
    message = str(result.exit.error)
    assert "program waits in stuck > receive() on agent:bob" in message
    assert "agent:bob waits in listen > receive() on agent:bob" in message
    assert ("Partition(agents=['bob'])" in message) == cut_off
    assert events(result, RunEnded)


def test_a_long_wait_is_no_stall():
    async def program(run):
        probe = await run.network.endpoint("probe")
        await hello(run)
        with pytest.raises(TimeoutError):
            await probe.receive(timeout=1000)
        await (await chat(run)).send("slowly")
        with run.faults.inject(Delay("probe", 500, "down")):
            await (await chat(run)).receive()
        return (await probe.gather("agent:echo", "?", FORM, deadline=30 * DAY)).closed_by

    assert value(program, echo=echo) == "deadline"
    assert value(hello, {"faults": [Crash("echo", lasts=5000)]}, echo=echo) == "hello"


def test_max_virtual_time_ends_a_run_that_would_never_end():
    async def forever(run):
        while True:
            await asyncio.sleep(7)

    result = run(forever, {"max_virtual_time": 100})
    assert "max_virtual_time of 100.0 s: program waits in forever > sleep()" in str(
        result.exit.error
    )
    assert list(society.open_ledger(result.ledger).records)[-1].elapsed_nanos == 100 * 10**9


def test_own_events_are_checked_when_they_are_emitted():
    async def program(run):
        for event, message in [
            (Noted(3), r"Expected `str`, got `int` - at `\$\.text`"),
            (msgspec.defstruct("Stray", [], tag="tests.stray/v1")(), "Stray is not in an"),
            (ProgramStarted(), "only the simulator"),
            ("text", "str is not in an"),
        ]:
            with pytest.raises(DefinitionError, match=message):
                run.events.emit(event)
        run.events.emit(Noted("fine", frozenset("ab")))

    result = run(program)
    result.raise_for_failure()
    assert events(result, Noted) == [Noted("fine", frozenset("ab"))]


def test_live_streams_give_the_past_and_then_follow():
    async def program(run):
        run.events.emit(Noted("before"))
        stream = run.ledger.events(Noted)
        run.events.emit(Noted("between"))
        asyncio.get_running_loop().call_later(5, run.events.emit, Noted("after"))
        return [(await anext(stream)).text for _ in range(3)], run.now

    assert value(program) == (["before", "between", "after"], 5)


@pytest.mark.parametrize("op", ["gather", "all_gather"])
def test_a_collectives_steps_are_recorded_with_their_causes(op):
    async def program(run):
        ask = getattr(await run.network.endpoint("probe"), op)
        return await ask("group:ann,bob,cat", "When?", FORM, deadline=60)

    result = run(program, ann=answering("mon"), bob=answering(None), cat=echo)
    id = result.exit.value.id
    (started,), (ended,) = events(result, CollectiveStarted), events(result, CollectiveEnded)
    assert (started.operation_id, started.op, started.question) == (id, op, "When?")
    assert (ended.operation_id, ended.requester, ended.closed_by) == (id, "agent:probe", "deadline")
    assert [e.outcome for e in ended.outcomes] == [Answered({"day": "mon"}), Declined(), NoAnswer()]
    posts = events(result, PostSent)
    roles = ["request"] * 3 + ["answer"] * 2
    assert [post.role for post in posts] == (roles if op == "gather" else [*roles[2:], "close"])
    assert {post.operation_id for post in posts} == {id}
    answer = next(post for post in posts if post.sender == "agent:ann")
    assert answer.content[0].value == {"day": "mon"}
    assert answer.to == ("agent:probe" if op == "gather" else "group:ann,bob,cat,probe")
    records = {record.event_id: record for record in society.open_ledger(result.ledger).records}
    record, chain = next(r for r in records.values() if type(r.event) is ItemDelivered), []
    while record:
        chain.append(type(record.event))
        record = records.get(record.causation_id)
    assert chain == [ItemDelivered, PostCommitted, PostSent, CollectiveStarted]


@pytest.mark.parametrize("kind", [Crash, PowerCut, FullDisk])
def test_each_post_and_item_is_recorded_once_wherever_a_fault_falls(kind):
    async def program(run):
        reply = await hello(run)
        await asyncio.sleep(100)
        return reply, len(await (await run.network.endpoint("probe")).inbox())

    for steps in range(25, 70):
        fault = kind("echo", steps=steps, lasts=1)
        result = run(program, {"faults": [fault], "seed": steps}, echo=echo)
        result.raise_for_failure()
        assert result.exit.value == ("hello", 0)
        assert [text(post) for post in events(result, PostSent)] == ["hello"] * 2
        assert len(events(result, PostCommitted)) == len(events(result, ItemDelivered)) == 2
