"""The background process that shares one agent among many programs, and how to control it."""

# Pickles that were made with version 0.1 look for these here.
from .control import MoltzapdChild, MoltzapdChildError

__all__ = ["MoltzapdChild", "MoltzapdChildError"]
