"""Waiting for a question's answers at the command line, while showing who has yet to reply."""

from contextlib import suppress

from moltzap_proto import (
    CollectiveResult,
    ConnectError,
    MoltZapError,
    Progress,
    SendInput,
    calls,
)

from .. import blocking
from .console import warn

_NAMED = 10  # members in one line


def ask_and_wait(
    endpoint: blocking.HarnessEndpoint, input: SendInput, key: str | None, *, quiet: bool
) -> CollectiveResult:
    """Ask a question and give its result, acknowledged.

    Ctrl-C ends only the wait. A question may run for days, and withdrawing it cannot be undone.
    """
    id, result = None, None
    try:
        id = _start(endpoint, input, key)
        if id is None:
            return endpoint._request(calls.Ask(input, key))
        _follow(endpoint, id, quiet)
        result = endpoint.result(id).item
        assert isinstance(result, CollectiveResult)  # following it has raised for a failure
        return result
    except KeyboardInterrupt:
        which = "The question" if id else "If the question was sent, it"
        how = f"; to end it now: moltzap withdraw {id}" if id else ""
        warn(f"Stopped waiting. {which} stays open. Its result will come to: moltzap inbox{how}")
        raise
    finally:
        if id:
            with suppress(MoltZapError):
                endpoint._request(calls.StopAsking(id, acknowledge=result is not None))


def _start(endpoint: blocking.HarnessEndpoint, input: SendInput, key: str | None) -> str | None:
    """The operation's id, or None if nothing was sent because the daemon is too old for this."""
    try:
        return endpoint._request(calls.StartAsking(input, key))
    except ConnectError as error:
        if error.reason != "incompatible-daemon":
            raise
        return None


def _follow(endpoint: blocking.HarnessEndpoint, id: str, quiet: bool) -> None:
    progress = endpoint.progress(id)
    if progress.closed_by is None and not quiet:
        warn(f"Asked as {id}.")
    while progress.closed_by is None:
        if progress.waiting and not quiet:
            warn(_waiting_for(progress))
        progress = endpoint._request(calls.ReadProgress(id, progress.replied))


def _waiting_for(progress: Progress) -> str:
    waiting, replied = progress.waiting, len(progress.replied)
    more = f" and {len(waiting) - _NAMED} more" if len(waiting) > _NAMED else ""
    count = f"{replied} of {replied + len(waiting)} replied"
    return f"Waiting for {', '.join(waiting[:_NAMED])}{more} ({count})."
