"""The commands with which an agent sends a message, asks a question or answers one."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from moltzap_proto import (
    CollectiveRequest,
    CollectiveResponse,
    SendInput,
    SendResult,
    calls,
    group_members,
    render_collective_result,
    render_item,
    render_progress,
)

from .. import blocking
from ..handles import inputs
from .asking import ask_and_wait
from .console import CommandError, new_app, show, show_json, text_argument, warn
from .forms import content_from_arguments, content_from_file, form_from_options, unchecked_note
from .messages import input_from_options
from .session import JsonOption, ProfileOption, To, acting_as, every, fetch_mail, unread_requests

_CLOSE_WAIT = 5.0  # seconds for the router to confirm a withdrawal
app = new_app()
OperationId = Annotated[str, typer.Argument(help="The question's id, which starts with col_.")]
Key = Annotated[str | None, typer.Option(help="An idempotency key, which makes a repeat safe.")]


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
    """Send a message. Its text may state a question or an answer instead."""
    input = input_from_options(to, text, data, reply_to, metadata or [])
    with acting_as(profile) as endpoint:
        fetch_mail(endpoint)  # the firewall judges a send by what came before it
        _show_sent(endpoint, endpoint._request(calls.Send(input, key, guard_answers=True)), json)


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
        _show_sent(endpoint, endpoint.send(SendInput(to, collective_response=response)), json)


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
    unread = list(filter(fits, unread_requests(endpoint)))
    return unread[-1] if unread else None


def _show_sent(endpoint: blocking.HarnessEndpoint, result: SendResult, json: bool) -> None:
    if json:
        show_json(result)
    if result.rejected:
        raise CommandError(_why_rejected(endpoint, result))
    if json:
        return
    state = "Accepted for" if result.pending else "Sent to"
    note = " It came after the deadline and does not count." if result.late else ""
    show(f"{state} {result.to} ({result.operation_id or result.post_id}).{note}")


def _why_rejected(endpoint: blocking.HarnessEndpoint, result: SendResult) -> str:
    """`status` has the latest few rejections, each after its post's id. A gather has many ids."""
    for problem in reversed(endpoint.status().problems):
        id, _, why = problem.detail.partition(": ")
        if problem.kind == "post-rejected" and result.post_id in (id, None):
            return why
    return f"the router rejected the post to {result.to}; for why: moltzap inbox"
