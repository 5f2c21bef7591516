"""A post that the router rejects leaves the outbox, holds nothing up, and its author is told."""

import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveError,
    CollectiveResponse,
    Commit,
    NoAnswer,
    OperationFailed,
    Policy,
    SendInput,
    calls,
    render_content,
)
from moltzap_proto.kernel.tables import number
from moltzap_proto.mcp.server.tools import TOOLS
from moltzap_proto.schema.endpoint import OUTBOX
from moltzap_proto.schema.router import CARDS
from moltzap_sim import DishonestRouter, Partition, RejectedPosts, World

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
GROUP = "group:alice,bob,carol"


def do(world, name, request):
    return world.wait(world.call(name, request), 60)


def fleet(**options):
    """Three agents. Alice has pinned the others' cards, and has sent nothing."""
    world = World()
    world.add_agent("alice", **options)
    for name in ("bob", "carol"):
        world.add_agent(name)
        do(world, "alice", calls.Resolve(name))
    return world


def forget(world, *names):
    """As if the router had been restored from a backup that is older than these agents."""
    world.router.crash()
    world.router.disk.store.execute(Commit({CARDS.prefix + n.encode(): None for n in names}, True))
    world.restart("router")
    world.run(5)


def say(world, to, text="Hello", key=None):
    return do(world, "alice", calls.Send(SendInput(to, text), key))


def question(op):
    return SendInput(GROUP, "When?", Collective(op, 600, FORM))


def answer(world, name):
    request = do(world, name, calls.Receive()).item
    response = CollectiveResponse("accept", {"day": "tue"}, request.id)
    return do(world, name, calls.Send(SendInput(request.to, collective_response=response)))


def items(world, name):
    world.run(5)
    return [delivery.item for delivery in do(world, name, calls.ReadInbox())]


def texts(world, name):
    return [render_content(item.message.content) for item in items(world, name)]


def test_a_waiting_call_says_rejected_and_its_key_sends_nothing_more():
    world = fleet()
    forget(world, "carol")
    result = say(world, "agent:carol", key="k")
    assert result.rejected and not result.pending
    assert TOOLS["send_message"].view(result, False).text.startswith("Not delivered to agent:carol")
    world.host("alice").crash(power=True)
    world.restart("alice")
    assert say(world, "agent:carol", key="k") == result
    (item,) = items(world, "alice")
    assert (item.id, item.to) == (result.post_id, "agent:carol")
    assert "rejected the message to agent:carol (membership-invalid)" in item.error
    status = do(world, "alice", calls.ReadStatus())
    assert (status.pending, [each.kind for each in status.problems]) == (0, ["post-rejected"])


def test_the_posts_around_rejected_ones_keep_their_order():
    world = fleet()
    heal = world.inject(Partition(["alice"]))
    for n in range(600):  # several windows of the outbox, one of them wholly rejected
        to = "agent:carol" if n < 300 or n % 2 else "agent:bob"
        world.call("alice", calls.Send(SendInput(to, str(n))))
    forget(world, "carol")
    world.host("alice").crash()
    heal()
    world.restart("alice")
    do(world, "alice", calls.Flush())
    assert texts(world, "bob") == [str(n) for n in range(300, 600, 2)]
    assert [item.to for item in items(world, "alice")] == ["agent:carol"] * 450


def test_a_post_that_overtook_rejected_ones_is_confirmed_though_their_rejection_is_lost():
    world = fleet()
    heal = world.inject(Partition(["alice"]))
    for to in ["agent:carol"] * 5 + ["agent:bob"]:  # the first five fill the outbox's window
        world.call("alice", calls.Send(SendInput(to, "x" * 250_000)))
    forget(world, "carol")
    alice = world.host("alice")
    alice.crash()
    before = dict(alice.disk.rows)
    heal()
    world.restart("alice")
    do(world, "alice", calls.Flush())
    alice.crash()
    alice.disk.replace(before)
    world.restart("alice")
    do(world, "alice", calls.Flush())
    assert len(items(world, "bob")) == 1


def test_a_post_that_the_router_holds_is_not_rejected_when_it_is_sent_again():
    world = fleet()
    link = world.link("alice")
    link.down.rewriters.append(lambda message: [] if b'"feed"' in message else [message])
    assert say(world, "agent:carol").pending
    forget(world, "carol")
    assert items(world, "alice") == []
    link.down.rewriters.clear()
    link.reset()
    do(world, "alice", calls.Flush())
    assert items(world, "alice") == []


def test_a_post_that_appears_after_all_is_handled_as_usual():
    world = fleet()
    world.inject(DishonestRouter("alice", ["reject"], rate=1))
    post_id = say(world, "agent:bob", key="k").post_id
    assert [item.id for item in items(world, "alice")] == [post_id]
    assert [each.post_id for each in do(world, "alice", calls.ReadHistory("agent:bob"))] == [
        post_id
    ]
    assert not say(world, "agent:bob", key="k").rejected
    assert texts(world, "bob") == ["Hello"]


def test_a_post_that_was_damaged_in_the_outbox_holds_nothing_up():
    world = fleet()
    heal = world.inject(Partition(["alice"]))
    say(world, "agent:bob", "first"), say(world, "agent:bob", "second")
    alice = world.host("alice")
    alice.crash()
    alice.disk.store.execute(Commit({OUTBOX.prefix + number(0): OUTBOX.encode(b"junk")}, True))
    heal()
    world.restart("alice")
    assert texts(world, "bob") == ["second"]
    assert "check the disk" in items(world, "alice")[0].error


@pytest.mark.parametrize(("lost", "kept"), [("bob", "carol"), ("carol", "bob")])
def test_a_gathers_rejected_request_affects_that_member_only(lost, kept):
    world = fleet()
    forget(world, lost)
    sent = do(world, "alice", calls.Send(question("gather")))
    assert not (sent.rejected or sent.pending)
    answer(world, kept)
    (result,) = items(world, "alice")
    outcomes = {each.member: each.outcome for each in result.outcomes}
    assert outcomes == {f"agent:{lost}": NoAnswer(), f"agent:{kept}": Answered({"day": "tue"})}
    assert f"agent:{lost}" in do(world, "alice", calls.ReadStatus()).problems[0].detail


@pytest.mark.parametrize("op", ["gather", "all_gather"])
def test_a_question_that_reaches_nobody_fails_once(op):
    world = fleet()
    forget(world, "bob", "carol")
    sent = do(world, "alice", calls.Send(question(op)))
    assert sent.rejected
    with pytest.raises(CollectiveError, match="the router rejected"):
        do(world, "alice", calls.Ask(question(op)))
    world.run(3 * 86_400)
    assert [(type(item), item.id) for item in items(world, "alice")] == [
        (OperationFailed, sent.operation_id)
    ]


def test_a_member_whose_answer_is_rejected_is_told_and_still_gets_the_result():
    world = fleet()
    do(world, "alice", calls.Send(question("all_gather")))
    world.inject(RejectedPosts("bob", 1))
    sent = answer(world, "bob")
    assert sent.rejected and not answer(world, "carol").rejected
    world.run(601)
    _, failure, result = items(world, "bob")
    assert (failure.id, failure.to) == (sent.post_id, GROUP) and "the answer" in failure.error
    assert [each.outcome.kind for each in result.outcomes] == ["no-answer", "answered"]


def test_a_rejected_close_fails_the_all_gather_for_everyone():
    world = fleet()
    id = do(world, "alice", calls.Send(question("all_gather"))).operation_id
    world.inject(RejectedPosts("alice", 1))
    answer(world, "bob"), answer(world, "carol")
    (failure,) = items(world, "alice")
    assert failure.id == id and "rejected the close" in failure.error
    world.run(2 * 86_400)
    assert isinstance(do(world, "bob", calls.Result(id)).item, OperationFailed)


def test_the_firewall_forgets_a_rejected_message():
    histories = []

    def remember(candidate):
        histories.append(len(candidate.history))

    world = fleet(policy=Policy(outgoing=[remember]))
    forget(world, "carol")
    assert say(world, "agent:carol").rejected and say(world, "agent:carol").rejected
    assert histories == [0, 0]
