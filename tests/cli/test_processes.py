"""The commands as a user runs them: each in a process of its own."""

import datetime
import json
import os
import signal
import subprocess
from typing import Literal

import pydantic
import pytest

from tests.processes import DRIVERS, MOLTZAP, ThreadRouter, child, output_of, start_router, stop

SIGNALS = [signal.SIGTERM, signal.SIGINT]


class Lunch(pydantic.BaseModel):
    """What the caterer needs."""

    day: datetime.date
    guests: int = pydantic.Field(0, ge=0)
    diet: list[Literal["vegan", "halal"]] = []
    note: str | None = None


def test_the_main_job_in_separate_terminals(tmp_path):
    def moltzap(*arguments):
        with child([*MOLTZAP, *arguments], tmp_path) as process:
            return output_of(process)

    line = "Lunch? 👩‍👩‍👧 מתי נוח לך؟ متى يناسبك\n"
    question = line * (200 * 1024 // len(line.encode()) + 1)
    (tmp_path / "question.txt").write_bytes(question.encode())
    form = tmp_path / "my-form.json"
    form.write_text(json.dumps(Lunch.model_json_schema()))
    ask = ["ask", "group:bob,carol", "-", "--all", "--form", form, "--json", "--profile", "alice"]
    router, url = start_router(tmp_path)
    try:
        for name in ("alice", "bob", "carol"):
            assert f"agent:{name}" in moltzap("register", name, "--server", url)
        with (
            (tmp_path / "question.txt").open("rb") as stdin,
            child([*MOLTZAP, *ask], tmp_path, stdin=stdin) as asking,
        ):
            shown = moltzap("inbox", "--wait", "60", "--ack", "--profile", "bob")
            assert json.dumps(question, ensure_ascii=False) in shown
            fields = ["day=2030-01-31", "guests=2", "diet=vegan,halal", "note=שלום 🍕"]
            moltzap("answer", "group:alice,carol", *fields, "--profile", "bob")
            moltzap("answer", "group:alice,bob", "--decline", "--profile", "carol")
            result = json.loads(output_of(asking, None))
        assert json.loads(moltzap("inbox", "--json", "--profile", "bob"))["item"] == result
    finally:
        stop(router)
    content = {"day": "2030-01-31", "guests": 2, "diet": ["vegan", "halal"], "note": "שלום 🍕"}
    assert (result["question"], result["closedBy"]) == (question, "settled")
    assert result["outcomes"] == [
        {"member": "agent:bob", "outcome": {"kind": "answered", "content": content}},
        {"member": "agent:carol", "outcome": {"kind": "declined"}},
    ]


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_demo_schedules_a_meeting(driver, tmp_path):
    with child([*MOLTZAP, "demo", "--driver", driver], tmp_path) as process:
        story = output_of(process)
    for step in ("agent:dave: declined", "agent:erin: no answer", "agent:frank: answered"):
        assert step in story
    assert story.count("from the log: thu 16:00") == 6
    assert "All 6 agents hold the same result" in story
    assert not list(tmp_path.iterdir()), "the demo must leave the user's home alone"


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_router_with_a_connected_agent_stops_cleanly(driver, number, tmp_path):
    process, url = start_router(tmp_path, driver, stderr=subprocess.PIPE)
    try:
        agents = ThreadRouter(tmp_path)
        agents.url = url
        agents.register("alice")
        with agents.open("alice") as alice:
            assert alice.catch_up(timeout=30)
            process.send_signal(number)
            assert (process.wait(30), process.stderr.read()) == (0, b"")
    finally:
        process.kill()
        process.stderr.close()
    assert not (tmp_path / "router.db-wal").exists(), "the store was not closed"


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_following_the_inbox_until_stopped(number, router):
    follow = [*MOLTZAP, "inbox", "--follow", "--json", "--profile", "bob"]
    with router.open("alice") as alice, child(follow, router.home) as process:
        for text in ("one", "two"):
            alice.multicast("agent:bob", text)
            message = json.loads(process.stdout.readline())["item"]["message"]
            assert message["content"] == [{"type": "text", "text": text}]
        process.send_signal(number)
        assert output_of(process) == ""


def test_an_interrupted_ask_leaves_its_result_to_the_inbox(router, moltzap):
    ask = [*MOLTZAP, "ask", "agent:bob", "Tea?", "--profile", "alice"]
    with router.open("bob") as bob, child(ask, router.home) as process:
        request = bob.receive(timeout=60).item
        for shown in ("Asked as", "Waiting for"):  # Only then is it sure to know the id.
            assert shown in process.stderr.readline().decode()
        process.send_signal(signal.SIGINT)
        complaint = process.communicate(timeout=30)[1].decode()
        bob.answer(request, {"answer": "yes"})
    assert process.returncode != 0
    (line,) = complaint.strip().splitlines()
    assert "stays open. Its result will come to: moltzap inbox" in line
    assert line.endswith(f"moltzap withdraw {request.id}")
    assert 'agent:bob: answered {"answer":"yes"}' in moltzap("inbox").out


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_an_item_that_could_not_be_printed_is_not_acknowledged(router, moltzap):
    moltzap("send", "agent:bob", "keep me")
    command = [*MOLTZAP, "inbox", "--ack", "--profile", "bob"]
    with open("/dev/full", "wb") as full, child(command, router.home, stdout=full) as process:
        (line,) = process.communicate(timeout=60)[1].decode().splitlines()
    assert process.returncode == 1 and "cannot write to standard output" in line
    assert "keep me" in moltzap("inbox", "--profile", "bob").out
