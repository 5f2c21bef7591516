"""`moltzap_drivers` has all that an application needs, and nothing that only a runner does."""

import inspect
from typing import get_args, get_type_hints

import moltzap_drivers
import moltzap_proto
from moltzap_drivers import aio
from moltzap_proto import contract


def reachable(hints, found):
    """The core's public classes in these type hints, and in their fields."""
    for hint in hints:
        origin = getattr(hint, "__origin__", hint)
        name = getattr(origin, "__name__", "")
        if getattr(moltzap_proto, name, None) is origin and name not in found:
            found.add(name)
            reachable(get_type_hints(origin).values(), found)
        reachable(get_args(hint), found)
    return found


def test_it_has_every_error_and_every_value_that_a_handle_takes_or_gives():
    methods = inspect.getmembers(aio.MoltZapService, inspect.isfunction)
    hints = [get_type_hints(method) for name, method in methods if not name.startswith("_")]
    values = reachable([hint for each in hints for hint in each.values()], set())
    errors = {name for name in moltzap_proto.__all__ if name.endswith("Error")}
    assert {"Message", "Answered"} < values
    assert (values | errors) - set(moltzap_drivers.__all__) == set()


def test_it_has_no_event_or_action():
    for_runners = {kind.__name__ for kind in get_args(contract.Event | contract.Action)}
    assert "Tick" in for_runners and not for_runners & set(moltzap_drivers.__all__)
