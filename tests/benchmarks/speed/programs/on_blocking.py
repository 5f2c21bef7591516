"""MoltZap's agents with no event loop."""

import os
import threading
import time
import traceback
from itertools import cycle, islice

from moltzap_drivers import blocking
from moltzap_proto import CollectiveRequest

from ..child import obey, say, tally
from ..workload import ANSWER, DEADLINE, TEXT, Laps, names
from .questions import addresses, check_result, question_for


def members(url, driver, durability, size):
    """A blocking call waits for the router, so each member has a thread."""
    ready = threading.Barrier(size + 1)
    threading.excepthook = _die
    for name in names(size):
        threading.Thread(target=_serve, args=[name, url, durability, ready], daemon=True).start()
    ready.wait()
    say("ready")
    threading.Event().wait()


def _die(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


def _join(name, url, durability):
    return blocking.open_endpoint(blocking.register(name, url), durability=durability)


def _serve(name, url, durability, ready):
    with _join(name, url, durability) as agent:
        agent.catch_up()
        ready.wait()
        for delivery in agent.messages:
            if isinstance(delivery.item, CollectiveRequest):
                agent.answer(delivery.item, ANSWER)
            delivery.acknowledge()
            tally.add()


def requester(url, driver, durability):
    def gather(size, seconds):
        question, laps = question_for(size), Laps(seconds)
        for _ in laps:
            check_result(agent.gather(*question, deadline=DEADLINE), size)
        return laps.summary()

    def all_gather(size):
        started = time.monotonic()
        check_result(agent.all_gather(*question_for(size), deadline=DEADLINE), size)
        own = time.monotonic() - started
        return {"done": 1, "owed": 2 * size, "started": started, "own_seconds": own}

    def flood(size, count, wait=False):
        hurried = {} if wait else {"wait": False}  # the release has no such argument
        agent.catch_up()  # the link may have lapsed while nothing ran
        started = time.monotonic()
        for address in islice(cycle(addresses(size)), count):
            agent.multicast(address, TEXT, **hurried)
        agent.flush()
        return {"done": count, "owed": count, "started": started}

    def send(count):
        (address,), laps = addresses(1), Laps(count=count)
        for _ in laps:
            agent.multicast(address, TEXT)
        return laps.summary() | {"owed": count + 1}

    with _join("requester", url, durability) as agent:
        agent.catch_up()
        obey(gather, all_gather, flood, send)
