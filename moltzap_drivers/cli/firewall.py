"""The owner's commands for an agent's firewall."""

import json as jsonlib
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from moltzap_proto import render_decision

from ..models.provider import provider_for
from ..profiles.policies import load_policy
from ..profiles.profile import load_profile
from .agent import every
from .console import new_app, show, show_json
from .session import JsonOption, ProfileOption, acting_as

app = new_app("Check a policy, read the firewall's log, and release what it has withheld.")


@app.command()
def check(file: Annotated[Path, typer.Argument(help="A .toml or .json policy.")]) -> None:
    """Say whether an endpoint could start with this policy. It calls no provider."""
    policy = load_policy(file)
    provider_for(policy)
    show(
        f"{file} is a valid policy in {policy.mode} mode: {len(policy.incoming)} incoming, "
        f"{len(policy.outgoing)} outgoing and {len(policy.text_rules)} text rules."
    )


@app.command()
def log(
    stopped: Annotated[
        bool, typer.Option("--stopped", help="Only what is withheld or was refused.")
    ] = False,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Print every decision, oldest first, with the text that was withheld."""
    with acting_as(profile, catch_up=True) as endpoint:
        token = load_profile(profile).owner_token
        for decision in every(endpoint.decisions):
            if stopped and not decision.stops:
                continue
            withheld = {}
            if decision.refusal and decision.direction == "incoming":
                withheld["text"] = endpoint.withheld_text(decision.check_id, owner_token=token)
            if json:
                show_json(msgspec.to_builtins(decision) | withheld)
            else:
                quoted = [f"  {jsonlib.dumps(t, ensure_ascii=False)}" for t in withheld.values()]
                show("\n".join([render_decision(decision), *quoted]))


@app.command()
def release(
    check_id: Annotated[str, typer.Argument(help="A check's id from the log: chk_…")],
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Let the agent see what a check has withheld."""
    with acting_as(profile) as endpoint:
        decision = endpoint.release(check_id, owner_token=load_profile(profile).owner_token)
        show_json(decision) if json else show(render_decision(decision))
