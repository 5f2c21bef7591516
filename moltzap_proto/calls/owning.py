"""The calls with which an owner looks after an agent: forgetting, peers' keys and the firewall."""

from ..durations import parse_duration
from ..errors import ServiceConfigError
from ..values import (
    AgentKeys,
    Decision,
    Forgotten,
    Page,
    PolicySummary,
)
from .base import BaseCall, OwnerCall, PagedCall

__all__ = [
    "Forget",
    "ReadDecisions",
    "ReadKeys",
    "ReadPolicy",
    "ReadWithheld",
    "Release",
    "Retain",
    "Trust",
]


class Forget(OwnerCall[Forgotten], frozen=True):
    """Delete what was said at an address, except what is still under way."""

    wire_name = "Forget"
    since = 2

    address: str

    @property
    def waits(self) -> bool:
        return True


class Retain(OwnerCall[None], frozen=True):
    """Delete what is older than `duration`, now and from now on, or with None delete nothing."""

    wire_name = "Retain"
    since = 2
    checked_later = ("duration",)  # by `_check`, which takes text as well as a number

    duration: str | float | None

    def _check(self) -> None:
        try:
            if self.duration is not None:
                parse_duration("a retention", self.duration)
        except ServiceConfigError as error:
            raise ValueError(str(error)) from None

    @property
    def waits(self) -> bool:
        return True


class ReadKeys(BaseCall[AgentKeys], frozen=True):
    """Find out which key is pinned for a name, and whether the router offers a new one."""

    wire_name = "ReadKeys"
    since = 2

    name: str


class Trust(OwnerCall[AgentKeys], frozen=True):
    """Pin the new key of a name that has this fingerprint, and deliver what is held for it.

    The fingerprint of a key that has been revoked since only has what is held for it delivered.
    """

    wire_name = "Trust"
    since = 2

    name: str
    fingerprint: str

    @property
    def waits(self) -> bool:
        return True  # for the whole feed so far


class ReadPolicy(BaseCall[PolicySummary], frozen=True):
    """List the firewall's rules."""

    wire_name = "ReadPolicy"


class ReadDecisions(PagedCall[Page[Decision]], frozen=True):
    """List the firewall's decisions, oldest first, without any text that it withheld.

    A stopped sender chooses a group's names, so only `owner_token` shows the address of a group in
    which nothing has passed. `hide_senders`, which is for a model, treats its own name likewise.
    """

    wire_name = "ReadDecisions"
    owner_token: str | None = None
    hide_senders: bool = False

    def __repr__(self) -> str:
        return "ReadDecisions(…)"


class ReadWithheld(OwnerCall[str], frozen=True):
    """Read the text that a check has withheld."""

    wire_name = "ReadWithheld"

    check_id: str


class Release(OwnerCall[Decision], frozen=True):
    """Let the agent see the text that a check has withheld."""

    wire_name = "Release"

    check_id: str
