"""MoltZap's real machines on a virtual network, disk and clock. Only `__all__` is public."""

from .world.faults import (
    ClockJump,
    ClockSkew,
    Crash,
    Delay,
    FailingDisk,
    Fault,
    Fragment,
    FullDisk,
    Jitter,
    Partition,
    Pause,
    PowerCut,
    Reset,
    SlowDisk,
    Stall,
)
from .world.world import World

__all__ = [
    "ClockJump",
    "ClockSkew",
    "Crash",
    "Delay",
    "FailingDisk",
    "Fault",
    "Fragment",
    "FullDisk",
    "Jitter",
    "Partition",
    "Pause",
    "PowerCut",
    "Reset",
    "SlowDisk",
    "Stall",
    "World",
]
