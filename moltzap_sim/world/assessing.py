"""Calls a policy's provider in a world that is stepped by hand, where no event loop can."""

from collections.abc import Callable

from moltzap_proto import Assess, Assessed, Policy

from .schedule import Schedule

DURATION = 1.0


def assess_in_place(
    schedule: Schedule, policy: Policy | None, action: Assess, answer: Callable[[Assessed], None]
) -> None:
    """Call the provider at once, and let its answer take a virtual second."""
    try:
        if not (policy and callable(policy.provider)):
            raise TypeError("a World takes only a function as a provider")
        event = Assessed(action.id, policy.provider(action.candidate, action.rules))
    except Exception as error:
        event = Assessed(action.id, error=f"{type(error).__name__}: {error}")
    schedule.after(DURATION, lambda: answer(event))
