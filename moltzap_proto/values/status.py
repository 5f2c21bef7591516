"""What an endpoint, a daemon or a bare link reports about itself."""

from typing import Any

from .base import Value


class Problem(Value, frozen=True):
    """Something that went wrong outside a call, such as a post that could not be opened."""

    kind: str
    detail: str


class PolicyStatus(Value, frozen=True):
    """The policy in force: its mode, its rules' names, and the files that it was read from."""

    mode: str
    rules: list[str]
    files: list[str]


class Status(Value, frozen=True):
    """An endpoint's identity, link, unacknowledged items and unconfirmed posts."""

    agent_id: str
    agent_name: str
    connected: bool
    unread: int
    pending: int
    problems: list[Problem]
    parked: int = 0
    policy: PolicyStatus | None = None
    unchecked: int = 0  # what has come in or is being sent, and waits for the firewall


class Verification(Value, frozen=True):
    """What re-checking a stored history found. No `problems` means that it is intact."""

    conversations: int
    records: int
    problems: list[Problem]


class Forgotten(Value, frozen=True):
    """How many `messages` at an address went, withheld ones too, and how many things were `kept`.

    What is kept is still under way: unread and parked items, open operations and open requests.
    """

    address: str
    messages: int
    kept: int


class AgentKeys(Value, frozen=True):
    """What this agent knows of the keys of one `agent`, each given by its fingerprint.

    `fingerprint` is the pinned key, which may be `revoked`. `offered` is a new key that the owner
    has yet to trust, and `held` counts the items that wait for each key to be trusted. For this
    agent itself, `former` lists the keys that it has had, oldest first.
    """

    agent: str
    fingerprint: str
    revoked: bool
    offered: str | None
    held: dict[str, int]
    former: list[str]


class DaemonInfo(Value, frozen=True):
    """Whose daemon this is, which process, and which `revision` of the calls it understands."""

    version: int
    agent_id: str
    agent_name: str
    process_id: int
    revision: int = 1


class Notification(Value, frozen=True):
    """A JSON-RPC notification from the router, as it was sent."""

    method: str
    params: Any
