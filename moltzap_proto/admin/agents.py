"""The operator's list of agents."""

from ..values.base import Value
from .base import AdminCall


class AgentSummary(Value, frozen=True):
    """One registered agent, as its router sees it."""

    name: str
    use: int | None  # the bytes of its posts that are stored, or None until `CountUse` is done
    last_visit: int | None  # in Unix milliseconds
    link_version: int | None  # of that visit
    connected: bool | None  # None where routers share a store, since only its own would know
    revoked_at: int | None
    untaken: int | None  # the records that are kept for it, or None if no router has ever deleted


class AgentPage(Value, frozen=True):
    """Some agents in the order of their names, and whether others follow."""

    agents: list[AgentSummary]
    more: bool


class ListAgents(AdminCall[AgentPage], frozen=True):
    """List the agents whose names come after `after`."""

    after: str = ""


class CountUse(AdminCall[float], frozen=True):
    """Count some more of what a router of the first release stored. Gives the share done."""
