"""Runs one seed: traffic under faults, then healing, then every invariant."""

import hashlib
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from random import Random

import msgspec
from msgspec import Struct

from ..invariants import InvariantError, Invariants
from ..world.happenings import Happening, Observer, Stored
from ..world.world import World
from .audit import tamper_and_verify
from .deletions import with_deletion
from .directory import plan_directory_calls
from .forgetting import age_and_replay, plan_forgetting
from .hosts import HostProgram
from .keys import plan_trust, with_key_changes
from .limits import shrunken
from .paths import Paths
from .restores import with_restores
from .scenario import DAY, Scenario, choose_scenario
from .themes import THEMES, theme_of

_MAX_STEPS = 400_000  # the busiest seeds take a tenth of this
_TOGETHER = 0.06  # of the seeds that have no theme
# An agent that a router has stranded dials for ever, so weeks of that would be slow to run.
_IDLE_FROM = 1000  # seconds, by when every restore is long over
_IDLE_LIMITS = {"mailbox.uplink:RESTORE_POLL": DAY}


class SeedResult(Struct, frozen=True):
    """How one seed went. Two runs of a seed must have the same `fingerprint`.

    `broken` names an invariant, or is `no-crash` for an exception, and `failure` tells more.
    """

    seed: int
    fingerprint: str
    paths: dict[str, int]
    broken: str | None = None
    failure: str | None = None


def scenario_of(seed: int) -> Scenario:
    theme = theme_of(seed)
    scenario = (THEMES[theme] if theme else choose_scenario)(Random(f"{seed}/scenario"))
    if Random(f"{seed}/forgets").random() < 0.1:
        scenario = msgspec.structs.replace(scenario, forgets=True)
    if theme:
        return scenario
    random = Random(f"{seed}/together")
    if random.random() < _TOGETHER and len(scenario.names) <= 5 and not scenario.first_release:
        return _all_together(scenario, random)
    scenario = with_restores(scenario, Random(f"{seed}/restores"))
    scenario = with_deletion(scenario, Random(f"{seed}/deletion"))
    return with_key_changes(scenario, Random(f"{seed}/keys"))


def _all_together(scenario: Scenario, random: Random) -> Scenario:
    """Restores, gaps, quotas, forgetting and new keys would hardly ever all meet by chance."""
    scenario = msgspec.structs.replace(scenario, forgets=random.random() < 0.4)
    scenario = with_restores(scenario, random, 1)
    scenario = with_deletion(scenario, random, 0.7, random.choice([None, 2500, 5000]))
    return with_key_changes(scenario, random, 0.85)


def run_seed(seed: int, watch: Callable[[World], Observer] | None = None) -> SeedResult:
    scenario = scenario_of(seed)
    with shrunken(scenario.limits):
        return _run(seed, scenario, watch)


def _run(seed: int, scenario: Scenario, watch: Callable[[World], Observer] | None) -> SeedResult:
    world = World(
        seed,
        faults=scenario.faults,
        heartbeat=scenario.heartbeat,
        routers=scenario.routers,
        router_options=scenario.router_options,
    )
    world.first_release.update(scenario.first_release)
    invariants = Invariants(world)
    paths = Paths(invariants.facts)
    fingerprint = hashlib.sha256()

    def trace(name: str, happening: Happening) -> None:
        fingerprint.update(f"{world.now!r} {world.steps} {name} {type(happening)}".encode())
        if type(happening) is Stored:
            fingerprint.update(msgspec.msgpack.encode(happening))
        if world.steps > _MAX_STEPS:
            raise InvariantError("converges", f"the world is still busy after {_MAX_STEPS:,} steps")

    world.observe(trace)
    if watch:
        world.observe(watch(world))
    broken = failure = None
    try:
        with ExitStack() as idle:
            world.schedule.after(_IDLE_FROM, lambda: idle.enter_context(shrunken(_IDLE_LIMITS)))
            _play(world, scenario, invariants)
    except InvariantError as error:
        broken, failure = error.invariant, str(error)
    except Exception:
        broken, failure = "no-crash", traceback.format_exc()
    return SeedResult(seed, fingerprint.hexdigest(), paths.counts(), broken, failure)


def _play(world: World, scenario: Scenario, invariants: Invariants) -> None:
    facts, random = invariants.facts, world.random_for("traffic")
    for name in scenario.names:
        world.add_agent(name)
    hosts = [HostProgram(world, scenario, name) for name in scenario.names]
    for _ in range(scenario.sends):
        random.choice(hosts).plan_send()
    for _ in range(scenario.probes):
        random.choice(hosts).plan_probe()
    plan_directory_calls(world, scenario)
    plan_trust(world, scenario)
    if scenario.forgets:
        plan_forgetting(world, scenario)
    if scenario.load == "burst":
        hosts[0].plan_bursts()
    elif scenario.load != "light":
        hosts[0].plan_load()
    if scenario.load in ("bulky", "narrow"):
        hosts[1].plan_question_behind_load()

    def busy() -> list[str]:
        waiting = [name for name, host in zip(scenario.names, hosts, strict=True) if host.running]
        return [] if facts.router_lies else [name for name in waiting if name not in facts.liars]

    # What the hosts do next depends on what converging brings them, so it takes turns with them.
    longest = max(scenario.deadlines) + (7 * DAY if scenario.idles_freely else 0)
    world.run(scenario.seconds, until=lambda: facts.violations)
    for _ in range(8):
        invariants.settle()
        if facts.violations or not busy():
            break
        world.run(longest, until=lambda: facts.violations or not busy())
    else:
        raise InvariantError("converges", f"calls of {', '.join(busy())} never end")
    invariants.check_at_rest()
    if facts.honest() and not facts.router_lies and scenario.load == "light":
        age_and_replay(invariants, scenario) if scenario.forgets else tamper_and_verify(facts)
