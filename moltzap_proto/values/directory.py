"""What agents say about themselves in the router's directory."""

from .base import Value


class DirectoryEntry(Value, frozen=True):
    """An agent that has advertised itself.

    `description` and `tags` are that agent's own text. `online` is only the router's word.
    """

    address: str
    description: str
    tags: list[str]
    online: bool


class AgentListing(Value, frozen=True):
    """A page of agents' addresses, with the directory `entries` of those that have one."""

    items: list[str]
    next_cursor: str | None = None
    entries: list[DirectoryEntry] = []  # noqa: RUF012
