"""Under steady traffic, a router and its agents stop growing, on disk and in memory."""

import gc
import sys
from collections import Counter
from contextlib import closing
from types import BuiltinFunctionType, FunctionType, ModuleType

import pytest

from moltzap_drivers.stores.sqlite import SqliteStore
from moltzap_proto import Commit, Finding, FirewallSendError, Policy, calls
from moltzap_proto.limits import DAY
from moltzap_sim.swarm.limits import SHRINKABLE, shrunken
from moltzap_sim.world.happenings import Stored
from tests.firewall.support import GROUP, no_poison
from tests.sim.deleting import Deleting

NAMES = ("alice", "bob", "carol")
# A cache grows until it is full, and this little traffic would need years to fill the real ones.
SMALL_CACHES = {name: 16 for name in SHRINKABLE if name.endswith(("BoundedMap", ":WINDOW"))}


def live_a_day(world, day):
    """Every agent does a little of everything. Dave is written to, and never comes."""
    end = world.now + DAY
    alice, bob, carol = (NAMES[(day + turn) % 3] for turn in range(3))
    world.say(alice, GROUP, f"News of day {day:03}".ljust(2000), idempotency_key=f"news {day:03}")
    world.say(bob, f"agent:{carol}", "Some POISON, which the firewall withholds")
    world.say(carol, "agent:dave", "Are you there?")
    with pytest.raises(FirewallSendError):
        world.say(carol, GROUP, "A LEAK, which the firewall refuses")
    for op, to in (("gather", f"agent:{alice}"), ("all_gather", GROUP)):
        key = f"{op} {day:03}"
        sent = world.ask(alice, GROUP, "Which day?", op, deadline=60, idempotency_key=key)
        world.run(1)
        world.answer(bob, to, "Monday", sent.operation_id)
        if day % 2:  # and otherwise the deadline ends it
            world.answer(carol, to, "Tuesday", sent.operation_id)
        result = world.do(alice, calls.Result(sent.operation_id)).item
        assert result.closed_by == ("settled" if day % 2 else "deadline")
    for name in NAMES:
        for delivery in world.inbox(name):
            world.do(name, calls.Acknowledge(delivery.delivery_token))
    world.run(end - world.now)


def no_leak(candidate):
    return Finding("block", "Keep it in.") if "LEAK" in candidate.text else None


def memory_of(machine, outside):
    """The bytes of all that a machine holds, short of code and what lies `outside` it."""
    seen, left, size = set(map(id, outside)), [machine], 0
    while left:
        value = left.pop()
        if id(value) in seen or isinstance(value, type | ModuleType | BuiltinFunctionType):
            continue
        seen.add(id(value))
        size += sys.getsizeof(value)
        if isinstance(value, FunctionType):
            left += value.__closure__ or ()
        else:
            left += gc.get_referents(value)
    return size


class Year:
    """Lives through the days, and measures each computer. It mirrors each disk in real SQLite."""

    def __init__(self, folder, keep):
        policy = Policy(incoming=[no_poison], outgoing=[no_leak])
        self.world = world = Deleting(
            policy=policy, **({"retain": "30d", "expire": "60d"} if keep else {})
        )
        self.files = {
            name: SqliteStore(folder / f"{name}.db", durability="process")
            for name in ("router", *NAMES)
        }
        world.add_agent("dave")
        world.leave("dave")
        for name, store in self.files.items():
            store.execute(Commit(dict(world.host(name).disk.rows), False))
        world.observe(self._mirror)
        for name in NAMES * bool(keep):
            world.do(name, calls.Retain("30d"))
        self.day = 0

    def live_until(self, day):
        while self.day < day:
            live_a_day(self.world, self.day)
            self.day += 1
        return {name: self._measure(name) for name in self.files}

    def close(self):
        for store in self.files.values():
            store.close()

    def _mirror(self, name, happening):
        if type(happening) is Stored:
            self.files[name].execute(Commit(happening.changes, False))

    def _measure(self, name):
        host, path = self.world.host(name), self.files[name].path
        rows = host.disk.rows
        return {
            "rows": Counter(key.partition(b"/")[0].decode() for key in rows),
            "bytes": sum(len(key) + len(row) for key, row in rows.items()),
            "files": sum(each.stat().st_size for each in path.parent.glob(f"{path.name}*")),
            "memory": memory_of(host._machine, [self.world]),
        }


def test_a_year_of_steady_traffic_leaves_disk_and_memory_flat(tmp_path):
    with shrunken(SMALL_CACHES), closing(Year(tmp_path, keep=True)) as year:
        # The traffic repeats every six days, so these two are alike.
        spring, winter = year.live_until(120), year.live_until(366)
    for name, early in spring.items():
        late = winter[name]
        print(name, *(f"{what} {early[what]:,} to {late[what]:,}" for what in list(early)[1:]))
        # A sweep may fall before or after a day's traffic, which is at most 12 rows of a table.
        assert {table: n for table, n in (late["rows"] - early["rows"]).items() if n > 12} == {}
        assert late["bytes"] <= early["bytes"] * 1.01, name
        assert late["files"] <= early["files"] * 1.1, name
        assert late["memory"] <= early["memory"] * 1.05, name
    for name in NAMES:
        assert year.world.do(name, calls.Verify()).problems == []
        assert year.world.problems(name) == {}
    assert year.world.log == []


def test_without_retention_the_same_traffic_grows(tmp_path):
    """So the measures above can tell the difference."""
    with shrunken(SMALL_CACHES), closing(Year(tmp_path, keep=False)) as year:
        before, after = year.live_until(30), year.live_until(90)
    for name, early in before.items():
        assert after[name]["bytes"] > early["bytes"] * 2
        assert after[name]["files"] > early["files"] * 1.1
