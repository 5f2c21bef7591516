"""Forms that the release could not state, put to its members."""

import enum

import pydantic
import pytest

from moltzap_proto import Collective, CollectiveError, SendInput, parse_form
from tests.trials.release.support import assert_sound, result, take


class Day(enum.Enum):
    MON = "mon"
    TUE = "tue"


class Booking(pydantic.BaseModel):
    day: Day
    spare_days: list[Day] = []
    seats: pydantic.PositiveInt
    code: str | None = pydantic.Field(None, pattern="^[A-Z]+$")


class Bookings(pydantic.BaseModel):
    each: list[Booking]


def question(to, op, model):
    return SendInput(to, "When?", Collective(op, 600, model.model_json_schema()))


def test_a_released_member_answers_a_flattened_form_and_is_named_for_a_nested_one(old, new):
    router = new.router()
    alice, carol = new.agent("alice", router), new.agent("carol", router)
    bob = old.agent("bob", router)
    assert_sound(carol)

    with pytest.raises(CollectiveError, match="agent:bob must upgrade") as refused:
        alice.send(question("group:bob,carol", "gather", Bookings))
    assert [each.member for each in refused.value.failure.members] == ["agent:bob"]

    id = alice.send(question("group:bob,carol", "all_gather", Booking)).operation_id
    for member in (bob, carol):
        request = take(member)  # their first item, so the refused question went to nobody
        assert (request.id, request.requested_schema) == (id, parse_form(Booking).schema)
        with pytest.raises(CollectiveError, match="at least 1"):
            member.answer(request, {"day": "tue", "seats": 0})
        member.answer(request, {"day": "tue", "seats": 2})
    booking = Booking(day=Day.TUE, seats=2)
    for member in (alice, bob, carol):
        assert result(member, id).answers(Booking) == {"agent:bob": booking, "agent:carol": booking}
    assert_sound(alice, bob, carol)


def test_a_flat_question_keeps_the_fingerprint_that_the_release_stored(old, new):
    router = new.router()
    alice, _ = old.agent("alice", router), new.register("bob", router)
    field = {"anyOf": [{"type": "integer", "minimum": 1.0}, {"type": "null"}], "examples": [1]}
    form = {"$schema": "x", "title": "T", "type": "object", "properties": {"n": field}}
    inputs = [
        SendInput("agent:bob", "?", Collective("gather", 600, form)),
        SendInput("agent:bob", "!"),
    ]
    sent = [alice.send(each, idempotency_key=each.text) for each in inputs]
    old.kill()
    alice = new.agent("alice")
    assert [alice.send(each, idempotency_key=each.text) for each in inputs] == sent
