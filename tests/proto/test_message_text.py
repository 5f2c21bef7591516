import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moltzap_proto.errors import MessageTextError
from moltzap_proto.limits import MAX_CONTENT, MAX_DEADLINE
from moltzap_proto.text.parsing import parse_message_text
from moltzap_proto.values import Collective, CollectiveResponse, SendInput

TO = "group:bob,carol"
FORM = {"type": "object", "properties": {"slot": {"type": "string"}}, "required": ["slot"]}
ANSWER = '{"action": "accept", "content": {"slot": "```"}}'


def question(op="gather", **changes):
    return json.dumps({op: "When?", "deadline": 60, "requestedSchema": FORM} | changes)


def refusal(text):
    with pytest.raises(MessageTextError) as caught:
        parse_message_text(TO, text)
    return caught.value


@pytest.mark.parametrize("op", ["gather", "all_gather"])
@pytest.mark.parametrize("deadline", [60, 60.0, "60"])
def test_a_question(op, deadline):
    send = parse_message_text(TO, question(op, deadline=deadline))
    assert send == SendInput(TO, "When?", Collective(op, 60, FORM))
    assert type(send.collective.deadline) is int


@pytest.mark.parametrize(
    "stated",
    [
        {"action": "decline"},
        {"action": "decline", "id": "col_1"},
        {"action": "accept", "content": {}},
        {"id": "col_1", "content": {"a": ["x"], "b": None, "c": "3"}, "action": "accept"},
    ],
)
def test_an_answer(stated):
    expected = SendInput(TO, collective_response=CollectiveResponse(**stated))
    assert parse_message_text(TO, json.dumps(stated)) == expected


@pytest.mark.parametrize(
    "wrapping",
    [
        " \n%s\t\n",
        "\ufeff%s",
        "```\n%s\n```",
        "\n```json\r\n%s\r\n```\n",
        "```JSON\n%s```",
        "```json %s ```",
        "````%s````",
        "~~~json\n%s\n~~~",
    ],
)
def test_space_and_one_fence_are_allowed(wrapping):
    send = parse_message_text(TO, wrapping % ANSWER)
    assert send.collective_response == CollectiveResponse("accept", {"slot": "```"})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "  hello \n",
        f"You could write {ANSWER}",
        f"Like this:\n```json\n{ANSWER}\n```",
        f"[{ANSWER}]",
        '"action"',
        '{"log": {"action": "accept"}}',
        '```json\n{"log": {"action": "accept"}}',
        '{"kind": "action", "broken": ',
        '{"transaction": 1,}',
        "{name}, please take action: we gather at noon",
        "```python\nprint({'action': 1})\n```",
    ],
)
def test_other_text_is_a_multicast_of_exactly_that_text(text):
    assert parse_message_text(TO, text) == SendInput(to=TO, text=text)


@pytest.mark.parametrize(
    ("text", "operation"),
    [
        ("{'action': 'decline'}", "answer"),
        ("{“action”: “decline”}", "answer"),
        ('{action: "decline"}', "answer"),
        ('{"action" "decline"}', "answer"),
        ('{"action": "decline",}', "answer"),
        ('{"id": "a" "action": "decline"}', "answer"),
        (r"{\"action\": \"decline\"}", "answer"),
        ('{"action": "decline", "action": "decline"}', "answer"),
        ('{"action": "accept", "content": {"a": NaN}}', "answer"),
        (r'{"action": "accept", "content": {"a": "\ud800"}}', "answer"),
        ('{"action": "accept", "content": ' + "[" * 40, "answer"),
        ('{"content": {"slot": "a"}, "action"', "answer"),
        (f"{ANSWER} Thanks!", "answer"),
        (f"```json\n{ANSWER}", "answer"),
        (f"```json\n{ANSWER}\n```\nThanks!", "answer"),
        (question()[:-1], "gather"),
        (question("all_gather").replace('"', "'"), "all_gather"),
        ("hello \ud800", "message"),
    ],
)
def test_broken_operations_are_never_chat(text, operation):
    assert refusal(text).operation == operation


def test_an_answer_cut_off_anywhere_after_its_key_is_never_chat():
    for end in range(len('{"action'), len(ANSWER)):
        assert refusal(ANSWER[:end]).operation == "answer"


@pytest.mark.parametrize("deadline", [1.5, True, None, "soon", "1.5", 0, MAX_DEADLINE + 1, [60]])
def test_wrong_deadlines(deadline):
    assert refusal(question(deadline=deadline)).detail.startswith("deadline: must be whole seconds")


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ('{"gather": " "}', ["deadline", "requestedSchema", "gather"]),
        (question(all_gather="When?"), ["all_gather"]),
        (question(action="decline", id="a"), ["action", "id"]),
        (question(requestedSchema=None), ["requestedSchema"]),
        (
            question(deadline=0, requestedSchema={"properties": {"a": {"type": 1}}}),
            ["deadline", "requestedSchema.properties.a.type", "requestedSchema.type"],
        ),
        ('{"action": "accept"}', ["content"]),
        ('{"action": "accept", "content": "mon"}', ["content"]),
        ('{"action": "decline", "content": {}}', ["content"]),
        ('{"action": ["cancel"], "id": 1}', ["action", "id"]),
    ],
)
def test_the_detail_names_every_failing_path(text, paths):
    clauses = refusal(text).detail.split("; ")
    assert [path for clause in clauses for path in clause.split(": ")[0].split(", ")] == paths


def test_the_message_says_send_or_reply():
    assert str(refusal(question(deadline=0))).startswith("send failed: invalid gather: deadline")
    assert str(refusal('{"action": "accept"}')) == "reply failed: invalid answer: content: missing"


@pytest.mark.parametrize("start", ["", "{", "```", "{,", '{"a":"'])
@pytest.mark.parametrize("unit", [" ", "`", "{", "a", ", ", '"', "\\", '1 "action" ', "1"])
def test_long_awkward_text_does_not_stall(start, unit):
    text = start + unit * (MAX_CONTENT // len(unit)) + "!"
    assert parse_message_text(TO, text).text == text


PIECES = [*'{}[],:"\\ \n1', "```", '"action"', '"gather"', '"decline"', '"content"', "\ud800"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_is_sent_as_it_is_or_as_an_answer_or_refused(rest):
    text = "{" + rest
    try:
        send = parse_message_text(TO, text)
    except MessageTextError as error:
        assert str(error).splitlines() == [str(error)]
    else:
        assert send.text == text or send.collective_response
