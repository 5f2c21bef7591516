"""Migrating a store of the release's loses nothing, and the release then leaves it alone."""

import json
import random
import shutil
import time

import pytest

from moltzap_proto import StoreError
from tests.trials.release.programs.mid_flight import rows_of
from tests.trials.release.support import PROGRAMS, WAIT, port_of, take, text


def assert_refused(old, name, **options):
    with pytest.raises(StoreError) as refused:
        old.agent(name, **options)
    assert refused.value.reason == "newer-format"


@pytest.mark.parametrize("origin", ["migrated", "made today"])
def test_the_release_refuses_todays_store_untouched(old, new, origin):
    router = old.router()
    bob = old.agent("bob", router)
    first = old if origin == "migrated" else new
    first.close(first.agent("alice", router))
    bob.multicast("agent:alice", "Hello")
    alice = new.agent("alice")
    assert alice.catch_up(timeout=WAIT)
    new.close(alice)

    folder = old.home / "profiles/alice"
    before = {name: (folder / name).read_bytes() for name in ("store.db", "profile.json")}
    assert_refused(old, "alice")
    assert {name: (folder / name).read_bytes() for name in before} == before
    assert text(take(new.agent("alice"))) == "Hello"


@pytest.mark.timeout(300)
def test_kills_during_a_migration_lose_nothing(old, new):
    withheld = [f"withheld {number} ".ljust(8_000, ".") for number in range(1000)]
    queued = [f"slow {number} ".ljust(50_000, ".") for number in range(150)]
    old.load(PROGRAMS / "mid_flight.py")
    router = old.router(durability="process")
    port = port_of(router)
    old.register("dave", router)
    bob, carol = (old.agent(name, router, durability="process") for name in ("bob", "carol"))
    old.call("send_all", carol, "agent:dave", withheld)
    dave = old.open("open_screened", "dave", old.home, stalls=True, durability="process")
    assert dave.catch_up(timeout=WAIT)
    old.call("send_all", bob, "agent:dave", queued)
    bob.multicast("group:carol,dave", "last")
    assert text(take(dave)) == "last"
    old.kill()

    def copy_of_store():
        """Opening the store itself would tidy what a kill has left behind."""
        shutil.rmtree(old.home / "copy", ignore_errors=True)
        return shutil.copytree(old.home / "profiles/dave", old.home / "copy") / "store.db"

    released, chance, halfway = rows_of(copy_of_store()), random.Random(1), set()
    while kill_soon(new, chance):
        rows = rows_of(copy := copy_of_store())
        assert rows.keys() >= released.keys()
        if rows != released:
            assert_refused(old, "dave", store=copy)
            assert rows_of(copy) == rows
        if "resume" in json.loads(rows[b"mark/"]):
            halfway.add(rows[b"mark/"])
    assert len(halfway) >= 3, "too few of the kills fell in the middle of the migration"

    new.load(PROGRAMS / "mid_flight.py")
    new.router(port=port)
    dave = new.open("open_screened", "dave", new.home, stalls=False, durability="process")
    assert sorted(new.call("release_and_read_all", dave)) == sorted(withheld + queued)
    verified = dave.verify()
    assert (verified.records, verified.problems) == (len(withheld + queued) + 1, [])


def kill_soon(new, chance):
    """Kill a migration within moments of one of its next commits. False if it had finished."""
    with new.spawn(PROGRAMS / "migrate.py") as process:
        try:
            for _ in range(chance.randint(1, 3)):
                if (line := process.stdout.readline()) != b"commit\n":
                    assert line == b"open\n"
                    return False
            time.sleep(chance.uniform(0, 0.01))
        finally:
            process.kill()
        return b"open" not in process.stdout.read()
