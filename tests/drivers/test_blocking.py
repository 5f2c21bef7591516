"""What the blocking runner promises: one selector a thread, and the async handle's very shape."""

import gc
import inspect
import os
import selectors
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from moltzap_drivers import MemoryStore, aio, blocking, load_profile
from moltzap_proto import Answered, ClosedError
from tests.conformance.support import SOON, question, text


def test_waiting_in_one_handle_drives_all_on_the_thread(tmp_path):
    threads = threading.active_count()
    with blocking.serve_router(MemoryStore(), port=0) as router:
        for name in ("alice", "bob"):
            blocking.register(name, router.url, home=tmp_path)
        with (
            blocking.open_endpoint("alice", home=tmp_path) as alice,
            blocking.open_endpoint("bob", home=tmp_path) as bob,
        ):
            asked = alice.send(question("agent:bob"))
            bob.answer(bob.receive(timeout=SOON).item, {"day": "mon"})
            result = alice.result(asked.operation_id, timeout=SOON).item
            assert result.outcomes[0].outcome == Answered({"day": "mon"})
            assert threading.active_count() <= threads


def test_another_thread_is_refused_and_does_no_harm(router):
    with router.open("alice") as alice, ThreadPoolExecutor() as thread:
        with pytest.raises(RuntimeError, match="only in the thread and process that opened it"):
            thread.submit(alice.multicast, "agent:bob", "from a thread").result()
        assert not alice.multicast("agent:bob", "hi").pending
        assert len(alice.history("agent:bob")) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_is_refused_and_does_no_harm(router):
    with router.open("alice") as alice:
        if not (pid := os.fork()):
            try:
                alice.multicast("agent:bob", "from a fork")
            except RuntimeError:
                os._exit(42)
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 42
        assert not alice.multicast("agent:bob", "hi").pending
        assert len(alice.history("agent:bob")) == 1


def test_the_next_call_reconnects_and_catches_up(router):
    with router.open("alice") as alice:
        assert alice.catch_up(timeout=SOON)
        router.stop()
        router.start()
        with ThreadPoolExecutor() as thread:
            thread.submit(send_once, router, "bob", "while you were out").result()
        assert text(alice.receive(timeout=SOON).item) == "while you were out"


def test_sends_that_do_not_wait_still_take_in_what_the_router_says(router):
    heard = []
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "first")
        alice.on("raw_notification", heard.append)
        for _ in range(200):  # too few to fill the window, where a send would wait
            assert alice.multicast("agent:bob", "next", wait=False).pending
            if heard:
                break
            time.sleep(0.005)
        assert heard


def send_once(router, name, words):
    with router.open(name) as endpoint:
        endpoint.multicast("agent:alice", words)


def test_an_exception_leaves_the_block_as_itself(router):
    error = ValueError("mine")
    with pytest.raises(ValueError) as raised, router.open("alice") as alice:
        raise error
    assert raised.value is error
    with pytest.raises(ClosedError):
        alice.status()
    assert list(alice.messages) == []


def test_ctrl_c_abandons_only_the_wait(router):
    with router.open("alice") as alice:
        assert alice.catch_up(timeout=SOON)
        main = threading.main_thread().ident
        timer = threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGUSR1))
        before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                timer.start()
                alice.receive(timeout=SOON)
        finally:
            timer.join()
            signal.signal(signal.SIGUSR1, before)
        send_once(router, "bob", "still here")
        assert text(alice.receive(timeout=SOON).item) == "still here"


def test_closing_during_a_name_look_up_leaves_no_socket_open(router):
    profile = load_profile("alice", home=router.home)
    by_name = msgspec.structs.replace(profile, server_url=f"ws://localhost:{router.port}")
    gc.collect()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(20):
            with blocking.open_endpoint(by_name, store=MemoryStore()):
                pass
        gc.collect()
    assert [str(warning.message) for warning in caught] == []


def test_both_runners_have_the_same_names_and_parameters():
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert aio.__all__ == blocking.__all__
    for name in aio.__all__:
        if inspect.isfunction(getattr(aio, name)):
            assert parameters(getattr(aio, name)) == parameters(getattr(blocking, name)), name


def test_it_never_selects_on_no_socket_which_windows_refuses(router, monkeypatch):
    class AsOnWindows(selectors.SelectSelector):
        def select(self, timeout=None):
            assert self.get_map()
            return super().select(timeout)

    monkeypatch.setattr(selectors, "DefaultSelector", AsOnWindows)
    assert blocking.register("dave", router.url, home=router.home).router_id
