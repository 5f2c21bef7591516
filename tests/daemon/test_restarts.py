"""A daemon that dies comes back for its clients, and one that its owner stopped does not."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from moltzap_drivers import blocking, threaded
from moltzap_drivers.daemons.control import stop_daemon
from moltzap_drivers.daemons.parts import is_served
from tests.conformance.support import SOON, text
from tests.daemon.switchboard import tool_call
from tests.daemon.test_processes import eventually, to
from tests.processes import MOLTZAP, child


def kill_daemon(profile):
    """Kill the daemon that this test's own client has started."""
    os.kill(int(Path(profile.folder, "holder").read_text().split()[1]), signal.SIGKILL)
    eventually(lambda: not is_served(Path(profile.folder)))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("moltzap_proto.mcp.client.exchange._LOST_AFTER", 0.1)


def test_moltzap_mcp_restarts_a_daemon_that_died(register, tmp_path):
    (alice,) = register("alice")

    def status():
        host.stdin.write(json.dumps(tool_call("status")).encode() + b"\n")
        host.stdin.flush()
        return json.loads(host.stdout.readline())["result"]["structuredContent"]["agentName"]

    with child([*MOLTZAP, "mcp"], tmp_path) as host:
        assert status() == alice.name
        kill_daemon(alice)
        assert status() == alice.name


def test_a_waiting_handle_restarts_it_but_not_after_a_stop(register, impatient, caplog):
    alice, bob = register("alice", "bob")
    with threaded.connect(alice, worker=True) as worker, blocking.open_endpoint(bob) as peer:
        kill_daemon(alice)
        peer.multicast(to(alice), "still there?")
        assert text(worker.receive(timeout=SOON).item) == "still there?"
        assert stop_daemon(alice, None)
        with pytest.raises(TimeoutError):
            worker.receive(timeout=0.05)
        eventually(lambda: "moltzapd --profile alice" in caplog.text)
        assert not is_served(Path(alice.folder))


def test_a_child_behind_a_launcher_is_known_restarted_and_ended(
    register, impatient, tmp_path, monkeypatch
):
    """As in a Windows venv, the process that is started is not Python but Python's parent."""
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o700)
    alice, bob = register("alice", "bob")
    monkeypatch.setattr(sys, "executable", str(launcher))
    with blocking.harness_client_for_profile(alice) as client, blocking.open_endpoint(bob) as peer:
        kill_daemon(alice)
        peer.multicast(to(alice), "still there?")
        assert client.next_turn(timeout=SOON).text == "still there?"
    assert not is_served(Path(alice.folder))
