"""Blocking endpoints on several threads take turns, and none can keep the others waiting."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from moltzap_drivers import MemoryStore
from moltzap_drivers.io import baton
from moltzap_proto import Commit
from tests.conformance.support import SOON, text


@pytest.fixture
def endless_patience(monkeypatch):
    """So that a thread which keeps the baton while it waits makes the test fail."""
    monkeypatch.setattr(baton, "_PATIENCE", 2 * SOON)


def bob_sends_from_another_thread(router, to="agent:carol"):
    def send():
        with router.open("bob") as bob:
            return bob.multicast(to, "hi")

    thread = ThreadPoolExecutor(1)
    try:
        return not thread.submit(send).result(SOON).pending
    finally:
        thread.shutdown(wait=False)


class StallingStore(MemoryStore):
    """Calls `meanwhile` in its next commit, and either admits that it blocks or does not."""

    def __init__(self, admits):
        super().__init__()
        self.admits, self.meanwhile, self.outcomes = admits, None, []

    def blocks(self, action):
        return self.admits and isinstance(action, Commit)

    def write(self, changes):
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile:
            self.outcomes.append(meanwhile())
        super().write(changes)


def send_during_a_commit(router, store):
    with router.open("alice", store=store) as alice:
        assert alice.catch_up(timeout=SOON)
        store.meanwhile = lambda: bob_sends_from_another_thread(router)
        assert not alice.multicast("agent:carol", "hello").pending
    return store.outcomes


def test_others_run_while_a_store_waits(router, endless_patience):
    assert send_during_a_commit(router, StallingStore(admits=True)) == [True]


def test_others_run_even_if_a_thread_is_stuck_inside_its_machine(router):
    assert send_during_a_commit(router, StallingStore(admits=False)) == [True]


def test_others_run_between_calls_and_during_a_handler(router, endless_patience):
    outcomes = []

    def handler(notification):
        if not outcomes:
            outcomes.append(bob_sends_from_another_thread(router, "agent:alice"))

    with router.open("alice") as alice:
        assert alice.catch_up(timeout=SOON)
        assert bob_sends_from_another_thread(router)
        alice.on("raw_notification", handler)
        alice.multicast("agent:carol", "hello", wait=False)
        assert text(alice.receive(timeout=SOON).item) == "hi"  # so the handler ran in this call
    assert outcomes == [True]


def test_others_run_while_a_call_waits(router, endless_patience):
    online = threading.Event()

    def receive():
        with router.open("carol") as carol:
            assert carol.catch_up(timeout=SOON)
            online.set()
            return text(carol.receive(timeout=SOON).item)

    with ThreadPoolExecutor() as thread:
        received = thread.submit(receive)
        assert online.wait(SOON)
        assert bob_sends_from_another_thread(router)
        assert received.result() == "hi"


def test_a_baton_that_was_lost_is_found_again():
    lost = baton.Baton()
    lost._lock.acquire()  # as after a Ctrl-C in the middle of `take`
    lost.take()
    lost.drop()
    assert not lost._lock.locked()


def test_a_thread_cannot_drop_a_baton_that_was_taken_from_it():
    contested = baton.Baton()
    contested.take()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(contested.take).result()
        contested.drop()
        assert contested._lock.locked()
        thread.submit(contested.drop).result()
    assert not contested._lock.locked()
