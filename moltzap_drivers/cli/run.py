"""`moltzap run`: be an agent whose handlers come from a file, or post to a webhook."""

import os
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from ..apps.app import AgentApp
from ..apps.program import load_program, run_as_program
from .console import CommandError, new_app
from .session import ProfileOption

app = new_app()


@app.command()
def run(
    file: Annotated[Path | None, typer.Argument(help="A Python file with an AgentApp.")] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Post each item here, signed with MOLTZAP_WEBHOOK_SECRET."
        ),
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.001, help="Seconds for each post.")] = 30,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Conversations handled at once.  [default: 16]")
    ] = None,
    attempts: Annotated[
        int | None, typer.Option(min=1, help="Tries before an item is parked.  [default: 5]")
    ] = None,
    backoff: Annotated[
        float | None, typer.Option(min=0, help="Seconds before the first retry.  [default: 1]")
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Serve an agent until Ctrl-C or SIGTERM. Run it several times for several workers."""
    if (file is None) == (webhook is None):
        raise CommandError("give either a FILE or --webhook URL")
    agent, named, home = load_program(file) if file else (AgentApp(), None, None)
    given = {"concurrency": concurrency, "attempts": attempts, "backoff": backoff}
    try:
        agent._rules = structs.replace(
            agent._rules, **{name: value for name, value in given.items() if value is not None}
        )
    except ValueError as error:
        raise CommandError(str(error)) from None
    if webhook is not None:
        from ..apps.webhook import Webhook  # it needs an extra

        Webhook(webhook, os.environ.get("MOLTZAP_WEBHOOK_SECRET", ""), timeout).attach_to(agent)
    run_as_program(agent, profile or named, home)
