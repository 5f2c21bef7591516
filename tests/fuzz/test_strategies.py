"""What `moltzap_sim.strategies` gives is what it says."""

from contextlib import suppress

import jsonschema_rs
from hypothesis import HealthCheck, given, settings

from moltzap_proto import MessageTextError, parse_form, parse_message_text
from moltzap_proto.addresses import parse_address
from moltzap_sim import World, strategies
from moltzap_sim.invariants import Invariants

NAMES = ["alice", "bob", "carol"]
quick = settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


@quick
@given(strategies.fault_plans(NAMES))
def test_every_plan_heals(plan):
    world = World(faults=plan)
    invariants = Invariants(world)
    for name in NAMES:
        world.add_agent(name)
    invariants.settle()
    invariants.check_at_rest()
    assert all(world.host(name).up for name in [*NAMES, "router"])


@quick
@given(strategies.forms_with_answers() | strategies.forms_with_answers(nested=True))
def test_answers_match_their_forms(pair):
    form, answer = pair
    assert parse_form(form).problems(answer) == []
    assert jsonschema_rs.is_valid(form, answer)


@quick
@given(strategies.addresses(NAMES[1:]), strategies.message_texts())
def test_addresses_are_valid_and_a_text_is_sent_whole_or_refused(to, text):
    assert set(parse_address(to, "alice")) <= set(NAMES)
    with suppress(MessageTextError):
        input = parse_message_text(to, text)
        assert input.collective or input.collective_response or input.text == text
