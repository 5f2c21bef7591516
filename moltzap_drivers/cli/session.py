"""Where agent commands get their endpoint."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from moltzap_proto import NotConnectedError

from .. import blocking
from ..daemons.control import find_daemon
from .console import warn

ProfileOption = Annotated[
    str | None,
    typer.Option(help="The agent to act as. Optional with MOLTZAP_PROFILE or a single profile."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value a line.")]

CATCH_UP = 30.0
_LAST_CHANCE = 2.0


@contextmanager
def acting_as(profile: str | None, *, catch_up: bool = False) -> Iterator[blocking.HarnessEndpoint]:
    """With `catch_up`, first fetch what the router holds, if it can be reached."""
    if daemon := find_daemon(profile, None):
        opened = blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token)
    with opened if daemon else blocking.open_endpoint(profile) as endpoint:
        if catch_up and not endpoint.catch_up(timeout=CATCH_UP):
            problems = endpoint.status().problems
            cause = problems[-1].detail if problems else "the router is slow"
            warn(f"warning: this may be out of date: {cause}")
        yield endpoint
        if daemon:  # it sends what is left
            return
        status = endpoint.status()
        if status.pending and status.connected:
            with suppress(TimeoutError, NotConnectedError):
                endpoint.flush(timeout=_LAST_CHANCE)
        if unsent := endpoint.status().pending:
            warn(
                f"warning: {unsent} accepted post(s) have not reached the router; do not resend "
                "them, they go out when this profile is next used with the router in reach"
            )
