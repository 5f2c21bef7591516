"""Tells each router that shares a store what the others have committed, as PostgreSQL would."""

from functools import partial
from random import Random

from moltzap_proto import Changed

from .happenings import Happening, Stored
from .host import Host
from .schedule import Schedule

_MEAN_DELAY = 0.005
_VAGUE = 0.1  # the share of notifications that do not say which keys have changed


class Notifier:
    """Observes the routers' commits, and passes each on after a short delay, unless it is lost."""

    def __init__(self, schedule: Schedule, random: Random, routers: list[Host]) -> None:
        self.loss_rates: list[float] = []
        self._schedule = schedule
        self._random = random
        self._routers = routers

    def observe(self, name: str, happening: Happening) -> None:
        if type(happening) is not Stored or all(each.name != name for each in self._routers):
            return
        random = self._random
        for router in self._routers:
            if router.name != name and random.random() >= max(self.loss_rates, default=0):
                event = Changed(None if random.random() < _VAGUE else list(happening.changes))
                delay = random.expovariate(1 / _MEAN_DELAY)
                self._schedule.after(delay, partial(_notify, router, event))


def _notify(router: Host, event: Changed) -> None:
    router.feed(event)
    router.flush()
