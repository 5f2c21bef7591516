"""Stories of sends: their limits, their idempotency keys, and their rejection."""

from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import Collective, CollectiveResponse, SendInput, calls, codec
from moltzap_proto.limits import DAY, KIB
from moltzap_proto.link import messages
from moltzap_proto.posts.post import parse_post
from moltzap_sim import LostStore
from moltzap_sim.swarm import probes
from moltzap_sim.swarm.limits import shrunken

from .scene import FORM, GROUP

NESTED = {"type": "object", "properties": {"days": {"type": "array", "items": FORM}}}


def a_key_lasts_seven_days(scene):
    """They count from its use, from the next connection if that was offline, or from a rebuild."""
    scene.meet()
    how = scene.random.choice(["online", "offline", "rebuilt"])
    mend = scene.cut_off("alice") if how == "offline" else bool
    first = scene.say("alice", "agent:bob", "once", "key")
    if how != "online":
        scene.run(1)
        scene.world.host("alice").crash()
        scene.run(scene.random.choice([DAY, 8 * DAY]))
        mend()
        scene.world.inject(LostStore("alice"))() if how == "rebuilt" else scene.restart("alice")
    end = scene.world.now + 7 * DAY
    scene.run_to(end - 5)
    scene.may_restart("alice", power=how != "offline")  # a key whose date is lost is dated anew
    scene.say("alice", "agent:carol", "this clears away the keys that have expired", "another")
    scene.expect("a repeat", scene.say("alice", "agent:bob", "once", "key").post_id, first.post_id)
    scene.expect("a change", scene.say("alice", "agent:bob", "new", "key"), "idempotency-conflict")
    scene.run_to(end + 5)
    for _ in range(2):  # the key now stands for this send
        scene.say("alice", "agent:bob", "new", "key")
        scene.say("alice", "agent:carol", "and so does this")
    scene.expect("what was sent", scene.texts("bob"), ["once", "new"])


def a_key_stands_for_every_part_of_its_send(scene):
    post = scene.say("alice", GROUP, "Hello").post_id
    terms = Collective("gather", 9, FORM)
    message = SendInput(GROUP, "a", data=[1], metadata={"a": "b"})
    changes = [{"text": "b"}, {"data": [2]}, {"data": None}, {"metadata": {"a": "c"}}]
    sends = [(message, [*changes, {"reply_to": post}, {"to": "agent:bob"}])]
    sends.append((SendInput(GROUP, "a"), [{"data": 0}, {"reply_to": post}, {"collective": terms}]))
    others = [{"op": "all_gather"}, {"deadline": 8}, {"enough": 1}, {"requested_schema": NESTED}]
    changes = [{"collective": structs.replace(terms, **other)} for other in others]
    sends.append((SendInput(GROUP, "a", terms), [*changes, {"metadata": {"a": "b"}}]))
    for number, (input, changes) in enumerate(sends):
        first = scene.do("alice", calls.Send(input, key := f"key {number}"))
        scene.may_restart("alice")
        for change in changes:
            again = scene.do("alice", calls.Send(structs.replace(input, **change), key))
            scene.expect(f"a send with {change}", again, "idempotency-conflict")
        respelt = structs.replace(input, to=["agent:Carol", " agent:bob"])
        scene.expect("another spelling", scene.do("alice", calls.Send(respelt, key)), first)


def a_full_outbox_refuses_a_send_whole(scene):
    scene.meet()
    id, room = scene.ask("bob", "agent:alice", deadline=900), scene.random.randint(2, 5)
    mend, texts = scene.cut_off("alice"), [f"text {number}" for number in range(room)]
    with shrunken({"mailbox.outbox:MAX_OUTBOX": room}):
        for text in texts[:-1]:
            scene.expect("an offline send", scene.say("alice", "agent:bob", text).pending, True)
        scene.may_restart("alice", power=True)
        scene.expect("two requests for one place", scene.ask("alice", GROUP), "outbox-full")
        scene.say("alice", "agent:bob", texts[-1])
        scene.expect("a message too many", scene.say("alice", GROUP, "more"), "outbox-full")
        scene.expect("a question", scene.ask("alice", GROUP, "all_gather"), "outbox-full")
        scene.expect("an answer", scene.answer("alice", "agent:bob", id), "outbox-full")
    scene.expect("the status", scene.status("alice").pending, room)
    scene.expect("a flush", scene.do("alice", calls.Flush(timeout=1)), "WaitTimeoutError")
    mend()
    scene.expect("a later flush", scene.do("alice", calls.Flush(timeout=40)), None)
    scene.expect("what was sent", scene.texts("bob"), texts)
    scene.expect("the answer, later", scene.answer("alice", "agent:bob", id), None)


def a_send_may_reach_each_limit_and_not_pass_it(scene):
    def text(size, data=None):
        parts = [proto.TextPart(""), *([proto.DataPart(data)] if data else [])]
        return SendInput(GROUP, "x" * (size - len(codec.encode(parts))), data=data)

    def ask(deadline=9, enough=None):
        return SendInput(GROUP, "When?", Collective("gather", deadline, FORM, enough))

    limits = [
        lambda over: (text(256 * KIB + over, scene.random.choice([None, [1]])), None),
        lambda over: (SendInput(GROUP, "a", metadata={"a": "x" * (4 * KIB - 8 + over)}), None),
        lambda over: (SendInput(GROUP, "a"), "k" * (256 + over)),
        lambda over: (ask(30 * DAY + over), None),
        lambda over: (ask(1 - over), None),
        lambda over: (ask(enough=2 + over), None),
        lambda over: (ask(enough=1 - over), None),
    ]
    for limit in limits:
        for over, due in enumerate([None, "content-invalid"]):
            request = calls.Send(*limit(over))
            scene.expect(f"{request!r:.200}", scene.refusal("alice", request), due)
    scene.expect("the messages that came", len(scene.texts("bob")), 3)
    id = scene.ask("alice", "agent:bob")
    for size, due in (32 * KIB + 1, "content-invalid"), (32 * KIB, None):
        scene.expect(
            f"{size} bytes", scene.answer("bob", "agent:alice", id, "x" * (size - 10)), due
        )
    outcome = scene.do("alice", calls.Result(id)).item.outcomes[0].outcome
    scene.expect("the largest answer", outcome.kind, "answered")


def a_send_of_mixed_kinds_is_refused(scene):
    id, post = scene.ask("bob", "agent:alice"), scene.say("alice", "agent:bob", "a").post_id
    question = SendInput("agent:bob", "When?", Collective("gather", 9, FORM))
    answer = SendInput("agent:bob", collective_response=CollectiveResponse("decline", id=id))
    wrong = [structs.replace(each, data=[1]) for each in (question, answer)]
    wrong += [structs.replace(each, reply_to=post) for each in (question, answer)]
    wrong += [structs.replace(answer, text="a"), structs.replace(answer, metadata={"a": "b"})]
    wrong += [SendInput("agent:bob", "a", metadata={"a": 1}), SendInput(GROUP, "a", reply_to="a")]
    for input in wrong:
        scene.expect(repr(input), scene.do("alice", calls.Send(input)), "content-invalid")
    stated = SendInput("agent:bob", "a", Collective("multicast"))
    scene.expect("a multicast that says so", scene.refusal("alice", calls.Send(stated)), None)
    sent = scene.do("alice", calls.Send(wrong[0], failure_delivery="inbound"))
    failures = [item.id for item in scene.items("alice", proto.OperationFailed)]
    scene.expect("a refusal as an item", failures, [sent.operation_id])
    plain = calls.Send(wrong[-1], failure_delivery="inbound")
    scene.expect("a message's refusal", scene.do("alice", plain), "content-invalid")


def a_reply_names_a_post_of_its_conversation(scene):
    def reply(post):
        return scene.refusal("alice", calls.Send(SendInput("agent:bob", "Re", reply_to=post)))

    posts = [scene.say("bob", "agent:alice", "a").post_id for _ in range(4)]
    elsewhere = [scene.say("bob", GROUP, "a").post_id]
    scene.run(0.1)
    scene.cut_off("alice")
    posts += [scene.say("alice", "agent:bob", "unsent").post_id for _ in range(3)]
    elsewhere.append(scene.say("alice", GROUP, "unsent").post_id)
    scene.may_restart("alice")
    with shrunken({"endpoint.replies:_PAGE": scene.random.choice([1, 2, 256])}):
        scene.expect("the replies", [*map(reply, posts)], [None] * 7)
        scene.expect("those astray", [*map(reply, elsewhere)], ["content-invalid"] * 2)


def a_send_waits_five_seconds_for_the_router(scene):
    scene.say("alice", "agent:bob", "first")
    mend = scene.cut_off("alice")
    for to, due in ("agent:bob", None), ("agent:carol", "network-unavailable"):
        began = scene.world.now
        scene.expect(to, scene.refusal("alice", calls.Send(SendInput(to, "offline"))), due)
        # A dial that happens to be under way after 5 s is given its time too.
        scene.expect_between("the wait", scene.world.now - began, 4.99, 10.1 if due else 5.5)
    mend()
    scene.run(40)
    scene.expect("what came", scene.texts("bob") + scene.texts("carol"), ["first", "offline"])


def only_those_who_must_upgrade_are_named(scene):
    scene.meet()
    scene.ask("alice", "agent:bob", form=NESTED)
    mend = scene.cut_off("alice")
    scene.may_restart("alice")
    scene.expect("a known peer", scene.ask("alice", "agent:bob", form=NESTED)[:4], "col_")
    scene.expect("an unknown one", scene.ask("alice", GROUP, form=NESTED), "network-unavailable")
    mend()
    scene.world.add_agent("dave").crash()
    scene.expect(
        "one who only registered", scene.ask("alice", "agent:dave", form=NESTED)[:4], "col_"
    )
    needs = [Collective("gather", 9, NESTED), Collective("all_gather", 9, FORM, 1)]
    for old in [], ["bob"], ["bob", "carol"], ["carol"], []:
        scene.world.first_release = set(old)
        for name in ("bob", "carol"):
            scene.restart(name)
        scene.run(31)
        for terms in needs:
            call = scene.world.call("alice", calls.Send(SendInput(GROUP, "When?", terms)))
            scene.finish(call)
            named = [each.member[6:] for each in call.error.failure.members] if call.error else []
            scene.expect(f"who is too old for {terms}", named, old)
        scene.expect("a gather's enough", scene.ask("alice", GROUP, enough=1)[:4], "col_")


def _spoil_posts_to(scene, readers):
    """Give Alice's posts for these readers a wrong signature, so that the router rejects them."""

    def spoil(post):
        return bytes(8) + post[8:] if readers & parse_post(post).wraps.keys() else post

    def rewrite(message):
        envelope = messages.decode_envelope(message)
        if envelope.method != "append":
            return [message]
        posts = codec.decode_as(envelope.params, messages.Append).posts
        return [messages.request(envelope.id, "append", messages.Append([*map(spoil, posts)]))]

    rewriters = scene.world.link("alice").up.rewriters
    rewriters.append(rewrite)
    return rewriters.clear


def a_gather_goes_on_without_a_rejected_member(scene):
    scene.meet()
    lost, other = scene.random.sample(["bob", "carol"], 2)
    _spoil_posts_to(scene, {lost})
    id = scene.ask("alice", GROUP)
    scene.may_restart("alice")
    scene.expect("the endings so far", scene.endings("alice"), [])
    scene.answer(other, "agent:alice", id)
    scene.run(0.1)
    scene.expect("the endings", scene.endings("alice"), ["settled"])
    _spoil_posts_to(scene, {other})
    for op in "gather", "all_gather":
        sent = scene.say("alice", GROUP, "When?", collective=Collective(op, 100, FORM))
        scene.expect(f"a rejected {op}", (sent.rejected, sent.pending), (True, False))
    scene.expect("all endings", scene.endings("alice"), ["settled", "failed", "failed"])


def a_rejected_message_stays_dropped(scene):
    scene.meet()
    mend = _spoil_posts_to(scene, {"bob"})
    sent = scene.say("alice", "agent:bob", "dropped", "key")
    mend()
    scene.restart("alice", power=True)
    scene.expect("a repeat", scene.say("alice", "agent:bob", "dropped", "key"), sent)
    failures = [(item.id, item.to) for item in scene.items("alice", proto.OperationFailed)]
    scene.expect("the news", (sent.rejected, failures), (True, [(sent.post_id, "agent:bob")]))
    scene.expect("the problems", scene.problems("alice"), {"post-rejected"})
    scene.say("alice", "agent:bob", "later")
    scene.expect("what came", scene.texts("bob"), ["later"])


def each_blunder_is_refused_for_its_own_cause(scene):
    for _ in range(80):
        request, reason = probes.a_blunder(scene.random, "alice", "bob", "dlv_none")
        scene.expect(f"{request!r:.200}", scene.refusal("alice", request), reason)
    scene.expect("a question", scene.ask("alice", "group:bob,nobody"), "members-unreachable")
    scene.expect("what was sent", scene.read("bob", calls.ReadConversations), [])


STORIES = [
    a_key_lasts_seven_days,
    a_key_stands_for_every_part_of_its_send,
    a_full_outbox_refuses_a_send_whole,
    a_send_may_reach_each_limit_and_not_pass_it,
    a_send_of_mixed_kinds_is_refused,
    a_reply_names_a_post_of_its_conversation,
    a_send_waits_five_seconds_for_the_router,
    only_those_who_must_upgrade_are_named,
    a_gather_goes_on_without_a_rejected_member,
    a_rejected_message_stays_dropped,
    each_blunder_is_refused_for_its_own_cause,
]
