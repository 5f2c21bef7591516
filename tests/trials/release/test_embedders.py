"""A runner and a store that were written for the release work, unchanged, with today's code."""

from moltzap_proto import Answered, Declined
from tests.trials.release.support import (
    PROGRAMS,
    ask,
    assert_sound,
    outcomes,
    port_of,
    result,
    take,
    text,
)

NAMES = ["alice", "bob", "carol"]


def test_the_twisted_runner_of_the_release(release, old, new):
    """It also takes over a store of the release's, in which a message is waiting."""
    router = new.router()
    echo = old.agent("echo", router)
    alice, bob = new.agent("alice", router), old.agent("bob", router)
    alice.multicast("agent:echo", "before")
    assert text(echo.receive(timeout=60).item) == "before"
    old.close(echo)

    with new.spawn(release / "source/docs/examples/twisted_runner.py", "echo") as runner:
        try:
            assert text(take(alice)) == "before"
            port = port_of(router)
            new.close(router)
            new.router(port=port)
            alice.multicast("agent:echo", "x" * 200_000)
            assert text(take(alice)) == "x" * 200_000

            id = ask(alice, "all_gather", "group:bob,echo")
            bob.answer(take(bob), {"day": "tue"})
            expected = {"bob": Answered({"day": "tue"}), "echo": Declined()}
            assert outcomes(result(alice, id)) == expected
            assert runner.poll() is None
        finally:
            runner.kill()


def test_a_store_with_four_methods(old, new):
    """The release begins an all_gather on such stores, and today's code finishes it."""

    def start(version, port=0):
        version.load(PROGRAMS / "dict_store.py")
        stores = {
            name: version.call("DictStore", version.home / name) for name in ["router", *NAMES]
        }
        router = version.router(stores["router"], port)
        return router, *(version.agent(name, router, store=stores[name]) for name in NAMES)

    router, alice, bob, carol = start(old)
    id = ask(alice, "all_gather", "group:bob,carol")
    bob.answer(take(bob), {"day": "tue"})
    port = port_of(router)
    old.close(alice, bob, carol, router)

    router, alice, bob, carol = start(new, port)
    carol.decline(take(carol))
    assert result(alice, id) == result(bob, id) == result(carol, id)
    assert outcomes(result(alice, id)) == {"bob": Answered({"day": "tue"}), "carol": Declined()}
    assert_sound(alice, bob, carol)

    dave = new.agent("dave", router, store=new.call("DictStore", new.home / "dave"))
    dave.multicast("agent:alice", "My store is new.")
    assert text(take(alice)) == "My store is new."
