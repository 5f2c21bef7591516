"""How commands read, print and fail. Peers' text never reaches a terminal as anything but text."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec
import typer

from moltzap_proto import MoltZapError, visible_text

_MAX_INPUT = 1 << 20  # well past any limit of the protocol, which then names its own


class CommandError(MoltZapError):
    """A command's arguments or files are wrong."""


def new_app(help: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run(app: typer.Typer, name: str) -> None:
    """An expected failure is one line on standard error and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("moltzap").addHandler(logging.NullHandler())
    try:
        app(prog_name=name)
    except MoltZapError as error:
        warn(f"{name}: {error}")
        sys.exit(1)


def show(text: str) -> None:
    with _printing():
        print(visible_text(text), flush=True)


def show_json(value: object) -> None:
    with _printing():
        sys.stdout.buffer.write(visible_text(msgspec.json.encode(value).decode()).encode() + b"\n")
        sys.stdout.buffer.flush()


def warn(text: str) -> None:
    print(visible_text(text).replace("\n", " "), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    """For commands that keep running. The others report through their result alone."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")


def read_text(file: BinaryIO, name: str) -> str:
    data = file.read(_MAX_INPUT + 1)
    if len(data) > _MAX_INPUT:
        raise CommandError(f"{name} is over 1 MiB; a text's limit is 256 KiB and a form's 32 KiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CommandError(f"{name} is not UTF-8 (byte {error.start}); save it as UTF-8") from None


def text_argument(text: str) -> str:
    """The argument itself, or standard input for `-`."""
    return read_text(sys.stdin.buffer, "standard input") if text == "-" else text


@contextmanager
def _printing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # as in `| head`, which Typer ends quietly
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting would retry
        raise CommandError(f"cannot write to standard output: {error.strerror}") from None
