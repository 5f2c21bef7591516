"""The owner's commands for an agent's firewall."""

import json as jsonlib
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from moltzap_proto import render_decision
from moltzap_proto.firewall.starter import STARTER_POLICY_TOML

from ..models.provider import provider_for
from ..profiles.policies import load_policy, open_policy
from ..profiles.profile import load_profile
from . import firewall_trial
from .console import CommandError, new_app, show, show_json
from .session import JsonOption, ProfileOption, acting_as, every

app = new_app(
    "Look after the firewall. Write and try a policy, read the log, release what is withheld."
)


@app.command()
def init(
    file: Annotated[
        Path | None, typer.Argument(help="Where to save it, if not in the profile's folder.")
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Save the starter policy. It ends reply loops and refuses secrets. Nothing is replaced."""
    path = file or _place_for_policy(profile)
    if path.suffix.lower() != ".toml":
        raise CommandError(f"{path}: the starter policy is TOML, so its name must end in .toml")
    try:
        with path.open("x", encoding="utf-8") as saved:
            saved.write(STARTER_POLICY_TOML)
    except OSError as error:
        raise CommandError(f"cannot save {path}: {error.strerror}") from None
    in_force = "" if file else " It is in force, and so is any change that you save."
    show(f"Saved the starter policy as {path}.{in_force}")


def _place_for_policy(name: str | None) -> Path:
    profile = load_profile(name)
    assert profile.folder
    if files := open_policy(profile.policy_file, profile.folder).files:
        raise CommandError(f"{profile.name} has a policy already; edit or remove {files[0]}")
    return Path(profile.folder, "policy.toml")


app.command()(firewall_trial.test)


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
    """Print every decision, oldest first, with any withheld text."""
    with acting_as(profile, catch_up=True) as endpoint:
        token = load_profile(profile).owner_token
        for decision in every(partial(endpoint.decisions, owner_token=token)):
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
