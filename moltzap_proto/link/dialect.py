"""What this version of MoltZap understands, which is how old and new versions share one fleet.

A *link version* sets the rules of the conversation between one agent and the router, and the two
agree on it when they connect. A *capability* is a short name for something that the first release
did not understand. Agents publish theirs in a signed statement, so that a sender can refuse up
front what a member could not read. The router lists its own when it welcomes an agent.
"""

from msgspec import Struct

# What an agent of this version can read in a post. A name is for ever: never reuse or remove one.
AGENT_CAPABILITIES: tuple[str, ...] = (
    "nested-forms",
    "enough",
    "key-changes",
)

# What a router of this version serves, beyond the methods of link version 1.
ROUTER_CAPABILITIES = ("capabilities", "directory", "receipts")


class Dialect(Struct, frozen=True):
    """The link versions that a machine speaks, and the capabilities that it states."""

    versions: tuple[int, ...]
    capabilities: tuple[str, ...] = ()


AGENT = Dialect((1, 2), AGENT_CAPABILITIES)
ROUTER = Dialect((1, 2), ROUTER_CAPABILITIES)
FIRST_RELEASE = Dialect((1,))


class CapabilityList(Struct, frozen=True):
    """The body of an agent's `capabilities` statement."""

    capabilities: tuple[str, ...]
