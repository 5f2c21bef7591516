"""`moltzapd`, and the commands that reach it: `moltzap mcp` and `moltzap stop`."""

import os
import signal
import socket
import threading
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from moltzap_proto import END_OF_INPUT, calls

from .. import blocking
from ..daemons.control import stop_daemon
from ..daemons.parent import end_with
from ..daemons.parts import saved_profile
from ..daemons.restarting import kept_running
from ..io.logs import log_held_back, log_to_stderr
from ..io.on_selector import running
from ..profiles.policies import policy_variables
from ..tapes.file import DEFAULT_LIMIT, TapeWriter
from .console import CommandError, VersionOption, new_app, run, show, warn
from .hosts import Host, host_settings
from .serving import Driver, DriverOption, RecordLimitOption, RecordOption, serve
from .session import ProfileOption

app = new_app()
moltzapd = new_app()

_CHUNK = 1 << 16


class Tools(StrEnum):
    """The sets of MCP tools."""

    classic = "classic"
    flat = "flat"


@moltzapd.command()
def daemon(
    profile: ProfileOption = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Serve here from now on; 0 picks a new port."),
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(help="The firewall's policy file from now on: .toml or .json.")
    ] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Let any process on this computer act as the agent.")
    ] = False,
    driver: DriverOption = Driver.asyncio,
    record: RecordOption = None,
    record_limit: RecordLimitOption = DEFAULT_LIMIT,
    parent: Annotated[int | None, typer.Option(hidden=True)] = None,
    version: VersionOption = False,
) -> None:
    """Hold one agent, and serve it over MCP. The URL is the first line of output."""
    log_to_stderr()
    if parent is not None:
        end_with(parent)
    tape = None if record is None else TapeWriter(record, record_limit)

    async def serve_async() -> None:
        from .. import aio

        daemon = aio.serve_daemon(profile, port=port, auth=not no_auth, policy=policy, tape=tape)
        async with daemon as (served, reactor):
            show(served.mcp_url)
            release_log()
            await reactor.until_stopped()

    def serve_blocking() -> None:
        daemon = blocking.serve_daemon(
            profile, port=port, auth=not no_auth, policy=policy, tape=tape
        )
        with daemon as (served, reactor):
            show(served.mcp_url)
            release_log()
            reactor.until_stopped()

    with log_held_back() as release_log:
        serve(driver, serve_async, serve_blocking)


@app.command()
def mcp(
    profile: ProfileOption = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print an MCP host's settings instead.")
    ] = False,
    host: Annotated[
        Host | None, typer.Option("--for", help="The host that --print-config is for.")
    ] = None,
    tools: Annotated[
        Tools | None,
        typer.Option(help="The set of tools: classic by default, and flat with --print-config."),
    ] = None,
) -> None:
    """Serve the agent's MCP tools on standard input and output. They go through its daemon."""
    if print_config:
        _print_config(profile, host or Host.claude_code, tools or Tools.flat)
        return
    if host:
        raise CommandError("--for goes with --print-config")
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        kept_running(profile, None) as served,
        running(served.client((tools or Tools.classic).value)) as reactor,
    ):
        reactor.runner.on_notice = served.on_notice
        reactor.call(calls.Attach())
        # Standard streams may be files or consoles, which not every selector can watch.
        ours, theirs = socket.socketpair()
        writer = threading.Thread(target=_copy_out, args=[ours], daemon=True)
        threading.Thread(target=_copy_in, args=[ours], daemon=True).start()
        writer.start()
        reactor.runner.adopt(theirs)
        reactor.until_stopped()
        writer.join()


@app.command()
def stop(profile: ProfileOption = None) -> None:
    """End the agent's daemon. What it has accepted goes out when the agent next runs."""
    show("Stopped." if stop_daemon(profile, None) else "No daemon is running.")


def main() -> None:
    run(moltzapd, "moltzapd")


def _print_config(profile: str | None, host: Host, tools: Tools) -> None:
    saved, folder = saved_profile(profile, None)
    variables = policy_variables(saved.policy_file, str(folder))
    show(host_settings(host, folder, tools.value, variables))
    if variables:
        where = "under env" if host is Host.claude_desktop else "where the host starts"
        warn(f"The policy needs {', '.join(variables)}: give each a value {where}.")


def _copy_in(link: socket.socket) -> None:
    """Pass standard input to the machine, and then tell it that the input has ended."""
    with suppress(OSError):
        while data := os.read(0, _CHUNK):
            link.sendall(data)
    with suppress(OSError):
        link.sendall(END_OF_INPUT)


def _copy_out(link: socket.socket) -> None:
    with suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := link.recv(_CHUNK):
            output.write(data)
            output.flush()
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
