"""The `moltzap-sim` command."""

import importlib.util
import json
import sys
import traceback
from enum import Enum
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from moltzap_drivers.cli import console
from moltzap_drivers.cli.console import CommandError, show, warn

from .errors import describe
from .experiments.definition import Simulator
from .ledger.events import ExternalCalled
from .ledger.reading import open_ledger
from .ledger.rows import ledger_rows
from .swarm.command import fuzz
from .tapes.command import replay_tape
from .timeline.page import render_page
from .timeline.summaries import lines

app = console.new_app("Run, replay and look at simulated societies of agents.")

File = Annotated[
    Path, typer.Argument(help="A Python file that defines society, roster and experiment.")
]
LedgerFolder = Annotated[Path, typer.Argument(help="A ledger's folder.")]


@app.command()
def run(
    file: File,
    seed: Annotated[int, typer.Option(help="All chance in the run comes from this.")] = 0,
    ledgers: Annotated[Path, typer.Option(help="Where the ledger's folder goes.")] = Path(
        "ledgers"
    ),
    stop_on_failure: Annotated[
        bool, typer.Option("--stop-on-failure", help="End the run when a runtime fails.")
    ] = False,
    reuse: Annotated[
        list[Path] | None,
        typer.Option(help="Take unchanged outside calls from this ledger, complete or killed."),
    ] = None,
    token_budget: Annotated[
        int | None, typer.Option(min=0, help="Fail once the agents have used this many tokens.")
    ] = None,
) -> None:
    """Run an experiment, with the file's faults if it has any, and print its ledger's folder."""
    module = _load(file)
    society: Simulator = module.society
    result = society.run(
        module.roster,
        module.experiment,
        seed=seed,
        faults=getattr(module, "faults", ()),
        ledger_directory=ledgers,
        stop_on_failure=stop_on_failure,
        reuse=reuse,
        token_budget=token_budget,
    )
    calls = society.open_ledger(result.ledger).events(ExternalCalled)
    if errors := [call.error for call in calls if call.outcome == "failed"]:
        # An agent may have swallowed these, and its silence would pass for its behaviour.
        warn(f"moltzap-sim: {len(errors):,} outside calls failed, the first with {errors[0]!r}")
    if reuse:
        show(f"{result.reused_calls:,} outside calls were reused.")
    for failure in result.failures:
        warn(f"moltzap-sim: {_explain(failure, file)}")
    if result.exit.succeeded:
        show(f"The program returned {result.exit.value!r}")
    elif result.exit.error in result.failures:
        warn("moltzap-sim: the run stopped at that failure")
    else:
        error = result.exit.error
        why = f"failed: {_explain(error, file)}" if error else "was interrupted"
        warn(f"moltzap-sim: the program {why}")
    show(str(result.ledger))
    raise typer.Exit(0 if result.exit.succeeded and not result.failures else 1)


@app.command()
def replay(file: File, ledger: LedgerFolder) -> None:
    """Run an experiment again from its ledger, with no outside call, and compare every record."""
    module = _load(file)
    result = module.society.replay(ledger, module.roster, module.experiment)
    if open_ledger(ledger).from_earlier_version:
        show("The replay matches all that was said. An earlier version wrote it, so times differ.")
    else:
        show(f"The replay matches all {result.completion.record_count:,} records.")


@app.command("show")
def show_timeline(
    ledger: LedgerFolder,
    html: Annotated[Path | None, typer.Option(help="Write one HTML page to this file.")] = None,
) -> None:
    """Print a ledger's timeline."""
    opened = open_ledger(ledger, partial=True)
    if not opened.completion:
        warn("moltzap-sim: this run was killed or is still going, so this is only its beginning")
    if html is None:
        for line in lines(opened):
            show(line)
        return
    try:
        html.write_text(render_page(opened), "utf-8", newline="")
    except OSError as error:
        raise CommandError(f"cannot write {html}: {error.strerror}") from None
    show(str(html))


class _Table(Enum):
    """The tables of `ledger_rows`, in the form that every supported Typer takes as choices."""

    runs = "runs"
    messages = "messages"
    calls = "calls"
    events = "events"


@app.command()
def rows(
    directory: Annotated[Path, typer.Argument(help="A folder with ledgers, at any depth.")],
    table: Annotated[_Table, typer.Option(help="What a row stands for.")] = _Table.runs,
) -> None:
    """Print a table over a folder of ledgers, with one JSON object a line."""
    for row in ledger_rows(directory, table.value):
        show(json.dumps(row))


app.command()(replay_tape)
app.command()(fuzz)


def _load(file: Path) -> ModuleType:
    """Import the file as `python FILE` would, so that it finds its neighbours."""
    if not file.is_file():
        raise CommandError(f"there is no file {file}")
    loader = SourceFileLoader("__experiment__", str(file.resolve()))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.resolve().parent))
    try:
        # Cached bytecode can miss an edit made within a second, which a replay must see.
        exec(loader.source_to_code(file.read_bytes(), loader.path), vars(module))
    except Exception as error:
        raise CommandError(f"cannot load {file}: {_explain(error, file)}") from None
    if missing := [
        name for name in ("society", "roster", "experiment") if name not in vars(module)
    ]:
        raise CommandError(
            f"{file} must define society, roster and experiment; it lacks {missing[0]}"
        )
    if not isinstance(module.society, Simulator) or not callable(module.experiment):
        raise CommandError(
            f"{file}: society comes from Simulator.define, and experiment is async def"
        )
    return module


def _explain(error: BaseException, file: Path) -> str:
    """The error, its notes, and the last line of the user's file that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{file.name}, line {f.lineno}" for f in frames if f.filename == str(file.resolve())]
    notes = [*getattr(error, "__notes__", ()), *places[-1:]]
    return describe(error) + (f" ({'; '.join(notes)})" if notes else "")


def main() -> None:
    console.run(app, "moltzap-sim")
