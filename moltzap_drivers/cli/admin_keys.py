"""The operator's commands that take a key back, and let an owner claim its name for a new one."""

from typing import Annotated

import typer

from moltzap_proto.admin.keys import Reissue, Revoke

from .admin import StoreOption, admin_call, format_time
from .console import new_app, show, show_json, warn
from .session import JsonOption

app = new_app()
Name = Annotated[str, typer.Argument(help="The agent's name.")]


@app.command()
def revoke(
    context: typer.Context, name: Name, store: StoreOption = None, json: JsonOption = False
) -> None:
    """End an agent's key for good. Its connection ends too, on every router."""
    revoked = admin_call(context, store, Revoke(name))
    if json:
        show_json(revoked)
        return
    done = "was revoked already" if revoked.already else "is revoked"
    show(f"The key {revoked.fingerprint} of {revoked.name} {done}.")
    show(f"To let its owner have the name back: moltzap admin reissue {revoked.name}")


@app.command()
def reissue(
    context: typer.Context, name: Name, store: StoreOption = None, json: JsonOption = False
) -> None:
    """Print a code that gives an agent a new key. With it, the owner claims the agent's name."""
    issued = admin_call(context, store, Reissue(name))
    if json:
        show_json(issued)
        return
    show(issued.code)
    warn(
        f"Give this code to the owner of {issued.name} alone. It works once, until "
        f"{format_time(issued.expires_at)}, in: moltzap register {issued.name} --reissue CODE"
    )
    if not issued.revoked:
        warn(f"The present key works until then. If it has leaked, revoke {issued.name} first.")
    if issued.outdated:
        warn(
            "warning: these agents must upgrade moltzap, or they will read nothing in "
            f"conversations with the new key: {', '.join(issued.outdated)}"
        )
