"""The commands that list agents, and put this one in the router's directory."""

from functools import partial
from typing import Annotated

import typer

from moltzap_proto import ConnectError, DirectoryEntry, ServiceRpcError, render_directory_entry

from .. import blocking
from .console import CommandError, new_app, show, show_json, text_argument
from .session import JsonOption, ProfileOption, acting_as, every

app = new_app()


@app.command()
def agents(
    query: Annotated[
        str | None, typer.Option(help="List only the directory entries with all these words.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(help="List only the directory entries with this tag.")
    ] = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """List the router's agents, or search its directory."""
    with acting_as(profile) as endpoint:
        if query is not None or tag is not None:
            for entry in every(partial(endpoint.directory, query=query, tag=tag)):
                show_json(entry) if json else show(render_directory_entry(entry))
            return
        entries = {} if json else _entries(endpoint)
        for address in every(endpoint.agents):
            line = render_directory_entry(entries[address]) if address in entries else address
            show_json(address) if json else show(line)


@app.command()
def advertise(
    description: Annotated[
        str | None, typer.Argument(help="What this agent does, or - for standard input.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A word to be found by. Repeat it.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the entry back.")] = False,
    profile: ProfileOption = None,
) -> None:
    """Put this agent in the router's directory. Every agent can read its entry."""
    if remove == (description is not None) or (remove and tag):
        raise CommandError("give either a description and its tags, or --remove")
    text = None if description is None else text_argument(description)
    with acting_as(profile) as endpoint:
        endpoint.advertise(text, tags=tag or ())
        show(f"{endpoint.address} is {'no longer' if remove else 'now'} in the directory.")


def _entries(endpoint: blocking.HarnessEndpoint) -> dict[str, DirectoryEntry]:
    """Every entry, by address. An older router or daemon has none, but can still list names."""
    try:
        return {entry.address: entry for entry in every(endpoint.directory)}
    except (ServiceRpcError, ConnectError) as error:
        if error.reason in ("version-mismatch", "incompatible-daemon"):
            return {}
        raise
