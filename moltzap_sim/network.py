"""The contracts through which a program uses and shapes the network. Only `__all__` is public."""

from .experiments.controls import LinkController, LinkPolicy, Network, Verdict
from .experiments.endpoints import Conversation, NetworkEndpoint

__all__ = ["Conversation", "LinkController", "LinkPolicy", "Network", "NetworkEndpoint", "Verdict"]
