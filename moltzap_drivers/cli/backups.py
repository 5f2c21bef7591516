"""The commands that back up and restore a router or a profile."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from moltzap_proto.admin.registration import Reopen

from ..backups.file import Progress
from ..backups.profile import back_up_profile, left_out, restore_profile
from ..backups.router import back_up_router, restore_router
from ..profiles.profile import load_profile
from .admin import StoreOption, admin_call, store_place
from .console import CommandError, new_app, show, warn
from .session import ProfileOption

app, admin_app = new_app(), new_app()

_Target = Annotated[Path, typer.Argument(help="The file to write. It may be an earlier backup.")]


@admin_app.command("backup")
def back_up_store(context: typer.Context, file: _Target, store: StoreOption = None) -> None:
    """Write a snapshot of the router's store to a file. Routers go on serving."""
    with _progress("Backing up") as progress:
        summary = back_up_router(store_place(context, store), file, progress)
    show(f"Backed up {summary.router_id}, with {summary.agents:,} agent(s), to {file}.")
    if not summary.checks_receipts:
        warn(
            "warning: only version 0.1 has run on this store, so a name that is registered later "
            "cannot come back to this backup by itself; back up again after upgrading the router"
        )


@admin_app.command("restore")
def restore_store(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="The backup.", show_default=False)] = None,
    store: StoreOption = None,
    revocations_lost: Annotated[
        bool,
        typer.Option(
            "--revocations-lost",
            help="Go on even if revoked keys will work again.",
        ),
    ] = False,
    in_place: Annotated[
        bool,
        typer.Option("--in-place", help="Mark a store that has gone back by other means."),
    ] = False,
) -> None:
    """Replace the router's store with a backup. Stop a router on SQLite first."""
    if in_place == (file is not None):
        raise CommandError("name the backup to restore, or else give --in-place")
    place = store_place(context, store)
    with _progress("Restoring") as progress:
        restored = restore_router(place, file, progress, revocations_lost=revocations_lost)
    backup = restored.backup
    when = datetime.fromtimestamp(backup.time / 1000, UTC)
    last_used = f" as it was at {when:%Y-%m-%d %H:%M:%S} UTC" if backup.time else ""
    show(f"Restored {backup.router_id}{last_used}, with {backup.agents:,} agent(s).")
    if restored.set_aside:
        show(f"What was there before is kept as {restored.set_aside}.")
    if restored.kept:
        show("The revocations of the replaced store still hold.")
    else:
        show("Keys that were revoked since then work again. Revoke them: moltzap admin revoke NAME")
        show("So do withdrawn reusable invites. Withdraw them again: moltzap admin uninvite CODE")
    show("Agents come back by themselves. To let new ones register, run: moltzap admin reopen")


@admin_app.command()
def reopen(context: typer.Context, store: StoreOption = None) -> None:
    """Let new names be registered again after a restore."""
    if admin_call(context, store, Reopen()):
        show("Registration is open again. A name that has not come back is free for others.")
    else:
        show("Registration was not closed.")


@app.command()
def backup(file: _Target, profile: ProfileOption = None) -> None:
    """Write a profile, with its secret key, to a file. The agent may be running."""
    loaded = load_profile(profile)
    with _progress("Backing up") as progress:
        back_up_profile(loaded, file, progress)
    show(f"Backed up {loaded.name} to {file}. It holds the agent's key and mail: keep it private.")
    for path in left_out(loaded):
        warn(f"warning: the backup lacks {path}, which the agent's policy needs; copy that too")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that moltzap backup wrote.")],
    profile: Annotated[
        str | None, typer.Option(help="The profile to restore into. By default the agent's name.")
    ] = None,
) -> None:
    """Put a profile's backup back, here or on another computer. Stop the agent first."""
    with _progress("Restoring") as progress:
        folder, set_aside = restore_profile(file, profile, None, progress)
    show(f"Restored profile {folder.name}. It catches up with the router when it is next used.")
    if set_aside:
        show(f"The store that was there before is kept as {set_aside}.")


@contextmanager
def _progress(doing: str) -> Iterator[Progress]:
    """Show on a terminal how much has been copied."""
    from rich import progress  # It is slow to import.
    from rich.console import Console

    console = Console(stderr=True)
    columns = (progress.SpinnerColumn(), doing, progress.FileSizeColumn())
    hidden = not console.is_terminal
    with progress.Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda size: None if hidden else bar.advance(task, size)
