"""`moltzap advertise` and `moltzap agents`."""

import pytest

pytestmark = pytest.mark.usefixtures("router")

BOB = ("--profile", "bob")


def test_an_entry_is_listed_searched_and_taken_back(moltzap):
    assert moltzap("advertise", "Beams\x1b[2J", "--tag", "steel", "--tag", "cut", *BOB).status == 0
    line = r'agent:bob (offline): "Beams\u001b[2J" Tags: "steel", "cut"'
    assert moltzap("agents").out.splitlines() == ["agent:alice", line, "agent:carol"]
    assert moltzap("agents", "--json").values == ["agent:alice", "agent:bob", "agent:carol"]
    assert moltzap("agents", "--query", "beams").out.splitlines() == [line]
    entry = {"address": "agent:bob", "description": "Beams\x1b[2J", "tags": ["steel", "cut"]}
    assert moltzap("agents", "--tag", "steel", "--json").values == [entry | {"online": False}]
    assert "either a description" in moltzap("advertise", *BOB).error
    assert moltzap("advertise", "--remove", *BOB).status == 0
    assert moltzap("agents", "--query", "").out == ""
