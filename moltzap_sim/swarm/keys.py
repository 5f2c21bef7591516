"""Adds revoked and reissued keys to a scenario, and plays the owners who trust the new ones."""

from functools import cache
from random import Random

from msgspec import structs

from moltzap_proto import calls
from moltzap_proto.posts.identity import Identity

from ..dishonest import DishonestRouter, FalseKeys, StolenKey
from ..dishonest.keys import FalseKeysFeed
from ..world import faults
from ..world.faults import Fault
from ..world.faults.keys import Errand, run_errand
from ..world.host import PendingCall
from ..world.world import World
from .scenario import Scenario, moments

_SHARE = 0.22  # of the seeds that have no theme, which are every other one
KINDS = ("revoke", "reissue")
_ROUNDS = 120  # after which an owner gives up


def with_key_changes(
    scenario: Scenario, random: Random, share: float = _SHARE, lies: float = 0.25
) -> Scenario:
    """The same scenario, or with this chance one in which up to three keys are replaced.

    A rollback would bring a revoked key back, as only `admin restore` keeps revocations. Liars and
    the first release keep their keys. With the chance `lies`, the router lies about keys too.
    """
    kinds = {each.kind for each in scenario.faults}
    if random.random() >= share or "rollback" in kinds or scenario.load == "flood":
        return scenario
    lying = ("dishonest-member", "second-process")
    liars = {name for each in scenario.faults if each.kind in lying for name in each.targets}
    names = [name for name in scenario.names[:5] if name not in {*liars, *scenario.first_release}]
    if not names:
        return scenario
    seconds, plan = scenario.seconds, list(scenario.faults)
    # A rebuilt store has lost its pins, so there a router and a thief can do as they like.
    lied_to = "lost-store" not in kinds and random.random() < lies
    for _ in range(random.choice([1, 1, 2, 3])):
        name, keeps = random.choice(names), lied_to or random.random() < 0.8
        at = random.choice([*moments(seconds)[:3], random.uniform(0, seconds)])
        steps, lasts = random.randrange(40), random.choice([0.001, seconds / 5, seconds / 2])
        if random.random() < 0.4:
            plan.append(faults.Reissue(name, keeps, at=at, steps=steps))
        else:
            plan.append(faults.Revoke(name, keeps, at=at, steps=steps, lasts=lasts))
            if random.random() < 0.4 and not any(each.kind == "stolen-key" for each in plan):
                lead = min(at, seconds / 5)
                plan.append(StolenKey(name, seconds / 12, at=at - lead, lasts=lead + lasts + 1.5))
        if random.random() < 0.4:  # someone hears of it late, and has a backlog
            away = random.choice(scenario.names[:5])
            plan.append(faults.Partition([away], at=max(at - 0.01, 0), lasts=lasts + seconds / 4))
    if lied_to:
        plan = _with_false_keys(plan, list(scenario.names[:5]), random)
    sends = scenario.sends + 8 * (len(scenario.names) <= 5)  # so that each phase has some
    return structs.replace(scenario, faults=plan, sends=sends)


def _with_false_keys(plan: list[Fault], names: list[str], random: Random) -> list[Fault]:
    """A router that lies to an agent already goes on with those lies too."""
    earlier = {each.agent: each for each in plan if isinstance(each, DishonestRouter)}
    plan = [each for each in plan if not isinstance(each, DishonestRouter)]
    for name in dict.fromkeys([*earlier, *random.sample(names, 2)]):
        tricks = ["stolen-post", random.choice(list(FalseKeysFeed.OWN_TRICKS))]
        tricks += earlier[name].tricks if name in earlier else ()
        plan.append(FalseKeys(name, tricks, random.choice([0.2, 0.7])))
    return plan


def plan_trust(world: World, scenario: Scenario) -> None:
    """Each owner trusts each new key of each peer: at once, amid the traffic, or after it all."""
    changed = [each.targets[0] for each in scenario.faults if each.kind in KINDS]
    for peer in dict.fromkeys(changed):
        for name in scenario.names:
            if name != peer:
                run_errand(world, _follow(world, scenario, name, peer, changed.count(peer)))


def _follow(world: World, scenario: Scenario, name: str, peer: str, changes: int) -> Errand:
    """The owner has every fingerprint from the peer's owner, and never tries another.

    It tries the former keys' too, which delivers what they posted and must pin none of them.
    """
    random, seconds = world.random_for(f"owner/{name}/{peer}"), scenario.seconds
    pause = random.choice([seconds / 50, seconds / 10, seconds / 2, 2 * seconds])
    losses = (f for f in scenario.faults if f.kind == "lost-store" and name in f.targets)
    safe_from = max((each.at + (each.lasts or 0) + 1 for each in losses), default=0)
    fingerprint = cache(lambda secret: Identity(peer, secret).card.fingerprint)
    trusted = None
    for attempt in range(_ROUNDS):
        yield pause if world.now < 2 * seconds else max(pause, 2 * attempt)
        if attempt > _ROUNDS / 2 and any(world.host(each).outages for each in (name, peer)):
            yield 3600  # so that the rounds outlast an absence of a day
        secrets = world.all_secrets[peer]
        if trusted != world.secrets[peer] != secrets[0]:
            present = world.secrets[peer]
            for secret in [present, *secrets[: secrets.index(present)]]:
                call = world.call(name, calls.Trust(peer, fingerprint(secret)))
                yield from _patiently(world, call)
                trusted = present if secret == present and call.done and not call.error else trusted
        if world.now < safe_from:
            trusted = None  # a lost store takes the pins with it
        elif len(secrets) > changes and trusted == secrets[-1]:
            return


def _patiently(world: World, call: PendingCall) -> Errand:
    """A call to an agent that is paused, or cut off for a day, is given up."""
    for seconds in (0.001, 0.01, 0.1, 1, 10, 60):
        if not call.done:
            yield seconds
    if not call.done:
        world.cancel(call)
