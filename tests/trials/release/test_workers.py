"""The release has no retries or workers: its daemon refuses them, and its client works on."""

import pytest

from moltzap_proto import ConnectError
from tests.trials.release.support import WAIT, text


def test_an_old_daemon_never_serves_a_worker_as_a_plain_listener(old, new):
    router = old.router()
    daemon = old.daemon("alice", router)
    with pytest.raises(ConnectError, match="no workers; upgrade it"):
        new.open("aio.connect", "alice", home=new.home, worker=True)
    old.agent("bob", router).multicast("agent:alice", "Hello")
    alice = new.client(daemon)
    with pytest.raises(ConnectError, match="upgrade it"):
        new.eval(f"__import__('moltzap_drivers').AgentApp().serve({alice!r})")
    delivery = alice.receive(timeout=WAIT)
    with pytest.raises(ConnectError, match="upgrade it"):
        delivery.retry()
    assert (delivery.attempt, alice.status().unread) == (1, 1)


def test_an_old_client_gets_a_retried_item_and_not_a_parked_one(old, new):
    router = new.router()
    daemon, bob = new.daemon("alice", router), new.agent("bob", router)
    for said in ("parked", "retried"):
        bob.multicast("agent:alice", said)
    alice = new.client(daemon)
    alice.receive(timeout=WAIT).park("for later")
    alice.receive(timeout=WAIT).retry()
    new.close(alice)
    released = old.client(daemon)
    assert text(released.receive(timeout=WAIT).item) == "retried"
    assert released.status().unread == 1
