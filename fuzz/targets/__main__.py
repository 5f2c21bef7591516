"""`python -m fuzz.targets [TARGET…]`: fuzz parsers with atheris, each in a process of its own."""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import NAMES, load


def fuzz(name: str, seconds: int, directory: Path) -> None:
    """Does not return: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["moltzap_proto", "moltzap_sim"]):
        target = load(name)
    corpus = directory / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(target.samples()):
        (corpus / f"sample-{number}").write_bytes(sample)
    options = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=16384", "-verbosity=0"]
    options += [f"-artifact_prefix={corpus}-", "-print_final_stats=1"]
    atheris.Setup([name, str(corpus), *options], target.run)
    atheris.Fuzz()


def fuzz_each(names: Sequence[str], seconds: int, directory: Path, jobs: int) -> None:
    """Fuzz `jobs` targets at a time, and show each one's output when it has ended."""

    def run(name: str) -> subprocess.CompletedProcess[bytes]:
        options = [f"--seconds={seconds}", f"--corpus={directory}"]
        command = [sys.executable, "-m", __package__, name, *options]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    with ThreadPoolExecutor(jobs) as pool:
        for name, ended in zip(names, pool.map(run, names), strict=True):
            print(f"== {name}\n{ended.stdout.decode(errors='replace')}", flush=True)
            if ended.returncode:
                pool.shutdown(cancel_futures=True)
                sys.exit(f"reproduce it with: python -m fuzz.targets {name} --input FILE")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz.targets", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--corpus", type=Path, default=Path(".fuzz"), help="also gets failures")
    parser.add_argument("--input", type=Path, help="run this file once, without atheris")
    parser.add_argument("--jobs", type=int, default=1, help="how many targets run at a time")
    arguments = parser.parse_args()
    names = arguments.targets or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no target is called {unknown[0]}; there are {', '.join(NAMES)}")
    if min(arguments.seconds, arguments.jobs) < 1 or (arguments.input and len(names) > 1):
        parser.error("--seconds and --jobs must be at least 1, and --input needs one target")
    if arguments.input:
        load(names[0]).run(arguments.input.read_bytes())
    elif len(names) == 1:
        fuzz(names[0], arguments.seconds, arguments.corpus)
    else:
        fuzz_each(names, arguments.seconds, arguments.corpus, arguments.jobs)


main()
