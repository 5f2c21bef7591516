"""Stories of a router's operator: invites, reissue codes, the list of agents, the admin port."""

from types import SimpleNamespace

import msgspec

import moltzap_proto as proto
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto.admin import channel
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.admin.invites import MakeInvite, WithdrawInvite
from moltzap_proto.admin.keys import Reissue, Revoke
from moltzap_proto.limits import DAY
from moltzap_proto.link.messages import Challenge
from moltzap_proto.posts.identity import Identity

from ..router.rig import Client, Rig


def _visit(rig, method, name, key=0, version=2, **rest):
    """Give the connection, and the reason for which the router refuses the call, if it does."""
    client, agent = Client(rig), Identity(name, bytes([key]) + name.encode().ljust(31))
    proof = agent.sign(msgspec.convert(client.challenge, Challenge).statement(name))
    who = {"name": name} if method == "hello" else {"card": agent.card.encoded}
    outcome = client.call(method, {"version": version, "proof": proof, **who, **rest})
    return client, None if isinstance(outcome, dict) else outcome


def _register(rig, name, key=0, **rest):
    return _visit(rig, "register", name, key, **rest)[1]


def an_invite_works_once_or_until_it_expires(scene):
    store = MemoryStore()
    rig = Rig(scene.random, store, invites=[])
    once, spare = (rig.ask(MakeInvite()).code for _ in range(2))
    many = rig.ask(MakeInvite(single_use=False, expires="1h")).code
    scene.expect("an endless one", rig.ask(MakeInvite(single_use=False)), None)
    rig.ask(WithdrawInvite(spare))
    if scene.random.random() < 0.5:
        rig = Rig(scene.random, store, invites=[])
    for wait, name, key, code, due in [
        (0, "alice", 0, many, None),
        (0, "alice", 1, once, "name-taken"),  # which must not use it up
        (0, "bob", 0, f" {once}\n", None),
        (0, "bob", 0, once, None),  # as after a lost reply
        (0, "carol", 0, once, "invite-invalid"),
        (0, "carol", 0, spare, "invite-invalid"),
        (3599.5, "carol", 0, many, None),
        (1, "dave", 0, many, "invite-invalid"),
    ]:
        rig.wait(wait)
        scene.expect(f"{name} at {rig.now} s", _register(rig, name, key, invite=code), due)
    scene.expect(
        "whether the store holds a code", many.encode() in repr(vars(store)).encode(), False
    )


def a_revoked_key_never_comes_back(scene):
    rig = Rig(scene.random, shared=scene.random.random() < 0.5)
    for name in "alice", "bob":
        _register(rig, name)
    (alice, _), (bob, _) = (_visit(rig, "hello", name) for name in ("alice", "bob"))
    void = rig.ask(Reissue("alice")).code
    scene.expect("a repeat", [rig.ask(Revoke("alice")).already for _ in range(2)], [False, True])
    scene.expect("who is still connected", (alice.open, bob.open), (False, True))
    for version, due in (2, "key-revoked"), (1, "not-registered"):
        scene.expect("its hello", _visit(rig, "hello", "alice", version=version)[1], due)
    scene.expect("a stranger's claim", _register(rig, "alice", 1), "name-taken")
    scene.expect("a code from before", _register(rig, "alice", 1, reissue=void), "reissue-invalid")
    earlier, code = (rig.ask(Reissue("alice")).code for _ in range(2))
    for name, key, given, due in [
        ("alice", 1, earlier, "reissue-invalid"),
        ("bob", 1, code, "reissue-invalid"),
        ("alice", 0, code, "key-revoked"),
        ("alice", 1, code, None),
        ("alice", 1, code, None),
        ("alice", 2, code, "reissue-invalid"),
    ]:
        scene.expect(f"key {key} for {name}", _register(rig, name, key, reissue=given), due)
    scene.expect("the new key's hello", _visit(rig, "hello", "alice", 1)[1], None)
    _register(rig, "alice", 2, reissue=rig.ask(Reissue("alice")).code)
    code = rig.ask(Reissue("alice")).code
    found = [_register(rig, "alice", key, reissue=code) for key in (0, 1)]
    scene.expect("the claims of both former keys", found, ["key-revoked"] * 2)


def a_reissue_code_lasts_three_days(scene):
    rig, codes = Rig(scene.random), {}
    for name in "alice", "bob":
        _register(rig, name)
        codes[name] = rig.ask(Reissue(name)).code
    for name, wait, due in ("alice", 3 * DAY - 1, None), ("bob", 2, "reissue-invalid"):
        rig.wait(wait)
        scene.expect(f"a claim at {rig.now} s", _register(rig, name, 1, reissue=codes[name]), due)


def the_list_of_agents_tells_each_visit(scene):
    def listed(after=""):
        agents = rig.ask(ListAgents(after)).agents
        return [
            (e.connected, e.link_version, e.last_visit and e.last_visit - start) for e in agents
        ]

    rig, start, version = Rig(scene.random), int(1.8e12), scene.random.choice([1, 2])
    for name in "alice", "bob":
        _register(rig, name)
    alice, _ = _visit(rig, "hello", "alice", version=version)
    rig.wait(5)
    scene.expect("a visitor", listed()[0], (True, version, 5000))
    alice.hang_up()
    rig.wait(5)
    scene.expect("one who has left", listed()[0], (False, version, 5000))
    scene.expect("one who never came", listed("alice")[0][0], False)
    scene.expect("a later page", [e.name for e in rig.ask(ListAgents("alice")).agents], ["bob"])


def only_the_operator_is_answered(scene):
    def call(shown, request):
        id, data = next(rig.numbers), bytearray()
        connection = rig.clients[id] = SimpleNamespace(take=data.extend, ended=False)
        rig.feed(proto.Accepted(id, operator=True))
        line = channel.write_request(shown, request)
        for piece in line[:9], line[9:]:
            rig.feed(proto.Received(id, piece))
        return bytes(data), connection.ended

    secrets = channel.Secrets(scene.random.randbytes(32), scene.random.randbytes(32))
    rig = Rig(scene.random, operator_secrets=secrets)
    _register(rig, "alice")
    for wrong in b"", secrets.caller[:-1], secrets.router:
        found = call(channel.Secrets(wrong, b""), Revoke("alice"))
        scene.expect("what a stranger gets", found, (b"", True))
    line, _ = call(secrets, Revoke("alice"))
    scene.expect("a repeat", channel.read_response(secrets, Revoke("alice"), line).already, False)
    for known, reply, due in [
        (channel.Secrets(secrets.caller, bytes(32)), line, "outcome-unknown"),
        (secrets, call(secrets, Revoke("nobody"))[0], "unknown-agent"),
    ]:
        try:
            scene.expect("the reply", channel.read_response(known, Revoke("alice"), reply), due)
        except channel.AdminError as error:
            scene.expect("the error", error.reason, due)


STORIES = [
    an_invite_works_once_or_until_it_expires,
    a_revoked_key_never_comes_back,
    a_reissue_code_lasts_three_days,
    the_list_of_agents_tells_each_visit,
    only_the_operator_is_answered,
]
