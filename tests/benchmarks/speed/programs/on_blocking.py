"""MoltZap's agents with no event loop."""

import time
from contextlib import ExitStack
from itertools import cycle, islice

from moltzap_drivers import blocking
from moltzap_proto import CollectiveRequest

from ..child import obey, say, tally
from ..workload import ANSWER, DEADLINE, Laps, names, text_for
from .questions import addresses, audience, check_result, question_for


def members(url, driver, durability, size):
    """Waiting in one handle drives all, and the first member's item says who else has one."""
    with ExitStack() as stack:
        agents = [stack.enter_context(_join(name, url, durability)) for name in names(size)]
        for agent in agents:
            agent.catch_up()
        say("ready")
        while True:
            item = _serve_one(agents[0])
            for agent in agents[1 : audience(item)]:
                _serve_one(agent)


def _join(name, url, durability):
    return blocking.open_endpoint(blocking.register(name, url), durability=durability)


def _serve_one(agent):
    delivery = agent.receive()
    if isinstance(delivery.item, CollectiveRequest):
        agent.answer(delivery.item, ANSWER)
    delivery.acknowledge()
    tally.add()
    return delivery.item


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

    def flood(size, count):
        agent.catch_up()  # the link may have lapsed while nothing ran
        text, started = text_for(size), time.monotonic()
        for address in islice(cycle(addresses(size)), count):
            agent.multicast(address, text)
        return {"done": count, "owed": count, "started": started}

    def send(count):
        (address,), text, laps = addresses(1), text_for(1), Laps(count=count)
        for _ in laps:
            agent.multicast(address, text)
        return laps.summary() | {"owed": count + 1}

    with _join("requester", url, durability) as agent:
        agent.catch_up()
        obey(gather, all_gather, flood, send)
