"""An answer in a wrapping that is not understood is refused, and never goes out as chat."""

import pytest
from msgspec import structs

from moltzap_proto import Collective, MessageTextError, SendInput, TextPart, calls, parse_form
from moltzap_proto.presentation.app_rules import AppRules
from moltzap_proto.text.leaks import refuse_answers
from tests.conformance.support import FORM, response
from tests.daemon.test_tools import Tools, text

ANSWER = '{"action":"accept","content":{"day":"tue"}}'
GROUP = "group:alice,bob,carol"


def form(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


CITY = form(city={"type": "string"}, start_date={"type": "string"})
QUOTE = form(lines={"type": "array", "items": form(price={"type": "number"})})
BID = form(bid={"type": "number"})
SLOT = form(day=FORM["properties"]["day"], hour={"type": "integer"})
DAYS = form(days={"type": "array", "items": FORM["properties"]["day"]})
TITLED = form(d={"type": "string", "title": "Town", "oneOf": [{"const": "a", "title": "St. Ives"}]})


def is_refused(said, schema):
    try:
        refuse_answers([TextPart(said)], [("col_1", parse_form(schema).schema, False)])
    except MessageTextError:
        return True
    return False


@pytest.mark.parametrize(
    ("said", "schema"),
    [
        (f"<think>Monday is the clinic.</think>\n{ANSWER}", FORM),
        (f"Here it is:\n```json\n{ANSWER}\n```", FORM),
        ("[{'action': 'decline'}]", FORM),
        ('{"day":"tue"}', FORM),
        ('Sure: {"day": "tu', FORM),
        ("I say {day: wed}", FORM),
        ("{\u201cday\u201d: \u201ctue\u201d}", FORM),
        (r'{"name":"answer","arguments":"{\"\u0064ay\": \"tue\"}"}', FORM),
        ("- **Day**: Tue", FORM),
        ("<day>tue</day>", FORM),
        ('<parameter name="day">tue</parameter>', FORM),
        ("answer(day=tue)", FORM),
        ("I think the day is tue. Bye", FORM),
        ("<think>not mon</think> tue.", FORM),
        ('{\n "day"\n :\n "tue"}', FORM),
        ('{"day" "tue"}', FORM),
        ("{&quot;day&quot;:&quot;tue&quot;}", FORM),
        ("day - tue", FORM),
        ("Day (required): Tuesday, because Monday is the clinic", FORM),
        ("| day |\n|---|\n| tue |", FORM),
        ("Sure!\n```text\ntue\n```", FORM),
        ("[THINK]not mon[/THINK]\\boxed{tue}", FORM),
        ("**Answer:** tue", FORM),
        ('{"choice":"tue"}', FORM),
        ("I pick tue.", FORM),
        ('["tue", 14]', SLOT),
        ('["mon", "tue"]', DAYS),
        ("Town: St. Ives", TITLED),
        ("$1,200", BID),
        ("I bid 40", BID),
        ("Bid: USD 40 and no more", BID),
        ('<answer city="Paris" start_date="May"/>', CITY),
        ("Mine has city: Paris and start_date: May", CITY),
        ('{"reasoning":"It is near.","city":"Par', CITY),
        ("City: Paris\nStart date: soon", CITY),
        ('Mine is {"city": "Paris"}', CITY),
        ('[{"price": 9.5}]', QUOTE),
        ("lines:\n  - price: 9.5", QUOTE),
        ('{"ann": 3}', {"type": "object", "additionalProperties": {"type": "integer"}}),
    ],
)
def test_a_wrapped_answer_is_noticed(said, schema):
    assert is_refused(said, schema)


@pytest.mark.parametrize(
    ("said", "schema"),
    [
        ("Which day do you mean? Is tue a holiday?", FORM),
        ("Good day: I will answer soon.", FORM),
        ("Next action: accept the invoice", FORM),
        ('The log says {"status": "ok", "action": "restart"}', FORM),
        ("The city is lovely. About the city: which one?", CITY),
        ('{"city": "Oslo", "zip": "0150", "street": "Storgata"}', CITY),
        ("The options are\n- mon\n- tue\nWhy not wed?", FORM),
        ("So the day is tue?", FORM),
        ("I have tue off, but give me a moment", FORM),
        ("5 minutes", BID),
        ("+1", BID),
        ('{"value": 3, "unit": "kg"}', BID),
        ("| a | b |\n|---|---|\n| 1 | 2 |", BID),
        ("The minimum bid is 10?", BID),
        ("Ok: no problem", form(ok={"type": "boolean"})),
        pytest.param("1." * 100_000 + " x y", BID, id="a long run of digits"),
        ("The price is a worry. I need 3 more lines", QUOTE),
    ],
)
def test_ordinary_chat_is_not(said, schema):
    assert not is_refused(said, schema)


def asked_by_bob(board):
    bob, carol = board.endpoint("bob"), board.endpoint("carol")
    bob.call(calls.Send(SendInput(GROUP, "Day?", Collective("all_gather", 600, FORM))))
    board.run(1)
    return carol


def chat_seen_by(carol):
    carol.call(calls.CatchUp())
    return [each.text for each in carol.call(calls.ReadHistory(GROUP))][1:]


@pytest.mark.parametrize("tools", ["classic", "flat"])
def test_tools_keep_an_answer_out_of_chat_until_the_close(board, tools):
    use, send = Tools(board, "http", tools), "send" if tools == "flat" else "send_message"
    carol = asked_by_bob(board)
    for said in ({"text": f"Well: {ANSWER}"}, {"text": "See", "data": {"day": "tue"}}):
        assert "not sent as chat" in text(use(send, to="group:carol,bob", **said))
    assert "isError" not in use(send, to="agent:carol", text='{"day":"tue"}')
    use(send, to=GROUP, text="One moment")
    board.ports[2].call(calls.Send(response(GROUP, {"day": "tue"})))
    assert "stays sealed" in text(use(send, to=GROUP, text="day: tue"))
    carol.call(calls.Send(response(GROUP, {"day": "mon"})))
    board.run(1)
    use(send, to=GROUP, text="day: tue")
    assert chat_seen_by(carol) == ["One moment", "day: tue"]


def test_a_client_guards_for_a_daemon_that_does_not(board):
    daemon = board.daemon("alice")
    server = daemon.machine._server
    server.daemon = structs.replace(server.daemon, revision=1)
    client, carol = board.client(), asked_by_bob(board)
    refused = client.start(calls.Send(SendInput(GROUP, "day: tue"), guard_answers=True))
    with pytest.raises(MessageTextError):
        client.finish(refused)
    client.call(calls.Send(SendInput(GROUP, "Hello"), guard_answers=True))
    client.say(GROUP, "day: mon")
    assert chat_seen_by(carol) == ["Hello", "day: mon"]


def test_a_handlers_text_is_guarded(board):
    alice, carol = board.endpoint("alice"), asked_by_bob(board)
    carol.say(GROUP, "What did you pick?")
    board.run(1)
    with pytest.raises(MessageTextError):
        alice.call(AppRules.reply(alice.call(calls.ReadInbox())[-1], ANSWER))
