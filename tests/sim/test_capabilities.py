"""A send that needs what a member or the router lacks is refused up front, naming who lacks it."""

from contextlib import contextmanager

import msgspec
import pytest
from msgspec import structs

from moltzap_proto import (
    Collective,
    CollectiveError,
    Commit,
    EndpointMachine,
    RegistrationMachine,
    RouterMachine,
    SendError,
    SendInput,
    calls,
)
from moltzap_proto.link import messages
from moltzap_proto.link.dialect import AGENT, FIRST_RELEASE, CapabilityList, Dialect
from moltzap_proto.posts.identity import Identity
from moltzap_proto.posts.statement import Statement
from moltzap_proto.schema.router import STATEMENTS
from moltzap_sim import Partition, World

FLAT = {"type": "object", "properties": {"day": {"type": "string"}}}
NESTED = {"type": "object", "properties": {"when": FLAT}}
LESSER = Dialect(AGENT.versions, ("something-else",))
STATED = STATEMENTS["capabilities"]


@contextmanager
def speaking(dialect, *machines):
    """Machines of these classes that are made meanwhile stand in for another version."""
    with pytest.MonkeyPatch.context() as patch:
        for machine in machines:
            patch.setattr(machine, "_dialect", dialect)
        yield


def restart(world, name, dialect):
    with speaking(dialect, RouterMachine if name == "router" else EndpointMachine):
        world.host(name).crash()
        world.restart(name)
        world.run(0.001)
    world.run(5)


def fleet(**dialects):
    world = World()
    for name in ("alice", "bob", "carol"):
        with speaking(dialects.get(name, AGENT), EndpointMachine, RegistrationMachine):
            world.add_agent(name)
            world.run(1)
    return world


def ask(world, form=NESTED, to="group:bob,carol", op="gather"):
    request = calls.Send(SendInput(to, "When?", Collective(op, 600, form)))
    return world.wait(world.call("alice", request), 60)


def must_upgrade(world, **options):
    """Who the refusal names. Nothing may have gone out, or be waiting to."""
    before = world.wait(world.call("alice", calls.ReadStatus())).pending, records(world)
    with pytest.raises(CollectiveError, match="must upgrade moltzap") as refused:
        ask(world, **options)
    world.run(1)
    assert (world.wait(world.call("alice", calls.ReadStatus())).pending, records(world)) == before
    return [member.member for member in refused.value.failure.members]


def records(world):
    return sum(key.startswith(b"record/") for key in world.router.disk.rows)


def show_alice(world, statement):
    """From now on the router gives alice this statement, whatever she asks for."""

    def rewrite(message):
        if b'"statements"' not in message:
            return [message]
        return [messages.reply(msgspec.json.decode(message)["id"], {"statements": [statement]})]

    world.link("alice").down.rewriters.append(rewrite)


def stated(world, name):
    return STATED.decode(world.router.disk.rows[STATED.prefix + name.encode()])


@pytest.mark.parametrize("op", ["gather", "all_gather"])
@pytest.mark.parametrize("dialect", [FIRST_RELEASE, LESSER])
def test_an_upgrade_and_a_downgrade_are_noticed_without_a_restart(dialect, op):
    world = fleet(bob=dialect)
    for _ in range(2):
        assert must_upgrade(world, op=op) == ["agent:bob"]
        assert not ask(world, FLAT, op=op).pending
        restart(world, "bob", AGENT)
        assert not ask(world, op=op).pending
        restart(world, "bob", dialect)


def test_an_agent_that_has_only_registered_can_be_asked():
    world = fleet()
    world.add_agent("dave").crash()
    assert not ask(world, to="agent:dave").pending


def test_an_old_router_is_named_and_its_upgrade_is_noticed():
    world = fleet()
    restart(world, "router", FIRST_RELEASE)
    with pytest.raises(SendError, match=r"version-mismatch: the router at .* must upgrade"):
        ask(world)
    assert not ask(world, FLAT).pending
    restart(world, "router", RouterMachine._dialect)
    assert not ask(world).pending


def test_offline_what_was_last_seen_counts_and_nothing_is_assumed():
    world = fleet()
    ask(world, to="agent:bob")
    world.wait(world.call("alice", calls.Send(SendInput("agent:carol", "Hello"))))
    world.inject(Partition(["alice"]))
    restart(world, "alice", AGENT)
    assert ask(world, to="agent:bob").pending
    with pytest.raises(SendError, match="network-unavailable"):
        ask(world, to="agent:carol")


def test_a_plain_send_waits_for_no_statement():
    world = fleet()
    world.link("alice").down.rewriters.append(lambda m: [] if b'"statements"' in m else [m])
    began = world.now
    assert not world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "Hi")))).pending
    assert not ask(world, FLAT).pending
    assert world.now - began < 1


def test_a_reader_keeps_the_newest_statement():
    world = fleet()
    older = stated(world, "bob")
    restart(world, "bob", LESSER)
    assert must_upgrade(world, to="agent:bob") == ["agent:bob"]
    show_alice(world, older)
    restart(world, "alice", AGENT)
    assert must_upgrade(world, to="agent:bob") == ["agent:bob"]


def test_a_version_rises_even_when_the_last_one_is_lost():
    world = fleet()
    restart(world, "bob", LESSER)
    assert must_upgrade(world, to="agent:bob") == ["agent:bob"]
    world.router.disk.store.execute(Commit({STATED.prefix + b"bob": None}, True))
    restart(world, "bob", AGENT)
    assert not ask(world, to="agent:bob").pending


@pytest.mark.parametrize("change", ["signer", "router", "version", "body"])
def test_a_statement_that_the_member_did_not_make_is_reported_and_not_believed(change):
    world = fleet(bob=FIRST_RELEASE)
    signer = Identity("bob", world.secrets["carol" if change == "signer" else "bob"])
    router_id = "rtr_" + "A" * 22 if change == "router" else world.router_id
    content = CapabilityList(AGENT.capabilities)
    statement = Statement.sign(signer, router_id, "capabilities", 5, content)
    changes = {"version": {"version": 6}, "body": {"body": statement.body + b" "}}
    show_alice(world, structs.replace(statement, **changes.get(change, {})))
    assert must_upgrade(world, to="agent:bob") == ["agent:bob"]
    (problem,) = world.wait(world.call("alice", calls.ReadStatus())).problems
    assert problem.kind == "statement-invalid"
