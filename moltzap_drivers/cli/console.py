"""How commands read, print and fail. Peers' text never reaches a terminal as anything but text."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, BinaryIO

import msgspec
import typer

from moltzap_proto import MoltZapError
from moltzap_proto.visible import visible_text

_MAX_INPUT = 1 << 20  # well past any limit of the protocol, which then names its own


class CommandError(MoltZapError):
    """A command's arguments or files are wrong."""


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version  # It is slow to import.

        show(f"moltzap {version('moltzap')}")
        raise typer.Exit


VersionOption = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]


def new_app(help: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


class _GapWarnings(logging.Handler):
    """All that a brief command shows of its log: missed mail, which must not look like none."""

    def emit(self, record: logging.LogRecord) -> None:
        problem = getattr(record, "problem", None)
        shows_its_log = logging.getLogger().handlers
        if problem and problem.kind == "records-missed" and not shows_its_log:
            warn(f"warning: {problem.detail}")


_GAP_WARNINGS = _GapWarnings()


def run(app: typer.Typer, name: str) -> None:
    """Run a command. An expected failure is one line on standard error and exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("moltzap").addHandler(_GAP_WARNINGS)
    try:
        app(prog_name=name)
    except MoltZapError as error:
        warn(f"{name}: {error}")
        sys.exit(1)
    except UnicodeEncodeError as error:
        # Python keeps the bytes of such an argument as lone surrogates, which files' names may
        # hold but no message or profile can.
        if error.reason != "surrogates not allowed":
            raise
        warn(f"{name}: {_not_utf8()} is not UTF-8; check the terminal's encoding, or retype it")
        sys.exit(1)


def _not_utf8() -> str:
    """Which input has stray bytes. It is not quoted, since it may be a secret."""
    for place, argument in enumerate(sys.argv):
        if any("\udc80" <= character <= "\udcff" for character in argument):
            option = (argument if argument.startswith("--") else sys.argv[place - 1]).split("=")[0]
            return f"the value of {option}" if option.startswith("--") else f"argument {place}"
    return "a path or an environment variable"


def show(text: str) -> None:
    with _printing():
        print(visible_text(text), flush=True)


def show_json(value: object) -> None:
    with _printing():
        sys.stdout.buffer.write(visible_text(msgspec.json.encode(value).decode()).encode() + b"\n")
        sys.stdout.buffer.flush()


def warn(text: str) -> None:
    print(visible_text(text).replace("\n", " "), file=sys.stderr, flush=True)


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
