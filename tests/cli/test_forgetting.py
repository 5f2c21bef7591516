"""`moltzap forget` and `moltzap retain` take the words out of a profile's real files."""

import shutil
import sqlite3
from pathlib import Path

import pytest

from moltzap_drivers import MemoryKeyValueStore, blocking, load_profile, threaded
from moltzap_proto import Collective, ConnectError, FirewallSendError, Policy, SendInput
from tests.firewall.support import FORM, no_poison
from tests.router.wire import eventually

RELEASED = Path(__file__).parents[1] / "promises/stored/format-1"


@pytest.fixture(autouse=True)
def sqlite_as_most_builds_have_it(monkeypatch):
    """Debian's build overwrites deleted rows by default, which would hide what others leave."""
    connect = sqlite3.connect

    def connect_plainly(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("pragma secure_delete = off")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect_plainly)


def files_with(folder, text):
    return [path.name for path in folder.iterdir() if text.encode() in path.read_bytes()]


@pytest.mark.usefixtures("router")
def test_nothing_that_was_said_is_left_in_the_files(moltzap, tmp_path):
    folder, policy = tmp_path / "profiles/alice", Policy(incoming=[no_poison], outgoing=[no_poison])
    with (
        blocking.open_endpoint("alice", policy=policy, durability="process") as alice,
        blocking.open_endpoint("bob", durability="process") as bob,
    ):
        for size in (0, 300, 9000, 200_000) * 3:  # within a page, and over many
            bob.multicast("agent:alice", "MARK " + "MARK " * (size // 5))
            bob.multicast("agent:alice", "POISON MARK " + "MARK " * (size // 5))
        alice.multicast("agent:bob", "MARK", metadata={"MARK": "MARK"})
        with pytest.raises(FirewallSendError):
            alice.multicast("agent:bob", "POISON MARK")
        form = FORM | {"title": "MARK"}
        for question in ("MARK?", "POISON MARK?"):
            bob.send(SendInput("agent:alice", question, Collective("gather", 60, form)))
        assert alice.catch_up(timeout=30)
        alice.answer(alice.open_requests()[0], {"note": "MARK"})
        alice.flush(timeout=30)
        while alice.status().unread:
            alice.receive(timeout=30).acknowledge()
        alice.multicast("agent:carol", "KEEP")
        assert files_with(folder, "MARK")
        assert alice.forget("agent:bob").kept == 0
        assert files_with(folder, "MARK") == [] and files_with(folder, "KEEP")
        assert sum(path.stat().st_size for path in folder.glob("store.db*")) < 100_000
    assert moltzap("verify").status == 0


def test_a_store_that_the_release_wrote_is_erased_too(moltzap, tmp_path):
    shutil.copytree(RELEASED / "profiles", tmp_path / "profiles")
    folder, bob = tmp_path / "profiles/bob", ("--profile", "bob")
    assert files_with(folder, "withheld") and files_with(folder, "tue")
    with blocking.open_endpoint("bob") as endpoint:
        for delivery in endpoint.inbox():
            delivery.acknowledge()
    for address in ("agent:alice", "agent:carol", "group:alice,carol"):
        assert moltzap("forget", address, "--json", *bob).values[0]["kept"] == 0
    assert files_with(folder, "withheld") + files_with(folder, "tue") == []
    assert moltzap("verify", *bob).out.startswith("Checked 0 records")


@pytest.mark.usefixtures("router")
def test_a_retention_is_saved_and_reaches_a_running_daemon(moltzap, tmp_path):
    assert moltzap("retain").out == "alice keeps everything.\n"
    assert "written like 30d" in moltzap("retain", "30").error
    with (
        threaded.serve_daemon("alice", port=0) as (daemon, _),
        blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as model,
    ):
        model.multicast("agent:bob", "MARK")
        for call in (lambda: model.forget("agent:bob"), lambda: model.retain("1s")):
            with pytest.raises(ConnectError, match="owner token"):
                call()
        assert "older than 1s" in moltzap("retain", "1s").out
        eventually(lambda: not files_with(tmp_path / "profiles/alice", "MARK"))
    assert load_profile("alice").retain == "1s"
    assert moltzap("retain", "off").out == moltzap("retain").out == "alice keeps everything.\n"


@pytest.mark.usefixtures("router")
def test_turns_and_checkpoints_go_on_without_what_is_forgotten(moltzap):
    with (
        blocking.open_endpoint("alice", durability="process") as alice,
        blocking.open_endpoint("bob", durability="process") as bob,
        blocking.open_endpoint("carol", durability="process") as carol,
    ):
        client = blocking.HarnessClient.wrap(alice, MemoryKeyValueStore())

        def context_after(*texts):
            for text in texts:
                bob.multicast("agent:alice", text)
                client.next_turn(timeout=30)
                if text == "forgotten":
                    alice.forget("agent:bob")
            carol.multicast("agent:alice", "Any news?")
            blocks = client.next_turn(timeout=30).context_blocks
            return [message.text for block in blocks for message in block.messages]

        assert context_after("shown") == ["shown"]
        assert context_after("forgotten") == []
        assert context_after("new") == ["new"]
        assert context_after("forgotten", "newer") == ["newer"]
        assert context_after() == []
