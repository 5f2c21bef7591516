"""`moltzap run`, and the commands that show parked items."""

import signal

import pytest

from moltzap_drivers.daemons.control import stop_daemon
from tests.conformance.support import SOON, text
from tests.processes import MOLTZAP, child

SLOW = """\ufeffimport sys
from moltzap_drivers import AgentApp

app = AgentApp()

@app.on_message
def chat(message):
    print("begun", flush=True)
    return sys.stdin.readline().strip()

app.main("nobody")
""".replace("\n", "\r\n")


def test_a_signal_lets_the_running_handler_finish_and_starts_no_other(router):
    (router.home / "slow.py").write_text(SLOW, "utf-8")
    command = [*MOLTZAP, "run", router.home / "slow.py", "--profile", "bob"]
    try:
        with child(command, router.home) as process, router.open("alice") as alice:
            for said in ("one", "two"):
                alice.multicast("agent:bob", said)
            assert process.stdout.readline() == b"begun\n"
            process.send_signal(signal.SIGTERM)
            assert any(b"stopping" in line for line in process.stderr)
            assert process.communicate(b"finished\n", SOON) == (b"", b"")
            assert (process.returncode, text(alice.receive(timeout=SOON).item)) == (0, "finished")
    finally:
        stop_daemon("bob", router.home)
    with router.open("bob") as bob:
        assert [(text(each.item), each.attempt) for each in bob.inbox()] == [("two", 1)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either a FILE or --webhook"),
        (["missing.py"], "there is no file"),
        (["no_app.py"], "needs one AgentApp"),
        (["broken.py"], "is not valid Python"),
        (["--webhook", "http://127.0.0.1/"], "MOLTZAP_WEBHOOK_SECRET"),
    ],
)
def test_what_cannot_be_run_is_one_line(moltzap, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "no_app.py").write_text("app = None\n")
    (tmp_path / "broken.py").write_text("app = (\n")
    assert cause in moltzap("run", *arguments).error


def test_parked_items_are_counted_listed_and_offered_again(moltzap, router):
    with router.open("alice") as alice, router.open("bob") as bob:
        for said in ("one", "two"):
            bob.multicast("agent:alice", said)
            alice.receive(timeout=SOON).park(f"\x1b[2J\nbad {said}")
    assert "2 parked" in moltzap("status").out
    assert '"\\u001b[2J\\nbad one"' in moltzap("inbox", "--parked").out
    one, _ = moltzap("inbox", "--parked", "--json").values
    assert "no parked item" in moltzap("inbox", "--parked", "--token", "dlv_x").error
    assert moltzap("inbox", "--parked", "--retry", "--token", one["deliveryToken"]).status == 0
    assert moltzap("inbox", "--parked", "--ack").status == 0
    assert [each["item"] for each in moltzap("inbox", "--json").values] == [one["item"]]
    assert moltzap("inbox", "--parked").err == "No item is parked.\n"
