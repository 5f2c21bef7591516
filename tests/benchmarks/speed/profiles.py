"""Where one of MoltZap's processes spends its CPU, for explaining a miss."""

import time
from collections import Counter

from . import systems
from .report import Series, number, table
from .sections import FLOOD, RECEIVERS, daemon_plans, moltzap_plans

_SECONDS_A_ROUND = 2


def profile(section, options):
    size = max(options.sizes if section == "gather" else RECEIVERS)
    plans = moltzap_plans(options.drivers, options.durabilities, size)
    if section == "gather":
        work, task, order = f"gather of {size}", "gather", {"size": size, "seconds": 1}
    elif section == "messages":
        work, task, order = "message", "flood", {"size": size, "count": FLOOD}
    else:
        work, task, order = "status call", "status", {"seconds": 1}
        plans = daemon_plans(options.drivers)
    for title, plan in plans.items():
        with systems.running({title: plan}) as rigs:
            rig, series = rigs[title], Series()
            rig.measure(task, **order)
            rig.children[options.profile].ask("start_profile")
            until = time.monotonic() + _SECONDS_A_ROUND * options.rounds
            while time.monotonic() < until:
                series.append(rig.measure(task, **order))
            stacks = rig.children[options.profile].ask("end_profile")
        print(f"\n### {title}: the {options.profile}, for each {work}")
        _print(stacks, sum(reply["done"] for reply in series))


def _print(stacks, done):
    packages, own, within = Counter(), Counter(), Counter()
    for stack, seconds in stacks:
        packages[_package(stack[0][0])] += seconds
        own[_name(stack[0])] += seconds
        for name in {_name(frame) for frame in stack if frame[0].startswith("moltzap")}:
            within[name] += seconds
    for caption, counter, most in (
        ("By package", packages, 15),
        ("By function, with the C that it calls", own, 30),
        ("By function of MoltZap, with all that it calls", within, 40),
    ):
        rows = [
            [f"`{name}`", f"{seconds / packages.total():.1%}", number(1e6 * seconds / done)]
            for name, seconds in counter.most_common(most)
        ]
        table(f"{caption}:", ["", "Share", "CPU µs"], rows)


def _package(module):
    return ".".join(module.split(".")[: 2 if module.startswith("moltzap") else 1])


def _name(frame):
    return " ".join(frame).strip()
