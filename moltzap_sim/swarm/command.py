"""The `moltzap-sim fuzz` command."""

import gc
import multiprocessing
import signal
from collections import Counter
from functools import partial
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from moltzap_drivers.cli.console import CommandError, show
from moltzap_proto import Notice

from ..world.happenings import Happening, Observer, Stored
from ..world.world import World
from . import RARE_PATHS, REPEATED, SeedResult, run_seed, scenario_of, swarm
from .themes import theme_of

_SEEDS = 200


def fuzz(
    seeds: Annotated[
        int | None, typer.Option(min=1, help=f"How many.  [default: {_SEEDS}]")
    ] = None,
    start: Annotated[int, typer.Option(help="The first of them.")] = 0,
    seed: Annotated[int | None, typer.Option(help="Run this one, and show its plan.")] = None,
    jobs: Annotated[int, typer.Option(min=1, help="How many processes run seeds.")] = 1,
    trace: Annotated[
        bool, typer.Option("--trace", help="With --seed, show all that happens.")
    ] = False,
) -> None:
    """Run the protocol under random faults and liars, and check every invariant."""
    if seed is None and trace:
        raise CommandError("--trace shows one run; name it with --seed")
    if seed is not None and (seeds or start):
        raise CommandError("give either --seed, or --seeds and --start")
    if seed is not None:
        _describe(seed, trace)
    chosen = range(start, start + (seeds or _SEEDS)) if seed is None else range(seed, seed + 1)
    reached: Counter[str] = Counter()
    console = Console(stderr=True)
    # A spawned process has its own hash seed and addresses, which the second runs rely on.
    context = multiprocessing.get_context("spawn")
    with context.Pool(min(jobs, len(chosen)), _prepare_worker) as pool:
        results = swarm(chosen, pool.imap)
        hidden = not console.is_terminal
        for result in track(results, "seeds", len(chosen), console=console, disable=hidden):
            if result.broken:
                break
            reached.update(result.paths.keys())
    _conclude(result, chosen, reached)


def _prepare_worker() -> None:
    """Leave Ctrl-C to the parent, and collect garbage seldom: most of a world lives to its end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(50_000, 2, 2)


def _describe(seed: int, trace: bool) -> None:
    def watch(world: World) -> Observer:
        return partial(_show_happening, world)

    scenario = scenario_of(seed)
    show(f"{scenario.sends} sends among {', '.join(scenario.names)}, with {scenario.load} load")
    if theme := theme_of(seed):
        show(f"  theme: {theme}")
    if scenario.routers > 1 or scenario.router_options:
        show(f"  routers: {scenario.routers}, with {scenario.router_options}")
    if scenario.limits:
        show(f"  shrunken limits: {scenario.limits}")
    for fault in sorted(scenario.faults, key=lambda fault: fault.at):
        show(f"  {fault!r}")
    if trace:
        run_seed(seed, watch)


def _show_happening(world: World, name: str, happening: Happening) -> None:
    words = f"{happening!r:.300}"
    if isinstance(happening, Stored):
        tables = dict.fromkeys(key.partition(b"/")[0].decode() for key in happening.changes)
        words = f"Stored({', '.join(tables)}; sync={happening.sync})"
    elif isinstance(happening, Notice) and happening.topic in (
        "posted",
        "appended",
        "raw_notification",
    ):
        words = f"Notice({happening.topic})"
    show(f"{world.now:12.4f} {name:7} {words}")


def _conclude(last: SeedResult, seeds: range, reached: Counter[str]) -> None:
    if last.broken:
        show(f"seed {last.seed} failed: {last.failure}")
        show(f"reproduce it with: moltzap-sim fuzz --seed {last.seed}")
        raise typer.Exit(1)
    if len(seeds) == 1:
        show(f"seed {last.seed} passed, and went the same way twice")
        return
    show("  seeds  rare path")
    for path in RARE_PATHS:
        show(f"{reached[path]:7,}  {path}")
    twice = len(seeds[::REPEATED])
    show(f"seeds {seeds[0]} to {seeds[-1]} passed; {twice:,} were run twice, and went the same way")
