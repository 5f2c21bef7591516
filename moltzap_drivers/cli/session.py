"""What the commands that act as an agent share: their endpoint, and ways to read from it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, TypeVar

import typer

from moltzap_proto import CollectiveRequest, NotConnectedError, Page, Status

from .. import blocking
from ..daemons.control import find_daemon
from .console import warn

T = TypeVar("T")

To = Annotated[str, typer.Argument(help="agent:NAME or group:NAME,NAME")]
ProfileOption = Annotated[
    str | None,
    typer.Option(help="The agent to act as. Optional with MOLTZAP_PROFILE or a single profile."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value a line.")]

_SLOW_CATCH_UP = 30.0
_LAST_CHANCE = 2.0


@contextmanager
def acting_as(profile: str | None, *, catch_up: bool = False) -> Iterator[blocking.HarnessEndpoint]:
    """With `catch_up`, first fetch what the router holds, if it can be reached."""
    if daemon := find_daemon(profile, None):
        opened = blocking.acquire_harness_endpoint(daemon.mcp_url, token=daemon.token)
    with opened if daemon else blocking.open_endpoint(profile) as endpoint:
        if catch_up and not fetch_mail(endpoint):
            problems = endpoint.status().problems
            cause = problems[-1].detail if problems else "the router is slow"
            warn(f"warning: this may be out of date: {cause}")
        yield endpoint
        if daemon:  # It sends what is left, unless the router cannot take it.
            for problem in endpoint.status().problems:
                if problem.kind == "router-failing":
                    warn(f"warning: {problem.detail}")
            return
        _finish_sending(endpoint)
        if (status := endpoint.status()).pending:
            warn(f"warning: {status.pending} accepted post(s) {_why_unsent(status)}")


def fetch_mail(endpoint: blocking.HarnessEndpoint) -> bool:
    """Catch up for as long as the link gets on. False if the router cannot be reached.

    A fixed limit would cut off a large message at the same point in every run.
    """
    if endpoint.catch_up(timeout=_SLOW_CATCH_UP):
        return True
    if not endpoint.status().connected:
        return False
    warn("The link is slow. Still fetching mail...")
    return endpoint.catch_up()


def every(read: Callable[..., Page[T]]) -> Iterator[T]:
    """The entries of all the pages."""
    page = read()
    yield from page
    while page.next_cursor:
        page = read(cursor=page.next_cursor)
        yield from page


def unread_requests(endpoint: blocking.HarnessEndpoint) -> Iterator[CollectiveRequest]:
    items = (delivery.item for delivery in every(endpoint.inbox))
    return (item for item in items if isinstance(item, CollectiveRequest))


def _finish_sending(endpoint: blocking.HarnessEndpoint) -> None:
    """Stay while posts are getting through, since nothing sends them once we have gone."""
    status = endpoint.status()
    if status.pending and status.connected:
        with suppress(TimeoutError, NotConnectedError):
            endpoint.flush(timeout=_LAST_CHANCE)
    before = math.inf
    while (status := endpoint.status()).connected and 0 < status.pending < before:
        if not any(problem.kind == "resend-waiting" for problem in status.problems):
            warn(f"The link is slow. Still sending {status.pending} post(s)...")
        before = status.pending
        endpoint.catch_up()  # its reply follows those to the posts that are on their way


def _why_unsent(status: Status) -> str:
    """A router that is away or failing holds back every post, so it is named first."""
    latest = {problem.kind: problem.detail for problem in status.problems}
    if status.connected and "router-failing" not in latest and "resend-waiting" in latest:
        return f"are still waiting, so do not resend them: {latest['resend-waiting']}"
    cause = f" ({status.problems[-1].detail})" if status.problems else ""
    return (
        f"have not reached the router{cause}; "
        "do not resend them, they go out when this profile next finds the router well"
    )
