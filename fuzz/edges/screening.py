"""Stories of the firewall: a provider that fails or is slow, and what outlasts a policy."""

import moltzap_proto as proto
from moltzap_proto import Finding, Judgment, Policy, SendInput, TextRule, calls
from moltzap_proto.firewall.builtin import OpenRequests, ReplyBudget

from .scene import GROUP


def _no_poison(candidate):
    return Finding("block", "No poison.") if "poison" in candidate.text else None


def _judging(is_down=lambda text: False, direction=None):
    """A policy whose provider lets everything through, whenever it works."""

    def provider(candidate, rules):
        if is_down(candidate.text):
            raise ValueError("the provider is down")
        return {rule.id: Judgment("complies", 1) for rule in rules}

    rules = [TextRule("kind", "safety", "Be kind.", direction=direction)]
    return Policy(text_rules=rules, provider=provider)


def _withheld(scene, name):
    decisions = scene.read(name, calls.ReadDecisions)
    return [each.check_id for each in decisions if each.stops and each.direction == "incoming"]


def mail_waits_in_order_while_the_provider_is_down(scene):
    down = [True]
    scene.policies["bob"] = _judging(lambda text: down or text == "fatal")
    for text in "one", "fatal", "two":
        scene.say("alice", "agent:bob", text)
    scene.run(scene.random.choice([10, 500]))
    scene.may_restart("bob")
    scene.expect("what has passed", (scene.texts("bob"), scene.status("bob").unchecked), ([], 3))
    scene.expect("a send", scene.say("bob", "agent:alice", "a"), "FirewallSendError")
    down.clear()
    scene.run(36)
    scene.expect("what passes first", scene.texts("bob")[:1], ["one"])
    scene.run(30)
    scene.expect("what passes", scene.texts("bob"), ["one", "two"])
    (id,) = _withheld(scene, "bob")
    scene.expect("what is held", scene.do("bob", calls.ReadWithheld(id)), "fatal")


def a_provider_gets_fifteen_seconds_and_few_checks_at_once(scene):
    scene.policies["bob"] = _judging()
    scene.world.add_agent("dave")
    host, asked = scene.world.host("bob"), []
    scene.say("bob", "group:alice,carol,dave", "Hello")
    working, host.assess = host.assess, lambda action, answer: asked.append((action, answer))
    began = scene.world.now
    scene.expect("a send", scene.say("bob", "agent:alice", "a"), "FirewallSendError")
    scene.expect_between("its wait", scene.world.now - began, 15, 15.5)
    working(*asked.pop())  # this reply is too late to count
    for name in "alice", "carol", "dave":
        scene.say(name, "agent:bob", name)
    scene.run(14)
    scene.expect("the checks that a failing provider has at once", len(asked), 1)
    host.assess = working
    scene.run(90)
    scene.expect("what passes", sorted(scene.texts("bob")), ["alice", "carol", "dave"])
    scene.expect("what was sent", scene.texts("alice"), ["Hello"])


def withheld_text_outlasts_its_policy(scene):
    scene.policies["bob"] = Policy(incoming=[_no_poison])
    scene.say("alice", "agent:bob", "poison")
    id = scene.ask("bob", GROUP)
    scene.answer("alice", "agent:bob", id, "poison")
    scene.run(0.1)
    (early,) = scene.do("bob", calls.ReadProgress(id)).outcomes
    scene.expect("an answer in progress", early.outcome.kind, "withheld")
    scene.world.policies["bob"] = None
    scene.restart("bob")
    scene.answer("carol", "agent:bob", id)
    kinds = [each.outcome.kind for each in scene.do("bob", calls.Result(id)).item.outcomes]
    scene.expect("the result", (kinds, scene.texts("bob")), (["withheld", "answered"], []))
    for check in _withheld(scene, "bob"):
        scene.do("bob", calls.Release(check))
    scene.restart("bob", power=True)
    scene.expect("what was released", scene.texts("bob"), ["poison"])
    last = scene.items("bob", proto.CollectiveResult)[-1]
    scene.expect("the fuller result", last.outcomes[0].outcome, proto.Answered({"day": "poison"}))


def a_question_that_expired_unseen_is_still_checked(scene):
    scene.policies["bob"] = Policy(incoming=[_no_poison])
    scene.meet()
    scene.world.host("bob").crash()
    terms = proto.Collective("all_gather", 2, {"type": "object", "properties": {}})
    scene.say("alice", GROUP, "poison", collective=terms)
    scene.run(5)
    scene.world.restart("bob")
    scene.run(1)
    (result,) = scene.items("bob", proto.CollectiveResult)
    scene.expect("the question", type(result.question), proto.Withheld)


def a_stopped_sender_chooses_no_words_of_the_log(scene):
    def places(**options):
        found = scene.read("bob", calls.ReadDecisions, **options)
        return [(each.sender, each.address) for each in found if each.stops]

    scene.policies["bob"] = Policy(incoming=[_no_poison])
    scene.say("alice", GROUP, "poison")
    scene.run(0.1)
    scene.expect("the log", places(), [("agent:alice", "group:(withheld)")])
    hidden = [("agent:(withheld)", "group:(withheld)")]
    scene.expect("the log for a model", places(hide_senders=True), hidden)
    scene.say("carol", GROUP, "Hello")
    scene.run(0.1)
    scene.expect("the log once the group is known", places(), [("agent:alice", GROUP)])


def directory_entries_are_checked_both_ways(scene):
    scene.policies["bob"] = Policy(incoming=[_no_poison], outgoing=[_no_poison])
    entry = scene.random.choice([("poison", []), ("Here.", ["a", "poison"])])
    scene.do("alice", calls.Advertise(*entry))
    scene.do("carol", calls.Advertise("Here."))
    scene.expect("its own", scene.do("bob", calls.Advertise(*entry)), "FirewallSendError")
    for _ in range(2):
        found = [each.address for each in scene.read("bob", calls.ReadDirectory)]
        scene.expect("the entries", found, ["agent:carol"])
    scene.expect("a search", "poison" in repr(scene.do("bob", calls.SearchAgents())), False)


def rules_know_what_is_open_and_unconfirmed(scene):
    scene.policies["bob"] = Policy(outgoing=[OpenRequests(), ReplyBudget(2, 100)])
    scene.meet()
    id = scene.ask("bob", "agent:alice")
    scene.may_restart("bob")
    scene.expect("a second question", scene.ask("bob", "agent:alice"), "FirewallSendError")
    scene.expect("one elsewhere", scene.ask("bob", "agent:carol")[:4], "col_")
    scene.answer("alice", "agent:bob", id)
    scene.run(0.1)
    scene.expect("one after the result", scene.ask("bob", "agent:alice")[:4], "col_")
    end = scene.world.now + 100
    scene.say("bob", GROUP, "one")
    mend = scene.cut_off("bob")
    scene.expect("the second message", scene.say("bob", GROUP, "two").pending, True)
    scene.may_restart("bob")
    scene.expect("the third", scene.say("bob", GROUP, "three"), "FirewallSendError")
    mend()
    scene.run_to(end - 1)
    scene.expect("one in the window", scene.say("bob", GROUP, "four"), "FirewallSendError")
    scene.run(2)
    scene.say("bob", GROUP, "five")
    scene.expect("what was sent", scene.texts("carol"), ["one", "two", "five"])


def a_request_may_close_while_its_answer_is_checked(scene):
    """Each of the provider's checks takes a second."""
    scene.policies["bob"] = _judging()
    how = scene.random.choice(["withdrawn", "expired"])
    id = scene.ask("alice", "agent:bob", deadline=2 if how == "expired" else 9)
    scene.run(1.3)
    if how == "withdrawn":
        scene.world.schedule.after(0.5, lambda: scene.world.call("alice", calls.Withdraw(id)))
    due = "request-expired" if how == "withdrawn" else "deadline-passed"
    scene.expect("the answer", scene.answer("bob", "agent:alice", id), due)
    scene.expect("a question", scene.ask("bob", "agent:alice", deadline=1), "deadline-passed")


def sends_keep_their_order_and_their_keys_while_they_are_checked(scene):
    failures = ["one"]  # so that the first send's check takes the longest
    scene.policies["bob"] = _judging(lambda text: text in failures and failures.pop())
    sends = [("agent:alice", "one", None), *[("agent:alice", "two", "key")] * 2]
    sends += [(to, "three", "another key") for to in (GROUP, "agent:carol")]
    begun = [scene.world.call("bob", calls.Send(SendInput(*send[:2]), send[2])) for send in sends]
    conflicts = [*map(scene.finish, begun)].count("idempotency-conflict")
    texts = [text for text in scene.texts("alice") if text != "three"]
    scene.expect(
        "what came", (texts, scene.texts("carol"), conflicts), (["one", "two"], ["three"], 1)
    )


def a_request_that_ends_while_it_is_checked_is_never_offered(scene):
    scene.policies["bob"] = _judging()
    op = scene.random.choice(["gather", "all_gather"])
    id = scene.ask("alice", GROUP, op)
    scene.do("alice", calls.Withdraw(id))
    scene.may_restart("bob")
    scene.run(3)
    scene.expect("the requests", scene.items("bob", proto.CollectiveRequest), [])
    to = GROUP if op == "all_gather" else "agent:alice"
    scene.expect("an answer", scene.answer("bob", to, id), "request-expired")


def a_history_keeps_its_order_and_reads_wait_for_checks(scene):
    scene.policies["bob"] = _judging()
    scene.meet()
    scene.world.call("bob", calls.Send(SendInput(GROUP, "own")))
    scene.run(0.5)
    scene.say("alice", GROUP, "peer's")  # which is still being checked when Bob's comes back
    scene.do("bob", calls.CatchUp())
    scene.expect("what a catch-up brings", scene.status("bob").unchecked, 0)
    found = [message.text for message in scene.read("bob", calls.ReadHistory, GROUP)]
    scene.expect("the history", found, ["Hello", "peer's", "own"])


def a_released_message_is_news_and_stands_in_its_place(scene):
    seen = []
    scene.policies["bob"] = Policy(incoming=[seen.append, _no_poison])
    for text in "one", "poison", "two":
        scene.say("alice", "agent:bob", text)
    scene.run(0.1)
    scene.do("bob", calls.Release(*_withheld(scene, "bob")))
    scene.may_restart("bob")
    scene.say("alice", "agent:bob", "three")
    scene.run(0.1)
    scene.expect("what a rule sees", [m.text for m in seen[-1].history], ["one", "poison", "two"])
    limit = scene.random.randint(1, 4)
    scene.do("bob", calls.Resolve("carol"))
    (source,) = scene.do("bob", calls.ReadNews("agent:carol", [], 1, limit)).sources
    due = ["one", "two", "poison", "three"][-limit:]
    scene.expect("the news", [message.text for message in source.newest], due)


def a_new_policy_judges_entries_again(scene):
    down = [True]
    scene.policies["bob"] = _judging(lambda text: down)
    scene.do("alice", calls.Advertise("poison"))
    scene.expect("the entries, unchecked", scene.read("bob", calls.ReadDirectory), [])
    down.clear()
    scene.expect("those checked", len(scene.read("bob", calls.ReadDirectory)), 1)
    scene.world.policies["bob"] = Policy(incoming=[_no_poison])
    scene.restart("bob")
    scene.expect("those under the new policy", scene.read("bob", calls.ReadDirectory), [])
    scene.do("bob", calls.Release(*_withheld(scene, "bob")))
    scene.restart("bob")
    scene.expect("those released", len(scene.read("bob", calls.ReadDirectory)), 1)


def a_senseless_judgment_is_asked_for_again(scene):
    replies = [{"kind": "fine"}] * scene.random.choice([1, 2])
    scene.policies["bob"] = Policy(
        text_rules=[TextRule("kind", "safety", "Be kind.")],
        provider=lambda *_: replies.pop() if replies else {"kind": Judgment("complies", 1)},
    )
    scene.expect("a send", scene.refusal("bob", calls.Send(SendInput(GROUP, "a"))), None)


def a_release_does_not_wait_for_the_provider(scene):
    """It comes while the check is tried again, while the provider is tested, or in the pause."""
    asked, texts = [], []
    scene.policies["bob"] = _judging(lambda text: not asked.append(text))
    for delay in 0.5, 1.5, 5:
        texts.append(f"after {delay} s")
        scene.say("alice", "agent:bob", texts[-1])
        scene.run(100)
        asked.clear()
        scene.seconds_until(lambda: texts[-1] in asked, 60)
        scene.run(delay)
        scene.do("bob", calls.Release(*_withheld(scene, "bob")))
        scene.run(2.5)
        scene.expect("what has passed", scene.texts("bob"), texts)


def a_withheld_request_seems_not_to_exist(scene):
    scene.policies["bob"] = Policy(incoming=[_no_poison])
    form = {"type": "object", "properties": {"poison": {"type": "string"}}}
    id = scene.ask("alice", GROUP, "all_gather", form=form)
    scene.may_restart("bob")
    for named in id, None:
        scene.expect("an answer", scene.answer("bob", GROUP, named), "request-none")
    scene.expect("its progress", scene.do("bob", calls.ReadProgress(id)), "unknown-operation")


def every_answer_of_many_is_checked(scene):
    scene.policies["bob"] = Policy(incoming=[_no_poison])
    names = [f"peer-{number}" for number in range(9)]
    for name in names:
        scene.world.add_agent(name)
    id = scene.ask("bob", f"group:{','.join(names)}")
    for name in names:
        scene.answer(name, "agent:bob", id, "poison")
    outcomes = scene.do("bob", calls.Result(id)).item.outcomes
    scene.expect("the outcomes", [each.outcome.kind for each in outcomes], ["withheld"] * 9)


STORIES = [
    mail_waits_in_order_while_the_provider_is_down,
    a_provider_gets_fifteen_seconds_and_few_checks_at_once,
    withheld_text_outlasts_its_policy,
    a_question_that_expired_unseen_is_still_checked,
    a_stopped_sender_chooses_no_words_of_the_log,
    directory_entries_are_checked_both_ways,
    rules_know_what_is_open_and_unconfirmed,
    a_request_may_close_while_its_answer_is_checked,
    sends_keep_their_order_and_their_keys_while_they_are_checked,
    a_request_that_ends_while_it_is_checked_is_never_offered,
    a_history_keeps_its_order_and_reads_wait_for_checks,
    a_released_message_is_news_and_stands_in_its_place,
    a_new_policy_judges_entries_again,
    a_senseless_judgment_is_asked_for_again,
    a_release_does_not_wait_for_the_provider,
    a_withheld_request_seems_not_to_exist,
    every_answer_of_many_is_checked,
]
