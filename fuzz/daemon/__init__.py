"""Hosts behind a daemon: `python -m fuzz daemon`.

Bob's endpoint runs in a daemon, which a client calls over a link that breaks, while either may
crash. The client must get what an embedded endpoint would give it: each send once, each item once,
and the same reads. Then hand-written HTTP requests try the daemon's access checks and its tools.
"""

from random import Random

from .client_run import ClientRun
from .requests import try_requests
from .restarts import try_restarts
from .rig import DaemonWorld
from .streams import try_streams
from .tools import try_tools


def run_seed(seed):
    """Gives how many items the client has received."""
    world, random = DaemonWorld(seed), Random(seed)
    received = ClientRun(world, random).play()
    try_requests(world, random)
    world.host("client").crash()  # or it would go on receiving
    try_tools(world, random)
    try_streams(world, random)
    try_restarts(world, random)
    return received
