"""The example of a buyer and its suppliers, live and in the simulator under faults."""

import asyncio
import re
import runpy
from pathlib import Path

from hypothesis import HealthCheck, given, settings

from moltzap_sim import CollectiveEnded, PostSent, RuntimeEnded
from moltzap_sim.strategies import fault_plans

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/quotes.py"))
PRICES = EXAMPLE["PRICES"]


def test_live(tmp_path):
    report = asyncio.run(EXAMPLE["live"](tmp_path))
    # Which three of the four answer first is up to the scheduler.
    winners = r"agent:(brunel: Confirmed at 470.00|dorman: Confirmed at 484.00)\."
    assert re.fullmatch(rf"3 quotes, closed by enough\. {winners}", report)


def test_its_own_simulation(capsys):
    EXAMPLE["simulate"]()
    assert capsys.readouterr().out.endswith(" to agent:buyer: message\n")


@settings(
    max_examples=6,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(fault_plans(["buyer", *PRICES], seconds=0.3))
def test_under_faults_one_order_goes_to_the_cheapest_of_three(plan):
    society = EXAMPLE["society"]
    result = society.run(EXAMPLE["roster"], lambda run: asyncio.sleep(900), faults=plan)
    result.raise_for_failure()
    ledger = society.open_ledger(result.ledger)
    assert [each.error for each in ledger.events(RuntimeEnded) if each.outcome == "failed"] == []

    (ended,) = ledger.events(CollectiveEnded)
    quoted = [each.member for each in ended.outcomes if each.outcome.kind == "answered"]
    cheapest = min(quoted, key=lambda member: PRICES[member.removeprefix("agent:")])
    assert (len(quoted), ended.closed_by) == (3, "enough")
    messages = [(p.sender, p.to) for p in ledger.events(PostSent) if p.role == "message"]
    assert messages == [("agent:buyer", cheapest), (cheapest, "agent:buyer")]
