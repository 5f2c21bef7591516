"""Running a command on the driver that the user chose, until a signal ends it.

Most commands need no event loop, and start sooner without one. So throughout the commands, anyio
and whatever uses it is imported only where it is needed.
"""

import importlib.util
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Annotated

import typer

from .console import CommandError


class Driver(StrEnum):
    """The choices of `--driver`."""

    asyncio = "asyncio"
    trio = "trio"
    blocking = "blocking"


DriverOption = Annotated[Driver, typer.Option(help="The I/O style to run on.")]
RecordOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Write a tape for moltzap-sim replay-tape. It holds secret keys and plaintext.",
    ),
]
RecordLimitOption = Annotated[
    float, typer.Option(metavar="MIB", help="The size at which the tape stops.")
]


def run_async(driver: Driver, main: Callable[[], Awaitable[None]]) -> None:
    import anyio

    if driver is Driver.trio and not importlib.util.find_spec("trio"):
        raise CommandError("--driver trio needs the trio package: pip install trio")
    anyio.run(main, backend=driver.value)


def serve(
    driver: Driver, serve_async: Callable[[], Awaitable[None]], serve_blocking: Callable[[], None]
) -> None:
    """Run whichever of the two suits the driver, and return on SIGTERM or Ctrl-C."""
    with until_interrupted():
        if driver is Driver.blocking:
            serve_blocking()
        else:
            run_async(driver, lambda: _until_signal(serve_async))


@contextmanager
def until_interrupted() -> Iterator[None]:
    """For a command that runs until it is told to stop: SIGTERM and Ctrl-C are its normal end."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


async def _until_signal(work: Callable[[], Awaitable[None]]) -> None:
    import anyio

    async def watch() -> None:
        with (
            suppress(NotImplementedError),  # asyncio on Windows, where Ctrl-C still cancels
            anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals,
        ):
            await anext(signals)
            tasks.cancel_scope.cancel()

    raised: Exception | None = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            await work()
        except Exception as error:  # kept from the task group, which would wrap it
            raised = error
        tasks.cancel_scope.cancel()
    if raised:
        raise raised
