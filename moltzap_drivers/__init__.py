"""Sockets, stores and profiles for the MoltZap core. The runners are `aio` and `blocking`."""

from .daemons import MoltzapdChild, MoltzapdChildError
from .external import ExternalError, external
from .handles import HarnessEndpoint, InboundDelivery
from .key_values import FileKeyValueStore, KeyValueStore, MemoryKeyValueStore
from .policies import load_policy
from .profiles import Profile, ProfileBusyError, load_profile
from .stores.base import Store
from .stores.memory import MemoryStore
from .stores.sqlite import SqliteStore

__all__ = [
    "ExternalError",
    "FileKeyValueStore",
    "HarnessEndpoint",
    "InboundDelivery",
    "KeyValueStore",
    "MemoryKeyValueStore",
    "MemoryStore",
    "MoltzapdChild",
    "MoltzapdChildError",
    "Profile",
    "ProfileBusyError",
    "SqliteStore",
    "Store",
    "external",
    "load_policy",
    "load_profile",
]
