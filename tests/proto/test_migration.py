"""A migration rewrites each row exactly once, wherever it is cut short and whoever else runs it."""

import itertools

import pytest

from moltzap_drivers import MemoryStore
from moltzap_proto import Commit, Scan, StoreError
from moltzap_proto.kernel.tables import END, Table, number
from moltzap_proto.schema.migration import MARK, Mark, Rewrite, Schema

NUMBERS, TEXTS, UNTOUCHED = Table("n", int), Table("t", str, json=True), Table("n-2", int)
ROWS = 1100  # more than two pages
FIRST = Schema("agent", migrations=[])
THIRD = Schema(
    "agent",
    migrations=[
        [Rewrite(NUMBERS, lambda row: row + 1), Rewrite(TEXTS, lambda row: row + "!")],
        [Rewrite(NUMBERS, lambda row: row * 2)],
    ],
)


def rows_at(format, shift=lambda n: n, text="hi"):
    rows = {NUMBERS.prefix + number(n): NUMBERS.encode(shift(n)) for n in range(ROWS)}
    return rows | {
        TEXTS.prefix: TEXTS.encode(text),
        UNTOUCHED.prefix: UNTOUCHED.encode(7),
        MARK.prefix: MARK.encode(Mark(format, "agent", "alice")),
    }


OLD, NEW = rows_at(1), rows_at(3, lambda n: (n + 1) * 2, "hi!")


def holding(rows):
    store = MemoryStore()
    store.execute(Commit(rows, sync=True))
    return store


def rows_of(store):
    return dict(store.execute(Scan(b"", END, 10 * ROWS, 2**30)).rows)


def migrating(store, shared=False):
    """Pauses after each storage action, which is where a process could die or be overtaken."""
    steps, answer = THIRD.migrate(shared=shared), None
    while True:
        try:
            answer = store.execute(steps.send(answer))
        except StopIteration:
            return
        yield


def test_a_migration_that_dies_anywhere_is_finished_by_the_next_start():
    length = len(list(migrating(holding(OLD))))
    assert length > 20
    for done in range(length + 1):
        store = holding(OLD)
        list(itertools.islice(migrating(store), done))
        if (left := rows_of(store)) != OLD:
            with pytest.raises(StoreError, match="newer-format"):
                FIRST.check(MARK.decode(left[MARK.prefix]))
        list(migrating(store))
        assert rows_of(store) == NEW


@pytest.mark.parametrize("lead", range(6))
def test_two_processes_can_migrate_a_shared_store_at_once(lead):
    store = holding(OLD)
    first, second = migrating(store, shared=True), migrating(store, shared=True)
    list(itertools.islice(first, lead))
    list(itertools.zip_longest(first, second))
    assert rows_of(store) == NEW


def test_a_row_that_cannot_be_migrated_is_named_and_kept():
    store = holding(OLD | {TEXTS.prefix: b"{broken"})
    with pytest.raises(StoreError, match="damaged: a row of t cannot be migrated"):
        list(migrating(store))
    assert rows_of(store)[TEXTS.prefix] == b"{broken"
