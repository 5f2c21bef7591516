"""Clients and scenarios that others wrote. `.ci/setup/mcp.sh` installs them."""

import json
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from moltzap_drivers import blocking, load_profile
from moltzap_proto import CollectiveRequest
from tests.daemon.commands import moltzapd, run

HERE = Path(__file__).parent
LEGACY, MODERN = "2025-11-25", "2026-07-28"
CLIENTS = [
    ("py1/bin/python", "v1", LEGACY),
    ("py2/bin/python", "legacy", LEGACY),
    ("py2/bin/python", "auto", MODERN),
    ("node/bin/node", "v1", LEGACY),
    ("node/bin/node", "default", LEGACY),
    ("node/bin/node", "auto", MODERN),
]
# With each, the checks that need a fixture tool, or prompts or resources, which we do not offer.
SCENARIOS = [
    (LEGACY, "server-initialize", []),
    (LEGACY, "server-session-lifecycle", []),
    (LEGACY, "ping", []),
    *[(era, "tools-list", []) for era in (LEGACY, MODERN)],
    *[(era, "dns-rebinding-protection", []) for era in (LEGACY, MODERN)],
    *[(era, "server-sse-multiple-streams", []) for era in (LEGACY, MODERN)],
    (MODERN, "http-header-validation", []),
    (
        MODERN,
        "server-stateless",
        [
            "sep-2575-server-rejects-undeclared-capability",
            "sep-2575-missing-capability-http-400",
            "sep-2575-http-server-no-independent-requests-on-stream",
            "sep-2575-server-no-log-without-loglevel",
        ],
    ),
    (
        MODERN,
        "caching",
        [
            f"sep-2549-{x}-list-caching-hints"
            for x in ("prompts", "resources", "resources-templates")
        ],
    ),
]


@pytest.fixture
def peers():
    if folder := os.environ.get("MOLTZAP_TEST_MCP_PEERS"):
        return Path(folder)
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up("the official MCP clients are missing: source .ci/setup/mcp.sh")


def answer_everything(profile, done):
    with blocking.open_endpoint(profile) as endpoint:
        while not done.is_set():
            with suppress(TimeoutError):
                item = endpoint.receive(timeout=0.2).item
                if isinstance(item, CollectiveRequest):
                    endpoint.answer(item, {"day": profile.name})


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_each_client_completes_a_gather_and_an_all_gather(peers, register, transport):
    alice, *members = register("alice", "bob", "carol")
    group = "group:" + ",".join(member.name for member in members)
    expected = [
        {"member": f"agent:{m.name}", "outcome": {"kind": "answered", "content": {"day": m.name}}}
        for m in members
    ]
    done = threading.Event()
    threads = [threading.Thread(target=answer_everything, args=[m, done]) for m in members]
    for thread in threads:
        thread.start()
    try:
        if transport == "stdio":  # its first client starts the daemon, which outlives that client
            printed = run(alice, "mcp", "--print-config", "--tools", "classic").stdout
            server = json.loads(printed)["mcpServers"]["moltzap"]
        else:
            with blocking.connect(alice):
                saved = load_profile("alice", home=Path(alice.folder).parent.parent)
            headers = {"Authorization": f"Bearer {saved.daemon_token}"}
            server = {"url": f"http://127.0.0.1:{saved.daemon_port}/mcp", "headers": headers}
        for program, mode, version in CLIENTS:
            script = HERE / ("sdk_client.cjs" if "node" in program else "sdk_client.py")
            output = subprocess.check_output(
                [peers / program, script, mode, group, json.dumps(server)],
                env=os.environ | {"NODE_PATH": str(peers / "node_modules")},
                timeout=60,
            )
            report = json.loads(output)
            if (program, mode, transport) != ("node/bin/node", "v1", "stdio"):  # it does not tell
                assert report["version"] == version, (program, mode)
            assert report["gather"] == report["all_gather"] == expected
            assert "send_message" in report["tools"] and report["inbox"] == {"items": []}
            assert report["refusal"]["isError"]
            assert report["refusal"]["_meta"]["xyz.moltzap/error"]["type"] == "SendError"
    finally:
        done.set()
        for thread in threads:
            thread.join()


def test_the_conformance_scenarios_pass(peers, register, tmp_path):
    command = [peers / "node/bin/node", peers / "node_modules/.bin/conformance", "server"]
    with moltzapd(*register("alice"), "--no-auth") as (_, url):
        for era, scenario, impossible in SCENARIOS:
            output = tmp_path / era / scenario
            options = ["--url", url, "--scenario", scenario, "--spec-version", era, "-o", output]
            subprocess.run([*command, *options], capture_output=True, timeout=60)
            (results,) = output.rglob("checks.json")
            checks = json.loads(results.read_text())
            failed = [check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")]
            assert failed == impossible, (era, scenario)
            assert any(check["status"] == "SUCCESS" for check in checks)
