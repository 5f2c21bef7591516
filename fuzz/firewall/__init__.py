"""Marked text against the firewall: `python -m fuzz firewall`.

Peers, some of them dishonest, plant marks in everything that they can write. Each mark tells Bob's
policy what to make of it. Whatever Bob asks, and however he crashes, no mark that the policy stops
may reach him until his owner releases it, and nothing else may go missing. Bob also tries to send
marks of his own.
"""

from random import Random

from moltzap_sim.swarm.limits import choose_limits, shrunken

from .traffic import Traffic


def run_seed(seed):
    """Gives how many texts were withheld from Bob, and how many of his sends were refused."""
    with shrunken(choose_limits(Random(f"{seed}/limits"))):
        return Traffic(seed).play()
