"""A quick, seeded share of each fuzzer. `make fuzz` runs them long."""

import inspect
import re
from random import Random

import pytest
from hypothesis import Phase
from msgspec.structs import replace

from fuzz import daemon, edges, firewall, inbox, machine, models, router, targets, turns, workers
from fuzz.fuzzers import first_failure
from fuzz.hunt import BUGS, hunt
from fuzz.planting import planted
from moltzap_proto import SendInput, calls
from moltzap_sim import Invariants, Pause, World
from moltzap_sim.invariants import CHECKERS
from moltzap_sim.invariants.checker import Checker
from moltzap_sim.swarm import swarm

# One for each kind of checker, among those that the first few seeds catch.
QUICK = [
    "reply-before-commit",
    "release-overtakes-commit",
    "proof-not-checked",
    "batch-in-wrong-order",
    "answer-wrapped-for-all",
    "wrap-not-bound-to-cards",
    "form-unchecked",
    "refusal-ignored",
    "checkpoint-one-ahead",
    "coalesced-not-acknowledged",
]


@pytest.mark.parametrize("start", [0, 15, 30])
def test_swarms_keep_every_promise(start):
    results = list(swarm(range(start, start + 15)))
    assert [(each.seed, each.failure) for each in results if each.broken] == []
    assert len({path for each in results for path in each.paths}) > 20


def test_each_checker_hears_every_kind_of_happening_that_it_looks_for():
    for checker in CHECKERS:
        words = re.findall(r"\w+", inspect.getsource(checker.on_happening))
        named = {kind for kind in Checker.hears if kind.__name__ in words}
        assert named <= set(checker.hears), checker


def test_the_world_agrees_with_the_model():
    # Shrinking a failure takes minutes, so that is left to `python -m fuzz.machine`.
    machine.explore(15, derandomize=True, database=None, phases=[Phase.generate])


def test_the_model_alone_notices_a_bug_and_shrinks_it():
    class Unchecked(machine.Society):
        checks_invariants = False

    with planted(BUGS["acknowledged-item-stays"]), pytest.raises(AssertionError) as caught:
        phases = [Phase.generate, Phase.shrink]
        machine.explore(50, Unchecked, derandomize=True, database=None, phases=phases)
    steps = [note for note in "\n".join(caught.value.__notes__).splitlines() if "state." in note]
    assert len(steps) <= 6 and any("acknowledge" in step for step in steps)


def test_withheld_text_reaches_the_host_by_no_route_and_a_refused_send_leaves_no_post():
    withheld, refused = map(sum, zip(*map(firewall.run_seed, range(15)), strict=True))
    assert withheld > 25 and refused > 10


def test_values_at_the_edges_of_their_rules_are_judged_as_others_judge_them():
    assert first_failure("values", range(20)) is None


def test_each_story_at_the_edge_of_a_promise_ends_as_it_should():
    assert first_failure("edges", range(len(edges.STORIES) // edges.AT_ONCE + 1)) is None


def test_the_built_in_rules_give_the_verdicts_that_their_cases_were_made_for():
    assert first_failure("rules", range(10)) is None


def test_an_inbox_offers_what_its_model_does():
    assert sum(map(inbox.run_seed, range(8))) > 50


def test_the_model_loop_sends_what_a_model_means_and_sends_it_once():
    assert sum(map(models.run_seed, range(6))) > 10


def test_a_router_refuses_what_it_must():
    assert sum(map(router.run_seed, range(12))) > 40


def test_a_host_behind_a_daemon_gets_what_an_embedded_one_would():
    assert sum(map(daemon.run_seed, range(6))) > 20


def test_workers_keep_order_and_reply_once():
    assert sum(map(workers.run_seed, range(4))) > 48


def test_turns_skip_and_repeat_nothing():
    assert sum(map(turns.run_seed, range(12))) > 100


@pytest.mark.parametrize("name", QUICK)
def test_a_planted_bug_is_caught(name):
    assert hunt(BUGS[name], range(25))


def test_every_bug_can_still_be_planted_and_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs/fuzzing.md").read_text("utf-8")
    for name, bug in BUGS.items():
        with planted(bug):
            assert f"| `{name}` |" in page


def test_a_seed_that_goes_another_way_the_second_time_fails():
    def elsewhere(run, seeds):
        with planted(BUGS["answer-not-padded"]):
            return [replace(run(seed), broken=None) for seed in seeds]

    assert any(next(swarm([seed], elsewhere)).broken == "deterministic" for seed in range(1, 10))


@pytest.mark.parametrize("name", targets.NAMES)
def test_a_target_takes_its_samples_and_damaged_ones(name):
    target, random = targets.load(name), Random(name)
    samples = target.samples()
    assert samples
    for sample in samples:
        target.run(sample)
        for _ in range(5):
            at = random.randrange(len(sample))
            target.run(sample[:at] + random.randbytes(1) + sample[at + random.choice([0, 1, 9]) :])


def test_a_ledger_with_half_a_last_line_is_refused_even_if_its_digests_match():
    ledgers = targets.load("ledgers")
    manifest, records, _ = ledgers.samples()[0][1:].split(b"\0")
    assert ledgers.run(b"\1" + manifest + b"\0" + records)
    assert ledgers.run(b"\1" + manifest + b"\0" + records + b"{") is None


def test_a_reply_that_crosses_its_cancellation_is_no_second_delivery():
    for steps in range(12):
        world = World()
        invariants = Invariants(world)
        for name in ("alice", "bob"):
            world.add_agent(name)
        world.wait(world.call("alice", calls.Send(SendInput("agent:bob", "first"))))
        world.wait(world.call("bob", calls.Receive()))
        waiting = world.call("bob", calls.Receive())
        world.plan([Pause("bob", at=world.now, steps=steps, lasts=1)])
        world.call("alice", calls.Send(SendInput("agent:bob", "second")))
        world.run(0.5)
        world.cancel(waiting)
        assert (
            world.wait(world.call("bob", calls.Receive())).item.message.content[0].text == "second"
        )
        invariants.check()
