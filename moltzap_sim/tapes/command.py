"""`moltzap-sim replay-tape`."""

import traceback
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from moltzap_drivers.cli.console import show
from moltzap_drivers.tapes.entries import summary

from . import replay

_WIDEST = 300
_ENDINGS = {
    "closed": "The tape ends where its process closed it.",
    "full": "The tape ends at its size limit, and its process went on without it.",
    "cut": "The tape ends with no closing mark: its process was killed, or could write no more,"
    " or is still running.",
}


def replay_tape(
    file: Annotated[Path, typer.Argument(help="A tape that --record wrote.")],
    trace: Annotated[
        bool, typer.Option("--trace", help="Print each event and action, secrets included.")
    ] = False,
) -> None:
    """Run a live daemon or router again from its tape, and exit 1 if it acts differently."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=trace or not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=None)

        def observe(seconds: float, is_event: bool, happening: object) -> None:
            if trace:
                line = f"{seconds:12.6f} {'<-' if is_event else '->'} {happening!r}"
                show(line if len(line) <= _WIDEST else line[:_WIDEST] + "…")
            elif is_event:
                bar.update(task, description=f"Replaying second {seconds:,.0f}")

        replayed = replay.replay_tape(file, observe)
    show(
        f"The {replayed.kind} gave the same {replayed.actions:,} actions for "
        f"{replayed.events:,} events, over {replayed.seconds:,.1f} s."
    )
    if replayed.stopped_with:
        show(f"It stopped with {summary(replayed.stopped_with)}")
    if replayed.raised:
        show("Then it raised the exception that ends the tape:")
        show("".join(traceback.format_exception(replayed.raised)).rstrip())
    else:
        show(_ENDINGS[replayed.ending])
