"""An agent's folder on disk: its identity, its policy, and registering it with a router."""

# Pickles that were made with version 0.1 look for these here.
from .profile import Profile, ProfileBusyError, load_profile

__all__ = ["Profile", "ProfileBusyError", "load_profile"]
