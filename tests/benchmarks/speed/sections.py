"""The comparisons. Each prints its tables and yields its targets."""

import subprocess
import sys
from argparse import Namespace
from collections import defaultdict
from itertools import product

from . import systems
from .report import Series, Target, number, table
from .rig import ROOT
from .systems import A2A, AUTOGEN, LANGGRAPH, MCP_SDK, RELEASE

RECEIVERS = (1, 8)
FLOOD = 1000  # a multiple of each number of receivers
_CPU = "CPU ms (requester + router + members)"


def gather(options):
    sizes, most = options.sizes, max(options.sizes)
    plans = {}
    for durability in options.durabilities:
        plans[_floor(durability)] = (systems.floor, durability, most)
        plans |= moltzap_plans(options.drivers, [durability], most)
    plans |= _earlier_plans(options, most)
    if options.peers:
        plans[A2A] = (systems.a2a, most)
        plans[AUTOGEN] = (systems.autogen, most)
        plans[LANGGRAPH] = (systems.langgraph,)
    orders = {size: {"size": size, "seconds": options.seconds} for size in sizes}
    with systems.running(plans) as rigs:
        for rig in rigs.values():
            rig.measure("gather", size=most, seconds=0)  # first contact with each member
        results = _interleave(rigs, "gather", orders, options.rounds)

    def by_size(caption, titles, cell):
        rows = [[title, *(cell(results[title, size]) for size in sizes)] for title in titles]
        table(caption, ["Members", *sizes], rows)

    by_size("Median ms per gather:", plans, lambda series: number(series.median("ms")))
    by_size(f"{_CPU} per gather:", plans, Series.cpu)
    ratios = {
        (_moltzap(driver, durability), base): [
            results[_moltzap(driver, durability), size].over(results[base, size], "ms")
            for size in sizes
        ]
        for durability, driver in product(options.durabilities, options.drivers)
        for base in (
            _floor(durability),
            *([A2A, AUTOGEN] if durability == "process" else [LANGGRAPH]),
        )
        if base in plans
    }
    rows = [[*pair, *each] for pair, each in ratios.items()]
    table("Ratios of time (lowest to highest round):", ["System", "Divided by", *sizes], rows)
    for (title, base), each in ratios.items():
        measured, worst = _listed(each), max(ratio.median for ratio in each)
        if base == A2A:
            yield Target(f"Gather faster than {A2A}: {title}", measured, worst < 1)
        elif (title, base) == (_moltzap("asyncio", "process"), _floor("process")):
            yield Target(f"Gather at most 2 times the floor: {title}", measured, worst <= 2)
    for (driver, durability), each in _compare_cpu(options, results, "members", sizes).items():
        most = 0.8 if driver == "asyncio" else 1
        goal = f"Gather in at most {most} of the CPU of {_earlier(options, driver, durability)}"
        yield Target(goal, _listed(each), max(ratio.median for ratio in each) <= most)


def messages(options):
    plans = moltzap_plans(options.drivers, options.durabilities, max(RECEIVERS))
    ours = list(plans)
    # No target rests on the earlier commit here, so one driver and one durability of it will do.
    first = {"drivers": options.drivers[:1], "durabilities": options.durabilities[:1]}
    earlier = Namespace(**vars(options) | first)
    plans |= _earlier_plans(earlier, max(RECEIVERS))
    if options.peers:
        plans[AUTOGEN] = (systems.autogen, max(RECEIVERS))
    orders = {size: {"size": size, "count": FLOOD} for size in RECEIVERS}
    # The release's blocking sender has one message in flight, and would take most of the run.
    lighter = {
        _earlier(options, "blocking", durability): {"count": FLOOD // 25, "wait": True}
        for durability in options.durabilities
        if options.against == RELEASE
    }
    with systems.running(plans) as rigs:
        for title, rig in rigs.items():  # first contact
            rig.measure("flood", **orders[max(RECEIVERS)] | lighter.get(title, {}) | {"count": 8})
        results = _interleave(rigs, "flood", orders, options.rounds, lighter)
    rows, ratios = [], defaultdict(list)
    for size, title in product(RECEIVERS, plans):
        series, ratio = results[title, size], ""
        if AUTOGEN in plans and title != AUTOGEN:
            ratio = series.over(results[AUTOGEN, size], "rate")
            ratios[title].append(ratio)
        name = f"{title} (one at a time)" if title in lighter else title
        rows.append([name, size, number(series.median("rate")), ratio, series.cpu()])
    table("One-way messages:", ["System", "Receivers", "A second", "Times AutoGen", _CPU], rows)
    _compare_cpu(earlier, results, "receivers", RECEIVERS)
    for title in ours if AUTOGEN in plans else ():
        least, each = 0.5 if "blocking" in title else 1, ratios[title]
        goal = f"One-way messages at {'half of ' * (least < 1)}AutoGen's rate: {title}"
        yield Target(goal, _listed(each), min(ratio.median for ratio in each) >= least)


def simulator(options):
    plans = {"MoltZap": (systems.simulator,)}
    if options.against:
        earlier = "the release" if options.against == RELEASE else options.against
        plans[earlier] = (systems.simulator, systems.library_at(options.against))
    with systems.running(plans) as rigs:
        results = _interleave(rigs, "deliver", {1: {"posts": 2 * FLOOD}}, options.rounds)
    rows = [
        [title, number(series.median("rate")), results["MoltZap", 1].over(series, "rate")]
        for (title, _), series in results.items()
    ]
    header = ["System", "Posts a second of CPU", "Today's rate over that"]
    table("The simulator, with 8 agents that each have 10 sends in flight:", header, rows)
    rate = results["MoltZap", 1].median("rate")
    yield Target("The simulator delivers 1,500 posts a second", number(rate), rate >= 1500)


def mcp(options):
    plans = daemon_plans(options.drivers)
    if options.peers:
        plans[MCP_SDK] = (systems.mcp_sdk,)
    with systems.running(plans) as rigs:
        results = _interleave(rigs, "status", {1: {"seconds": 3 * options.seconds}}, options.rounds)
    rows = []
    for title in plans:
        series, ratio = results[title, 1], ""
        if MCP_SDK in plans and title != MCP_SDK:
            ratio = series.over(results[MCP_SDK, 1], "rate")
            goal = f"MCP status at 2 times the SDK's rate: {title}"
            yield Target(goal, f"{ratio.median:.2f}", ratio.median >= 2)
        cpu = [reply["cpu"] for reply in series]
        used = [number(Series(cpu).median(role)) for role in ("daemon", "requester")]
        rows.append([title, number(series.median("rate")), ratio, *used])
    header = ["Server", "A second", "Times the SDK", "Server's CPU ms", "Client's CPU ms"]
    table("MCP calls:", header, rows)


def history(options):
    """Two societies, one with ten times the other's past, so that their rounds can alternate."""
    driver, durability = options.drivers[0], options.durabilities[0]
    lengths = {f"{length:,} messages": length for length in (options.history, 10 * options.history)}
    with systems.running(dict.fromkeys(lengths, (systems.moltzap, driver, durability, 1))) as rigs:
        for title, rig in rigs.items():
            rig.measure("flood", size=1, count=lengths[title])
        results = _interleave(rigs, "send", {1: {"count": 20}}, 4 * options.rounds)
        short, long = (results[title, 1] for title in lengths)
        change = long.over(short, "ms").median
        figures = {"median send, ms": (short.median("ms"), long.median("ms"), change)}
        for role in ("requester", "router", "members"):
            less, more = (rig.children[role].resident_mib() for rig in rigs.values())
            figures[f"resident MiB, {role}"] = (less, more, more / less)
    rows = [
        [name, number(less), number(more), f"{ratio - 1:+.0%}"]
        for name, (less, more, ratio) in figures.items()
    ]
    table(f"History ({_moltzap(driver, durability)}):", ["", *lengths, "Change"], rows)
    for name, (_, _, ratio) in figures.items():
        goal = f"Ten times the history, within 20%: {name}"
        yield Target(goal, f"{ratio - 1:+.0%}", abs(ratio - 1) <= 0.2)


def all_gather(options):
    size = options.group - 1  # the requester is a member too
    plans = moltzap_plans(options.drivers[:1], options.durabilities[:1], size)
    with systems.running(plans) as rigs:
        ((title, rig),) = rigs.items()
        reply = rig.measure("all_gather", size=size)
    row = [title, number(reply["own_seconds"]), number(reply["seconds"]), Series([reply]).cpu()]
    header = ["System", "Seconds to the requester's result", "To every member's", _CPU]
    table(f"One all_gather of {options.group} members:", header, [row])
    goal = f"An all_gather of {options.group} members completes"
    yield Target(goal, f"{number(reply['seconds'])} s", True)  # else `measure` has raised


def imports(options):
    imported = "moltzap_proto", "h11, msgspec, nacl.bindings, wsproto", "moltzap_drivers.cli"
    subjects = {modules: Series() for modules in imported}
    for _, (modules, series) in product(range(1 + 3 * options.rounds), subjects.items()):
        program = (
            f"from time import *; wall, cpu = perf_counter(), process_time(); import {modules}; "
            "print(perf_counter() - wall, process_time() - cpu)"
        )
        # With -E, no variable can turn off the cache of bytecode that the first run fills.
        output = subprocess.check_output([sys.executable, "-E", "-c", program], cwd=ROOT)
        wall, cpu = map(float, output.split())
        series.append({"ms": 1000 * wall, "cpu": 1000 * cpu})
    for series in subjects.values():
        del series[0]
    rows = [
        [f"`import {modules}`", number(series.median("ms")), number(series.median("cpu"))]
        for modules, series in subjects.items()
    ]
    table("Importing in a new interpreter:", ["", "Median ms", "CPU ms"], rows)
    took = subjects["moltzap_proto"].median("ms")
    yield Target("Importing moltzap_proto takes under 150 ms", f"{number(took)} ms", took < 150)


def moltzap_plans(drivers, durabilities, size):
    return {
        _moltzap(driver, durability): (systems.moltzap, driver, durability, size)
        for durability, driver in product(durabilities, drivers)
    }


def daemon_plans(drivers):
    return {f"moltzapd, {driver}": (systems.moltzapd, driver) for driver in drivers}


def _earlier_plans(options, size):
    if not options.against:
        return {}
    library = systems.library_at(options.against)
    return {
        _earlier(options, driver, durability): (systems.moltzap, driver, durability, size, library)
        for durability, driver in product(options.durabilities, options.drivers)
    }


def _compare_cpu(options, results, unit, sizes):
    """Print and return today's CPU time over the earlier commit's, by driver and durability."""
    if not options.against:
        return {}
    ratios = {
        (driver, durability): [
            results[_moltzap(driver, durability), size].over(
                results[_earlier(options, driver, durability), size], "all_cpu"
            )
            for size in sizes
        ]
        for durability, driver in product(options.durabilities, options.drivers)
    }
    rows = [[_moltzap(*key), _earlier(options, *key), *each] for key, each in ratios.items()]
    header = ["System", "Divided by", *(f"{size} {unit}" for size in sizes)]
    table("Ratios of CPU time (lowest to highest round):", header, rows)
    return ratios


def _listed(ratios):
    return ", ".join(f"{ratio.median:.2f}" for ratio in ratios)


def _earlier(options, driver, durability):
    name = "the release" if options.against == RELEASE else options.against
    return f"{name}, {driver}, {durability}"


def _moltzap(driver, durability):
    return f"MoltZap, {driver}, {durability}"


def _floor(durability):
    return f"floor, {durability}"


def _interleave(rigs, task, orders, rounds, changes=None):
    """A `Series` for each title and order. Every other round goes through the rigs backwards."""
    # A system and its earlier self go one after the other, so that they meet the same machine.
    turns = sorted(rigs.items(), key=lambda turn: turn[0].split(", ")[:0:-1])
    results = defaultdict(Series)
    for _ in range(rounds):
        for (key, order), (title, rig) in product(orders.items(), turns):
            own_order = order | (changes or {}).get(title, {})
            results[title, key].append(rig.measure(task, **own_order))
        turns.reverse()
    return results
