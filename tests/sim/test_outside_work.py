"""Work outside the virtual loop is waited for and recorded, or refused loudly."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from moltzap_drivers import AgentApp
from moltzap_sim import SimulatorError, ThreadAwaited, agent_runtime, external, handler_runtime
from moltzap_sim.experiments import threads
from tests.sim.support import chat, events, run, society, text, value


def slow():
    time.sleep(0.03)
    return "done"


async def ask(run):
    conversation = await chat(run)
    await conversation.send("go")
    return text(await conversation.receive(timeout=60)), round(run.now)


async def own_thread():
    loop = asyncio.get_running_loop()
    done = loop.create_future()
    threading.Timer(0.03, loop.call_soon_threadsafe, [done.set_result, "done"]).start()
    return await done


async def own_pool():
    with ThreadPoolExecutor(1) as pool:
        return await asyncio.wrap_future(pool.submit(slow))


def calling_back():
    slow()
    anyio.from_thread.run(asyncio.sleep, 0.1)
    return slow()


WAYS = {
    "anyio": lambda: anyio.to_thread.run_sync(slow),
    "anyio, calling back": lambda: anyio.to_thread.run_sync(calling_back),
    "asyncio": lambda: asyncio.to_thread(slow),
    "a thread": own_thread,
    "a pool": own_pool,
}


@pytest.mark.parametrize("way", WAYS)
def test_virtual_time_waits_for_a_thread(way):
    async def twice(message):  # the second call finds a worker idle
        return await WAYS[way]() + await WAYS[way]()

    roster = society.agents(echo=handler_runtime(twice))
    result = society.run(roster, ask)
    assert result.exit.value == ("donedone", 0)
    assert {event.agent for event in events(result, ThreadAwaited)} == {"agent:echo"}
    society.replay(result.ledger, roster, ask)


def test_threads_take_turns():
    async def program(run):
        order = []
        works = [lambda n=n: order.append(time.sleep(0.01 * (3 - n)) or n) for n in range(3)]
        await asyncio.gather(*map(anyio.to_thread.run_sync, works))
        return order

    assert value(program) == [0, 1, 2]


@pytest.mark.parametrize(
    "reach",
    [
        lambda: asyncio.start_server(print, "127.0.0.1", 0),
        lambda: asyncio.create_subprocess_exec("true"),
        lambda: anyio.to_thread.run_sync(time.sleep, 0.5),
    ],
)
def test_what_cannot_be_waited_for_ends_the_run_though_it_is_swallowed(reach, monkeypatch):
    async def careless(message):
        try:
            await reach()
        except Exception:
            return

    monkeypatch.setattr(threads, "PATIENCE", 0.05)
    with pytest.raises(SimulatorError, match=r"moltzap_sim\.external"):
        run(ask, echo=handler_runtime(careless)).raise_for_failure()


def test_a_call_from_a_thread_that_the_run_did_not_start_is_refused():
    async def program(run):
        loops.put(asyncio.get_running_loop())
        older.join()
        await asyncio.sleep(1)

    loops = queue.Queue()
    older = threading.Thread(target=lambda: loops.get().call_soon_threadsafe(print))
    older.start()
    assert "does not wait for" in str(run(program).exit.error)


def test_a_pool_that_runs_share_is_waited_for_in_each():
    async def polling(message):
        work = pool.submit(slow)
        while not work.done():
            await asyncio.sleep(30)
        return work.result()

    with ThreadPoolExecutor(1) as pool:
        results = [value(ask, echo=handler_runtime(polling)) for _ in range(2)]
    assert results == [("done", 30)] * 2


@pytest.mark.parametrize("awaited", [False, True])
def test_an_error_in_a_task_that_nothing_awaits_is_a_failure(awaited):
    async def hasty(endpoint):
        task = asyncio.create_task(external("model", lambda: 1 / 0))
        await asyncio.sleep(5)
        if awaited:
            await asyncio.gather(task, return_exceptions=True)

    result = run(lambda run: asyncio.sleep(10), echo=agent_runtime(hasty))
    assert ["ZeroDivision" in str(error) for error in result.failures] == [True] * (not awaited)


def test_a_background_thread_is_left_behind_with_a_warning(monkeypatch):
    async def program(run):
        threading.Thread(target=stop.wait, args=[60], name="monitor").start()
        await asyncio.sleep(1)

    stop = threading.Event()
    monkeypatch.setattr(threads, "GRACE", 0.02)
    with pytest.warns(RuntimeWarning, match="monitor"):
        value(program)
    stop.set()


@pytest.mark.parametrize("outage", [2, 100])
def test_an_app_that_gives_up_on_a_server_is_a_failure(outage):
    app, answers = AgentApp(), iter([None] * outage + ["ok"])

    @app.on_message
    async def reply(message):
        return await external("model", lambda: next(answers).upper())

    result = run(ask, {"stop_on_failure": True}, echo=agent_runtime(app.serve))
    if outage == 2:
        assert result.exit.value[0] == "OK" and not result.failures
    else:
        assert [result.exit.error] == result.failures and "upper" in str(result.exit.error)


def test_a_run_can_stop_at_the_first_runtime_failure():
    broken = handler_runtime(lambda message: external("model", lambda: 1 / 0))
    assert isinstance(run(ask, echo=broken).exit.error, TimeoutError)
    result = run(ask, {"stop_on_failure": True}, echo=broken)
    assert [result.exit.error] == result.failures and "ZeroDivision" in str(result.exit.error)
    assert society.replay(result.ledger, society.agents(echo=broken), ask).exit.failed


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_sync_calls_overlap_when_live_too(backend):
    async def main():
        async with anyio.create_task_group() as tasks:
            for _ in range(50):
                tasks.start_soon(external, "model", lambda: places.append(barrier.wait(30)))

    barrier, places = threading.Barrier(50), []
    anyio.run(main, backend=backend)
    assert sorted(places) == list(range(50))
