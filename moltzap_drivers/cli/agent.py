"""The commands that act as an agent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import typer

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResponse,
    Multicast,
    Page,
    SendInput,
    SendResult,
    calls,
    group_members,
    parse_form,
    render_collective_result,
    render_item,
    render_progress,
)

from .. import blocking
from ..handles import inputs
from ..io.logs import log_to_stderr
from ..profiles.profile import profile_folder, read_profile
from .asking import ask_and_wait
from .console import CommandError, new_app, show, show_json, text_argument, warn
from .forms import content_from_arguments, content_from_file, form_from_options, unchecked_note
from .messages import input_from_options
from .serving import until_interrupted
from .session import JsonOption, ProfileOption, acting_as, fetch_mail

T = TypeVar("T")
_CLOSE_WAIT = 5.0  # seconds for the router to confirm a withdrawal

app = new_app()
To = Annotated[str, typer.Argument(help="agent:NAME or group:NAME,NAME")]
OperationId = Annotated[str, typer.Argument(help="The question's id, which starts with col_.")]
Key = Annotated[str | None, typer.Option(help="An idempotency key, which makes a repeat safe.")]


@app.command()
def register(
    name: Annotated[str, typer.Argument(help="3 to 32 letters, digits and hyphens.")],
    server: Annotated[
        str | None, typer.Option(help="The router's URL, unless the profile has it.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="The profile's name, if not NAME.")] = None,
    invite: Annotated[str | None, typer.Option(help="A code from the router's operator.")] = None,
    ca_file: Annotated[
        Path | None, typer.Option(help="Trust this CA certificate for wss, not the system's.")
    ] = None,
    reissue: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The operator's code, to claim NAME for a new key."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Create an agent's key and profile, and claim its name. Safe to repeat."""
    if server is None:
        saved = read_profile(profile_folder(profile or name.strip(), None))
        if saved is None:
            raise CommandError(f"there is no profile {profile or name} yet, so give --server URL")
        server = saved.server_url
    made = blocking.register(
        name, server, profile=profile, invite=invite, ca_file=ca_file, reissue=reissue
    )
    if json:
        show_json({"name": made.name, "serverUrl": made.server_url, "routerId": made.router_id})
    elif reissue is not None:
        show(f"agent:{made.name} has a new key. Its profile is {made.folder}")
        with acting_as(profile or made.name) as endpoint:
            command = f"moltzap trust {made.name} {endpoint.keys_of(made.name).fingerprint}"
        show(f"Tell its peers' owners, by some other way, to run: {command}")
    else:
        show(f"Registered agent:{made.name} at {made.server_url}. Its profile is {made.folder}")
        init = f"moltzap firewall init --profile {profile or made.name}"
        show(f"To end reply loops and keep secrets in, give it a policy: {init}")


@app.command()
def send(
    to: To,
    text: Annotated[
        str | None, typer.Argument(help="Message text, or - for standard input.")
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="JSON", help="Data to send, or - for standard input.")
    ] = None,
    reply_to: Annotated[
        str | None, typer.Option(metavar="POST_ID", help="The message that this replies to.")
    ] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="May be repeated.")
    ] = None,
    key: Key = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Send a message, or the question or answer that its text states."""
    input = input_from_options(to, text, data, reply_to, metadata or [])
    with acting_as(profile) as endpoint:
        fetch_mail(endpoint)  # the firewall judges a send by what came before it
        _show_sent(endpoint._request(calls.Send(input, key, guard_answers=True)), json)


@app.command()
def ask(
    to: To,
    question: Annotated[str, typer.Argument(help="The question, or - for standard input.")],
    all: Annotated[bool, typer.Option("--all", help="Give every member the result too.")] = False,
    deadline: Annotated[int, typer.Option(help="Seconds to wait for answers.")] = 300,
    form: Annotated[Path | None, typer.Option(help="A JSON file with the answer form.")] = None,
    choices: Annotated[str | None, typer.Option(help="The possible answers: a,b,c")] = None,
    enough: Annotated[
        int | None, typer.Option(help="Stop waiting once this many members have answered.")
    ] = None,
    key: Key = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Ask a question, wait for the answers and print them."""
    parsed, question = form_from_options(form, choices), text_argument(question)
    if note := unchecked_note(parsed):
        warn(note)
    with acting_as(profile) as endpoint:
        fetch_mail(endpoint)
        input = inputs.question(
            "all_gather" if all else "gather", to, question, parsed, deadline, enough, metadata=None
        )
        result = ask_and_wait(endpoint, input, key, quiet=json and not sys.stderr.isatty())
        show_json(result) if json else show(render_collective_result(result))


@app.command()
def progress(id: OperationId, profile: ProfileOption = None, json: JsonOption = False) -> None:
    """Show who has replied to a question so far, and who has not."""
    with acting_as(profile, catch_up=True) as endpoint:
        so_far = endpoint.progress(id)
        show_json(so_far) if json else show(render_progress(so_far))


@app.command()
def withdraw(id: OperationId, profile: ProfileOption = None, json: JsonOption = False) -> None:
    """End a question of yours now, and print its result."""
    with acting_as(profile, catch_up=True) as endpoint:
        endpoint.withdraw(id)
        try:
            item = endpoint.result(id, timeout=_CLOSE_WAIT).item
        except TimeoutError:
            warn("The question is closing, and its result will come to: moltzap inbox")
        else:
            show_json(item) if json else show(render_item(item, ""))


@app.command()
def answer(
    to: To,
    fields: Annotated[
        list[str] | None, typer.Argument(metavar="[FIELD=VALUE]...", help="Lists as a,b or JSON.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="A JSON file with the answer, or - for standard input.")
    ] = None,
    decline: Annotated[bool, typer.Option("--decline", help="Give no answer.")] = False,
    id: Annotated[str | None, typer.Option(help="The request, if several are open.")] = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Answer the request that is open at an address."""
    if decline and fields:
        raise CommandError("give either FIELD=VALUE or --decline, not both")
    if file and (decline or fields):
        raise CommandError("--file holds the whole answer, so give no FIELD=VALUE or --decline")
    written = content_from_file(file) if file else None
    with acting_as(profile, catch_up=True) as endpoint:
        if decline:
            response = CollectiveResponse("decline", id=id)
        elif written is not None:
            response = CollectiveResponse("accept", written, id)
        else:
            content = content_from_arguments(fields or (), _find_request(endpoint, to, id))
            response = CollectiveResponse("accept", content, id)
        _show_sent(endpoint.send(SendInput(to, collective_response=response)), json)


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
    """Show the agent, its link, what is waiting and recent problems."""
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


def every(read: Callable[..., Page[T]]) -> Iterator[T]:
    page = read()
    yield from page
    while page.next_cursor:
        page = read(cursor=page.next_cursor)
        yield from page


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


def _find_request(
    endpoint: blocking.HarnessEndpoint, to: str, id: str | None
) -> CollectiveRequest | None:
    """The request whose form says how to read the arguments. The endpoint has the last word."""

    def members(address: str) -> set[str]:
        return {endpoint.address, *group_members("group:" + address.partition(":")[2])}

    def fits(request: CollectiveRequest) -> bool:
        return id in (None, request.id) and members(request.to) == members(to)

    if found := next(filter(fits, every(endpoint.open_requests)), None):
        return found
    # An answered request is no longer open, but its answer may be repeated.
    unread = list(filter(fits, _unread_requests(endpoint)))
    return unread[-1] if unread else None


def _unread_requests(endpoint: blocking.HarnessEndpoint) -> Iterator[CollectiveRequest]:
    items = (delivery.item for delivery in every(endpoint.inbox))
    return (item for item in items if isinstance(item, CollectiveRequest))


def _closed_requests(endpoint: blocking.HarnessEndpoint) -> set[str]:
    """The ids of the requests in the inbox that can no longer be answered."""
    listed = {request.id for request in _unread_requests(endpoint)}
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


def _show_sent(result: SendResult, json: bool) -> None:
    if json:
        show_json(result)
    if result.rejected:
        raise CommandError(f"the router rejected the post to {result.to}; for why: moltzap inbox")
    if json:
        return
    state = "Accepted for" if result.pending else "Sent to"
    note = " It came after the deadline and does not count." if result.late else ""
    show(f"{state} {result.to} ({result.operation_id or result.post_id}).{note}")
