"""The kernel's small parts against the plainest models of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moltzap_drivers import MemoryStore
from moltzap_proto import Commit, Committed, StoreError, StoreFailed
from moltzap_proto.kernel.bounded import BoundedMap
from moltzap_proto.kernel.journal import Journal
from moltzap_proto.kernel.kernel import Kernel, Wait
from moltzap_proto.kernel.tables import END, Table
from moltzap_proto.kernel.timers import Timers
from moltzap_proto.limits import MAX_PAGE

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

ROWS, NEIGHBOUR = Table("row", bytes), Table("row-2", bytes)
BIG = bytes(MAX_PAGE // 2)
keys = st.sampled_from([b"", b"\0", b"a", b"a\0", b"a\xff", b"b", b"c", b"\xff"])
values = st.sampled_from([b"", b"1", b"2", BIG])
steps = st.one_of(
    st.tuples(st.sampled_from(["put", "keep"]), keys, values),
    st.tuples(st.sampled_from(["get", "delete"]), keys),
    st.tuples(st.just("scan"), keys, keys | st.just(END), st.integers(1, 4), st.booleans()),
    st.tuples(st.sampled_from(["flush", "store"])),
)


class Bench:
    """A journal whose commits stay in flight until a read, or the test, lets them finish."""

    def __init__(self):
        self.kernel = Kernel(bytes)
        self.journal = Journal(self.kernel, syncs=True)
        self.disk = MemoryStore()

    def store(self):
        while self.kernel.actions:
            self.kernel.stored(self.disk.execute(self.kernel.actions.pop(0)))

    def read(self, steps):
        results = []

        def task():
            results.append((yield from steps))

        self.kernel.spawn(task())
        self.kernel.run()
        if not results:
            self.store()
        return results[0]

    def scan_all(self, start, stop, limit, reverse):
        found, more = [], True
        while more:
            page, more = self.read(
                self.journal.scan(ROWS, start, stop, limit=limit, reverse=reverse)
            )
            assert len(page) <= limit and (page or not more)
            assert sum(len(row) for _, row in page[:-1]) < MAX_PAGE
            found += page
            if page and reverse:
                stop = page[-1][0]
            elif page:
                start = page[-1][0] + b"\0"
        return found


@seeded
@given(st.dictionaries(keys, values, min_size=3), st.lists(steps, min_size=10, max_size=40))
def test_a_journal_reads_like_a_dict_whatever_is_committed(model, script):
    bench = Bench()
    bench.journal.put(NEIGHBOUR, b"a", b"not ours")
    puts = [("put", key, value) for key, value in model.items()]
    for step in [*puts, ("flush",), *script, ("scan", b"", END, 2, False)]:
        match step:
            case ("put" | "keep" as method, key, value):
                getattr(bench.journal, method)(ROWS, key, value)
                model[key] = value
            case ("delete", key):
                bench.journal.delete(ROWS, key)
                model.pop(key, None)
            case ("get", key):
                assert bench.read(bench.journal.get(ROWS, key)) == model.get(key)
            case ("scan", start, stop, limit, reverse):
                expected = [item for item in model.items() if start <= item[0] < stop]
                expected.sort(reverse=reverse)
                assert bench.scan_all(start, stop, limit, reverse) == expected
            case ("flush",):
                bench.journal.flush()
            case ("store",):
                bench.store()


def test_one_commit_is_in_flight_and_each_release_waits_for_its_own():
    bench, released = Bench(), []
    journal, kernel = bench.journal, bench.kernel
    for key in (b"a", b"b", b"c"):
        journal.put(ROWS, key, b"")
        if key == b"b":
            journal.sync()
        journal.after_commit(lambda key=key: released.append(key))
        journal.flush()
    assert (len(kernel.actions), released) == (1, [])
    kernel.stored(Committed())
    journal.flush()
    assert released == [b"a"]
    assert [(list(commit.changes), commit.sync) for commit in kernel.actions] == [
        ([b"row/a"], False),
        ([b"row/b", b"row/c"], True),
    ]
    with pytest.raises(StoreError):
        kernel.stored(StoreFailed(StoreError("full", "no room")))
    journal.put(ROWS, b"d", b"")
    journal.flush()
    assert (len(kernel.actions), released) == (2, [b"a"])


def test_no_commit_and_no_other_task_sees_half_a_step():
    bench, order = Bench(), []

    def task(name):
        bench.journal.put(ROWS, name, b"")
        order.append(name)
        yield from bench.journal.get(ROWS, b"on disk " + name)
        order.append(name)
        yield Wait(None)

    for name in (b"a", b"b"):
        bench.kernel.spawn(task(name))
    for _ in range(2):
        bench.kernel.run()
        bench.journal.flush()
        assert not any(isinstance(action, Commit) for action in bench.kernel.actions)
        bench.store()
    assert order == [b"a", b"a", b"b", b"b"]


@seeded
@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), max_size=40), st.integers(0, 20))
def test_timers_fire_once_by_time_and_then_by_age(plan, now):
    timers, fired = Timers(), []
    for number, (when, cancelled) in enumerate(plan):
        timer = timers.set(when, lambda entry=(when, number): fired.append(entry))
        if cancelled:
            timers.cancel(timer)
    live = sorted((when, n) for n, (when, cancelled) in enumerate(plan) if not cancelled)
    timers.fire(now)
    timers.fire(now)
    assert fired == [entry for entry in live if entry[0] <= now]
    assert timers.earliest() == min((when for when, _ in live if when > now), default=None)


def test_cancelled_timers_do_not_pile_up():
    timers = Timers()
    timers.set(1, print)
    for when in range(2, 10_000):
        timers.cancel(timers.set(when, print))
    assert len(timers._heap) < 100 and timers.earliest() == 1


def test_a_bounded_map_forgets_what_was_used_longest_ago():
    cache = BoundedMap(2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]
