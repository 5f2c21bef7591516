"""The calls that start and stop a machine, and those of a bare link to a router."""

from typing import Any

from ..addresses import check_name
from ..urls import parse_url
from ..values import (
    DaemonInfo,
    Notification,
)
from .base import BaseCall, WaitingCall

__all__ = ["Attach", "Dial", "NextNotification", "Ready", "Register", "Rpc", "Shutdown"]


class Ready(BaseCall[None], frozen=True):
    """Wait until an endpoint's or a router's store is open."""


class Register(BaseCall[str], frozen=True):
    """Claim a name for this secret's keys. The reply is the router's id, which `router_id` pins."""

    name: str
    secret: bytes
    server_url: str
    router_id: str | None = None
    invite: str | None = None
    reissue: str | None = None  # a code from the operator, for a name that another key has had
    receipt: bytes | None = None  # of an earlier registration, which a restore may have lost

    def _check(self) -> None:
        check_name(self.name)
        parse_url(self.server_url)

    def __repr__(self) -> str:
        return f"Register({self.name!r}, server_url={self.server_url!r})"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return [("name", self.name), ("server_url", self.server_url)]


class Attach(BaseCall[DaemonInfo], frozen=True):
    """Find out whose daemon an MCP client has reached. It is that client's first call.

    With `worker`, a daemon that is too old to have workers is refused.
    """

    worker: bool = False


class Shutdown(BaseCall[None], frozen=True):
    """Make a daemon stop. The reply comes once it has begun to."""

    wire_name = "Shutdown"


class Dial(BaseCall[None], frozen=True):
    """Connect a bare link, and prove its key to the router."""


class Rpc(WaitingCall[Any], frozen=True):
    """Make one JSON-RPC call on a bare link. The reply is the router's result."""

    method: str
    params: Any

    def _check(self) -> None:
        super()._check()
        self.method.encode()  # a lone surrogate raises here


class NextNotification(BaseCall[Notification], frozen=True):
    """Wait for the next notification that a bare link receives."""
