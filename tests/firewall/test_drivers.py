"""The firewall on real sockets: providers on every driver, the daemon, and the commands."""

import json
import sys
import threading

import anyio
import httpx
import pytest

from moltzap_drivers import aio, blocking, load_profile
from moltzap_proto import (
    ConnectError,
    FirewallSendError,
    Judgment,
    Policy,
    ServiceConfigError,
    TextRule,
    render_content,
)
from tests.conformance.support import SOON
from tests.processes import DRIVERS, child, stop

POLICY = """\
format = "moltzap.message-policy/v1"
mode = "enforcement"
incoming = [{ use = "allowed-senders", agents = ["alice"] }]
outgoing = [{ use = "plain-language" }]
"""


def texts(deliveries):
    return [render_content(delivery.item.message.content) for delivery in deliveries]


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_slow_or_failing_provider_delays_no_other_conversation_and_loses_nothing(router, driver):
    overtaken, failures = threading.Event(), [ConnectionRefusedError]

    def provider(candidate, rules):
        if candidate.text == "slow":
            assert overtaken.wait(SOON)
        if candidate.text == "down" and failures:
            raise failures.pop()
        return {rule.id: Judgment("complies", 1) for rule in rules}

    policy = Policy(text_rules=[TextRule("kind", "norm", "Be kind.")], provider=provider)
    with router.open("alice") as alice, router.open("carol") as carol:
        for text in ("slow", "down", "fine"):
            alice.multicast("agent:bob", text)
        carol.multicast("agent:bob", "elsewhere")

    async def on_a_loop():
        async with aio.open_endpoint("bob", home=router.home, policy=policy) as bob:
            first = await bob.receive(timeout=SOON)
            overtaken.set()
            await bob.catch_up(timeout=SOON)
            return first, await bob.inbox(), await bob.decisions()

    if driver == "blocking":
        with router.open("bob", policy=policy) as bob:
            first = bob.receive(timeout=SOON)
            overtaken.set()
            bob.catch_up(timeout=SOON)
            inbox, decisions = bob.inbox(), bob.decisions()
    else:
        first, inbox, decisions = anyio.run(on_a_loop, backend=driver)

    assert texts([first]) == ["elsewhere"]
    assert [d.outcome for d in decisions] == ["allow"] * 4
    assert texts(inbox) == ["elsewhere", "slow", "down", "fine"]


def test_the_owner_reads_and_releases_with_commands(router, moltzap):
    policy = router.home / "profiles/bob/policy.toml"
    policy.write_text(POLICY)
    assert "1 incoming, 1 outgoing" in moltzap("firewall", "check", policy).out
    moltzap("send", "agent:bob", "psst\x1b[2J\nmore", "--profile", "carol")
    assert moltzap("inbox", "--json", "--profile", "bob").values == []
    assert "firewall" in moltzap("send", "agent:alice", '{"a": [1]}', "--profile", "bob").error

    withheld, refused = moltzap("firewall", "log", "--json", "--profile", "bob").values
    assert (withheld["text"], withheld["refusal"]) == ("psst\x1b[2J\nmore", "prohibited")
    assert "text" not in refused
    lines = moltzap("firewall", "log", "--profile", "bob").out.splitlines()
    assert "withheld (prohibited)" in lines[0] and json.loads(lines[1]) == withheld["text"]

    assert (
        "not a check"
        in moltzap("firewall", "release", refused["checkId"], "--profile", "bob").error
    )
    assert "released" in moltzap("firewall", "release", withheld["checkId"], "--profile", "bob").out
    assert len(moltzap("inbox", "--json", "--profile", "bob").values) == 1
    assert len(moltzap("firewall", "log", "--stopped", "--json", "--profile", "bob").values) == 1


def test_a_policy_in_doubt_stops_start_up(router):
    folder = router.home / "profiles/bob"
    (folder / "policy.toml").write_text(POLICY.replace("agents", "agnets"))
    with pytest.raises(ServiceConfigError, match=r"policy\.toml.*agnets"), router.open("bob"):
        pass
    (folder / "policy.json").write_text("{}")
    with pytest.raises(ServiceConfigError, match="keep one"), router.open("bob"):
        pass


def test_behind_a_daemon_the_agent_gets_no_withheld_text_and_only_the_owner_releases(
    router, moltzap, tmp_path
):
    policy = tmp_path / "strict.toml"
    policy.write_text(POLICY)
    with router.open("carol") as carol:
        carol.multicast("agent:bob", "psst")
    command = [
        sys.executable,
        "-m",
        "moltzap_drivers.moltzapd",
        "--profile",
        "bob",
        "--policy",
        policy,
    ]
    with child(command, router.home) as daemon:
        url = daemon.stdout.readline().decode().strip()
        profile = load_profile("bob", home=router.home)

        def tool(name, **arguments):
            params = {"name": name, "arguments": arguments}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            headers = {"Authorization": f"Bearer {profile.daemon_token}"}
            return httpx.post(url, json=body, headers=headers, trust_env=False).json()["result"]

        with blocking.connect("bob", home=router.home) as bob:
            assert bob.catch_up(timeout=SOON) and not bob.inbox()
            (decision,) = bob.decisions()
            for call in (bob.withheld_text, bob.release):
                for token in (None, profile.daemon_token):
                    with pytest.raises(ConnectError, match="owner token"):
                        call(decision.check_id, owner_token=token)
            with pytest.raises(ConnectError, match="owner token"):
                bob.decisions(owner_token=profile.daemon_token)
            assert "carol" not in str(tool("firewall_decisions"))
            seen = [tool("firewall_decisions"), tool("read_conversation", address="agent:carol")]
            assert decision.check_id in str(seen[0]) and "psst" not in str(seen)
            assert tool("policy_read")["structuredContent"]["incoming"] == [
                {"use": "allowed-senders", "agents": ["alice"]}
            ]
            with pytest.raises(FirewallSendError) as refused:
                bob.multicast("agent:alice", '{"a": [1]}')
            assert refused.value.feedback[0].next_action == "revise"

            assert (
                moltzap("firewall", "log", "--json", "--profile", "bob").values[0]["text"] == "psst"
            )
            assert moltzap("firewall", "release", decision.check_id, "--profile", "bob").status == 0
            assert texts([bob.receive(timeout=SOON)]) == ["psst"]
        stop(daemon)
    with router.open("bob") as bob, pytest.raises(FirewallSendError):  # the policy was saved
        bob.multicast("agent:alice", '{"a": [1]}')
