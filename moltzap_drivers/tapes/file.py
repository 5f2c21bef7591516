"""A tape's file: a line that names its format, and then entries, each with a length and a checksum.

Every entry goes to the operating system as it is made, so kill -9 loses none. Nothing is synced, so
a power cut can lose the last ones.
"""

import itertools
import logging
import os
import re
import struct
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec

from moltzap_proto import MoltZapError

from .entries import UNENCODABLE, Ended, Entry

FORMAT = 1
DEFAULT_LIMIT = 256.0  # MiB

log = logging.getLogger("moltzap")
_MIB = 1 << 20
_FIRST_LINE = b"moltzap tape %d (it holds secret keys and plaintext)\n" % FORMAT
_ANY_FIRST_LINE = re.compile(rb"moltzap tape (\d+)\b.*\n")
# An entry's length, the same inverted, and its CRC-32. A damaged length must not pass for a cut.
_HEAD = struct.Struct(">IiI")
_decoder: msgspec.msgpack.Decoder[Entry] = msgspec.msgpack.Decoder(Entry)


class TapeError(MoltZapError):
    """A tape cannot be made or read."""


class TapeWriter:
    """Writes one tape, of at most `limit` MiB. Trouble ends the tape, and never the process.

    Entries wait in memory until it is `opened`. So a process that cannot start, as when its port is
    taken, leaves the tape of the one that is running alone.
    """

    def __init__(self, path: str | os.PathLike[str], limit: float = DEFAULT_LIMIT) -> None:
        if not limit > 0:
            raise TapeError(f"a tape's limit must be above 0 MiB, not {limit:g}")
        self.recording = True
        self._path = os.fspath(path)
        self._limit = limit
        self._room = limit * _MIB - len(_FIRST_LINE) - len(_frame(Ended("closed")))
        self._unwritten = bytearray(_FIRST_LINE)
        self._descriptor: int | None = None
        self._lock = threading.RLock()  # a transaction is applied on a worker thread

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Create the file, for its owner alone, and keep it open for the length of a block."""
        if not self.recording:
            raise TapeError(f"cannot begin the tape {self._path}; see the warning above")
        try:
            _move_aside(self._path)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            self._descriptor = os.open(self._path, flags, 0o600)
        except OSError as error:
            raise TapeError(f"cannot create the tape {self._path}: {error.strerror}") from None
        log.warning("recording to %s, which holds secret keys and plaintext", self._path)
        try:
            self._append(b"")
            yield
        finally:
            with self._lock:
                self.write(Ended("closed"))
                self.recording = False
                os.close(self._descriptor)

    def write(self, entry: Entry) -> None:
        with self._lock:
            if not self.recording:
                return
            try:
                frame = _frame(entry)
            except UNENCODABLE as error:  # such as the name of a file that is not UTF-8
                self.stop(f"an entry cannot be encoded: {error}")
                return
            self._room -= 0 if isinstance(entry, Ended) else len(frame)
            if self._room >= 0:
                self._append(frame)
                return
            self._append(_frame(Ended("full")))
            self.stop(f"it has reached its limit of {self._limit:g} MiB (--record-limit)")

    def stop(self, why: str) -> None:
        self.recording = False
        log.warning("the tape %s records nothing from now on: %s", self._path, why)

    def _append(self, data: bytes) -> None:
        self._unwritten += data
        try:
            while self._descriptor is not None and self._unwritten:
                del self._unwritten[: os.write(self._descriptor, self._unwritten)]
        except OSError as error:
            self.stop(f"it cannot be written: {error.strerror}")


def read_tape(path: str | os.PathLike[str]) -> Iterator[Entry]:
    """A tape's entries, one at a time. A last one that is only partly written is left out."""
    try:
        with open(path, "rb") as file:
            format = _format_of(file)
            if format is None:
                raise TapeError(f"{path} is not a tape; make one with --record")
            if format != FORMAT:
                raise TapeError(
                    f"{path} is a tape of format {format}, and this MoltZap reads format {FORMAT}; "
                    "replay it with the version that recorded it"
                )
            yield from _entries(file)
    except OSError as error:
        raise TapeError(f"cannot read the tape {path}: {error.strerror}") from None


def _entries(file: BinaryIO) -> Iterator[Entry]:
    while len(head := file.read(_HEAD.size)) == _HEAD.size:
        (size, inverted, checksum), start = _HEAD.unpack(head), file.tell() - _HEAD.size
        try:
            if size != ~inverted:
                raise ValueError("an entry's length is wrong")
            if len(data := file.read(size)) < size:
                return
            if zlib.crc32(data) != checksum:
                raise ValueError("an entry's checksum is wrong")
            entry = _decoder.decode(data)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise TapeError(f"the tape {file.name} is damaged at byte {start:,}: {error}") from None
        yield entry


def _frame(entry: Entry) -> bytes:
    data = msgspec.msgpack.encode(entry)
    return _HEAD.pack(len(data), ~len(data), zlib.crc32(data)) + data


def _format_of(file: BinaryIO) -> int | None:
    line = _ANY_FIRST_LINE.fullmatch(file.readline(200))
    return int(line[1]) if line else None


def _move_aside(path: str) -> None:
    """Keep an earlier tape. After a crash a supervisor starts the same command again at once."""
    if not os.path.lexists(path):
        return
    is_tape = False
    if os.path.isfile(path):
        with open(path, "rb") as file:
            is_tape = not os.path.getsize(path) or _format_of(file) is not None
    if not is_tape:
        raise TapeError(f"{path} exists and is not a tape; record to another file")
    names = (f"{path}.{number}" for number in itertools.count(1))
    kept = next(name for name in names if not os.path.lexists(name))
    os.rename(path, kept)
    log.warning("the earlier tape is now %s", kept)
