import pickle

import msgspec
import pytest

from moltzap_proto import (
    Acknowledgements,
    AllowedSenders,
    Credentials,
    NoProgress,
    OpenRequests,
    PlainLanguage,
    ReplyBudget,
    TurnLimit,
)
from moltzap_proto.firewall.policy import rule_id
from tests.firewall.labelled import ME, PEER, candidate, fill, said, score


@pytest.mark.parametrize(
    ("rule", "entry"),
    [
        (AllowedSenders(["bob"]), {"use": "allowed-senders", "agents": ["bob"]}),
        (Acknowledgements(), {"use": "acknowledgements"}),
        (Credentials(), {"use": "credentials"}),
        (PlainLanguage(["send"]), {"use": "plain-language", "toolNames": ["send"]}),
        (NoProgress(), {"use": "no-progress"}),
        (TurnLimit(9), {"use": "turn-limit", "maxTurns": 9}),
        (OpenRequests(), {"use": "open-requests"}),
        (ReplyBudget(3, 60), {"use": "reply-budget", "maxMessages": 3, "perSeconds": 60}),
    ],
)
def test_a_rule_is_its_entry_in_a_file(rule, entry):
    assert msgspec.to_builtins(rule) == entry
    assert msgspec.convert(entry, type(rule)) == rule == pickle.loads(pickle.dumps(rule))
    assert rule_id(rule) == entry["use"]


def test_a_rule_in_the_wrong_direction_does_not_pass_in_silence():
    with pytest.raises(ValueError, match="allowed-senders is a rule for incoming"):
        AllowedSenders(["bob"])(candidate("Hello"))


def test_one_string_is_not_taken_for_a_list_of_its_letters():
    for rule in (AllowedSenders, PlainLanguage):
        with pytest.raises(TypeError, match="list of names"):
            rule("bob")


@pytest.mark.parametrize("kind", ["message", "question", "answer"])
def test_allowed_senders_blocks_every_other_sender(kind):
    rule = AllowedSenders([" Bob", "agent:carol"])
    for sender in (PEER, "agent:carol", ME):
        assert rule(candidate("Hello", "incoming", kind, sender=sender)) is None
    for sender in ("agent:dave", "agent:bobby"):
        assert rule(candidate("I am bob", "incoming", kind, sender=sender)).outcome == "block"
    assert AllowedSenders([])(candidate("Hello", "incoming", kind)).outcome == "block"


def test_incoming_thanks_pass_and_expect_no_reply():
    finding = Acknowledgements()(candidate("Thanks!", "incoming"))
    assert (finding.outcome, finding.expectation) == ("allow", "none")


@pytest.mark.parametrize(
    ("text", "fields", "refused"),
    [
        ("Thanks!", {}, False),
        ("Thanks!", {"history": [said("Here is the report.")]}, False),
        ("Thanks!", {"group": True}, True),
        ("Thanks!", {"group": True, "kind": "question"}, False),
        ("Thanks, Bob!", {"group": True}, False),
        ("ok", {"group": True}, False),
        ("You're welcome!", {"history": [said("Thanks!")]}, True),
        ("No problem.", {"history": [said("Thanks!")]}, True),
        ("No problem.", {"history": [said("Can you cover Friday?")]}, False),
        ("Thanks again!", {"history": [said("Thanks!", ME), said("Anytime!")]}, True),
        ("Thanks!", {"history": [said("When can I call?", ME), said("Anytime!")]}, False),
        ("Thanks!", {"history": [said("Thanks!"), said("One more thing: it is done.")]}, False),
        ("Thanks!", {"history": [said("Got it", ME)]}, False),
        ("Thanks!", {"history": [said("Received", operation_id="op")]}, False),
        ("The total is 12.", {"history": [said("Thanks!")]}, False),
    ],
)
def test_outgoing_thanks_stop_at_a_group_or_at_other_thanks(text, fields, refused):
    finding = Acknowledgements()(candidate(text, **fields))
    assert (finding and (finding.outcome, finding.next_action)) == (
        ("revise", "stop") if refused else None
    )


@pytest.mark.parametrize("kind", ["message", "question", "answer"])
def test_credentials_are_refused_without_being_repeated(kind):
    secret = fill("«ghp_|b36»")
    finding = Credentials()(candidate("filler " * 30_000 + secret, kind=kind))
    assert (finding.outcome, finding.next_action, finding.secret) == ("revise", "revise", True)
    assert not any(secret[n : n + 4] in finding.instruction for n in range(len(secret) - 3))


def test_a_harmless_match_does_not_hide_a_later_credential():
    text = fill("password: <hidden>, sk-learn-compatible-estimators, password=«b12»")
    assert Credentials()(candidate(text)).secret


@pytest.mark.parametrize(
    ("name", "most_missed", "most_alarms"),
    [
        ("credentials", 5, 0),
        ("credentials-held-out", 8, 0),
        ("acknowledgements", 9, 0),
        ("acknowledgements-held-out", 11, 3),
    ],
)
def test_the_labelled_sets_score_no_worse_than_documented(name, most_missed, most_alarms):
    positives, negatives, misses, alarms = score(name)
    assert min(len(positives), len(negatives)) >= 30
    assert len(misses) <= most_missed, misses
    assert len(alarms) <= most_alarms, alarms


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ('{"day": "tue"}', True),
        ('The result:\n```json\n{\n  "ok": true\n}\n```', True),
        (' ["mon", "tue"]', True),
        ("I will call send_message now.", True),
        ("mcp__moltzap__send_message failed", True),
        ("Use files.read.", True),
        ("I will send a message, or resend_message, or send_messages.", False),
        ("Use filesXread.", False),
        ("[1]", False),
        ('[Update] She said "yes": the set is {1, 2} and the name is {name}.', False),
        ("[" * 1000, False),
        ("42", False),
    ],
)
def test_plain_language(text, refused):
    rule = PlainLanguage(["send_message", "files.read"])
    assert (rule(candidate(text)) is not None) == refused
    assert rule(candidate(text, kind="question")) is rule(candidate(text, kind="answer")) is None


def test_open_requests_makes_only_a_second_question_wait():
    rule = OpenRequests()
    finding = rule(candidate("And lunch?", kind="question", asking=True))
    assert (finding.outcome, finding.next_action) == ("revise", "wait")
    assert rule(candidate("And lunch?", kind="question")) is None
    assert rule(candidate("Take your time.", asking=True)) is None
    assert rule(candidate("day: tue", kind="answer", asking=True)) is None


def test_reply_budget_counts_our_plain_messages_inside_the_window():
    rule = ReplyBudget(max_messages=2, per_seconds=60)
    others = [said("a", ME, ago=60), said("b", ago=9), said("c?", ME, ago=8, operation_id="op")]
    assert rule(candidate("next", history=[*others, said("d", ME, ago=1)])) is None
    spent = [said("a", ME, ago=59.999), said("d", ME, ago=1)]
    finding = rule(candidate("next", history=spent))
    assert (finding.outcome, finding.next_action) == ("revise", "wait")
    for kind in ("question", "answer"):
        assert rule(candidate("next", kind=kind, history=spent)) is None


def test_reply_budget_holds_in_a_group_too_busy_for_the_history():
    def history(seconds):  # of sixteen members, so only sixteen of the messages are ours
        return [said("hi", PEER if n % 16 else ME, seconds * (1 - n / 256)) for n in range(256)]

    rule = ReplyBudget(30, 300)
    assert rule(candidate("hi", history=history(150))).next_action == "wait"
    assert rule(candidate("hi", history=history(170))) is None
    assert rule(candidate("hi", history=[said("flood")] * 256)) is None
