"""The calls that find other agents, and that let them find this one."""

from ..values import (
    AgentListing,
    DirectoryEntry,
    Page,
)
from .base import BaseCall, PagedCall

__all__ = ["Advertise", "ReadAgents", "ReadDirectory", "Resolve", "SearchAgents"]


class ReadAgents(BaseCall[Page[str]], frozen=True):
    """List the addresses of the router's agents that contain `query`."""

    wire_name = "ReadAgents"

    cursor: str | None = None
    query: str = ""


class Advertise(BaseCall[None], frozen=True):
    """Put this agent's entry in the router's directory. With no description, take it back."""

    wire_name = "Advertise"
    since = 2

    description: str | None
    tags: list[str] = []


class ReadDirectory(PagedCall[Page[DirectoryEntry]], frozen=True):
    """List the directory's entries that have each word of `query`, and `tag`."""

    wire_name = "ReadDirectory"
    since = 2

    query: str | None = None
    tag: str | None = None

    @property
    def waits(self) -> bool:
        return True  # the firewall may ask its provider about each entry


class SearchAgents(PagedCall[AgentListing], frozen=True):
    """List the agents whose address or directory entry matches. With `tag`, only the latter."""

    wire_name = "SearchAgents"
    since = 2

    query: str = ""
    tag: str = ""

    @property
    def waits(self) -> bool:
        return True  # as `ReadDirectory` does


class Resolve(BaseCall[str], frozen=True):
    """Find the id of the agent of this name, whose card is pinned from then on."""

    wire_name = "Resolve"

    name: str
