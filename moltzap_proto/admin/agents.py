"""The operator's list of agents."""

from msgspec import Struct

from .base import AdminCall


class AgentSummary(Struct, frozen=True):
    """One registered agent, as its router sees it."""

    name: str
    use: int  # the bytes of its posts that are stored


class AgentPage(Struct, frozen=True):
    """Some agents in the order of their names, and whether others follow."""

    agents: list[AgentSummary]
    more: bool


class ListAgents(AdminCall[AgentPage], frozen=True):
    """List the agents whose names come after `after`."""

    after: str = ""
