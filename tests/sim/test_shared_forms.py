"""Forms are parsed once and shared, so what a host or a rule does to a schema must stay its own."""

import copy
import enum
from dataclasses import dataclass

import pytest

from moltzap_proto import (
    Answered,
    CollectiveResponse,
    Declined,
    Notice,
    Policy,
    SendInput,
    calls,
    parse_form,
)
from tests.firewall.support import Society, no_poison


@pytest.fixture
def form(request):
    """A schema of this test's own, since a spoiled one would outlast the test."""
    return {
        "type": "object",
        "properties": {"note": {"type": "string", "title": request.node.name}},
    }


def spoil(schema):
    schema["properties"]["note"]["type"] = "integer"


def spoil_candidate(candidate):
    if candidate.form:
        spoil(candidate.form)


def spoil_requests(name, happening):
    if type(happening) is Notice and happening.topic == "delivery":
        item = happening.value.item
        if getattr(item, "question", "").startswith("First"):
            spoil(item.requested_schema)


def check_later_question(world, form):
    expected = copy.deepcopy(parse_form(form).schema)
    id = world.ask("alice", "agent:carol", "Second", form=form).operation_id
    (delivery,) = world.inbox("carol")
    assert delivery.item.requested_schema == expected
    world.answer("carol", "agent:alice", "text")
    assert world.do("alice", calls.Result(id)).item.outcomes[0].outcome == Answered(
        {"note": "text"}
    )


@pytest.mark.parametrize("asker", [True, False])
def test_a_rule_that_changes_a_candidate_changes_no_question(form, asker):
    policy = Policy(outgoing=[spoil_candidate]) if asker else Policy(incoming=[spoil_candidate])
    world = Society(**{"alice" if asker else "bob": policy})
    world.ask("alice", "agent:bob", "First", form=form)
    assert world.inbox("bob")[0].item.requested_schema["properties"] == form["properties"]
    check_later_question(world, form)


def test_a_host_that_changes_a_schema_changes_no_later_question(form):
    world, own = Society(), copy.deepcopy(form)
    world.observe(spoil_requests)
    world.ask("alice", "agent:bob", "First", form=own)
    spoil(own)
    spoil(world.inbox("bob")[0].item.requested_schema)
    check_later_question(world, form)


def test_a_released_request_has_a_schema_of_its_own_too(form):
    world = Society(bob=Policy(incoming=[no_poison]))
    world.observe(spoil_requests)
    world.ask("alice", "agent:bob", "First POISON", form=form)
    world.do("bob", calls.Release(world.withheld("bob")[0].check_id))
    assert len(world.inbox("bob")) == 1
    check_later_question(world, form)


def test_the_schema_that_a_host_gets_for_a_class_is_its_own():
    @dataclass
    class Reply:
        note: str

    spoil(parse_form(Reply).schema)
    check_later_question(Society(), Reply)


@pytest.mark.parametrize("content", [{"note": "text"}, None])
@pytest.mark.parametrize("kind", ["subclass", "enum"])
def test_the_id_in_an_answer_may_be_of_a_subclass_of_str(kind, content):
    class Text(str):
        pass

    world = Society()
    id = world.ask("alice", "agent:bob", "Well?").operation_id
    world.run(1)
    given = Text(id) if kind == "subclass" else enum.Enum("Ids", {"ONE": id}, type=str).ONE
    response = CollectiveResponse("accept" if content else "decline", content, given)
    world.do("bob", calls.Send(SendInput("agent:alice", collective_response=response)))
    (member,) = world.do("alice", calls.Result(id)).item.outcomes
    assert member.outcome == (Answered(content) if content else Declined())


def test_an_enum_of_strings_is_sent_as_its_value():
    world = Society()
    first = world.do("alice", calls.Send(SendInput("agent:bob", "First"))).post_id
    words = enum.Enum("Words", {"TEXT": "Hello", "ID": first, "TO": "agent:bob"}, type=str)
    world.do("alice", calls.Send(SendInput(words.TO, words.TEXT, reply_to=words.ID)))
    message = world.inbox("bob")[-1].item.message
    assert (message.text, message.reply_to) == ("Hello", first)
