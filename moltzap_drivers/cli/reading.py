"""The commands that show an agent's inbox, history and status."""

from contextlib import nullcontext
from functools import partial
from typing import Annotated

import msgspec
import typer

from moltzap_proto import (
    CollectiveRequest,
    Multicast,
    parse_form,
    render_item,
)

from .. import blocking
from ..io.logs import log_to_stderr
from .console import CommandError, new_app, show, show_json, warn
from .serving import until_interrupted
from .session import JsonOption, ProfileOption, To, acting_as, every, unread_requests

app = new_app()


@app.command()
def inbox(
    wait: Annotated[float, typer.Option(min=0, help="Seconds to wait for a first item.")] = 0,
    ack: Annotated[bool, typer.Option("--ack", help="Acknowledge what is printed.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new items.")] = False,
    parked: Annotated[bool, typer.Option("--parked", help="Print the parked items.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="With --parked: offer them again.")
    ] = False,
    token: Annotated[str | None, typer.Option(help="With --parked: only this item.")] = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Print every unacknowledged item."""
    if parked:
        if follow or wait or (ack and retry):
            raise CommandError("--parked takes either --retry or --ack, and no --follow or --wait")
        _parked(profile, token, retry, ack, json)
        return
    if retry or token:
        raise CommandError("--retry and --token are for parked items; add --parked")
    if follow:
        log_to_stderr("warning")
    with (
        until_interrupted() if follow else nullcontext(),
        acting_as(profile, catch_up=True) as endpoint,
    ):
        for problem in endpoint.status().problems:  # held mail must not look like none
            if problem.kind in ("key-changed", "posts-held"):
                warn(f"warning: {problem.detail}")
        if not follow and not endpoint.inbox(limit=1, wait=wait) and not json:
            warn("The inbox is empty.")
        closed = set() if json else _closed_requests(endpoint)
        for delivery in endpoint.messages if follow else every(endpoint.inbox):
            if json:
                show_json(delivery._delivery)
            else:
                show(_render(delivery, closed) + "\n")
            if ack:
                delivery.acknowledge()


@app.command()
def history(address: To, profile: ProfileOption = None, json: JsonOption = False) -> None:
    """Print a conversation's messages and questions, oldest first."""
    with acting_as(profile, catch_up=True) as endpoint:
        if not json and not endpoint.history(address, limit=1):
            warn(f"There are no messages at {address}.")
        for message in every(partial(endpoint.history, address)):
            show_json(message) if json else show(render_item(Multicast(message), ""))


@app.command()
def status(profile: ProfileOption = None, json: JsonOption = False) -> None:
    """Show the agent, its link, what waits and recent problems."""
    with acting_as(profile, catch_up=True) as endpoint:
        now = endpoint.status()
        if json:
            show_json(now)
            return
        show(f"agent:{now.agent_name} ({now.agent_id})")
        link = "connected" if now.connected else "not connected"
        show(f"{link}, {now.unread} unread, {now.pending} unsent")
        if now.parked:
            show(f"{now.parked} parked; see: moltzap inbox --parked")
        if now.policy:
            source = f", from {', '.join(now.policy.files)}" if now.policy.files else ""
            show(f"policy in {now.policy.mode} mode{source}: {', '.join(now.policy.rules)}")
        else:
            show("no policy; start one with: moltzap firewall init")
        if now.unchecked:
            show(f"{now.unchecked} waiting for the firewall's checks")
        for problem in now.problems:
            show(f"{problem.kind}: {problem.detail}")


@app.command()
def verify(profile: ProfileOption = None, json: JsonOption = False) -> None:
    """Check the whole stored history again. It needs no router."""
    with acting_as(profile) as endpoint:
        found = endpoint.verify()
    if json:
        show_json(found)
    else:
        show(f"Checked {found.records} records in {found.conversations} conversations.")
        for problem in found.problems:
            show(f"{problem.kind}: {problem.detail}")
    if found.problems:
        raise CommandError(f"the history has {len(found.problems)} problem(s), listed above")


def _parked(profile: str | None, token: str | None, retry: bool, ack: bool, json: bool) -> None:
    with acting_as(profile) as endpoint:
        # Listed first, because an item that is offered again may soon be parked again.
        chosen = [each for each in every(endpoint.parked) if token in (None, each.token)]
        if token and not chosen:
            raise CommandError(f"no parked item has the token {token}; list them without --token")
        if not chosen and not json:
            warn("No item is parked.")
        for delivery in chosen:
            if json:
                show_json(delivery._delivery)
            else:
                reason = msgspec.json.encode(delivery.parked).decode()  # it may quote a peer
                show(f"{delivery.token} was parked at attempt {delivery.attempt}: {reason}")
                show(render_item(delivery.item, "", delivery.guidance) + "\n")
            if retry:
                delivery.retry()
            elif ack:
                delivery.acknowledge()
        if chosen and (retry or ack) and not json:
            warn(f"{'Offered again' if retry else 'Acknowledged'}: {len(chosen)}.")


def _closed_requests(endpoint: blocking.HarnessEndpoint) -> set[str]:
    """The ids of the requests in the inbox that can no longer be answered."""
    listed = {request.id for request in unread_requests(endpoint)}
    return listed - {request.id for request in every(endpoint.open_requests)}


def _render(delivery: blocking.InboundDelivery, closed: set[str]) -> str:
    item, how = delivery.item, ""
    if isinstance(item, CollectiveRequest):
        how = (
            "This has been answered, or has closed." if item.id in closed else _how_to_answer(item)
        )
    return render_item(item, how, delivery.guidance)


def _how_to_answer(request: CollectiveRequest) -> str:
    fields = "FIELD=VALUE..." if parse_form(request.requested_schema).flat else "--file ANSWER.json"
    return f"Answer with: moltzap answer {request.to} {fields} (or --decline) --id {request.id}"
