"""Tapes of real daemons and routers, replayed in another process than the one that wrote them."""

import os
import re
import stat
import sys
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from typer.testing import CliRunner

import moltzap_proto as proto
from moltzap_drivers import MemoryStore, blocking, load_profile, threaded
from moltzap_drivers.tapes import entries
from moltzap_drivers.tapes.file import TapeError, TapeWriter, read_tape
from moltzap_drivers.tapes.recording import RecordedRouter
from moltzap_proto.router.log import Open
from moltzap_sim.cli import app
from moltzap_sim.tapes.replay import TapeDivergenceError, replay_tape
from tests.chat_server import chat_server
from tests.processes import MOLTZAP, ThreadRouter, child
from tests.router.postgres import database

MOLTZAPD = [sys.executable, "-m", "moltzap_drivers.moltzapd"]
FORM = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
POLICY = """
format = "moltzap.message-policy/v1"

[text.provider]
baseUrl = "{url}"
model = "judge"

[[outgoing]]
use = "known-secrets"
env = ["{variable}"]
"""


def replayed(tape):
    """What the replay came to, and the classes of its events and actions."""
    seen = set()
    return replay_tape(tape, lambda _, __, happening: seen.add(type(happening).__name__)), seen


def printed(*arguments):
    result = CliRunner().invoke(app, ["replay-tape", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def talk(url, home):
    for name in ("alice", "bob"):
        blocking.register(name, url, home=home, invite="sesame")
    with (
        threaded.open_endpoint("alice", home=home) as alice,
        threaded.open_endpoint("bob", home=home) as bob,
    ):
        alice.send(proto.SendInput("agent:bob", "long " * 20_000))
        assert bob.receive(timeout=30).item.message.sender == "agent:alice"


@pytest.mark.parametrize(("store", "driver"), [("sqlite", "blocking"), ("postgres", "asyncio")])
def test_a_killed_router_replays_without_its_store_or_files(tmp_path, store, driver):
    tape, invites = tmp_path / "tape", tmp_path / "invites"
    invites.write_text("sesame\n")
    options = ["--port", "0", "--driver", driver, "--invite-file", invites, "--record", tape]
    with (
        database() if store == "postgres" else nullcontext(tmp_path / "r.db") as place,
        child([*MOLTZAP, "router", "--store", place, *options], tmp_path, umask=0) as router,
    ):
        talk(router.stdout.readline().decode().strip(), tmp_path)
        assert b"secret keys and plaintext" in router.stderr.readline()
    for file in (invites, *tmp_path.glob("r.db*")):
        file.unlink()
    result, seen = replayed(tape)
    assert (result.kind, result.ending, result.raised) == ("router", "cut", None)
    assert {"Accepted", "Received", "Transact", "Committed", "Write"} <= seen
    assert stat.S_IMODE(tape.stat().st_mode) == 0o600


def test_a_killed_daemon_replays_with_its_policies_secrets_and_judgments(tmp_path, monkeypatch):
    tape, policy = tmp_path / "tape", tmp_path / "policy.toml"
    secrets = {"FIRST": "first-secret-0123456789", "SECOND": "second-secret-0123456789"}
    verdict = '{"no-posing": {"choice": "complies", "probability": 1}}'
    with ThreadRouter(tmp_path) as router, chat_server(lambda _: verdict) as judge:
        router.register("alice", "bob")
        policy.write_text(POLICY.format(url=judge.url, variable="FIRST"))
        command = [*MOLTZAPD, "--profile", "alice", "--policy", policy, "--record", tape]
        with monkeypatch.context() as patch:
            for name, value in secrets.items():
                patch.setenv(name, value)
            with child(command, tmp_path) as daemon:
                url = daemon.stdout.readline().decode().strip()
                assert url, daemon.stderr.read()
                token = load_profile("alice", home=tmp_path).daemon_token
                with (
                    blocking.acquire_harness_endpoint(url, token=token) as alice,
                    threaded.open_endpoint("bob", home=tmp_path) as bob,
                ):
                    bob.send(proto.SendInput("agent:alice", "hello"))
                    assert alice.receive(timeout=30).item.message.sender == "agent:bob"
                    with pytest.raises(proto.FirewallSendError):
                        alice.send(proto.SendInput("agent:bob", secrets["FIRST"]))
                    policy.write_text(POLICY.format(url=judge.url, variable="SECOND"))
                    alice.gather("agent:bob", "When?", FORM, deadline=1)  # outlasts the reload
                    alice.send(proto.SendInput("agent:bob", secrets["FIRST"]))
                    with pytest.raises(proto.FirewallSendError):
                        alice.send(proto.SendInput("agent:bob", secrets["SECOND"]))
    policy.unlink()
    result, seen = replayed(tape)
    assert (result.kind, result.ending, result.raised) == ("daemon", "cut", None)
    assert {"Connect", "SourcesRead", "Assessed", "Tick", "Commit", "Accepted"} <= seen
    assert {"proxy", "secret", "token", "epoch"} <= set(next(read_tape(tape)).arguments)
    assert "its process was killed" in printed(tape)


@contextmanager
def recorded_router(tape, **options):
    """A router that the test runs by hand, and a function that gives it an event."""
    writer, store = TapeWriter(tape, **options), MemoryStore()
    machine = RecordedRouter(writer, epoch=1.8e9, entropy=os.urandom)

    def feed(event, now=0.0):
        machine.handle(event, now)
        for action in machine.take_actions():
            if isinstance(action, proto.Transact | proto.Load | proto.Scan):
                feed(store.execute(action), now)

    with writer.opened():
        yield feed


def test_the_event_that_raises_is_on_the_tape_and_raises_again(tmp_path):
    with recorded_router(tmp_path / "tape") as feed:
        feed(proto.ClockChanged(1.9e9))
        with pytest.raises(ValueError, match="shared=True"):
            feed(proto.Changed([b"key"]), 2.0)
    output = printed(tmp_path / "tape", "--trace")
    assert "2.000000 <- Changed(keys=[b'key'])" in output and "<- ClockChanged" in output
    assert re.search(r"in _changed\n.*\nValueError: a router whose store", output)

    # A process that dies inside `handle` writes nothing more, and the event is there all the same.
    writer = TapeWriter(tmp_path / "died")
    for entry in list(read_tape(tmp_path / "tape"))[:-2]:
        writer.write(entry)
    assert entry.name == "Changed"
    with writer.opened():
        assert isinstance(replay_tape(tmp_path / "died").raised, ValueError)


def test_a_transactions_exception_is_raised_again_until_it_is_mended(tmp_path, monkeypatch):
    with monkeypatch.context() as bug:
        bug.setattr(Open, "apply", lambda self, found: found["planted"])
        with recorded_router(tmp_path / "tape") as feed, pytest.raises(KeyError):
            feed(proto.Tick())
        assert repr(replay_tape(tmp_path / "tape").raised) == "KeyError('planted')"
    with pytest.raises(TapeDivergenceError, match="raises nothing, and the live one raised KeyE"):
        replay_tape(tmp_path / "tape")


def test_a_failed_store_replays(tmp_path):
    writer = TapeWriter(tmp_path / "tape")
    machine = RecordedRouter(writer, epoch=1.8e9, entropy=os.urandom)
    with writer.opened():
        for event in (proto.Tick(), proto.StoreFailed(proto.StoreError("full", "no room"))):
            machine.handle(event, 0)
            machine.take_actions()
    assert "It stopped with StoreError: full: no room" in printed(tmp_path / "tape")


@pytest.fixture
def tape(tmp_path):
    with recorded_router(tmp_path / "tape") as feed:
        feed(proto.Accepted(-1))
        feed(proto.Received(-1, b"GET /nowhere HTTP/1.1\r\nHost: a\r\n\r\n"))
    return tmp_path / "tape"


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (
            lambda entry: entries.Drew(bytes(len(entry.data))),
            "gives Transact, and the live one gave another",
        ),
        (lambda entry: entries.Drew(bytes(15)), "draws entropy that is not there"),
    ],
)
def test_other_entropy_is_a_divergence(tape, edit, complaint):
    writer = TapeWriter(tape)
    for entry in read_tape(tape):
        writer.write(edit(entry) if isinstance(entry, entries.Drew) else entry)
    with writer.opened(), pytest.raises(TapeDivergenceError, match=f"event 1 .*{complaint}"):
        replay_tape(tape)


def test_a_tape_cut_anywhere_replays_and_one_damaged_anywhere_is_refused(tape):
    whole = tape.read_bytes()
    assert replay_tape(tape).ending == "closed"
    first = whole.index(b"\n") + 1
    for place in range(first, len(whole), 7):
        tape.write_bytes(whole[:place])
        try:
            assert replay_tape(tape).ending == "cut"
        except TapeError as error:
            assert "before its first entry" in str(error) and place < 300
        tape.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(TapeError, match="damaged at byte"):
            replay_tape(tape)


def test_other_files_are_refused(tape, tmp_path):
    tape.write_bytes(tape.read_bytes().replace(b"tape 1", b"tape 2", 1))
    (tmp_path / "notes").write_text("mine")
    for name, why in [("tape", "format 2"), ("notes", "not a tape"), ("none", "No such file")]:
        with pytest.raises(TapeError, match=why):
            replay_tape(tmp_path / name)
    for name, why in [("notes", "exists and is not a tape"), ("none/tape", "cannot create")]:
        with pytest.raises(TapeError, match=why), TapeWriter(tmp_path / name).opened():
            pass
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_full_tape_says_so_and_its_router_goes_on_and_an_earlier_tape_is_kept(tape, caplog):
    earlier, home = tape.read_bytes(), tape.parent
    with threaded.serve_router(home / "r.db", port=0, record=tape, record_limit=0.05) as router:
        talk(router.url, home)
    assert caplog.text.count("reached its limit of 0.05 MiB") == 1
    assert tape.stat().st_size <= 0.05 * 2**20
    assert "ends at its size limit" in printed(tape)
    assert Path(f"{tape}.1").read_bytes() == earlier
