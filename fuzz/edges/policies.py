"""Stories of a policy's files as their owner edits them, and of a policy tried on a transcript."""

import json

import moltzap_proto as proto
from moltzap_drivers.stores.memory import MemoryStore
from moltzap_proto import calls
from moltzap_proto.contract import Found, ReadSources, SourcesRead
from moltzap_proto.firewall import builtin
from moltzap_proto.firewall.loader import PolicyLoader
from moltzap_proto.firewall.trial import try_policy


def _file(*uses, **rest):
    rules = [use if isinstance(use, dict) else {"use": use} for use in uses]
    return json.dumps({"format": "moltzap.message-policy/v1", "outgoing": rules, **rest})


def _read(files, source):
    """`files` stands for a folder, and also for the environment."""
    if source.kind == "folder":
        return Found(source.name, "\0".join(files).encode())
    name = source.name.removeprefix("home/")
    return Found(name, files[name].encode() if name in files else None, "it is missing")


def _reload(loader, files):
    while loader.update([_read(files, source) for source in loader.sources]):
        pass
    return loader.policy and (loader.policy.mode, [rule.id for rule in loader.policy.outgoing])


def a_broken_edit_leaves_the_last_good_policy(scene):
    loader, files = PolicyLoader(None, "home"), {"policy.yaml": ""}
    scene.expect("no policy", (_reload(loader, files), bool(loader.warning)), (None, True))
    files = {"policy.json": _file("credentials", include=["shared.json"])}
    for shared in "no-progress", "turn-limit":
        files["shared.json"] = _file(shared, mode="guidance")
        good = "enforcement", [shared, "credentials"]
        scene.expect("the policy", (_reload(loader, files), loader.error), (good, None))
        for broken in [
            files | {"policy.json": "{"},
            files | {"policy.toml": ""},
            files | {"shared.json": _file(include=["policy.json"])},
            files | {"shared.json": _file({"use": "known-secrets", "env": ["UNSET"]})},
            {"policy.json": files["policy.json"]},
            {},
        ]:
            found = _reload(loader, broken), bool(loader.error)
            scene.expect(f"the policy from {broken}", found, (good, True))


def secrets_are_read_again_when_they_change(scene):
    loader = PolicyLoader(None, "home", ["the-daemon-token"])
    rule = {"use": "known-secrets", "env": ["KEY"], "files": ["key.txt"]}
    for number in range(2):
        files = {"KEY": f"variable-{number}", "key.txt": f"in-a-file-{number}"}
        _reload(loader, files | {"policy.json": _file(rule)})
        for text in (*files.values(), "the-daemon-token", "harmless"):
            said = proto.Candidate("outgoing", "message", "", "", "", [], text, 0)
            scene.expect(text, bool(loader.policy.outgoing[0](said)), text != "harmless")


def a_trial_leaves_out_what_it_stops(scene):
    policy = proto.Policy(
        incoming=[builtin.AllowedSenders(["alice", "bob"])],
        outgoing=[builtin.Credentials(), builtin.ReplyBudget(1, 10)],
    )
    said = [
        ("alice", 0, "password: hunter22", (True, [], None)),
        ("alice", 1, "one", (False, [], "one")),
        ("alice", 9, "two", (True, [], "two")),
        ("alice", 12, "three", (False, [], "three")),
        ("carol", 13, "four", (False, ["agent:bob"], "four")),
    ]
    keys = "sender", "time", "text"
    lines = [json.dumps(dict(zip(keys, each, strict=False), recipient="bob")) for each in said]
    found = [(each.refused, each.withheld_from, each.text) for each in try_policy(policy, lines)]
    scene.expect("the verdicts", found, [each[-1] for each in said])
    only_bobs = [each.refused for each in try_policy(policy, lines, agent="bob")]
    scene.expect("those of Bob's policy alone", any(only_bobs), False)


def a_running_endpoint_follows_its_policy_file(scene):
    def status(files, now):
        """The endpoint is driven by hand, since a world has no files. It never gets to dial."""
        machine.handle(proto.Call(1, calls.ReadStatus()), now)
        while True:
            if not (actions := machine.take_actions()):
                now = machine.next_deadline()
                machine.handle(proto.Tick(), now)
            for action in actions:
                match action:
                    case proto.Reply(value=found):
                        return found.policy.rules, "policy-broken" in repr(found.problems)
                    case ReadSources(sources):
                        machine.handle(SourcesRead([_read(files, each) for each in sources]), now)
                    case proto.Load() | proto.Scan() | proto.Commit():
                        machine.handle(store.execute(action), now)

    loader, store = PolicyLoader(None, "home"), MemoryStore()
    _reload(loader, {"policy.json": _file("credentials")})
    machine = proto.EndpointMachine(
        name="bob",
        secret=bytes(32),
        server_url="ws://router.invalid",
        router_id="rtr_" + "A" * 22,
        epoch=1.8e9,
        entropy=scene.random.randbytes,
        policy=loader,
    )
    shared = {"policy.json": _file(include=["shared.json"]), "shared.json": _file("turn-limit")}
    for number, (files, due) in enumerate(
        [
            ({"policy.json": _file("credentials")}, (["credentials"], False)),
            (shared, (["turn-limit"], False)),
            ({"policy.json": "{"}, (["turn-limit"], True)),
            ({"policy.json": _file("no-progress")}, (["no-progress"], False)),
        ]
    ):
        scene.expect(f"the status under {files}", status(files, 3 * number), due)


STORIES = [
    a_broken_edit_leaves_the_last_good_policy,
    secrets_are_read_again_when_they_change,
    a_trial_leaves_out_what_it_stops,
    a_running_endpoint_follows_its_policy_file,
]
