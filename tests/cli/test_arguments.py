"""What every command does with `--version` and `--help`, and with bytes that are not UTF-8."""

import tomllib

import pytest

from tests.twins import ROOT

STRAY = "caf\udce9"  # what Python makes of an argument in Latin-1


def test_version(moltzap):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert moltzap("--version") == (0, f"moltzap {project['version']}\n", "")


@pytest.mark.parametrize("group", [[], ["admin"], ["firewall"]], ids=str)
def test_help_says_what_each_command_does(moltzap, group, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = moltzap(*group, "--help").out.partition("Commands:\n")[2].splitlines()
    assert listed and [line for line in listed if len(line.split()) < 2] == []
    assert [line for line in listed if line.endswith("...")] == []


def test_a_wrong_log_level_is_named(moltzap, monkeypatch):
    monkeypatch.setenv("MOLTZAP_LOG", "loud")
    assert "MOLTZAP_LOG must be one of debug" in moltzap("router", "--port", 0).error


def test_an_invite_code_that_is_not_utf_8_is_named_and_not_shown(moltzap, router):
    for invite in (["--invite", STRAY], [f"--invite={STRAY}"]):
        error = moltzap("register", "dave", "--server", router.url, *invite).error
        assert "UTF-8" in error and "invite" in error and "caf" not in error


@pytest.mark.parametrize(
    "command",
    [
        "register dave --server URL --profile dave --ca-file missing",
        "send agent:bob hi --profile alice",
        "send agent:bob hi --metadata a=b --reply-to pst_x --data {}",
        "ask agent:nobody why --choices a,b --key k",
        "answer agent:bob day=mon --id col_x",
        "history agent:bob",
        "inbox --parked --token dlv_x --retry",
        "firewall release chk_x",
        "firewall check policy.toml",
        "router --host 127.0.0.1 --port 0 --store /missing/router.db",
        "router --port 0 --invite-file missing",
        "move-router missing postgresql:///x",
    ],
)
def test_no_argument_gives_a_traceback(moltzap, router, command):
    words = command.replace("URL", router.url).split()
    for place, word in enumerate(words):
        if place and not word.startswith("--"):
            ran = moltzap(*words[:place], word + STRAY, *words[place + 1 :])
            assert ran.status in (1, 2) and ran.err, word
