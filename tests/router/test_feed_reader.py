"""Feeds that are behind share their reads of the store, but not their troubles."""

import pytest

import moltzap_proto as proto
from moltzap_proto.schema.router import FEEDS, RECORDS, feed_key
from tests.router.test_fairness import Bench, Peer, posts

NAMES = [f"agent-{number}" for number in range(6)]


def fall_behind(bench, size, count=1):
    """Readers who have stalled, each with `count` posts of its own waiting in the store."""
    eve, readers, sent = Peer(bench, "eve"), [Peer(bench, name) for name in NAMES], []
    for name, reader in zip(NAMES, readers, strict=True):
        reader.stalled = True
        sent.append(posts(1, others=[name], size=70_000) + posts(count, others=[name], size=size))
        for each in sent[-1]:
            eve.call("append", posts=[each])
            bench.run(0)
    return readers, sent


def resume(bench, readers):
    """They all read on at once, while a `lookup` keeps the router waiting for its store."""
    asker = Peer(bench, "asker")
    bench.storage.clear()
    asker.call("lookup", names=["nobody"])
    bench.machine.handle(proto.Received(asker.id, bytes(asker.unsent)), bench.now)
    for reader in readers:
        reader.stalled = False
        reader.read()
    bench.give(proto.Tick())
    return [load.keys for load in bench.storage[1:]]


@pytest.mark.parametrize(("behind", "turns"), [(3, 1), (110, 2)])
def test_a_turn_reads_many_feeds_with_two_queries(behind, turns):
    bench = Bench()
    readers, sent = fall_behind(bench, 100, count=behind)
    assert len(resume(bench, readers)) == 2 * turns
    assert [reader.posts for reader in readers] == sent


def test_together_they_read_a_page_at_a_time_and_each_gets_its_turn():
    bench = Bench()
    readers, sent = fall_behind(bench, 400_000, count=3)
    loads = resume(bench, readers)
    assert [reader.posts for reader in readers] == sent
    assert max(sum(key.startswith(RECORDS.prefix) for key in keys) for keys in loads) == 2
    served = [keys[1] for keys in loads if not keys[0].startswith(FEEDS.prefix)]
    assert served[:6] == [feed_key(name, 1) for name in NAMES]


@pytest.mark.parametrize("row", [None, b"\xc1"])
def test_a_damaged_feed_does_not_harm_those_that_are_read_with_it(row):
    bench = Bench()
    readers, sent = fall_behind(bench, 100)
    bench.store.write({feed_key(NAMES[2], 2): row})
    resume(bench, readers)
    del sent[2][1:]
    assert [reader.posts for reader in readers] == sent
