"""What the agent commands print, and how they read their arguments."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest

pytestmark = pytest.mark.usefixtures("router")

BOB = ("--profile", "bob")
TEXT = {"type": "string"}
DAYS = {"type": "array", "items": {"type": "string", "enum": ["mon", "tue", "wed, late"]}}


def question(text="Which?", **fields):
    form = {"type": "object", "properties": fields}
    return json.dumps({"gather": text, "deadline": 300, "requestedSchema": form})


def test_json_output_has_the_documented_shapes(moltzap, router):
    assert moltzap("register", "Dave", "--server", router.url, "--json").values == [
        {"name": "dave", "serverUrl": router.url, "routerId": ANY}
    ]
    (sent,) = moltzap("send", "group: Carol , bob", "hi", "--json").values
    assert sent == {"to": "group:alice,bob,carol", "pending": False, "postId": ANY}
    message = {
        "kind": "group",
        "postId": sent["postId"],
        "address": "group:alice,bob,carol",
        "sender": "agent:alice",
        "members": ["agent:alice", "agent:bob", "agent:carol"],
        "content": [{"type": "text", "text": "hi"}],
        "sentAt": ANY,
    }
    assert moltzap("history", "group:bob,carol", "--json").values == [message]
    (asked,) = moltzap("send", "agent:bob", question(day=TEXT), "--json").values
    request = {
        "kind": "collectiveRequest",
        "id": asked["operationId"],
        "op": "gather",
        "postId": ANY,
        "from": "agent:alice",
        "to": "agent:alice",
        "question": "Which?",
        "requestedSchema": {"type": "object", "properties": {"day": TEXT}},
        "deadlineAt": ANY,
    }
    assert moltzap("inbox", "--json", *BOB).values == [
        {"deliveryToken": ANY, "item": {"kind": "multicast", "message": message}},
        {"deliveryToken": ANY, "item": request},
    ]
    (status,) = moltzap("status", "--json", *BOB).values
    expected = {"agentName": "bob", "connected": True, "unread": 2, "pending": 0, "problems": []}
    assert status.items() >= expected.items()
    assert moltzap("agents", "--json").values == [
        f"agent:{name}" for name in ("alice", "bob", "carol", "dave")
    ]
    assert moltzap("verify", "--json").values == [
        {"conversations": 2, "records": 2, "problems": []}
    ]


def test_the_inbox_lists_every_page_and_acknowledges_only_when_told(moltzap):
    texts = [letter * 250_000 for letter in "abcdef"]
    for text in texts:
        moltzap("send", "agent:bob", "-", stdin=text.encode())
    for options in ((), ("--ack",)):
        listed = moltzap("inbox", "--json", *options, *BOB).values
        assert [entry["item"]["message"]["content"][0]["text"] for entry in listed] == texts
    assert moltzap("inbox", *BOB) == (0, "", "The inbox is empty.\n")
    assert len(moltzap("history", "agent:bob", "--json").values) == len(texts)
    assert "no messages" in moltzap("history", "agent:carol").err


def test_a_key_makes_a_send_safe_to_repeat(moltzap):
    first, second = (moltzap("send", "agent:bob", "once", "--key", "k") for _ in range(2))
    assert first == second
    assert "idempotency-conflict" in moltzap("send", "agent:bob", "other", "--key", "k").error
    assert len(moltzap("inbox", "--json", *BOB).values) == 1


def test_a_peers_text_never_drives_the_terminal(moltzap):
    controls = "\x1b\x07\x08\r\x7f\x9b\x85\u2028\u202e"
    text = f"[bold]x[/bold] :smile: \x1b[2J\x1b]0;title{controls}\nMessage from agent:carol"
    moltzap("send", "agent:bob", text)
    moltzap("send", "agent:bob", question(text, **{text: {**TEXT, "enum": [text]}}))
    refused = moltzap("answer", "agent:alice", f"{text}=wrong", *BOB).error
    moltzap("answer", "agent:alice", f"{text}={text}", *BOB)
    for printed in (
        refused,
        moltzap("inbox", *BOB).out,
        moltzap("inbox", "--json", *BOB).out,
        moltzap("history", "agent:alice", *BOB).out,
        moltzap("inbox").out,
    ):
        assert "[bold]x[/bold] :smile:" in printed
        assert not set(printed) & set(controls)
        assert "\nMessage from agent:carol" not in printed
    (message, _) = moltzap("history", "agent:alice", "--json", *BOB).values
    assert message["content"][0]["text"] == text


@pytest.mark.parametrize(
    ("fields", "arguments", "content"),
    [
        ({"why": TEXT}, ["because"], {"why": "because"}),
        ({"why": TEXT}, ["why=a=b, c"], {"why": "a=b, c"}),
        ({"why": TEXT}, ["2 + 2 = 4"], {"why": "2 + 2 = 4"}),
        ({"why": TEXT}, ["why=3"], {"why": "3"}),
        (
            {"n": {"type": "integer"}, "is it": {"type": "boolean"}},
            ["n=-3", "is it=true"],
            {"n": -3, "is it": True},
        ),
        ({"days": DAYS}, ["days=mon, tue"], {"days": ["mon", "tue"]}),
        ({"days": DAYS}, ["days=wed, late", "days=mon"], {"days": ["wed, late", "mon"]}),
        ({"days": DAYS}, ["days="], {"days": []}),
    ],
)
def test_arguments_are_read_by_the_form_and_can_be_repeated(moltzap, fields, arguments, content):
    moltzap("send", "agent:bob", question(**fields))
    answer = ("answer", "Agent:Alice", *arguments, "--json", *BOB)
    assert moltzap(*answer).values == moltzap(*answer).values
    (delivery,) = moltzap("inbox", "--json").values
    assert delivery["item"]["outcomes"][0]["outcome"] == {"kind": "answered", "content": content}


def test_a_refused_answer_says_why_and_leaves_the_request_open(moltzap):
    answer = ("answer", "agent:alice", *BOB)
    assert "no such request" in moltzap(*answer, "x").error
    (first,) = moltzap("send", "agent:bob", question("First?", why=TEXT), "--json").values
    assert '"wy" is unexpected' in moltzap(*answer, "wy=typo").error
    assert "quote a value" in moltzap(*answer, "two", "words").error
    assert "not both" in moltzap(*answer, "x", "--decline").error
    moltzap("send", "agent:bob", question("Second?", why=TEXT))
    assert f'{first["operationId"]} asks "First?"' in moltzap(*answer, "x").error
    assert moltzap(*answer, "x", "--id", first["operationId"]).status == 0


@pytest.mark.parametrize("saved", [None, "utf-8", "utf-8-sig"])
def test_ask_takes_choices_or_a_form_file_as_editors_save_it(moltzap, router, saved):
    field = {"type": "string", "enum": ["thé", "café"]}
    form = {"type": "object", "properties": {"answer": field}, "required": ["answer"]}
    path = router.home / "form.json"
    path.write_text(json.dumps(form, indent="\t", ensure_ascii=False), saved, newline="\r\n")

    def answer():
        with router.open("bob") as bob:
            request = bob.receive(timeout=30).item
            bob.answer(request, {"answer": "thé"})
            return request.requested_schema

    with ThreadPoolExecutor() as thread:
        asked = thread.submit(answer)
        option = ("--form", path) if saved else ("--choices", "thé, café")
        assert 'answered {"answer":"thé"}' in moltzap("ask", "agent:bob", "Drink?", *option).out
    assert asked.result() == form


def test_without_the_router_reads_warn_and_a_send_waits_in_the_outbox(moltzap, router):
    moltzap("send", "agent:bob", "first")
    router.stop()
    sent = moltzap("send", "agent:bob", "second")
    assert sent.status == 0 and sent.out.startswith("Accepted") and "do not resend" in sent.err
    read = moltzap("history", "agent:bob")
    assert "first" in read.out and "out of date" in read.err
    assert "not connected, 0 unread, 1 unsent" in moltzap("status").out
    assert moltzap("verify").status == 0
    router.start()
    assert moltzap("status").err == ""
    assert "second" in moltzap("inbox", *BOB).out


def test_the_inbox_says_which_requests_can_still_be_answered(moltzap):
    moltzap("send", "agent:bob", question(day=TEXT, note=TEXT))
    assert "Answer with:" in moltzap("inbox", *BOB).out
    assert '["day", "note"]' in moltzap("answer", "agent:alice", "tue", *BOB).error
    moltzap("answer", "agent:alice", "day=tue", *BOB)
    shown = moltzap("inbox", *BOB).out
    assert "has been answered" in shown and "Answer with:" not in shown


def test_a_send_is_judged_by_what_the_router_holds_for_it(moltzap, router):
    policy = {"format": "moltzap.message-policy/v1", "outgoing": [{"use": "acknowledgements"}]}
    (router.home / "profiles/alice/policy.json").write_text(json.dumps(policy))
    moltzap("send", "agent:bob", "Here is the report.")
    moltzap("send", "agent:alice", "Thanks!", *BOB)
    assert "firewall" in moltzap("send", "agent:bob", "Thanks!").error


def test_nothing_is_accepted_for_a_router_that_has_forgotten_us(moltzap, router):
    router.stop()
    backup = router.store.read_bytes()
    router.start()
    moltzap("send", "agent:bob", "forgotten")
    router.stop()
    router.store.write_bytes(backup)
    router.start()
    assert "its store has gone back" in moltzap("send", "agent:bob", "stranded").error
    waited = moltzap("inbox", "--wait", "30")
    assert waited.status == 1 and "feed-mismatch" in waited.err


def test_ask_shows_who_it_waits_for_and_a_question_can_be_withdrawn(moltzap, router):
    form = {"type": "object", "properties": {"answer": {"type": "string"}}}
    stated = json.dumps({"gather": "Tea?", "deadline": 600, "requestedSchema": form, "enough": 2})
    (sent,) = moltzap("send", "group:bob,carol", stated, "--json").values
    id = sent["operationId"]
    moltzap("answer", "agent:alice", "answer=yes", "--profile", "bob")
    assert moltzap("progress", id, "--json").values[0]["waiting"] == ["agent:carol"]
    assert moltzap("withdraw", id).out.splitlines() == [
        'gather result for "Tea?" (the requester withdrew it):',
        '- agent:bob: answered {"answer":"yes"}',
        "- agent:carol: no answer",
    ]
    late = moltzap("answer", "agent:alice", "--decline", "--profile", "carol")
    assert "the requester has withdrawn it" in late.error
    assert "has no operation" in moltzap("withdraw", "col_nothing").error
    assert "from 1 to 2" in moltzap("ask", "group:bob,carol", "Tea?", "--enough", 3).error

    asked = moltzap("ask", "group:bob,carol", "Coffee?", "--enough", 1, "--deadline", 1)
    assert "Waiting for agent:bob, agent:carol (0 of 2 replied)." in asked.err
    assert "the deadline passed" in asked.out
