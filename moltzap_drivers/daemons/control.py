"""Finding, starting and stopping a profile's daemon. These block, so `aio` gives them a thread."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from moltzap_proto import ConnectError, DaemonInfo, McpClientMachine, MoltZapError, Notice, calls

from ..io.on_selector import running
from ..profiles.profile import Home, Profile, holding
from .parts import is_listening, is_served, mark_stopped, mcp_url, saved_profile

START_TIMEOUT = 15.0
_STOP_TIMEOUT = 5.0
_POLL = 0.02
_KEPT_LOGS = 64 * 1024


class MoltzapdChildError(MoltZapError):
    """A daemon did not start. `logs` is the end of its output."""

    def __init__(self, detail: str, logs: str) -> None:
        super().__init__(detail, logs)
        self.detail = detail
        self.logs = logs

    def __str__(self) -> str:
        last_lines = "\n".join(self.logs.strip().splitlines()[-5:])
        return f"{self.detail}: {last_lines}" if last_lines else self.detail


class Daemon:
    """Where a profile's daemon serves MCP, and the token that it wants."""

    on_notice: Callable[[Notice], None] | None = None  # for its client's runner, to restart it

    def __init__(self, mcp_url: str, token: str | None) -> None:
        self.mcp_url = mcp_url
        self.token = token

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mcp_url!r})"

    def client(self, tools: str = "classic") -> McpClientMachine:
        return McpClientMachine(url=self.mcp_url, token=self.token, entropy=os.urandom, tools=tools)


class MoltzapdChild(Daemon):
    """A daemon that this process started, and ends."""

    def __init__(self, daemon: Daemon, pid: int, tail: "_Tail") -> None:
        super().__init__(daemon.mcp_url, daemon.token)
        self.pid = pid
        self._tail = tail

    def logs(self) -> str:
        """The last 64 KiB of the daemon's output."""
        return self._tail.text()


def find_daemon(profile: str | Profile | None, home: Home) -> Daemon | None:
    """The profile's daemon, once it answers, or None if none is running."""
    profile, folder = saved_profile(profile, home)
    give_up = time.monotonic() + START_TIMEOUT
    while is_served(folder):
        try:
            return _reach(profile)[0]
        except ConnectError as error:
            if error.reason == "incompatible-daemon" or time.monotonic() > give_up:
                raise
        time.sleep(_POLL)
    return None


def ensure_daemon(profile: str | Profile | None, home: Home) -> Daemon:
    """The profile's daemon. If none is running, start one that outlives this process."""
    profile, folder = saved_profile(profile, home)
    if daemon := find_daemon(profile, home):
        return daemon
    log = folder / "daemon.log"
    if log.exists() and log.stat().st_size > 16 * _KEPT_LOGS:
        log.replace(log.with_suffix(".log.old"))
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        start, process = output.tell(), _start(folder, output)
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
    give_up = time.monotonic() + START_TIMEOUT
    while time.monotonic() < give_up:
        exited = process.returncode is not None
        if daemon := find_daemon(profile, home):  # which another process may have started
            return daemon
        if exited:
            with holding(folder):  # says who holds the profile, if that is the cause
                break
        time.sleep(_POLL)
    _end(process)
    logs = log.read_bytes()[start:][-_KEPT_LOGS:].decode(errors="replace")
    raise MoltzapdChildError(f"the daemon of {folder.name} did not start", logs)


def stop_daemon(profile: str | Profile | None, home: Home) -> bool:
    """End the profile's daemon for good, and say whether one was running."""
    profile, folder = saved_profile(profile, home)
    find_daemon(profile, home)  # One that is still starting would take the mark away.
    mark_stopped(folder)
    daemon = find_daemon(profile, home)
    if daemon is None:
        return False
    with running(daemon.client()) as reactor:
        info: DaemonInfo = reactor.call(calls.Attach())
        with suppress(ConnectError):  # it may hang up first
            reactor.call(calls.Shutdown())
    give_up = time.monotonic() + START_TIMEOUT
    while is_served(folder):
        with suppress(ConnectError):
            if _reach(profile)[1].process_id != info.process_id:
                break  # someone has started another already
        if time.monotonic() > give_up:
            raise ConnectError("transport-failed", f"process {info.process_id} does not stop")
        time.sleep(_POLL)
    return True


@contextmanager
def daemon_child(profile: str | Profile | None, home: Home) -> Iterator[MoltzapdChild]:
    """Run the profile's daemon until the block ends, or this process does."""
    profile, folder = saved_profile(profile, home)
    process = _start(folder, subprocess.PIPE, "--parent", str(os.getpid()))
    assert process.stdout
    tail, child = _Tail(process.stdout), None
    try:
        give_up = time.monotonic() + START_TIMEOUT
        while not (child := _ready(profile, tail)):
            if process.poll() is not None:
                tail.reader.join(1)
                detail = f"moltzapd exited with status {process.returncode}"
                raise MoltzapdChildError(detail, tail.text())
            if time.monotonic() > give_up:
                detail = f"moltzapd was not connected to the router after {START_TIMEOUT:g} s"
                raise MoltzapdChildError(detail, tail.text())
            time.sleep(_POLL)
        yield child
    finally:
        _end(process, child.pid if child else None)
        tail.reader.join(1)


def _reach(profile: Profile) -> tuple[Daemon, DaemonInfo]:
    """Ask the profile's daemon who it is. Raises `ConnectError` if it cannot say."""
    listening = is_listening(saved_profile(profile, None)[1])
    profile = saved_profile(profile, None)[0]  # a new daemon saves its port and token there first
    if not listening or profile.daemon_port is None:
        raise ConnectError("transport-failed", f"the daemon of {profile.name} is not listening")
    daemon = Daemon(mcp_url(profile.daemon_port), profile.daemon_token)
    with running(daemon.client()) as reactor:
        info: DaemonInfo = reactor.call(calls.Attach())
    if info.agent_name != profile.name:
        detail = f"{daemon.mcp_url} is the daemon of {info.agent_name}, not of {profile.name}"
        raise ConnectError("unauthorized", detail)
    return daemon, info


def _ready(profile: Profile, tail: "_Tail") -> MoltzapdChild | None:
    """Our child, once it serves and is connected to the router.

    It is known by the URL that it prints once it holds the profile. Its process id would not do:
    in a Windows venv, the process that we start is a launcher, and Python is that one's child.
    """
    with suppress(ConnectError):
        daemon, info = _reach(profile)
        if daemon.mcp_url in tail.text().splitlines():
            with running(daemon.client()) as reactor:
                reactor.call(calls.Attach())
                # A dial that has not failed yet is seen through, however slow its link. The
                # daemon's own timers end it, and its status then has the problem.
                while True:
                    reactor.call(calls.CatchUp(timeout=0.5))
                    status = reactor.call(calls.ReadStatus())
                    if status.connected:
                        return MoltzapdChild(daemon, info.process_id, tail)
                    if status.problems:
                        break
    return None


def _start(folder: Path, output: IO[Any] | int, *options: str) -> subprocess.Popen[bytes]:
    """Start a daemon in a session of its own, where a terminal's Ctrl-C does not reach it."""
    command = [sys.executable, "-P", "-m", "moltzap_drivers.moltzapd", "--profile", folder.name]
    return subprocess.Popen(
        [*command, *options],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        env=os.environ | {"MOLTZAP_CONFIG_HOME": str(folder.parent.parent)},
        start_new_session=True,
    )


def _end(process: subprocess.Popen[bytes], daemon_pid: int | None = None) -> None:
    """End a daemon that we started. If `process` is only its launcher, that ends after it."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(daemon_pid or process.pid, signal.SIGTERM)
    try:
        process.wait(_STOP_TIMEOUT)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class _Tail:
    """Reads a child's output as it comes, so that the child never waits on a full pipe."""

    def __init__(self, output: IO[bytes]) -> None:
        self._kept = b""
        self.reader = threading.Thread(target=self._read, args=[output], daemon=True)
        self.reader.start()

    def text(self) -> str:
        return self._kept.decode(errors="ignore")

    def _read(self, output: IO[bytes]) -> None:
        with output:
            while data := os.read(output.fileno(), _KEPT_LOGS):
                self._kept = (self._kept + data)[-_KEPT_LOGS:]
