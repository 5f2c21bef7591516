"""The swarm's traffic for the directory: agents change their entries while others search."""

from functools import partial

from moltzap_proto import calls

from ..world.world import World
from .scenario import Scenario, moments

_TAGS = ("steel", "wood")


def plan_directory_calls(world: World, scenario: Scenario) -> None:
    """In some runs, make calls that nobody waits for. The invariants judge what comes of them."""
    random = world.random_for("directory")
    if random.random() >= 0.2:
        return
    for number in range(random.choice([6, 20])):
        request = random.choice(
            [
                calls.Advertise(f"entry number {number}", [random.choice(_TAGS)]),
                calls.Advertise(f"entry number {number}"),
                calls.Advertise(None),
                calls.ReadDirectory(),
                calls.ReadDirectory(tag=random.choice(_TAGS)),
            ]
        )
        at = random.choice([*moments(scenario.seconds), random.uniform(0, scenario.seconds)])
        world.schedule.at(at, partial(world.call, random.choice(scenario.names[:3]), request))
