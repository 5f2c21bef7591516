"""`admin revoke`, `admin reissue`, `register --reissue` and `trust`, as people would type them."""

import json
import threading
from pathlib import Path

import pytest
from msgspec import structs

from moltzap_drivers import blocking, load_profile
from moltzap_drivers.profiles.profile import locked, save_profile
from moltzap_drivers.profiles.registration import Registration
from moltzap_proto import ConnectError


@pytest.fixture
def reissue(moltzap, router):
    """Gives a code for alice, who has met bob."""
    moltzap("send", "agent:bob", "old key")
    moltzap("inbox", "--ack", "--profile", "bob")
    return lambda: moltzap("admin", "reissue", "alice").out.strip()


def test_a_leaked_key_is_revoked_reissued_and_trusted(moltzap, reissue):
    old = moltzap("trust", "--json").values[0]["fingerprint"]
    assert f"The key {old} of alice is revoked" in moltzap("admin", "revoke", "alice").out
    assert "register alice --reissue CODE" in moltzap("send", "agent:bob", "anyone?").error
    assert "revoked the key" in moltzap("send", "agent:alice", "hi", "--profile", "bob").error

    command = moltzap("register", "alice", "--reissue", reissue()).out.split("to run: ")[1].split()
    assert command[-1] in moltzap("trust").out and f"former   {old}" in moltzap("trust").out
    moltzap("send", "agent:bob", "new key")
    assert "run" in moltzap("status", "--profile", "bob").out.split("key-changed")[1]
    shown = moltzap("trust", "alice", "--profile", "bob").out
    assert f"revoked  {old}" in shown and f"new      {command[-1]}  (1 held)" in shown
    inbox = moltzap("inbox", "--profile", "bob")
    assert "new key" not in inbox.out and "moltzap trust alice" in inbox.err
    assert "fingerprint-mismatch" in moltzap("trust", "alice", "1234", "--profile", "bob").error

    assert f"trusted  {command[-1]}" in moltzap(*command[1:], "--profile", "bob").out
    assert moltzap("inbox", "--profile", "bob").err == ""
    for name, peer in [("alice", "bob"), ("bob", "alice")]:
        history = moltzap("history", f"agent:{peer}", "--json", "--profile", name).values
        assert [each["content"][0]["text"] for each in history] == ["old key", "new key"]
        assert moltzap("verify", "--profile", name).status == 0


def test_a_code_works_once_for_its_name_and_a_wrong_one_changes_nothing(moltzap, reissue, router):
    before, replaced, code = load_profile("alice"), reissue(), reissue()
    for name, wrong in [("alice", replaced), ("alice", "rei_nonsense"), ("bob", code)]:
        assert "reissue-invalid" in moltzap("register", name, "--reissue", wrong).error
    assert load_profile("alice") == before
    assert "--server" in moltzap("register", "alice", "--reissue", code, "--profile", "new").error
    with blocking.open_endpoint("alice"):
        assert "moltzap stop" in moltzap("register", "alice", "--reissue", code).error
    afresh = ["register", "alice", "--server", router.url, "--reissue", code, "--profile"]
    assert moltzap(*afresh, "new").status == 0
    assert "reissue-invalid" in moltzap(*afresh, "thief").error
    assert "has been revoked" in moltzap("send", "agent:bob", "the old profile").error
    assert moltzap("send", "agent:bob", "the new one", "--profile", "new").status == 0


def test_revoking_voids_a_code_that_may_have_leaked(moltzap, reissue):
    code = reissue()
    moltzap("admin", "revoke", "alice")
    assert "reissue-invalid" in moltzap("register", "alice", "--reissue", code).error
    assert "no agent is called" in moltzap("admin", "revoke", "nobody").error


def test_a_claim_whose_reply_was_lost_can_be_repeated(moltzap, reissue, tmp_path):
    before, code = load_profile("alice"), reissue()
    moltzap("register", "alice", "--reissue", code)
    after = load_profile("alice")
    save_profile(structs.replace(before, next_secret=after.secret))
    assert moltzap("register", "alice", "--reissue", code).status == 0
    assert load_profile("alice") == after and after.former_secrets == (before.secret,)
    assert json.loads((tmp_path / "profiles/alice/profile.json").read_text())["format"] == 2


@pytest.mark.parametrize("slow_one_reissues", [True, False])
def test_a_registration_keeps_what_was_saved_while_it_ran(
    moltzap, reissue, router, slow_one_reissues
):
    before = load_profile("alice")
    code = reissue() if slow_one_reissues else None
    slow = Registration("alice", router.url + "/", None, None, None, None, code)
    assert moltzap("register", "alice", "--reissue", code or reissue()).status == 0
    assert moltzap("retain", "30d").status == 0
    meanwhile = load_profile("alice")
    assert meanwhile.former_secrets == (before.secret,)
    slow.succeeded(before.router_id)
    assert load_profile("alice") == structs.replace(meanwhile, server_url=router.url + "/")


def test_retain_waits_for_whoever_is_saving_the_profile(moltzap, router):
    retain = threading.Thread(target=moltzap, args=("retain", "30d"))
    before = load_profile("alice")
    with locked(Path(before.folder, "profile.lock"), 0, str):
        retain.start()
        retain.join(0.5)  # long enough for it to read the profile
        save_profile(structs.replace(before, next_secret=bytes(32)))
    retain.join()
    assert load_profile("alice") == structs.replace(before, next_secret=bytes(32), retain="30d")


def test_a_backup_from_before_the_reissue_can_be_restored(moltzap, reissue, tmp_path):
    moltzap("backup", tmp_path / "alice.backup")
    moltzap("register", "alice", "--reissue", reissue())
    moltzap("send", "agent:bob", "new key")
    assert moltzap("restore", tmp_path / "alice.backup").status == 0
    assert len(moltzap("history", "agent:bob", "--json").values) == 2


def test_a_post_that_waits_for_trust_is_not_blamed_on_the_router(moltzap, router, tmp_path):
    moltzap("admin", "backup", tmp_path / "backup")
    moltzap("send", "agent:bob", "lost")
    moltzap("register", "bob", "--reissue", moltzap("admin", "reissue", "bob").out.strip())
    router.stop()
    moltzap("admin", "restore", tmp_path / "backup")
    router.start()
    (warning,) = moltzap("status").err.splitlines()
    assert "1 accepted post" in warning and warning.endswith("moltzap trust bob")
    assert "router" not in warning
    fingerprint = moltzap("trust", "--json", "--profile", "bob").values[0]["fingerprint"]
    assert moltzap("trust", "bob", fingerprint).err == ""
    assert "lost" in moltzap("inbox", "--profile", "bob").out


def test_through_a_daemon_only_the_owner_can_trust(moltzap, reissue):
    moltzap("register", "alice", "--reissue", reissue())
    new = moltzap("trust", "--json").values[0]["fingerprint"]
    with (
        blocking.acquire_moltzapd_child("bob") as daemon,
        blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token) as bob,
    ):
        with pytest.raises(ConnectError, match="unauthorized"):
            bob.trust("alice", new)
        assert bob.keys_of("alice").offered == new
        assert moltzap("trust", "alice", new, "--profile", "bob").status == 0
        assert bob.keys_of("alice").fingerprint == new
