"""The quota and each agent's use, as real endpoints meet them. `fuzz/router` tries the edges."""

import msgspec
import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveResponse,
    Commit,
    OperationFailed,
    SendInput,
    calls,
    render_content,
)
from moltzap_proto.admin.agents import CountUse, ListAgents
from moltzap_proto.posts.post import parse_post
from moltzap_proto.schema.router import CLOCK, EXEMPTED, RECORDS, RECOUNT
from moltzap_sim import World

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
GROUP = "group:alice,bob,carol"
DAY = 86_400


def do(world, name, request):
    return world.wait(world.call(name, request), 600)


def fleet(*, old=(), routers=1, **options):
    world = World(routers=routers, router_options=options)
    world.first_release.update(old)
    for name in ("alice", "bob", "carol"):
        world.add_agent(name)
    return world


def say(world, name, text, to="agent:bob"):
    return do(world, name, calls.Send(SendInput(to, text)))


def items(world, name):
    world.run(1)
    return [delivery.item for delivery in do(world, name, calls.ReadInbox())]


def use(world):
    return {each.name: each.use for each in do(world, "router", ListAgents()).agents}


def rows(world, table):
    return [row for key, row in world.router.disk.rows.items() if key.startswith(table.prefix)]


def stored(world):
    """What each agent's use should be, from the records themselves."""
    sizes = dict.fromkeys(world.agents, 0)
    for record in map(RECORDS.decode, rows(world, RECORDS)):
        sizes[parse_post(record.post).author] += len(record.post)
    return sizes


def fill(world, name):
    for size in (1000, 1):
        while not say(world, name, "x" * size).rejected:
            pass


@pytest.mark.parametrize("routers", [1, 2])
def test_only_the_sender_who_is_over_its_quota_is_refused_and_told(routers):
    world = fleet(quota="5kB", routers=routers)
    sent = [say(world, "alice", "x" * 1000) for _ in range(4)]
    assert [bool(each.rejected) for each in sent] == [False, False, False, True]
    assert not say(world, "bob", "Hello", "agent:alice").rejected
    failure, _ = items(world, "alice")
    assert isinstance(failure, OperationFailed) and failure.id == sent[-1].post_id
    assert "(quota-exceeded)" in failure.error and "ask the router's operator" in failure.error
    assert len(items(world, "bob")) == 3
    assert do(world, "bob", calls.ReadStatus()).problems == []
    assert use(world) == stored(world) and use(world)["alice"] <= 5000


def test_an_all_gather_ends_although_its_requester_is_full_and_deletion_makes_room():
    world = fleet(quota="5kB", expire="1d")
    question = SendInput(GROUP, "When?", Collective("all_gather", 600, FORM))
    id = do(world, "alice", calls.Send(question)).operation_id
    fill(world, "alice")
    for name in ("bob", "carol"):
        response = CollectiveResponse("accept", {"day": "tue"}, id)
        do(world, name, calls.Send(SendInput(GROUP, collective_response=response)))
    for name in world.agents:
        outcomes = do(world, name, calls.Result(id)).item.outcomes
        assert [each.outcome for each in outcomes] == [Answered({"day": "tue"})] * 2
    assert use(world)["alice"] > 5000 and rows(world, EXEMPTED)
    world.run(2 * DAY)
    assert set(use(world).values()) == {0} and not rows(world, EXEMPTED)
    assert not say(world, "alice", "x" * 1000).rejected


def test_a_sender_of_the_first_release_is_slowed_across_restarts_and_still_receives():
    world = fleet(quota="2kB", old=["alice"])
    texts = [f"{number} {'x' * 4500}" for number in range(4)]  # each is paid for in 50 s
    for text in texts:
        world.call("alice", calls.Send(SendInput("agent:bob", text)))
    world.run(20)
    world.restart("router")
    world.run(10)
    say(world, "carol", "Hello", "agent:alice")
    assert len(items(world, "bob")) == len(items(world, "alice")) == 1
    world.run(150)
    assert [render_content(item.message.content) for item in items(world, "bob")] == texts
    assert do(world, "alice", calls.ReadStatus()).pending == 0


def uncounted(posts, **options):
    """A fleet whose router's store was last written by the first release."""
    world = fleet(**options)
    for number in range(posts):
        world.call("alice", calls.Send(SendInput("agent:bob", str(number))))
    world.run(10)
    world.router.crash()
    clock = CLOCK.decode_plain(world.router.disk.rows[CLOCK.prefix])[:2]
    world.router.disk.store.execute(Commit({CLOCK.prefix: msgspec.msgpack.encode(clock)}, True))
    world.restart("router")
    return world


@pytest.mark.parametrize("days", [0, 2])
def test_a_recount_is_exact_across_a_crash_new_posts_and_deletions(days):
    world = uncounted(300, expire="1d")
    assert use(world)["alice"] is None
    world.call("router", CountUse())
    world.run(until=lambda: rows(world, RECOUNT))  # its first page
    world.router.crash()
    world.restart("router")
    world.run(days * DAY)
    assert len(rows(world, RECORDS)) == (0 if days else 300)
    for _ in range(10):
        say(world, "alice", "Meanwhile")
    assert use(world)["alice"] is None
    assert do(world, "router", CountUse()) == 1
    assert use(world) == stored(world)


def test_an_all_gather_ends_although_its_request_is_deleted_and_its_requester_is_full():
    world = fleet(quota=3000, retain="1h")
    question = Collective("all_gather", DAY, FORM)
    id = do(world, "alice", calls.Send(SendInput(GROUP, "Day?", question))).operation_id
    world.run(2 * 3600)
    assert not rows(world, RECORDS)
    fill(world, "alice")
    for name in ("bob", "carol"):
        answer = CollectiveResponse("accept", {"day": name}, id)
        do(world, name, calls.Send(SendInput(GROUP, collective_response=answer)))
    assert len(items(world, "carol")[-1].answers()) == 2
    assert use(world)["alice"] > 3000
