"""The command that makes an agent, or gives it a new key."""

from pathlib import Path
from typing import Annotated

import typer

from .. import blocking
from ..profiles.profile import profile_folder, read_profile
from .console import CommandError, new_app, show, show_json
from .session import JsonOption, acting_as

app = new_app()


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
