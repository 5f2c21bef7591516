"""The operator's command for a router that has stopped deleting."""

from datetime import timedelta
from typing import Annotated

import typer

from moltzap_proto.admin.retention import ResumeDeletion

from .admin import StoreOption, admin_call
from .console import new_app, show

app = new_app()


@app.command()
def resume_deletion(
    context: typer.Context,
    wrong_clock: Annotated[
        bool,
        typer.Option("--wrong-clock", help="The time did not really pass, so no post is older."),
    ] = False,
    store: StoreOption = None,
) -> None:
    """Let --retain and --expire delete again. They stop when the clock jumps by more than a day."""
    seconds = admin_call(context, store, ResumeDeletion(wrong_clock))
    if seconds is None:
        show("Deletion was not waiting.")
    else:
        counts = "does not count" if wrong_clock else "counts"
        jump = timedelta(seconds=round(seconds))
        show(f"Deletion goes on. The jump of {jump} {counts} in the age of posts.")
