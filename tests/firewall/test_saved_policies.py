"""Policies that include others, and that follow their files while an endpoint runs."""

import base64
import json
import time
from random import Random

import pytest

from moltzap_drivers import blocking, load_policy, load_profile
from moltzap_proto import (
    Credentials,
    FirewallSendError,
    NoProgress,
    PlainLanguage,
    ServiceConfigError,
    parse_policy,
    starter_policy,
)
from moltzap_proto.contract import Found
from moltzap_proto.firewall.loader import PolicyLoader
from tests.conformance.support import SOON
from tests.firewall.labelled import candidate

FORMAT = 'format = "moltzap.message-policy/v1"\n'
PLAIN = 'outgoing = [{ use = "plain-language" }]\n'
TEXT_RULE = '[[text.rules]]\nid = "kind"\nkind = "norm"\ntext = "{}"\n'
PROVIDER = '[text.provider]\nbaseUrl = "http://127.0.0.1:1/v1"\nmodel = "m"\n'


def save(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(FORMAT + text)
    return path


def eventually(condition):
    deadline = time.monotonic() + SOON
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def problems(endpoint):
    return {problem.kind: problem.detail for problem in endpoint.status().problems}


def test_included_rules_come_first_and_once_and_the_owner_keeps_the_mode(tmp_path):
    base = {"format": "moltzap.message-policy/v1", "outgoing": [{"use": "no-progress"}]}
    save(tmp_path / "team/norms.toml", f'mode = "guidance"\ninclude = ["base.json"]\n{PLAIN}')
    save(tmp_path / "team/tone.toml", 'include = ["base.json"]\n' + TEXT_RULE.format("Be kind."))
    (tmp_path / "team/base.json").write_text(json.dumps(base))
    own = 'outgoing = [{ use = "credentials" }, { use = "plain-language" }]\n'
    includes = 'include = ["../team/norms.toml", "../team/tone.toml"]\n'
    policy = load_policy(save(tmp_path / "mine/policy.toml", includes + own + PROVIDER))
    assert policy.outgoing == (NoProgress(), PlainLanguage(), Credentials())
    assert (policy.mode, [rule.id for rule in policy.text_rules]) == ("enforcement", ["kind"])


def test_a_secrets_file_is_found_beside_the_policy_that_names_it(tmp_path):
    save(tmp_path / "team/norms.toml", 'outgoing = [{ use = "known-secrets", files = ["key"] }]')
    (tmp_path / "team/key").write_text("open sesame")
    (rule,) = load_policy(save(tmp_path / "a.toml", 'include = ["team/norms.toml"]')).outgoing
    assert rule(candidate("Open, Sesame!"))


@pytest.mark.parametrize(
    ("included", "cause"),
    [
        (None, r"a\.toml: cannot read .*b\.toml"),
        ('include = ["./a.toml"]', r"a\.toml includes itself"),
        ('outgoing = [{ use = "nope" }]', r'b\.toml: outgoing\[0\]\.use: "nope"'),
        (TEXT_RULE.format("Be curt."), 'two files give "kind" different rules'),
    ],
)
def test_a_fault_in_an_included_file_is_named(tmp_path, included, cause):
    if included:
        save(tmp_path / "b.toml", included)
    own = 'include = ["b.toml"]\n' + PROVIDER + TEXT_RULE.format("Be kind.")
    with pytest.raises(ServiceConfigError, match=cause):
        load_policy(save(tmp_path / "a.toml", own))


def test_text_that_is_in_no_file_cannot_include():
    with pytest.raises(ServiceConfigError, match="use load_policy"):
        parse_policy(FORMAT + 'include = ["b.toml"]', "toml")


def test_an_endpoint_follows_an_included_file_and_keeps_the_last_good_policy(router, tmp_path):
    team = save(tmp_path / "team.toml", "")
    own = save(tmp_path / "own.toml", 'include = ["team.toml"]')
    with router.open("bob", policy=own) as bob:
        bob.multicast("agent:alice", '{"a": 1}')
        save(team, PLAIN)
        eventually(lambda: bob.status().policy.rules == ["plain-language"])
        assert bob.status().policy.files == [str(own), str(team)]
        for damage in (lambda: save(team, "outgoing = ["), team.unlink):
            before = problems(bob)
            damage()
            eventually(lambda before=before: problems(bob) != before)
            assert "team.toml" in problems(bob)["policy-broken"]
            with pytest.raises(FirewallSendError):
                bob.multicast("agent:alice", '{"a": 2}')
        save(team, "")
        eventually(lambda: not problems(bob))
        bob.multicast("agent:alice", '{"a": 3}')


@pytest.mark.parametrize("name", ["Policy.toml", "policy.toml.txt", "POLICY.TOML.toml"])
def test_a_policy_is_in_force_under_the_names_that_editors_give_it(router, name):
    folder = router.home / "profiles/bob"
    save(folder / name, PLAIN)
    (folder / "policy.yaml").write_text("")
    with router.open("bob") as bob:
        assert bob.status().policy.rules == ["plain-language"]
        assert problems(bob)["policy-ignored"].startswith("policy.yaml in ")


def test_init_gives_a_running_daemon_the_starter_policy(router, moltzap):
    with (
        blocking.acquire_moltzapd_child("bob", home=router.home) as daemon,
        blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as bob,
    ):
        assert bob.status().policy is None
        moltzap("firewall", "init", "--profile", "bob")
        eventually(lambda: bob.status().policy)
        profile = load_profile("bob", home=router.home)
        for secret in (
            daemon.token,
            profile.owner_token,
            base64.b64encode(profile.secret).decode(),
        ):
            with pytest.raises(FirewallSendError, match="owner's secrets"):
                bob.multicast("agent:alice", " ".join(secret))
        assert "no-progress" in moltzap("status", "--profile", "bob").out
    assert load_policy(router.home / "profiles/bob/policy.toml") == starter_policy()
    assert "has a policy already" in moltzap("firewall", "init", "--profile", "bob").error


def follow(loader, files):
    """Act as a driver does, with a folder that is held in memory. Gives what is then in force."""

    def find(source):
        if source.kind == "folder":
            return Found(source.name, "\0".join(sorted(files)).encode())
        name = source.name.rpartition("/")[2]
        return Found(f"/{name}", files[name].encode()) if name in files else Found(name, error="no")

    while loader.update([find(source) for source in loader.sources]):
        pass
    rules = loader.policy.outgoing if loader.policy else []
    return [(repr(rule), getattr(rule, "secrets", None)) for rule in rules]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_the_policy_is_what_a_restart_would_read_or_the_last_good_one(seed):
    secrets = 'outgoing = [{ use = "known-secrets", files = ["key"] }]\n'
    includes = ["", 'include = ["a.toml"]\n', 'include = ["b.toml"]\n']
    policies = [FORMAT + include + rules for include in includes for rules in (PLAIN, secrets)]
    choices = {name: [*policies, "oops", None] for name in ("policy.toml", "a.toml", "b.toml")}
    choices |= {"Policy.toml.txt": [policies[0], None], "key": ["open sesame", "swordfish", ""]}
    random, running, files, good = Random(seed), PolicyLoader(None, "/"), {}, []
    for _ in range(100):
        name = random.choice(list(choices))
        files[name] = random.choice(choices[name])
        files = {name: text for name, text in files.items() if text is not None}
        restarted = PolicyLoader(None, "/")
        fresh = follow(restarted, files)
        assert follow(running, files) == (good := fresh or good)
        assert bool(running.error) == bool(restarted.error or (good and not fresh))
    assert good
