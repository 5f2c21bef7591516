"""The operator's commands that list agents and invite new ones."""

import time
from collections.abc import Iterator
from typing import Annotated

import typer

from moltzap_proto.admin.agents import AgentPage, AgentSummary, CountUse, ListAgents
from moltzap_proto.admin.invites import MakeInvite, WithdrawInvite

from ..assembly.admin import MakeCall
from .admin import StoreOption, admin_call, format_time, reach, store_place
from .console import CommandError, new_app, show, show_json, warn
from .session import JsonOption

app = new_app()

_ROW = "{:32}  {:>9}  {:20}  {:4}  {}"
_PROGRESS_EVERY = 2.0


@app.command()
def agents(context: typer.Context, store: StoreOption = None, json: JsonOption = False) -> None:
    """List the registered agents. It shows what each has stored and when it was last here."""
    with reach(store_place(context, store)) as call:
        _count_use(call)
        if not json:
            show(_ROW.format("NAME", "USE", "LAST VISIT", "LINK", "NOTES"))
        for agent in _every_agent(call):
            show_json(agent) if json else show(_row(agent))


@app.command()
def invite(
    context: typer.Context,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="How long it lasts, such as 7d or 12h.")
    ] = None,
    single_use: Annotated[
        bool,
        typer.Option(
            "--single-use/--reusable", help="Whether it admits one agent, or any until it expires."
        ),
    ] = True,
    store: StoreOption = None,
    json: JsonOption = False,
) -> None:
    """Print a new invite code. Every router on the store takes it at once."""
    made = admin_call(context, store, MakeInvite(single_use, expires))
    show_json(made) if json else show(made.code)
    if made.needless:
        warn("This router lets anyone register. To require a code, start it with --invite-only.")


@app.command()
def uninvite(
    context: typer.Context,
    code: Annotated[str, typer.Argument(help="A code that `admin invite` printed.")],
    store: StoreOption = None,
) -> None:
    """Withdraw an invite code. The agents who have used it stay."""
    if not code.isprintable():
        raise CommandError("that is not an invite code; copy the one that `admin invite` printed")
    admin_call(context, store, WithdrawInvite(code))
    show("The invite is withdrawn.")


def _count_use(call: MakeCall) -> None:
    """Count what a router of version 0.1 has stored. Mostly there is nothing, and this is quick."""
    done, shown_at = 0.0, time.monotonic()
    while (share := call(CountUse())) < 1:
        if share <= done:
            warn("Use cannot be counted while a router of version 0.1 writes to this store.")
            return
        done = share
        if time.monotonic() - shown_at >= _PROGRESS_EVERY:
            shown_at = time.monotonic()
            warn(f"Counting the posts that version 0.1 stored: {done:.0%}")


def _every_agent(call: MakeCall) -> Iterator[AgentSummary]:
    page: AgentPage = call(ListAgents())
    yield from page.agents
    while page.more:
        page = call(ListAgents(page.agents[-1].name))
        yield from page.agents


def _row(agent: AgentSummary) -> str:
    visit = "-" if agent.last_visit is None else format_time(agent.last_visit)
    notes = [] if agent.revoked_at is None else [f"revoked {format_time(agent.revoked_at)}"]
    if agent.untaken:
        notes.append(f"{agent.untaken:,} untaken")
    return _ROW.format(
        agent.name,
        "?" if agent.use is None else _size(agent.use),
        "connected" if agent.connected else visit,
        agent.link_version or "-",
        ", ".join(notes),
    ).rstrip()


def _size(size: int) -> str:
    for unit, name in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size} B"
