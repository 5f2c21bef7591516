"""Stories of stores that are another's, newer, older or behind."""

from contextlib import suppress

from msgspec import structs

import moltzap_proto as proto
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import calls
from moltzap_proto.kernel.tables import Table
from moltzap_proto.schema.migration import MARK, Mark, Rewrite, Schema
from moltzap_sim import CleanStop, FailedCommit, FullDisk, SlowDisk
from moltzap_sim.swarm.limits import shrunken


def a_foreign_store_is_refused_untouched(scene):
    scene.meet()
    world = scene.world
    own = dict(world.host("alice").disk.rows)
    newer = MARK.encode(structs.replace(MARK.decode(own[MARK.prefix]), format=99))
    stores = [(dict(world.host(name).disk.rows), "wrong-store") for name in ("bob", "router")]
    for rows, reason in (*stores, (own | {MARK.prefix: newer}, "newer-format")):
        world.host("alice").crash()
        world.host("alice").disk.replace(rows)
        world.restart("alice")
        scene.expect("opening it", scene.do("alice", calls.Ready()), reason)
        scene.expect("whether it is as it was", world.host("alice").disk.rows == rows, True)


def a_store_from_a_backup_catches_up(scene):
    scene.meet()
    id, host = scene.ask("bob", "agent:alice"), scene.world.host("alice")
    backup = dict(host.disk.rows)
    sent = scene.say("alice", "agent:bob", "once", "key")
    scene.answer("alice", "agent:bob", id)
    host.crash()
    host.disk.replace(backup)
    host.start()
    scene.run(1)
    scene.may_restart("alice")
    scene.expect("a repeat", scene.say("alice", "agent:bob", "once", "key").post_id, sent.post_id)
    scene.expect("a new answer", scene.answer("alice", "agent:bob", id, "tue"), "request-answered")
    scene.expect("the requests", scene.items("alice", proto.CollectiveRequest), [])
    scene.expect("the problems", scene.problems("alice"), {"store-behind"})


def a_stop_says_what_became_of_each_send(scene):
    scene.meet()
    world, mend = scene.world, scene.cut_off("alice")
    kept = world.call("alice", calls.Send(proto.SendInput("agent:bob", "kept")))
    scene.run(1)
    if scene.random.random() < 0.5:
        restart = world.inject(CleanStop("alice"))
    else:
        restart = world.inject(FullDisk("alice"))
        scene.expect("a send", scene.say("alice", "agent:bob", "lost"), "persistence-failed")
    scene.expect("the stored send", getattr(scene.finish(kept, 3), "pending", kept.error), True)
    scene.run(2)
    scene.expect(
        "whether a later call fails", bool(scene.refusal("alice", calls.ReadStatus())), True
    )
    mend()
    restart()
    scene.run(1)
    scene.expect("what came", scene.texts("bob"), ["kept"])


def a_failed_commit_ends_a_step_that_is_reading(scene):
    """That step has seen changes that are now void, so it must go no further."""
    scene.meet()
    world, disk = scene.world, scene.world.host("alice").disk
    world.inject(SlowDisk("alice", 0.1))
    world.inject(FailedCommit("alice"))
    world.call("alice", calls.Send(proto.SendInput("agent:bob", "a")))
    world.run(5, until=lambda: world.host("alice").commit_in_flight)
    reading = world.call("alice", calls.Verify())
    scene.expect("the read", scene.finish(reading), "unavailable")
    failed_at = world.now
    world.run(5, until=lambda: not disk.failed)  # which it is not once it has been restarted
    scene.expect_between("the time until it stopped", world.now - failed_at, 0, 0.15)


def a_migration_rewrites_each_row_once(scene):
    """Its processes are killed at any step, and on a shared store two of them run at once."""
    random, store, shared = scene.random, MemoryStore(), scene.random.random() < 0.5
    one, other = Table("one", int), Table("other", int)
    add, double = (lambda row: row + 1), (lambda row: row * 2)
    steps = [[Rewrite(one, add), Rewrite(other, add)], [Rewrite(one, double)]]
    schema = Schema("toy", migrations=steps)
    keys = [b"", b"\0", b"\0\0", b"a", b"b"]
    rows = {table.prefix + key: table.encode(4) for table in (one, other) for key in keys}
    store.write(rows | {MARK.prefix: MARK.encode(Mark(1, "toy", "me"))})
    runs = {}
    with (
        shrunken({"schema.migration:_ROWS_AT_ONCE": random.randint(1, 5)}),
        suppress(StopIteration),
    ):
        for _ in range(2000):
            process = random.randrange(1 + shared)
            if process not in runs or random.random() < 0.1:
                runs[process] = schema.migrate(shared=shared), None
            migration, event = runs[process]
            runs[process] = migration, store.execute(migration.send(event))
    found = [one.decode(row) for _, row in store.load(list(rows))]
    scene.expect("the rows", found, [10] * 5 + [5] * 5)
    scene.expect("the mark", MARK.decode(store.load([MARK.prefix])[0][1]), Mark(3, "toy", "me"))


STORIES = [
    a_foreign_store_is_refused_untouched,
    a_store_from_a_backup_catches_up,
    a_stop_says_what_became_of_each_send,
    a_failed_commit_ends_a_step_that_is_reading,
    a_migration_rewrites_each_row_once,
]
