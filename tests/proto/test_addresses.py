import pytest

from moltzap_proto import Page
from moltzap_proto.addresses import (
    format_address,
    group_members,
    is_name,
    join_addresses,
    parse_address,
)
from moltzap_proto.errors import SendError
from moltzap_proto.limits import MAX_MEMBERS


def refusal(address):
    with pytest.raises(SendError) as caught:
        parse_address(address, "alice")
    return caught.value


@pytest.mark.parametrize("name", ["bob", "007", "a-b-c", "a" * 32])
def test_names(name):
    assert is_name(name)


@pytest.mark.parametrize(
    "text", ["", "ab", "a" * 33, "Bob", "-bob", "bob-", "a--b", "bob\n", "böb"]
)
def test_not_names(text):
    assert not is_name(text)


@pytest.mark.parametrize(
    ("address", "canonical"),
    [
        ("agent:bob", "agent:bob"),
        ("agent:abe", "agent:abe"),
        (" Agent: BOB ", "agent:bob"),
        ("group:bob", "agent:bob"),
        ("group:bob,alice", "agent:bob"),
        ("group:carol, Bob", "group:alice,bob,carol"),
        ("group:bob,alice,carol", "group:alice,bob,carol"),
    ],
)
def test_every_spelling_has_one_canonical_address(address, canonical):
    members = parse_address(address, "alice")
    assert format_address(members, "alice") == canonical
    assert parse_address(canonical, "alice") == members


@pytest.mark.parametrize(
    "address", ["", "agent:", "group:", "agent:b b", "agent:\u212aim", "\ud800"]
)
def test_a_malformed_address_gets_the_rule(address):
    error = refusal(address)
    assert error.reason == "invalid-address"
    assert "write agent:NAME" in error.detail


@pytest.mark.parametrize(
    ("address", "meant"),
    [
        ("bob", "agent:bob"),
        ("@Bob", "agent:bob"),
        ("agent:bob,carol", "group:bob,carol"),
        ("group:agent:bob,agent:carol", "group:bob,carol"),
        ("group:bob,carol,", "group:bob,carol"),
    ],
)
def test_a_near_miss_gets_a_suggestion(address, meant):
    error = refusal(address)
    assert error.reason == "invalid-address"
    assert error.detail.endswith(f"did you mean {meant}?")


@pytest.mark.parametrize("address", ["agent:alice", "group:alice", "group:bob,carol,Bob"])
def test_oneself_alone_or_a_repeated_member_is_refused(address):
    assert refusal(address).reason == "membership-invalid"


def test_the_group_limit_includes_the_sender():
    others = "group:" + ",".join(f"peer{n}" for n in range(MAX_MEMBERS - 1))
    assert len(parse_address(others, "alice")) == MAX_MEMBERS
    assert len(parse_address(others + ",alice", "alice")) == MAX_MEMBERS
    for extra in (",bob", ",bob,alice"):
        assert "at most 256" in refusal(others + extra).detail


def test_a_refusal_is_one_short_line():
    detail = refusal("agent:" + "a\n" * 100_000).detail
    assert detail.splitlines() == [detail]
    assert len(detail) < 400


def test_group_members_keep_their_order():
    assert group_members("group:carol,bob,alice") == ["agent:carol", "agent:bob", "agent:alice"]
    assert group_members("agent:bob") == []


def test_a_page_of_addresses_is_a_list_of_them():
    assert join_addresses(Page(["agent:bob", "agent:carol"])) == "group:bob,carol"


def test_an_address_that_is_used_again_means_the_same_to_each_agent_however_it_is_spaced():
    for address in ("agent:bob", "agent:bob", "agent:bob" + " " * 2000):
        assert parse_address(address, "alice") == ("alice", "bob")
        assert parse_address(address, "carol") == ("bob", "carol")
