"""Real workers and a real daemon, under kill -9 at random moments."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

import pytest

from moltzap_drivers import (
    Collective,
    CollectiveResult,
    ConnectError,
    Multicast,
    SendInput,
    threaded,
)
from moltzap_drivers.daemons.control import find_daemon
from moltzap_drivers.io.on_selector import running
from moltzap_proto import calls
from tests.processes import child, output_of

WORKER = [sys.executable, Path(__file__).with_name("storm_worker.py")]
NUMBER = {"type": "object", "properties": {"value": {"type": "number"}}, "required": ["value"]}
KILLS = 30

pytestmark = pytest.mark.timeout(400)


def daemon_id(network):
    """The process id of the daemon that this test's workers have started, if it is up."""
    with suppress(ConnectError):
        if daemon := find_daemon("shop", network.home):
            with running(daemon.client()) as reactor:
                return reactor.call(calls.Attach()).process_id
    return None


def test_every_item_is_handled_and_each_reply_arrives_once(network):
    network.register("shop")
    buyers, random, sent = network.agents("alice", "bob", "carol"), Random(14), 0
    handled = network.home / "handled"
    with ExitStack() as stack, handled.open("ab") as log:

        def start():
            return stack.enter_context(
                child(WORKER, network.home, stdout=log, stderr=subprocess.DEVNULL)
            )

        def keep_up():
            workers[:] = [each if each.poll() is None else start() for each in workers]

        workers, asked, daemons_killed = [start() for _ in range(3)], 0, 0
        for kill in range(KILLS):
            before = handled.stat().st_size
            for buyer in buyers:
                for number in range(sent, sent + 3):
                    buyer.multicast("agent:shop", str(number))
                buyer.send(SendInput("agent:shop", "A number?", Collective("gather", 3600, NUMBER)))
            sent, asked = sent + 3, asked + 1
            while handled.stat().st_size == before:  # so that the kill falls amid work
                keep_up()
                time.sleep(0.01)
            time.sleep(random.uniform(0, 0.3))
            if kill % 3 == 2 and (daemon := daemon_id(network)):
                os.kill(daemon, signal.SIGKILL)
                daemons_killed += 1
            else:
                random.choice(workers).kill()
        while any(buyer.status().unread < sent + asked for buyer in buyers):
            keep_up()
            time.sleep(0.1)
        with threaded.connect("shop", home=network.home) as shop:
            while shop.status().unread:
                keep_up()
                time.sleep(0.1)
            shop.flush()
            assert not shop.parked()

    for buyer in buyers:
        assert buyer.catch_up()
        items = [each.item for each in buyer.inbox()]
        replies = [each.message.text.split()[0] for each in items if isinstance(each, Multicast)]
        assert replies == [str(number) for number in range(sent)]
        results = [each for each in items if isinstance(each, CollectiveResult)]
        assert [len(each.answers()) for each in results] == [1] * asked
    runs = handled.read_text().splitlines()
    print(f"{len(set(runs))} messages in {len(runs)} runs; {daemons_killed} daemons killed")
    assert len(runs) > len(set(runs)) == 3 * sent and daemons_killed  # some kills hit a handler


def test_an_item_that_kills_every_worker_is_parked(network):
    network.register("shop")
    (buyer,) = network.agents("buyer")
    for said in ("poison", "next"):
        buyer.multicast("agent:shop", said)
    for _ in range(5):
        with child(WORKER, network.home) as worker:
            assert worker.wait(90) == -signal.SIGKILL
    with child(WORKER, network.home), threaded.connect("shop", home=network.home) as shop:
        assert buyer.receive(timeout=90).item.message.text.startswith("next")
        assert [each.item.message.text for each in shop.parked()] == ["poison"]


def test_processes_that_start_at_once_get_one_daemon(network):
    network.register("shop")
    program = """
from moltzap_drivers import blocking
from moltzap_proto import calls
with blocking.connect("shop", worker=True) as shop:
    print(shop._call(calls.Attach()).process_id)
"""
    with ExitStack() as stack:
        command = [sys.executable, "-c", program]
        processes = [stack.enter_context(child(command, network.home)) for _ in range(6)]
        assert {int(output_of(each)) for each in processes} == {daemon_id(network)}


def test_a_dead_workers_item_is_freed_although_its_forked_child_lives(network):
    network.register("shop")
    (buyer,) = network.agents("buyer")
    buyer.multicast("agent:shop", "order")
    program = """
import os
from moltzap_drivers import blocking
with blocking.connect("shop", worker=True) as shop:
    shop.receive()
    if not os.fork():
        os.read(0, 1)
    os._exit(0)
"""
    with child([sys.executable, "-c", program], network.home, stdin=subprocess.PIPE) as worker:
        assert worker.wait(90) == 0
        with threaded.connect("shop", home=network.home, worker=True) as shop:
            assert shop.receive(timeout=30).item.message.text == "order"
