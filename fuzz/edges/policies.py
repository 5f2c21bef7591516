"""Stories of a policy's files as their owner edits them, and of a policy tried on a transcript."""

import json

import moltzap_proto as proto
from moltzap_proto.contract import Found
from moltzap_proto.firewall import builtin
from moltzap_proto.firewall.loader import PolicyLoader
from moltzap_proto.firewall.trial import try_policy


def _file(*uses, **rest):
    rules = [use if isinstance(use, dict) else {"use": use} for use in uses]
    return json.dumps({"format": "moltzap.message-policy/v1", "outgoing": rules, **rest})


def _reload(loader, files):
    """`files` stands for a folder, and also for the environment."""

    def read(source):
        if source.kind == "folder":
            return Found(source.name, "\0".join(files).encode())
        name = source.name.removeprefix("home/")
        return Found(name, files[name].encode() if name in files else None, "it is missing")

    while loader.update([*map(read, loader.sources)]):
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


STORIES = [
    a_broken_edit_leaves_the_last_good_policy,
    secrets_are_read_again_when_they_change,
    a_trial_leaves_out_what_it_stops,
]
