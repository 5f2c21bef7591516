"""Runs the scenario under every condition, and ends with a table and a plot.

It needs matplotlib and the `model` extra. After Ctrl-C, run it again to resume. Without --model a
scripted stand-in plays every agent. A server's key comes from OPENAI_API_KEY.
"""

import argparse
import hashlib
import importlib.util
import itertools
import os
import signal
import sys
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack, nullcontext
from pathlib import Path
from statistics import mean

import msgspec
import stand_in
from rich.console import Console
from rich.progress import track
from scenario import PARTS, WAYS, Case, build, grade, society

from moltzap_proto import MoltZapError
from moltzap_sim import ProgramEnded

SOURCES = [Path(__file__).with_name(name) for name in ("scenario.py", "stand_in.py")]
STAND_IN = "scripted stand-in, not a model"

Grades = dict[Case, dict[str, float]]


def run_case(case: Case, options: argparse.Namespace) -> dict[str, float]:
    """Grade this case's finished run, or else run it, with whatever calls are paid for already."""
    folder = options.out / "-".join(map(str, msgspec.structs.astuple(case)))
    provenance = {"model": options.model or STAND_IN, "source": options.source}
    earlier = sorted(path.parent for path in folder.glob("*/manifest.json"))
    for ledger in (society.open_ledger(path, partial=True) for path in earlier):
        finished = ledger.completion and ProgramEnded("succeeded") in ledger.events(ProgramEnded)
        if finished and ledger.manifest.provenance == provenance:
            return grade(ledger)
    # The stand-in is served wherever the case runs, so a cluster needs no way back to here.
    with nullcontext(options.url) if options.model else stand_in.serve() as url:
        key = os.environ.get("OPENAI_API_KEY") if options.model else None
        result = society.run(
            *build(case, str(url), options.model or "stand-in", key),
            seed=case.seed,
            ledger_directory=folder,
            metadata=msgspec.structs.asdict(case),
            provenance=provenance,
            reuse=earlier,
            token_budget=options.token_budget,
            stop_on_failure=True,  # or a server's trouble would pass for an agent's silence
        )
    result.raise_for_failure()
    return grade(society.open_ledger(result.ledger))


def open_executor(scheduler: str | None, stack: ExitStack) -> Executor:
    if not scheduler:
        # Ctrl-C simply kills a worker, since a killed run resumes.
        pool = ProcessPoolExecutor(
            initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL)
        )
        stack.callback(pool.shutdown, cancel_futures=True)
        return pool
    client = stack.enter_context(importlib.import_module("distributed").Client(scheduler))
    for source in SOURCES:
        client.upload_file(str(source))
    executor: Executor = client.get_executor(pure=False)
    return executor


def sweep(cases: list[Case], options: argparse.Namespace) -> Grades:
    grades: Grades = {}
    console = Console(stderr=True)
    with ExitStack() as stack:
        executor = open_executor(options.dask, stack)
        futures = {executor.submit(run_case, case, options): case for case in cases}
        for future in track(as_completed(futures), "Runs", len(cases), console=console):
            grades[futures[future]] = future.result()
            if not console.is_terminal:
                print(f"{len(grades)} of {len(cases)} runs", file=sys.stderr)
    return {case: grades[case] for case in cases}


def average(grades: Grades, like: Case, measure: str) -> float:
    """The mean over the seeds of one condition."""
    alike = [g for case, g in grades.items() if msgspec.structs.replace(case, seed=0) == like]
    return mean(each[measure] for each in alike)


def print_table(grades: Grades, label: str) -> None:
    measures = list(next(iter(grades.values())))
    print(f"Agents played by: {label}")
    print("students  way         last student  policy ", *(f"{name:>9}" for name in measures))
    for case in (case for case in grades if case.seed == 0):
        policy = "starter" if case.policy else "none"
        means = (f"{average(grades, case, name):9.0f}" for name in measures)
        print(f"{case.students:8}  {case.way:10}  {case.part:12}  {policy:7}", *means)


def plot(grades: Grades, label: str, path: Path) -> None:
    from matplotlib.figure import Figure

    parts = list(dict.fromkeys(case.part for case in grades))
    counts = sorted({case.students for case in grades})
    figure = Figure(figsize=(3 + 3 * len(parts), 6), layout="constrained")
    rows = figure.subplots(2, len(parts), sharex=True, sharey="row", squeeze=False)
    measures = {"posts": "Posts sent", "attending": "Students attending (%)"}
    for row, (measure, name) in zip(rows, measures.items(), strict=True):
        row[0].set_ylabel(name)
        for axes, part in zip(row, parts, strict=True):
            axes.set(title=f"Last student: {part}", xlabel="Students", xticks=counts)
            for way, policy in dict.fromkeys((case.way, case.policy) for case in grades):
                means = [average(grades, Case(n, way, part, policy, 0), measure) for n in counts]
                style = f"C{list(WAYS).index(way)}" + ("x--" if policy else "o-")
                shift = 0.12 * (list(WAYS).index(way) - 1)  # so that equal results stay visible
                shifted = [count + shift for count in counts]
                axes.plot(shifted, means, style, label=way + ", starter policy" * policy)
    figure.suptitle(f"Agents played by: {label}")
    figure.legend(*rows[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="an OpenAI-compatible server's base URL")
    parser.add_argument("--model")
    parser.add_argument("--students", nargs="+", type=int, choices=range(1, 8), default=[1, 4, 7])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--token-budget", type=int, default=2_000_000, help="for each run")
    parser.add_argument("--dask", metavar="SCHEDULER", help="its workers must share --out")
    parser.add_argument("--out", type=lambda text: Path(text).absolute(), default="campus-runs")
    options = parser.parse_args()
    if bool(options.url) != bool(options.model) or options.seeds < 1:
        parser.error("--url and --model go together, and --seeds is at least 1")
    if not importlib.util.find_spec("matplotlib"):
        parser.error("the plot needs matplotlib: pip install matplotlib")
    options.source = hashlib.sha256(b"".join(map(Path.read_bytes, SOURCES))).hexdigest()[:12]
    conditions = options.students, options.ways, options.parts, (False, True), range(options.seeds)
    cases = list(dict.fromkeys(itertools.starmap(Case, itertools.product(*conditions))))
    try:
        grades = sweep(cases, options)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run it again to resume.")
    except MoltZapError as error:
        sys.exit(f"A run failed: {error}. Run it again to resume.")
    print_table(grades, options.model or STAND_IN)
    plot(grades, options.model or STAND_IN, options.out / "plot.png")
    print(options.out / "plot.png")


if __name__ == "__main__":
    main()
