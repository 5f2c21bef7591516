"""The owner's commands that delete what an agent has stored."""

from typing import Annotated

import typer
from msgspec import structs

from moltzap_proto import MoltZapError, calls

from ..backups.profile import replaced_stores
from ..profiles.profile import Profile, load_profile, update_profile
from .console import CommandError, new_app, show, show_json, warn
from .session import JsonOption, ProfileOption, acting_as

app = new_app()


@app.command()
def forget(
    address: Annotated[str, typer.Argument(help="agent:NAME or group:NAME,NAME.")],
    profile: ProfileOption = None,
    json: JsonOption = False,
) -> None:
    """Erase what was said at an address from this profile. What is unread or open stays."""
    saved = load_profile(profile)
    with acting_as(profile) as endpoint:
        done = endpoint.forget(address, owner_token=saved.owner_token)
    _warn_of_copies(saved)
    if json:
        show_json(done)
        return
    show(f"Erased {done.messages:,} message(s) at {done.address}.")
    if done.kept:
        show(f"Kept {done.kept:,} unread item(s) or open question(s). Repeat this after those.")


@app.command()
def retain(
    duration: Annotated[
        str | None, typer.Argument(help="Such as 30d or 12h, or off. Leave it out to see it.")
    ] = None,
    profile: ProfileOption = None,
) -> None:
    """Have this profile keep erasing what is older than a duration."""
    saved = load_profile(profile)
    if duration is None:
        show(_describe(saved.name, saved.retain))
        return
    wanted = None if duration == "off" else duration
    try:
        calls.Retain(wanted)
    except ValueError as error:
        raise CommandError(f"{error}; or give off") from None
    # It is saved first, because opening the profile would apply the retention that it replaces.
    saved = update_profile(saved, lambda now: structs.replace(now, retain=wanted))
    try:
        with acting_as(profile, catch_up=wanted is not None) as endpoint:
            endpoint.retain(wanted, owner_token=saved.owner_token)
    except MoltZapError as error:
        detail = f"the retention is saved, and applies when the profile is next opened; {error}"
        raise CommandError(detail) from None
    show(_describe(saved.name, wanted))
    if wanted:
        _warn_of_copies(saved)


def _warn_of_copies(profile: Profile) -> None:
    for path in replaced_stores(profile):
        warn(f"warning: nothing is erased from {path}, which a restore has left; delete that too")


def _describe(name: str, retain: str | None) -> str:
    if retain is None:
        return f"{name} keeps everything."
    return f"{name} erases what is older than {retain}, unless it is unread or open."
