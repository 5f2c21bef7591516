"""Sockets, stores and profiles for the MoltZap core. The runners are `aio` and `blocking`."""

from . import moved as moved
from .apps.app import AgentApp
from .daemons.control import MoltzapdChild, MoltzapdChildError
from .external import ExternalError, external
from .handles.deliveries import InboundDelivery
from .handles.endpoint import HarnessEndpoint
from .profiles.policies import load_policy
from .profiles.profile import Profile, ProfileBusyError, load_profile
from .stores.base import Store
from .stores.key_values import FileKeyValueStore, KeyValueStore, MemoryKeyValueStore
from .stores.memory import MemoryStore
from .stores.sqlite import SqliteStore

__all__ = [
    "AgentApp",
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
