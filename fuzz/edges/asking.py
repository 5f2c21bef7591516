"""Stories of questions: who gets a result, when it comes, and which request an answer means."""

import moltzap_proto as proto
from moltzap_proto import Collective, SendInput, calls
from moltzap_proto.limits import DAY
from moltzap_sim import LostStore

from ..cheating import Cheat
from .scene import FORM, GROUP

_QUESTION = SendInput("agent:bob", "When?", Collective("gather", 5, FORM))


def _next_item(scene, name, seconds):
    found = scene.do(name, calls.Receive(timeout=seconds))
    return getattr(found, "item", None)


def a_result_is_kept_for_its_asker_for_a_minute(scene):
    for stop in "acknowledge", "leave", "never":
        id = scene.do("alice", calls.StartAsking(_QUESTION))
        scene.expect("an item within the minute", _next_item(scene, "alice", 64), None)
        if stop != "never":
            scene.do("alice", calls.StopAsking(id, acknowledge=stop == "acknowledge"))
        item = _next_item(scene, "alice", 0.1 if stop == "leave" else 2)
        scene.expect(f"after {stop}", item and item.id, None if stop == "acknowledge" else id)
    scene.expect("the inbox", scene.endings("alice"), ["deadline"] * 2)


def an_ask_consumes_its_result_unless_it_is_cancelled(scene):
    world, waiting = scene.world, scene.world.call("alice", calls.Receive())
    first, second = (world.call("alice", calls.Ask(_QUESTION, "key")) for _ in range(2))
    scene.run(1)
    world.cancel(first)  # the other still waits for the same result
    id = scene.finish(second).id
    scene.run(1)
    scene.expect("what else got it", (waiting.done, scene.endings("alice")), (False, []))
    scene.expect("a later read", scene.do("alice", calls.Result(id)).item.id, id)
    call = world.call("alice", calls.Ask(_QUESTION))
    world.run(scene.random.choice([0.5, 9]), until=lambda: call.done)
    world.cancel(call)
    scene.expect("the listener's item", scene.finish(waiting).item.closed_by, "deadline")


def only_a_requester_ends_or_follows_a_gather(scene):
    gather, shared = (scene.ask("alice", GROUP, op) for op in ("gather", "all_gather"))
    wrong = [calls.Withdraw(gather), calls.Withdraw(shared), calls.Result(gather, timeout=1)]
    for request in (*wrong, calls.ReadProgress(gather)):
        scene.expect(repr(request), scene.do("bob", request), "unknown-operation")
    scene.expect(
        "a member's wait", scene.do("bob", calls.Result(shared, timeout=1)), "WaitTimeoutError"
    )
    scene.answer("carol", GROUP, shared)
    for id in gather, shared, gather:
        scene.expect("a withdrawal", scene.do("alice", calls.Withdraw(id)), None)
    scene.run(0.1)
    scene.may_restart("bob")
    scene.expect("the endings", scene.endings("alice"), ["withdrawn"] * 2)
    scene.expect("the member's", scene.endings("bob"), ["withdrawn"])
    scene.expect("its requests", scene.items("bob", proto.CollectiveRequest), [])
    scene.expect("those open", scene.read("bob", calls.ReadOpenRequests), [])
    scene.expect("its answer", scene.answer("bob", "agent:alice", gather), "request-expired")


def progress_tells_each_reply_once(scene):
    def summary(progress):
        return progress.replied, progress.waiting, [each.member for each in progress.outcomes]

    id = scene.ask("alice", GROUP)
    first, second = scene.random.sample(["agent:bob", "agent:carol"], 2)
    waiting = scene.world.call("alice", calls.ReadProgress(id, []))
    scene.run(1)
    scene.answer(first, "agent:alice", id)
    scene.expect("one reply", summary(scene.finish(waiting, 1)), ([first], [second], [first]))
    scene.may_restart("alice")
    waiting = scene.world.call("alice", calls.ReadProgress(id, [first]))
    scene.run(1)
    scene.expect("a wait for news", waiting.done, False)
    withdraws = scene.random.random() < 0.5
    scene.do("alice", calls.Withdraw(id)) if withdraws else scene.answer(second, "agent:alice", id)
    replied = [first] if withdraws else sorted([first, second])
    scene.expect("the end", summary(scene.finish(waiting, 1)), (replied, [], [second]))


def an_answer_without_an_id_means_the_one_open_request(scene):
    scene.meet()
    scene.expect("with none", scene.answer("bob", "agent:alice", None), "request-none")
    scene.ask("alice", GROUP, "all_gather")
    ids = {seconds: scene.ask("alice", "agent:bob", deadline=seconds) for seconds in (50, 5, 90)}
    scene.answer("bob", "agent:alice", ids[90])
    scene.may_restart("bob")
    scene.expect("with two", scene.answer("bob", "agent:alice", None), "request-ambiguous")
    scene.run(5)
    scene.expect("an expired one", scene.answer("bob", "agent:alice", ids[5]), "request-expired")
    for day, due in ("tue", None), ("tue", None), ("wed", "request-answered"):
        scene.expect(f"{day}, with one", scene.answer("bob", "agent:alice", None, day), due)
    (outcome,) = scene.do("alice", calls.Result(ids[50])).item.outcomes
    scene.expect("the answer", outcome.outcome, proto.Answered({"day": "tue"}))
    scene.run(100)
    scene.expect("with an expired one", scene.answer("bob", GROUP, None), "request-expired")


def chat_may_not_give_away_an_answer(scene):
    def leaks(to):
        text = scene.random.choice(['So: {"day": "mon"}', '```\n{"day": "mon"}\n```', "day: mon"])
        return bool(scene.refusal("bob", calls.Send(SendInput(to, text), guard_answers=True)))

    op, to = scene.random.choice([("all_gather", GROUP), ("gather", "agent:alice")])
    id = scene.ask("alice", GROUP, op, deadline=20)
    scene.may_restart("bob")
    scene.expect("a refusal, here and elsewhere", (leaks(to), leaks("agent:carol")), (True, False))
    chat = calls.Send(SendInput(to, "Let me think."), guard_answers=True)
    scene.expect("other chat", scene.refusal("bob", chat), None)
    scene.answer("bob", to, id)
    scene.expect("a refusal once it is answered", leaks(to), op == "all_gather")
    scene.answer("carol", to, id) if scene.random.random() < 0.5 else scene.run(20)
    scene.run(0.1)
    scene.expect("a refusal at the end", leaks(to), False)


def members_wait_a_day_for_a_close(scene):
    scene.meet()
    end = scene.world.now + 10 + DAY
    scene.ask("alice", GROUP, "all_gather", deadline=10)
    scene.world.host("alice").crash()
    scene.world.host("carol").crash()
    scene.run_to(end - 2)
    scene.may_restart("bob")
    scene.expect("an ending within the day", scene.endings("bob"), [])
    late = scene.random.random() < 0.5
    scene.run(4 * late)
    for name in "alice", "carol":
        scene.world.restart(name)
        scene.run(0.5)
    for name in "alice", "bob", "carol":
        scene.expect(f"{name}'s ending", scene.endings(name), ["failed" if late else "deadline"])


def only_a_gather_ends_without_the_router(scene):
    scene.meet()
    end = scene.world.now + 5
    for op in "gather", "all_gather":
        scene.ask("alice", GROUP, op, deadline=5)
    mend = scene.cut_off("alice")
    scene.run_to(end + 8.5)
    scene.expect("the endings within 10 s", scene.status("alice").unread, 0)
    scene.run_to(end + 12)
    scene.expect("those after", scene.endings("alice"), ["offline"])
    mend()
    scene.run(31)
    scene.expect("those once it is back", scene.endings("alice"), ["offline", "deadline"])


def a_rebuild_ends_a_gather_as_it_ended_before(scene):
    how = scene.random.choice(["enough", "withdrawn", "open"])
    id = scene.ask("alice", GROUP, enough=1 if how == "enough" else None)
    first, second = scene.random.sample(["bob", "carol"], 2)
    scene.answer(first, "agent:alice", id)
    scene.run(0.1)
    if how == "withdrawn":
        scene.do("alice", calls.Withdraw(id))
        scene.run(0.1)
    for name in "alice", first:
        scene.world.inject(LostStore(name))()
    again = scene.answer(first, "agent:alice", id, "tue")
    scene.expect("a second answer", again, "request-answered")
    scene.expect("the same answer", scene.answer(first, "agent:alice", id), None)
    scene.answer(second, "agent:alice", id)
    scene.run(1)
    due = {"enough": "enough", "withdrawn": "failed", "open": "settled"}[how]
    scene.expect("the ending", scene.endings("alice"), [due])


def a_request_may_reach_each_limit_and_not_pass_it(scene):
    """The invariants know the limits, and say which of these requests must be shown."""
    scene.judged = True
    scene.say("alice", scene.random.choice([GROUP, "agent:carol"]), "Hello")
    cheat, log = Cheat(scene.world, "carol"), scene.invariants.facts.log
    far = log.time() + 31 * DAY * 1000
    terms = [{"deadline_at": far + margin} for margin in (-50, 50)]
    terms += [{"answer_limit": limit} for limit in (0, 1, 2**15, 2**15 + 1)]
    terms += [{"enough": enough} for enough in range(4)]
    terms += [{"nonce": bytes(size)} for size in (15, 16, 16, 17)]
    for each in terms:
        cheat.ask(log.entries[0], **each)
    scene.invariants.settle()
    scene.invariants.check_at_rest()


STORIES = [
    a_result_is_kept_for_its_asker_for_a_minute,
    an_ask_consumes_its_result_unless_it_is_cancelled,
    only_a_requester_ends_or_follows_a_gather,
    progress_tells_each_reply_once,
    an_answer_without_an_id_means_the_one_open_request,
    chat_may_not_give_away_an_answer,
    members_wait_a_day_for_a_close,
    only_a_gather_ends_without_the_router,
    a_rebuild_ends_a_gather_as_it_ended_before,
    a_request_may_reach_each_limit_and_not_pass_it,
]
