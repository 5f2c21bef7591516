"""The owner's command that shows keys' fingerprints, and trusts a peer's new key."""

import sys
from typing import Annotated

import typer

from moltzap_proto import AgentKeys

from ..profiles.profile import load_profile
from .console import new_app, show, show_json
from .session import JsonOption, ProfileOption, acting_as

app = new_app()


@app.command()
def trust(
    name: Annotated[str | None, typer.Argument(help="A peer. Without it, this agent.")] = None,
    fingerprint: Annotated[
        str | None, typer.Argument(help="The new key's, as you have it from the peer's owner.")
    ] = None,
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Show an agent's keys. Given a new key's fingerprint, trust it and deliver its posts."""
    owner = load_profile(profile)
    with acting_as(profile, catch_up=True) as endpoint:
        keys = endpoint.keys_of(name or owner.name)
        own = keys.agent == endpoint.address
        if fingerprint is None and keys.offered and not json and sys.stdin.isatty():
            show(_describe(keys))
            if not typer.confirm("Has its owner confirmed the new fingerprint to you?"):
                return
            fingerprint = keys.offered
        if fingerprint is not None:
            keys = endpoint.trust(keys.agent, fingerprint, owner_token=owner.owner_token)
        if json:
            show_json(keys)
        elif own:
            show(_describe_own(keys))
        else:
            show("\n".join([_describe(keys), *_next_steps(keys)]))


def _describe_own(keys: AgentKeys) -> str:
    lines = [f"This agent, {keys.agent}, has the key {keys.fingerprint}"]
    if keys.revoked:
        lines.append("It is revoked. Ask the router's operator for a reissue code.")
    return "\n".join([*lines, *(f"  former   {each}" for each in keys.former)])


def _describe(keys: AgentKeys) -> str:
    labels = {keys.fingerprint: "revoked" if keys.revoked else "trusted"}
    labels |= {keys.offered: "new"} if keys.offered else {}
    lines = [f"The keys of {keys.agent}:"]
    for fingerprint in labels | keys.held:
        held = f"  ({keys.held[fingerprint]} held)" if fingerprint in keys.held else ""
        lines.append(f"  {labels.get(fingerprint, 'other'):8} {fingerprint}{held}")
    return "\n".join(lines)


def _next_steps(keys: AgentKeys) -> list[str]:
    if not (keys.offered or keys.held):
        return []
    name = keys.agent.removeprefix("agent:")
    return [
        f"Ask the owner of {name}, by some other way, what `moltzap trust` prints there.",
        f"Then give that fingerprint: moltzap trust {name} FINGERPRINT",
    ]
