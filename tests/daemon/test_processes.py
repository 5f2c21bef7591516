"""The daemon as a process: starting, sharing, stopping and killing it."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest
from msgspec import structs

from moltzap_drivers import MoltzapdChildError, ProfileBusyError, aio, blocking
from moltzap_drivers.daemons import control as daemons
from moltzap_drivers.daemons.parts import is_listening, is_served, saved_profile
from moltzap_drivers.profiles.profile import save_profile
from moltzap_proto import ListenError, ServiceConfigError, render_content
from tests.conformance.support import SOON, text
from tests.daemon.commands import MOLTZAPD, environment_of, moltzapd, run
from tests.daemon.switchboard import tool_call


def to(profile):
    return f"agent:{profile.name}"


def saved(profile):
    return saved_profile(profile, None)[0]


def eventually(condition):
    give_up = time.monotonic() + SOON
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def test_each_driver_serves_on_the_saved_port_and_stops_cleanly(register):
    alice, bob = register("alice", "bob")
    urls = set()
    for driver, end in (("asyncio", signal.SIGTERM), ("trio", signal.SIGINT), ("blocking", None)):
        with moltzapd(alice, "--driver", driver) as (process, url):
            with blocking.acquire_harness_endpoint(url, token=saved(alice).daemon_token) as handle:
                assert not handle.multicast(to(bob), driver).pending
                assert len(handle.history(to(bob))) and handle.verify().problems == []
            process.send_signal(end) if end else daemons.stop_daemon(alice, None)
            assert process.wait(SOON) == 0
        urls.add(url)
    assert urls == {f"http://127.0.0.1:{saved(alice).daemon_port}/mcp"}
    assert saved(alice).daemon_token not in repr(saved(alice))
    assert {path.stat().st_mode & 0o777 for path in Path(alice.folder).iterdir()} == {0o600}


def test_processes_share_one_agent_until_stop(register):
    alice, bob = register("alice", "bob")

    async def connect_at_once():
        async def say(word):
            async with aio.connect(alice) as endpoint:
                await endpoint.multicast(to(bob), word)

        async with anyio.create_task_group() as tasks:
            for word in ("one", "two"):
                tasks.start_soon(say, word)

    anyio.run(connect_at_once, backend="trio")
    assert run(alice, "send", to(bob), "three").returncode == 0
    piped = run(alice, "mcp", input=json.dumps(tool_call("send_message", to=to(bob), text="four")))
    assert json.loads(piped.stdout)["result"]["structuredContent"]["to"] == to(bob)

    second = run(alice, command=MOLTZAPD)
    assert second.returncode == 1 and "moltzap stop" in second.stderr
    with pytest.raises(ProfileBusyError, match=r"moltzapd.*connect"), blocking.open_endpoint(alice):
        pass
    with blocking.connect(alice) as first, blocking.connect(alice) as other:
        with pytest.raises(TimeoutError):
            first.receive(timeout=0)
        with pytest.raises(ListenError, match="already-listening"):
            other.receive(timeout=0)

    assert run(alice, "stop").stdout == "Stopped.\n"
    with blocking.open_endpoint(alice) as embedded:
        said = sorted(render_content(message.content) for message in embedded.history(to(bob)))
        assert said == ["four", "one", "three", "two"]
        assert not daemons.stop_daemon(alice, None)
        with pytest.raises(ProfileBusyError, match=str(os.getpid())), blocking.connect(alice):
            pass


def test_a_taken_port_is_named_with_its_remedy_and_gets_no_token(register):
    (alice,) = register("alice")
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = squatter.getsockname()[1]
        save_profile(structs.replace(alice, daemon_port=taken, daemon_token="secret"))
        with pytest.raises(MoltzapdChildError, match="--port 0"), blocking.connect(alice):
            pass
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()
        with blocking.serve_daemon(alice, port=0):
            assert saved(alice).daemon_port != taken
    unsaved = structs.replace(alice, folder=None)
    with pytest.raises(ServiceConfigError, match="saved profile"), blocking.connect(unsaved):
        pass


def test_a_child_is_this_very_child_and_ends_with_its_block(register):
    (alice,) = register("alice")

    async def main():
        async with aio.acquire_moltzapd_child(alice) as child:
            assert child.logs().startswith(child.mcp_url) and child.token not in repr(child)
            async with aio.acquire_harness_endpoint(child.mcp_url, token=child.token) as endpoint:
                assert (await endpoint.status()).connected
            with pytest.raises(MoltzapdChildError, match=r"status 1.*running daemon"):
                async with aio.acquire_moltzapd_child(alice):
                    pass
        return child.pid

    pid = anyio.run(main)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_child_that_cannot_connect_or_will_not_stop_is_ended(register, monkeypatch):
    (alice,) = register("alice")
    monkeypatch.setattr(daemons, "_STOP_TIMEOUT", 0.3)
    with blocking.acquire_moltzapd_child(alice) as child:
        os.kill(child.pid, signal.SIGSTOP)
    assert not is_served(Path(alice.folder))

    monkeypatch.setattr(daemons, "START_TIMEOUT", 2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        save_profile(structs.replace(alice, server_url=f"ws://127.0.0.1:{closed.getsockname()[1]}"))
        with (
            pytest.raises(MoltzapdChildError, match="not connected"),
            blocking.acquire_moltzapd_child(alice),
        ):
            pass
    assert not is_served(Path(alice.folder))


HOST = """
import json, sys
from moltzap_drivers import blocking

with blocking.harness_client_for_profile() as client:
    for turn in client.turns:
        print(json.dumps([turn.text, turn.context_blocks.text]), flush=True)
        sys.stdin.readline()
"""


def test_a_host_killed_mid_turn_leaves_no_child_and_gets_its_turn_again(register):
    alice, bob, carol = register("alice", "bob", "carol")
    with blocking.open_endpoint(alice) as endpoint:
        endpoint.multicast(to(carol), "elsewhere")
    seen = []
    with blocking.open_endpoint(bob) as peer:
        peer.multicast(to(alice), "first")
        for finishes in (False, True):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            command = [sys.executable, "-c", HOST]
            with subprocess.Popen(command, env=environment_of(alice), **pipes) as host:
                seen.append(json.loads(host.stdout.readline()))
                if finishes:
                    peer.multicast(to(alice), "second")
                    host.stdin.write(b"\n")
                    seen.append(json.loads(host.stdout.readline()))
                host.kill()
            eventually(lambda: not is_served(Path(alice.folder)))
    assert seen[0] == seen[1] and seen[0][0] == "first" and "elsewhere" in seen[0][1]
    with blocking.connect(alice), blocking.harness_client_for_profile(alice) as client:
        turn = client.next_turn(timeout=SOON)
        assert seen[2] == [turn.text, turn.context_blocks.text] == ["second", ""]
    assert is_served(Path(alice.folder))  # it was no child, so it stays


def test_killing_the_daemon_mid_send_doubles_and_skips_nothing(register):
    alice, bob = register("alice", "bob")
    sent, done = [], threading.Event()

    def send():
        daemon = daemons.find_daemon(alice, None)  # `connect` would race us to restart it
        with blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as endpoint:
            while not done.is_set():
                sent.append(endpoint.multicast(to(bob), str(len(sent))))

    sender = threading.Thread(target=send)
    try:
        for life in range(4):
            with moltzapd(alice, "--driver", "blocking"):
                if life == 0:
                    sender.start()
                goal = len(sent) + 15
                eventually(lambda goal=goal: len(sent) > goal)
                if life == 3:
                    done.set()
                    sender.join()
    finally:
        done.set()
    with blocking.open_endpoint(bob) as endpoint:
        endpoint.catch_up()
        assert [text(d.item) for d in endpoint.inbox()] == [str(n) for n in range(len(sent))]


def test_one_who_asks_after_a_daemon_is_not_taken_for_one(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        assert not any(threads.map(is_listening, [tmp_path] * 400))
