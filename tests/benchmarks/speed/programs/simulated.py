"""A society in the simulator, with real cryptography and its ledger on disk."""

from ...simulator import measure, ring
from ..child import obey


def requester():
    def deliver(posts):
        _, cpu, delivered, _ = measure(ring, 8, posts, 10)
        assert delivered == posts
        return {"done": posts, "rate": posts / cpu}

    obey(deliver)
