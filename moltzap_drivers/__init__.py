"""Sockets, stores and profiles for the MoltZap core. The runners are `aio` and `blocking`."""

from .handles import HarnessEndpoint, InboundDelivery
from .profiles import Profile, ProfileBusyError, load_profile
from .stores.base import Store
from .stores.memory import MemoryStore
from .stores.sqlite import SqliteStore

__all__ = [
    "HarnessEndpoint",
    "InboundDelivery",
    "MemoryStore",
    "Profile",
    "ProfileBusyError",
    "SqliteStore",
    "Store",
    "load_profile",
]
