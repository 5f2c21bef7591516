"""The kinds of fault that can strike a world, grouped by what they strike."""

from ..plan import Fault
from .clocks import ClockJump, ClockSkew, Suspend
from .deletion import Deletion
from .disks import Damage, FailedCommit, FailingDisk, FullDisk, LostStore, Rollback, SlowDisk
from .keys import Reissue, Revoke
from .links import Bandwidth, Delay, Fragment, Jitter, LostNotifications, Partition, Reset, Stall
from .processes import CleanStop, Crash, FirstRelease, Pause, PowerCut, SecondProcess
from .restores import Restore

__all__ = [
    "Bandwidth",
    "CleanStop",
    "ClockJump",
    "ClockSkew",
    "Crash",
    "Damage",
    "Delay",
    "Deletion",
    "FailedCommit",
    "FailingDisk",
    "Fault",
    "FirstRelease",
    "Fragment",
    "FullDisk",
    "Jitter",
    "LostNotifications",
    "LostStore",
    "Partition",
    "Pause",
    "PowerCut",
    "Reissue",
    "Reset",
    "Restore",
    "Revoke",
    "Rollback",
    "SecondProcess",
    "SlowDisk",
    "Stall",
    "Suspend",
]
