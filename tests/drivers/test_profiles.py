"""Profiles on disk, and registering."""

import base64
import json
import os
import stat
import traceback

import msgspec
import pytest
import rich.pretty

from moltzap_drivers import MemoryStore, ProfileBusyError, blocking, load_profile
from moltzap_proto import (
    MoltZapError,
    NotConnectedError,
    ServiceConfigError,
    ServiceRpcError,
    StoreError,
    calls,
)
from tests.conformance.support import SOON, text
from tests.processes import ThreadRouter


def edit(profile, **changes):
    path = os.path.join(profile.folder, "profile.json")
    with open(path, encoding="utf-8-sig") as file:
        fields = json.load(file) | changes
    with open(path, "w", encoding="utf-8-sig", newline="\r\n") as file:
        json.dump(fields, file, indent="\t")


def test_folders_and_files_are_private_whatever_the_umask(router):
    home = router.home / "new" / "home"
    before = os.umask(0)
    try:
        blocking.register("dave", router.url, home=home)
        with blocking.open_endpoint("dave", home=home) as dave:
            dave.multicast("agent:bob", "hi")
            modes = {path: stat.S_IMODE(path.stat().st_mode) for path in home.parent.rglob("*")}
    finally:
        os.umask(before)
    assert {"profile.json", "store.db", "store.db-wal"} <= {path.name for path in modes}
    assert modes == {path: 0o700 if path.is_dir() else 0o600 for path in modes}


def test_where_the_home_is_and_which_profile_is_meant(router, monkeypatch):
    monkeypatch.setenv("HOME", str(router.home / "user"))
    monkeypatch.delenv("MOLTZAP_CONFIG_HOME", raising=False)
    monkeypatch.delenv("MOLTZAP_PROFILE", raising=False)
    dave = blocking.register("dave", router.url, profile="work")
    assert dave.folder == str(router.home / "user/.moltzap/profiles/work")
    assert load_profile() == dave
    monkeypatch.setenv("MOLTZAP_CONFIG_HOME", str(router.home))
    monkeypatch.setenv("MOLTZAP_PROFILE", "bob")
    assert (load_profile().name, load_profile("carol").name) == ("bob", "carol")
    assert load_profile("work", home="~/.moltzap") == dave


def test_the_secret_is_in_no_repr_error_log_or_store(router, caplog):
    profile = load_profile("alice", home=router.home)
    secret, encoded = profile.secret, base64.b64encode(profile.secret).decode()
    request = calls.Register("alice", secret, router.url, invite="an-invite")
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "hi")
        router.stop()
        alice.catch_up(timeout=SOON)
        values = [profile, request, alice, alice.status()]
    shown = [show(value) for value in values for show in (repr, str, rich.pretty.pretty_repr)]
    for damage in ({"secret": encoded + "!"}, {"secret": encoded[:40]}, {"secret": [encoded]}):
        edit(profile, **damage)
        with pytest.raises(MoltZapError) as raised, router.open("alice"):
            pass
        shown += [repr(raised.value), *traceback.format_exception(raised.value)]
    everything = "\n".join([*shown, caplog.text])
    for spelling in (encoded[:20], secret.hex()[:20], repr(secret)[2:22], "an-invite"):
        assert spelling not in everything
    stores = list(router.home.rglob("*.db"))
    assert len(stores) == 2 and not any(secret in path.read_bytes() for path in stores)


def test_registering_is_safe_to_repeat_and_a_name_stays_with_its_first_key(router):
    first = load_profile("alice", home=router.home)
    assert blocking.register(" Alice ", router.url, home=router.home) == first
    with pytest.raises(ServiceRpcError, match="name-taken"):
        blocking.register("alice", router.url, home=router.home, profile="second")
    with pytest.raises(ServiceConfigError, match="belongs to the agent alice"):
        blocking.register("dave", router.url, home=router.home, profile="alice")
    assert sorted(os.listdir(router.home / "profiles")) == ["alice", "bob", "carol"]


def test_a_registration_cut_off_before_or_after_the_claim_can_be_repeated(router):
    router.stop()
    with pytest.raises(NotConnectedError):
        router.register("dave")
    path = router.home / "profiles/dave/profile.json"
    unfinished = path.read_bytes()
    router.start()
    (dave,) = router.register("dave")
    path.write_bytes(unfinished)  # as if the reply had been lost
    with pytest.raises(ServiceConfigError, match="did not finish"):
        load_profile("dave", home=router.home)
    assert router.register("dave") == [dave]


def test_a_refusal_elsewhere_keeps_a_secret_that_may_hold_a_name(router, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    path = home / "profiles/alice/profile.json"
    router.stop()
    with pytest.raises(NotConnectedError):
        blocking.register("alice", router.url, home=home)
    unfinished = path.read_bytes()
    router.start()
    with ThreadRouter(home) as other:
        claimed = other.register("alice")
        path.write_bytes(unfinished)
        with pytest.raises(ServiceRpcError, match="name-taken"):
            blocking.register("alice", router.url, home=home)
        assert other.register("alice") == claimed


def test_a_profile_moves_with_its_router_and_to_no_other(router):
    before = load_profile("alice", home=router.home)
    with router.open("bob") as bob:
        bob.multicast("agent:alice", "before the move")
    with blocking.serve_router(MemoryStore(), port=0) as stranger:
        with pytest.raises(NotConnectedError, match="router-changed"):
            blocking.register("alice", stranger.url, home=router.home)
        assert load_profile("alice", home=router.home) == before
    router.stop()
    with blocking.serve_router(router.store, port=0) as moved:
        url = moved.url.replace("ws://", "http://").removesuffix("/ws")
        blocking.register("alice", url, home=router.home)
        assert load_profile("alice", home=router.home) == msgspec.structs.replace(
            before, server_url=url
        )
        with router.open("alice") as alice:
            assert text(alice.receive(timeout=SOON).item) == "before the move"


def test_a_profiles_folder_can_be_moved_and_its_file_saved_by_an_editor(router):
    with router.open("alice") as alice:
        alice.multicast("agent:bob", "hi")
    edit(load_profile("alice", home=router.home))
    (router.home / "new/profiles").mkdir(parents=True)
    (router.home / "profiles/alice").rename(router.home / "new/profiles/work")
    with blocking.open_endpoint("work", home=router.home / "new") as alice:
        alice.multicast("agent:bob", "again")
        assert len(alice.history("agent:bob")) == 2


@pytest.mark.parametrize("field", [{"name": "Al Ice"}, {"secret": "AAAA"}, {"serverUrl": "here"}])
def test_a_wrong_field_is_reported_with_its_file(router, field):
    edit(load_profile("alice", home=router.home), **field)
    with pytest.raises(ServiceConfigError, match=r"alice.profile\.json"):
        load_profile("alice", home=router.home)


def test_a_held_profile_says_who_holds_it(router):
    expected = rf"held by process {os.getpid()} .*connect"
    with (
        router.open("alice"),
        pytest.raises(ProfileBusyError, match=expected),
        router.open("alice"),
    ):
        pass


def test_another_agents_store_is_refused(router):
    store = MemoryStore()
    with router.open("alice", store=store):
        pass
    with pytest.raises(StoreError, match="belongs to alice"), router.open("bob", store=store):
        pass
