"""Rude clients against a router: `python -m fuzz router`.

The swarm's agents run the real endpoint, so they never try a stolen proof or outstay a limit. Here
a client writes each message by hand, rightly or with one thing wrong, and a small model says what
the router must do about it.
"""

from random import Random

from .quotas import Quotas
from .visits import Visits


def run_seed(seed):
    """Gives how many calls were refused, as they had to be."""
    Quotas(Random(f"quota/{seed}")).play()
    return Visits(Random(seed)).play()
