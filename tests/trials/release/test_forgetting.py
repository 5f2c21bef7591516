"""Forgetting reaches what the release stored, and a released peer notices nothing of it."""

from tests.trials.release.support import PROGRAMS, WAIT, ask, assert_sound, result, take, text


def test_what_the_release_stored_and_deleted_is_erased(old, new):
    old.load(PROGRAMS / "mid_flight.py")
    router = old.router(durability="process")
    bob, carol = (old.agent(name, router, durability="process") for name in ("bob", "carol"))
    old.register("alice", router)
    alice = old.open("open_screened", "alice", old.home, False, durability="process")
    for size in (1, 50, 2000, 30_000) * 10:
        bob.multicast("agent:alice", "MARK " * size)
        carol.multicast("agent:alice", "MARK " * size)  # which is withheld
        take(alice)
    asked = ask(alice, "gather", "agent:bob", "MARK?")
    bob.answer(take(bob), {"day": "MARK"})
    result(alice, asked)
    ask(carol, "gather", "agent:alice", "MARK?")
    assert alice.catch_up(timeout=WAIT)
    old.close(alice)

    def marked():
        files = (old.home / "profiles/alice").iterdir()
        return [path.name for path in files if b"MARK" in path.read_bytes()]

    alice = new.agent("alice")
    assert alice.forget("agent:bob").kept == 0 and marked()
    assert alice.forget("agent:carol").kept == 0 and not marked()
    bob.multicast("agent:alice", "Still there?")
    assert text(take(alice)) == "Still there?"
    alice.multicast("agent:bob", "Yes")
    assert text(take(bob)) == "Yes"
    assert_sound(alice, bob)
