"""How each system is installed and started."""

import io
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .rig import ROOT, BenchmarkError, Rig

RELEASE = "9005021"  # the commit of version 0.1
A2A = "a2a-sdk 1.4.1"
LANGGRAPH = "LangGraph 1.3.6, SQLite"
AUTOGEN = "autogen-ext 0.7.5, gRPC"
MCP_SDK = "mcp 2.4.1"

_REQUIREMENTS = {
    "peer_a2a": ["a2a-sdk[http-server]==1.4.1", "uvicorn[standard]"],
    "peer_langgraph": ["langgraph==1.3.6", "langgraph-checkpoint-sqlite"],
    "peer_autogen": ["autogen-ext[grpc]==0.7.5"],
    "peer_mcp": ["mcp==2.4.1", "uvicorn[standard]"],
}


@contextmanager
def running(plans):
    """Rigs by title. Each plan is a function below and its arguments after the rig."""
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        rigs = {title: stack.enter_context(Rig(title)) for title in plans}
        starts = [pool.submit(start, rigs[title], *rest) for title, (start, *rest) in plans.items()]
        stack.callback(pool.shutdown, cancel_futures=True)  # nothing may start in a rig once left
        for start in starts:
            start.result()
        yield rigs


def floor(rig, durability, size):
    shared = {"folder": rig.folder, "durability": durability, "size": size}
    port = int(rig.start("floor", "router", **shared))
    rig.start("floor", "members", port=port, **shared)
    rig.start("floor", "requester", port=port, **shared)


def moltzap(rig, driver, durability, size, library=None):
    """With a `library` from `library_at`, the same programs run on that code."""
    rig.environment["SPEED_LIBRARY"] = str(library or "")
    url = rig.start("commands", "router", driver=driver, durability=durability)
    program = "on_blocking" if driver == "blocking" else "on_aio"
    shared = {"url": url, "driver": driver, "durability": durability}
    rig.start(program, "members", size=size, **shared)
    rig.start(program, "requester", **shared)


def simulator(rig, library=None):
    rig.environment["SPEED_LIBRARY"] = str(library or "")
    rig.start("simulated", "requester")


def moltzapd(rig, driver):
    router_url = rig.start("commands", "router", driver=driver, durability="power")
    url = rig.start("commands", "daemon", driver=driver, url=router_url)
    rig.start("mcp_client", "requester", url=url, profile="requester")


def mcp_sdk(rig):
    port = rig.start("peer_mcp", "daemon", _python_for("peer_mcp"))
    rig.start("mcp_client", "requester", url=f"http://127.0.0.1:{port}/mcp")


def a2a(rig, size):
    python = _python_for("peer_a2a")
    port = int(rig.start("peer_a2a", "members", python, size=size))
    rig.start("peer_a2a", "requester", python, port=port, size=size)


def langgraph(rig):
    rig.start("peer_langgraph", "requester", _python_for("peer_langgraph"), folder=rig.folder)


def autogen(rig, size):
    python = _python_for("peer_autogen")
    port = int(rig.start("peer_autogen", "router", python))
    rig.start("peer_autogen", "members", python, port=port, size=size)
    rig.start("peer_autogen", "requester", python, port=port)


def library_at(commit):
    """A folder with MoltZap's packages as they were at a commit, which is made on first use.

    They run on today's interpreter and dependencies, so that only our own code differs.
    """
    folder = ROOT / "build" / "peers" / _git("rev-parse", f"{commit}^{{commit}}").decode().strip()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        archive = _git("archive", commit, "moltzap_proto", "moltzap_drivers", "moltzap_sim")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(draft, filter="data")
        draft.rename(folder)
    return folder


def _git(*arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode().partition("\n")[0]
        raise BenchmarkError(f"{cause}\nA shallow clone needs: git fetch --unshallow")
    return done.stdout


def _python_for(program):
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = ROOT / "build" / "peers" / program
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    wanted = "\n".join([sys.version, *_REQUIREMENTS[program]])
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {' '.join(_REQUIREMENTS[program])}", file=sys.stderr)
        for command in (
            [sys.executable, "-m", "venv", "--clear", folder],
            [python, "-m", "pip", "install", *_REQUIREMENTS[program]],
        ):
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                raise BenchmarkError(f"cannot install into {folder}:\n{done.stderr.strip()}")
        receipt.write_text(wanted)
    return python
