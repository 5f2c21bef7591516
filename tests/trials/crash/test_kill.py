"""Real processes on mixed drivers, killed with SIGKILL at seeded random moments under traffic.

For a long run: `MOLTZAP_KILLS=200 MOLTZAP_SEED=7 pytest tests/trials/crash/test_kill.py -s`.
"""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from moltzap_drivers import blocking
from tests.processes import DRIVERS, environment, start_router
from tests.trials.crash import agent
from tests.trials.crash.agent import GROUP, NAMES, is_silent, read_log

KILLS = int(os.environ.get("MOLTZAP_KILLS", "5"))
SEED = int(os.environ.get("MOLTZAP_SEED", "1"))
MEMBERS = NAMES[1:]


class Society:
    def __init__(self, home):
        self.home = home
        self.processes = {}
        self.url = None

    def start(self, name, driver):
        if name == "router":
            port = urlsplit(self.url).port if self.url else 0
            self.processes[name], self.url = start_router(self.home, driver, port)
        else:
            command = [sys.executable, agent.__file__, name, driver]
            self.processes[name] = subprocess.Popen(command, env=environment(self.home))

    def kill(self, name):
        self.check_alive()
        self.processes[name].kill()
        self.processes.pop(name).wait()

    def check_alive(self):
        for name, process in self.processes.items():
            assert process.poll() is None, f"{name} ended by itself"

    def count(self, name, event):
        path = self.home / f"{name}.log"
        return path.read_bytes().count(f'{{"event":"{event}"'.encode()) if path.exists() else 0

    def wait_for(self, name, event, more_than=0):
        patience = time.monotonic() + 90
        while self.count(name, event) <= more_than:
            self.check_alive()
            assert time.monotonic() < patience, f"{name} is stuck: no new {event!r}"
            time.sleep(0.02)


@contextmanager
def running(home):
    society = Society(home)
    try:
        society.start("router", "asyncio")
        for name in NAMES:
            blocking.register(name, society.url, home=home)
        for name, driver in zip(NAMES, DRIVERS * 2, strict=False):
            society.start(name, driver)
        yield society
    finally:
        for process in society.processes.values():
            process.kill()
            process.wait()


def wreak_havoc(society, chance):
    victims = []
    for _ in range(KILLS):
        victims = victims or chance.sample(["router", *NAMES], 5)
        victim = victims.pop()
        if chance.random() < 0.8:  # otherwise the last victim may still be recovering
            society.wait_for("alice", "sent", society.count("alice", "sent"))
        time.sleep(chance.uniform(0, 0.3))
        society.kill(victim)
        society.start(victim, chance.choice(DRIVERS))


def items_of(log):
    """Each item once, in order. One may come again, unchanged, only until it is acknowledged."""
    items, acknowledged = {}, set()
    for entry in log:
        if entry["event"] == "offered":
            assert entry["token"] not in acknowledged, "an acknowledged item came back"
            assert items.setdefault(entry["token"], entry["item"]) == entry["item"]
        elif entry["event"] == "acknowledged":
            acknowledged.add(entry["token"])
    return list(items.values())


def of_kind(items, kind):
    return [item for item in items if item["kind"] == kind]


def results_in(log, event):
    return [entry["result"] for entry in log if entry["event"] == event]


def check_messages(sent, items):
    for name in ("alice", "carol", "dave"):
        got = [item["message"] for item in of_kind(items[name], "multicast")]
        assert [(int(m["content"][0]["text"]), m["postId"]) for m in got] == [
            (step, result["postId"])
            for step, result in enumerate(sent)
            if result["to"] in (GROUP, f"agent:{name}")
        ]


def check_collectives(results, logs, items):
    assert [result["question"] for result in results] == [str(n) for n in range(len(results))]
    by_id = {result["id"]: result for result in results}
    assert not any(of_kind(items[name], "operationFailed") for name in NAMES)
    # A result that a kill kept from the call arrives as an item too, and is the same.
    for result in of_kind(items["alice"], "collectiveResult"):
        assert result == by_id[result["id"]]
    for place, name in enumerate(MEMBERS):
        assert of_kind(items[name], "collectiveResult") == results[1::2]
        asked = Counter(request["id"] for request in of_kind(items[name], "collectiveRequest"))
        assert set(asked.values()) == {1} and asked.keys() <= by_id.keys()
        answers = {answer["operationId"]: answer for answer in results_in(logs[name], "answered")}
        for step, result in enumerate(results):
            outcome, answer = result["outcomes"][place]["outcome"], answers.get(result["id"])
            counted = {"kind": "answered", "content": {"echo": f"{name} {step}"}}
            if not is_silent("dave", step):
                assert (outcome, result["closedBy"]) == (counted, "settled")
            elif not answer or answer.get("late"):
                assert outcome == {"kind": "no-answer"}
            elif not answer["pending"] and result["closedBy"] != "offline":
                assert outcome == counted


def check_stores(home, messages, questions):
    histories = []
    for name in NAMES:
        with blocking.open_endpoint(name, home=home) as endpoint:
            status = endpoint.status()
            assert (status.unread, status.pending, endpoint.verify().problems) == (0, 0, [])
            assert {problem.kind for problem in status.problems} <= {"network-unavailable"}
            pages = [endpoint.history(GROUP)]
            while pages[-1].next_cursor:
                pages.append(endpoint.history(GROUP, cursor=pages[-1].next_cursor))
            histories.append([message for page in pages for message in page])
    assert len(histories[0]) == messages // 2 + questions // 2
    assert all(history == histories[0] for history in histories)


@pytest.mark.timeout(120 + 10 * KILLS)
def test_kills_lose_nothing_and_double_nothing(tmp_path):
    with running(tmp_path) as society:
        wreak_havoc(society, random.Random(SEED))
        society.wait_for("alice", "sent", 24)  # by then each kind has met its deadline
        (tmp_path / "finish").touch()
        for name in NAMES:
            society.wait_for(name, "finished")
        (tmp_path / "exit").touch()
        assert [society.processes[name].wait(60) for name in NAMES] == [0] * len(NAMES)

    logs = {name: read_log(tmp_path, name) for name in NAMES}
    items = {name: items_of(log) for name, log in logs.items()}
    sent, results = results_in(logs["bob"], "sent"), results_in(logs["alice"], "sent")
    check_messages(sent, items)
    check_collectives(results, logs, items)
    check_stores(tmp_path, len(sent), len(results))
    again = sum(society.count(name, "offered") - len(items[name]) for name in NAMES)
    print(f"{KILLS} kills, {len(sent)} messages, {len(results)} collectives, {again} offered again")
