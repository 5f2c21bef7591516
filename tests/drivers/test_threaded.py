"""What `threaded` promises: it runs between calls, and any thread may call it or close it."""

import asyncio
import os
import queue
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from moltzap_drivers import MemoryStore, threaded
from moltzap_proto import ClosedError
from tests.conformance.support import SOON, text
from tests.processes import child, output_of


@pytest.fixture
def alice(router):
    with threaded.open_endpoint("alice", home=router.home) as alice:
        yield alice


def test_many_threads_share_one_handle(router, alice):
    with ThreadPoolExecutor(16) as pool, threaded.open_endpoint("bob", home=router.home) as bob:
        sent = pool.map(lambda n: alice.multicast("agent:bob", str(n)), range(32))
        assert not any(result.pending for result in sent)
        received = pool.map(lambda _: text(bob.receive(timeout=SOON).item), range(32))
        assert sorted(map(int, received)) == list(range(32))


def test_it_works_inside_a_running_event_loop_as_in_a_notebook(tmp_path):
    async def first_cell():
        url = (router := threaded.serve_router(MemoryStore(), port=0).open()).url
        for name in ("alice", "bob"):
            threaded.register(name, url, home=tmp_path)
        return router, threaded.open_endpoint("alice", home=tmp_path).open()

    async def second_cell():
        assert not alice.multicast("agent:bob", "hi").pending
        alice.close()
        router.close()

    router, alice = asyncio.run(first_cell())
    asyncio.run(second_cell())
    with pytest.raises(ClosedError):
        alice.status()


def test_handlers_run_while_the_host_is_idle_and_may_call_and_close(router, alice):
    closed = queue.Queue()

    def handler(delivery):
        alice.multicast("agent:bob", f"got {text(delivery.item)}")
        closed.put(alice.close())

    alice.on("message", handler)
    with router.open("bob") as bob:
        bob.multicast("agent:alice", "hi")
        assert text(bob.receive(timeout=SOON).item) == "got hi"
    closed.get(timeout=SOON)
    assert not alice.connected


def test_closing_from_another_thread_ends_the_waits_and_frees_the_profile(router, alice):
    with ThreadPoolExecutor() as pool:
        listening = pool.submit(list, alice.messages)
        assert alice.catch_up(timeout=SOON)
        pool.submit(alice.close).result(SOON)
        assert listening.result(SOON) == []
    with router.open("alice") as again:
        assert again.status().agent_name == "alice"


def test_ctrl_c_abandons_only_the_wait(router, alice):
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            alice.receive(timeout=SOON)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, before)
    with router.open("bob") as bob:
        bob.multicast("agent:alice", "still here")
    assert text(alice.receive(timeout=SOON).item) == "still here"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_program_that_forks_and_never_closes_still_ends(router):
    program = """if True:
        import gc, os, sys
        from moltzap_drivers import MemoryStore, threaded
        url = threaded.serve_router(MemoryStore(), port=0).open().url
        gc.collect()
        threaded.register("dave", url)
        dave = threaded.open_endpoint("dave", store=MemoryStore()).open()
        if not os.fork():
            try:
                dave.status()
            except RuntimeError as error:
                print(error)
            sys.exit()
        os.wait()
        print(dave.catch_up())
    """
    with child([sys.executable, "-W", "ignore", "-c", program], router.home) as process:
        refusal, reached = output_of(process).splitlines()
    assert "open it after the fork" in refusal and reached == "True"
