"""`moltzap run`: be an agent whose handlers come from a file, post to a webhook or ask a model."""

import os
from pathlib import Path
from typing import Annotated

import typer
from msgspec import structs

from moltzap_proto import ContextOptions

from .console import CommandError, new_app
from .models import chat_model, command_model, read_instructions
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
    model_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Let a model on this OpenAI-style API reply.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model's name.")] = None,
    command: Annotated[
        str | None,
        typer.Option("--exec", metavar="COMMAND", help="Let this program reply, as a model would."),
    ] = None,
    instructions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The owner's instructions for the model.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="What the model should begin with.")] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=JSON", help="Set a request option, or drop it with null."),
    ] = None,
    api_key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The key's variable.  [default: OPENAI_API_KEY]"),
    ] = None,
    token_budget: Annotated[
        int | None, typer.Option(min=0, help="Stop once the model has used this many tokens.")
    ] = None,
    context: Annotated[
        bool, typer.Option(help="Show the model its other conversations too.")
    ] = True,
    timeout: Annotated[
        float | None,
        typer.Option(min=0.001, help="Seconds for each call.  [default: 120, for a webhook 30]"),
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="Conversations handled at once.  [default: 16]")
    ] = None,
    attempts: Annotated[
        int | None, typer.Option(min=1, help="Tries before parking.  [default: 5, for a model 10]")
    ] = None,
    backoff: Annotated[
        float | None, typer.Option(min=0, help="Seconds before the first retry.  [default: 1]")
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Serve an agent until Ctrl-C or SIGTERM. Run it several times for several workers."""
    from ..apps.app import AgentApp
    from ..apps.program import load_program, run_as_program
    from ..models.app import ModelApp

    if [file, webhook, model_url, command].count(None) != 3:
        raise CommandError("give either a FILE or --webhook URL, --model-url URL or --exec COMMAND")
    if model_url is None and (model or option or api_key_env):
        raise CommandError("--model, --option and --api-key-env need --model-url")
    agent, named, home = load_program(file) if file else (AgentApp(), None, None)
    if model_url is not None or command is not None:
        agent = ModelApp(
            command_model(command, timeout or 120)
            if command is not None
            else chat_model(model_url or "", model, option or [], api_key_env, timeout or 120),
            instructions=read_instructions(instructions) if instructions else "",
            task=task,
            token_budget=token_budget,
            context=ContextOptions() if context else None,
        )
    elif instructions or task or token_budget is not None or not context:
        named_options = "--instructions, --task, --token-budget and --no-context"
        raise CommandError(f"{named_options} need --model-url or --exec")
    given = {"concurrency": concurrency, "attempts": attempts, "backoff": backoff}
    try:
        agent._rules = structs.replace(
            agent._rules, **{name: value for name, value in given.items() if value is not None}
        )
    except ValueError as error:
        raise CommandError(str(error)) from None
    if webhook is not None:
        from ..apps.webhook import Webhook  # it needs an extra

        secret = os.environ.get("MOLTZAP_WEBHOOK_SECRET", "")
        Webhook(webhook, secret, timeout or 30).attach_to(agent)
    run_as_program(agent, profile or named, home)
