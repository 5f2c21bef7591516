"""Scenarios that aim at one rare situation each, which every other seed takes in turn.

Some situations need several things at once: a close that comes a day late matters only to a member
who was away all that day. Left to chance, they would meet once in hundreds of seeds. A theme puts
them together on purpose, and leaves the timing and the rest of the traffic to the seed.
"""

from collections.abc import Callable
from random import Random
from typing import Any

from msgspec import structs

from ..dishonest import DishonestMember, DishonestRouter, FalseGaps, FalseMarks, RejectedPosts
from ..world import faults
from ..world.faults import Fault
from .keys import with_key_changes
from .scenario import DAY, HABITS, LOAD_AT, NAMES, NAP, NIGHT, SLOW_CLOCK, STALL, Scenario, moments

_QUESTIONS = ["gather", "all_gather"]


def _scenario(
    random: Random, agents: int, plan: list[Fault], habits: dict[str, float], **rest: Any
) -> Scenario:
    """Two seconds of light traffic, in which only what the theme names goes wrong."""
    plain = Scenario(
        names=NAMES[:agents],
        seconds=2,
        sends=8,
        kinds=["multicast", *_QUESTIONS],
        deadlines=[2, 20],
        habits={habit: random.choice([0, 0, 0, 0.1]) for habit in HABITS} | habits,
        load="light",
        heartbeat=None,
        faults=plan,
        routers=1,
        router_options={},
        limits={},
        probes=0,
        first_release=[],
    )
    return structs.replace(plain, **rest)


def _liar(name: str, *tricks: str, times: int = 4) -> list[Fault]:
    return [DishonestMember(name, trick, times) for trick in tricks]


def _at_each_moment(random: Random, fault: Callable[..., Fault], lasts: float) -> list[Fault]:
    """A fault a few steps after each of the times at which sends crowd together."""
    return [fault(at=at, steps=random.randrange(30), lasts=lasts) for at in moments(2)]


def last_moments(random: Random) -> Scenario:
    """Answers are stamped on the deadline's millisecond, or on the next."""
    plan = _liar("carol", "last-moment-answer", times=9)
    habits = {"dawdle": 1, "ignore": 0.5}
    return _scenario(random, 3, plan, habits, kinds=_QUESTIONS, deadlines=[1, 2], sends=12)


def false_answers(random: Random) -> Scenario:
    """A member answers twice, outside the form or in another conversation."""
    plan = _liar("dave", "stray-answer", *random.sample(["double-answer", "bad-answer"], 1))
    return _scenario(random, 4, plan, {"dawdle": 0.7, "enough": 0.4}, deadlines=[2], sends=10)


def false_closes(random: Random) -> Scenario:
    """Closes come early, late or from the wrong member, while one member is away for a day."""
    plan = _liar("carol", "false-close", times=12) + _liar("carol", "usurped-close", times=2)
    plan.append(faults.Crash("alice", at=3, lasts=DAY + 100))
    return _scenario(random, 3, plan, {"ignore": 0.4}, kinds=["all_gather"], sends=6)


def false_enough(random: Random) -> Scenario:
    """A requester counts other answers as enough than the log does, and a member answers badly."""
    plan = _liar("dave", "false-enough", times=2) + _liar("carol", "bad-answer", times=6)
    return _scenario(random, 4, plan, {"enough": 0.6}, kinds=["all_gather"], sends=4)


def withdrawals(random: Random) -> Scenario:
    """Questions end early while members still think, by their requester's word or another's."""
    plan = _liar("dave", "false-withdrawal") if random.random() < 0.6 else []
    habits = {"withdraw": 0.3 if plan else 0.8, "enough": 0.3, "dawdle": 0.6, "keep": 0.6}
    return _scenario(random, 4, plan, habits | {"watch": 0.2}, kinds=_QUESTIONS)


def garbage(random: Random) -> Scenario:
    """A member posts what nobody can use."""
    plan = _liar("carol", "garbage", times=20) + _liar("carol", "replay", "partial-readers")
    plan += _liar("carol", random.choice(["oversize", "oversize", "false-seen"]), times=2)
    return _scenario(random, 3, plan, {})


def forged_feeds(random: Random) -> Scenario:
    """The router forges and replays, to one agent who remembers and one who must look it up."""
    tricks = ["forge", "replay", random.choice(["impersonate", "transplant", "reject", "fork"])]
    plan: list[Fault] = [DishonestRouter(name, tricks, 0.6) for name in NAMES[:2]]
    plan += _at_each_moment(random, lambda **when: faults.Crash("bob", **when), 0.001)
    limits = {"posts.window:WINDOW": random.choice([1, 2, 1024])}
    return _scenario(random, 3, plan, {}, limits=limits, sends=12)


def rejections(random: Random) -> Scenario:
    """Some of a batch is rejected, and posts that the router holds are sent again."""
    plan: list[Fault] = [RejectedPosts(name, 0.3, lasts=45) for name in NAMES[:2]]
    plan.append(faults.Delay("alice", 0.1, "down", at=0.1, lasts=45))
    plan += [faults.Reset("alice", at=at + 0.05) for at in moments(2)]
    return _scenario(random, 4, plan, {}, sends=14)


def slow_link(random: Random) -> Scenario:
    """Large posts cross the slowest link that must work."""
    plan: list[Fault] = [faults.Bandwidth(name, 8000, lasts=400) for name in NAMES[:2]]
    plan.append(faults.Delay(random.choice(NAMES[:2]), random.choice([0.7, 2]), lasts=400))
    return _scenario(random, 3, plan, {}, load="narrow", heartbeat=15, sends=4)


def backlog(random: Random) -> Scenario:
    """A deadline comes while the answers still wait behind a long feed."""
    plan: list[Fault] = [faults.Stall("bob", "down", at=LOAD_AT - 0.1, lasts=STALL)]
    plan.append(faults.SlowDisk("bob", 0.3, at=LOAD_AT + 1, lasts=40))
    return _scenario(random, 3, plan, {}, load="bulky", sends=2)


def sleep(random: Random) -> Scenario:
    """One laptop sleeps through the night, and another starts offline with a slow clock."""
    at, start = random.uniform(0.1, 2), random.choice([1, 9 * DAY])
    plan: list[Fault] = [faults.Suspend("alice", at=at, lasts=NIGHT)]
    plan.append(faults.Partition(["alice"], at=at + NIGHT - 1, lasts=9))
    if random.random() < 0.5:  # which excuses every wrong deadline, so not always
        plan.append(faults.Partition(["bob"], at=start, lasts=2))
        plan.append(faults.Crash("bob", at=start, lasts=0.001))
        plan.append(faults.ClockSkew("bob", SLOW_CLOCK, at=start, lasts=100))
    elif random.random() < 0.5:
        plan.append(faults.Suspend("router", at=random.uniform(0.1, 2), lasts=NAP))
    return _scenario(random, 3, plan, {}, sends=12)


def rebuilds(random: Random) -> Scenario:
    """Stores are lost amid questions, and the feed comes back slowly."""
    plan: list[Fault] = [faults.Delay(name, 0.01, lasts=45) for name in NAMES[:2]]
    for name in NAMES[:2]:
        at = random.choice(moments(2)[2:]) + random.choice([0.1, 0.3])
        plan.append(faults.LostStore(name, at=at, lasts=random.choice([0, 0, 2])))
    habits = {"keep": 0.5, "repeat": 0.5, "withdraw": 0.2, "enough": 0.3, "ignore": 0.2}
    limits = {"router.feed:_BATCH": random.choice([1, 3, 512])}
    return _scenario(random, 3, plan, habits, sends=12, limits=limits)


def rollback(random: Random) -> Scenario:
    """The router's store goes back, and others post before those who saw more have noticed."""
    plan: list[Fault] = [faults.Rollback(at=random.choice([0.1, 0.5]), lasts=0.8)]
    return _scenario(random, 3, plan, {}, routers=random.choice([1, 1, 2]))


def restores(random: Random) -> Scenario:
    """A backup is restored amid talk, with one agent away and some resends rejected."""
    at, lasts = random.choice([0.1, 0.5]), random.choice([0.705, 0.8, 1.2])
    plan: list[Fault] = [faults.Restore(at=at, lasts=lasts), faults.Delay("alice", 0.05, lasts=9)]
    plan.append(faults.Partition(["carol"], at=at, lasts=lasts + random.choice([0, 1])))
    if random.random() < 0.5:
        plan.append(RejectedPosts("bob", 0.3, at=at + lasts, lasts=0.4))
    if random.random() < 0.4:  # a second one, whose backup is older or is from what was lost
        second, later = random.choice([0, 0.9]), random.choice([1.7, 4])
        plan.append(faults.Restore(lacks=("bob", "carol"), at=second, lasts=later))
    kinds = ["multicast", "multicast", "multicast", *_QUESTIONS]
    limits = {"router.breaks:_HEADS_AT_ONCE": random.choice([1, 16])}
    return _scenario(random, 3, plan, {"dawdle": 0.5}, kinds=kinds, sends=24, limits=limits)


def false_marks(random: Random) -> Scenario:
    """The router makes up restores, or after a real one replays what it lost or hides its mark."""
    plan: list[Fault] = [FalseMarks("alice", random.choice(["invent", "scramble"]), at=0.3)]
    if random.random() < 0.6:
        plan = [faults.Restore(at=0.1, lasts=1.2), faults.Partition(["carol"], at=0.1, lasts=1.2)]
        hiding = FalseMarks("carol", "hide")
        plan.append(random.choice([hiding, DishonestRouter("carol", ["replay"], 0.7)]))
        plan.append(DishonestRouter("bob", ["replay"], 0.5, at=1.3))
    return _scenario(random, 3, plan, {}, kinds=["multicast", "multicast", "all_gather"], sends=16)


def failed_commits(random: Random) -> Scenario:
    """A commit fails while the next steps are reading a slow disk."""
    name = random.choice(["alice", "alice", "router"])
    plan: list[Fault] = [faults.SlowDisk(name, 0.002, lasts=45)]
    plan += _at_each_moment(
        random, lambda **when: faults.FailedCommit(name, random.random() < 0.3, **when), 0.2
    )
    limits = {"kernel.journal:_CACHED_ROWS": 1, "kernel.journal:_BATCH_STEPS": 1}
    return _scenario(random, 3, plan, {}, load="burst", limits=limits, sends=4)


def power_cuts(random: Random) -> Scenario:
    """The power fails again and again, just after things have happened."""
    plan = []
    for name in ("alice", "bob", "router")[: random.choice([2, 2, 3])]:
        plan += _at_each_moment(random, lambda n=name, **when: faults.PowerCut(n, **when), 0.001)
    plan += [faults.PowerCut(name, at=at + 1.1, lasts=0.001) for name in NAMES[:3] for at in (1, 2)]
    return _scenario(random, 3, plan, {"ignore": 0.5, "withdraw": 0.3}, deadlines=[1], sends=12)


def full_window(random: Random) -> Scenario:
    """New posts come while older ones wait in the store for a place in the outbox's window."""
    plan: list[Fault] = [faults.SlowDisk(name, 0.01, lasts=45) for name in NAMES[:2]]
    limits = {"mailbox.outbox:_WINDOW_POSTS": random.choice([1, 2]), "posts.window:WINDOW": 2}
    limits |= {"kernel.journal:_CACHED_ROWS": 1, "mailbox.conversations:_WINDOWS": 1}
    return _scenario(random, 2, plan, {}, limits=limits, sends=30)


def downgrade(random: Random) -> Scenario:
    """An agent whose capabilities its peers have stored goes back to the first release."""
    plan: list[Fault] = [faults.FirstRelease("bob", at=15, lasts=random.choice([30, 60]))]
    old = ["carol"] if random.random() < 0.3 else []
    rest = {"kinds": ["all_gather"], "seconds": 60, "sends": 16, "first_release": old}
    return _scenario(random, 3, plan, {"enough": 0.5}, **rest)


def forgetting(random: Random) -> Scenario:
    """Owners forget amid open questions, while one clock leaps or the router replays."""
    plan = _at_each_moment(random, lambda **when: faults.Crash("bob", **when), 0.001)
    if (draw := random.random()) < 0.3:
        plan += [DishonestRouter(name, ["replay"], 0.5, at=0.5) for name in NAMES[:2]]
    elif draw < 0.6:
        plan.append(faults.ClockJump(random.choice(["router", "alice"]), 3600, at=0.5))
    limits = {"posts.window:WINDOW": 1, "endpoint.sweep:PAGE": random.choice([2, 256])}
    habits = {"dawdle": 0.5, "keep": 0.3, "repeat": 0.3}
    return _scenario(random, 3, plan, habits, sends=12, probes=6, limits=limits, forgets=True)


def gaps(random: Random) -> Scenario:
    """Posts expire while one agent is away, in the middle of questions and of its own sends."""
    at = random.choice([2.1, 2.1, 4.1])
    plan: list[Fault] = [faults.Deletion(1, 2, lasts=30)]
    plan.append(faults.Delay("alice", 0.3, "down", at=at - 0.2, lasts=0.2))
    away = random.choice([faults.Crash, faults.PowerCut])
    plan.append(away("alice", at=at, lasts=random.choice([3, 4.5])))
    plan.append(faults.Partition(["bob"], at=random.choice([0.5, at]), lasts=2))
    if random.random() < 0.25:
        plan.append(FalseGaps("carol", 0.3))
    habits = {"dawdle": 0.3, "ignore": 0.3}
    return _scenario(random, 4, plan, habits, seconds=10, sends=24, deadlines=[3, 20])


def stale_answers(random: Random) -> Scenario:
    """A member's answers name a record that one of the others has missed."""
    plan = _liar("carol", "stale-answer", times=20)
    plan += [faults.Deletion(1, 1, lasts=30), faults.Crash("alice", lasts=5)]
    rest = {"kinds": ["all_gather"], "seconds": 10, "sends": 14, "deadlines": [3]}
    return _scenario(random, 3, plan, {"dawdle": 0.5}, **rest)


def deletion(random: Random) -> Scenario:
    """The router deletes what has been taken, while the power fails or its clock leaps."""
    expire = random.choice([None, 3])
    plan: list[Fault] = [faults.Deletion(random.choice([1, 3]), expire, lasts=30)]
    plan += [faults.PowerCut("alice", at=at + 0.1, lasts=1.5) for at in moments(10)]
    plan.append(faults.Crash("bob", at=1, lasts=8))
    if random.random() < 0.3:
        plan.append(faults.ClockJump("router", 2 * DAY, at=random.uniform(2, 8)))
    rest = {"seconds": 10, "sends": 16, "limits": {"mailbox.taken:_PAUSE": 0.1}}
    return _scenario(random, 3, plan, {}, first_release=["bob"] * bool(expire), **rest)


def key_changes(random: Random) -> Scenario:
    """Keys are revoked and reissued amid much traffic, at times on two routers with slow news."""
    routers = random.choice([1, 2])
    plan: list[Fault] = [faults.LostNotifications(1, lasts=5)] * (routers - 1)
    # Members may wait a day for an all_gather's close, which on two routers is slow to run.
    kinds = ["multicast", "gather", "all_gather" if routers == 1 else "multicast"]
    busy = _scenario(random, 4, plan, {"keep": 0.5}, routers=routers, sends=22, kinds=kinds)
    return with_key_changes(busy, random, share=1, lies=0)


def false_keys(random: Random) -> Scenario:
    """After a reissue, the router offers keys of its own and older ones, and helps a thief."""
    busy = _scenario(random, 3, [], {}, kinds=["multicast"], sends=22)
    return with_key_changes(busy, random, share=1, lies=1)


THEMES: dict[str, Callable[[Random], Scenario]] = {
    theme.__name__.replace("_", "-"): theme
    for theme in (
        last_moments,
        false_answers,
        false_closes,
        false_enough,
        withdrawals,
        garbage,
        forged_feeds,
        rejections,
        slow_link,
        backlog,
        sleep,
        rebuilds,
        rollback,
        restores,
        false_marks,
        failed_commits,
        power_cuts,
        full_window,
        downgrade,
        forgetting,
        gaps,
        stale_answers,
        deletion,
        key_changes,
        false_keys,
    )
}


def theme_of(seed: int) -> str | None:
    """The odd seeds take the themes in turn, and the even ones leave everything to chance."""
    return list(THEMES)[seed // 2 % len(THEMES)] if seed % 2 else None
