"""Records a run's events, with their ids and times, and shows them to the running program."""

import asyncio
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

import msgspec
from msgspec import Struct

from ..errors import SimulatorError
from ..ledger.catalog import EventCodec
from ..ledger.format import LedgerRecord, event_id
from ..ledger.reading import read_events
from ..world.schedule import Schedule
from ..world.world import EPOCH
from .actors import current_actor
from .loop import wake

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


class Sink(Protocol):
    """Takes a run's records: a new ledger, or the comparison with an old one."""

    def write(self, line: bytes) -> None: ...
    def flush(self) -> None: ...
    def set_aside(self, line: bytes) -> None: ...
    def lines(self) -> Iterator[bytes]: ...


class Recorder:
    """Numbers each event of a run, and writes it to the sink and to whoever follows its class.

    A sink's failure goes to `abort`, and never to agent code, which might swallow it.
    """

    def __init__(
        self,
        run_id: str,
        schedule: Schedule,
        codec: EventCodec,
        sink: Sink,
        abort: Callable[[SimulatorError], None],
    ) -> None:
        self.codec = codec
        self.open = True
        self._run_id = run_id
        self._schedule = schedule
        self._sink = sink
        self._abort = abort
        self._count = 0
        self._followers: dict[type, list[weakref.ref[LiveStream[Any]]]] = {}

    def record(
        self,
        producer: str,
        event: Struct,
        cause: int | None = None,
        correlation: str | None = None,
        *,
        encoded: msgspec.Raw | None = None,
        flush: bool = False,
    ) -> int:
        """Gives the record's number, by which a later one can name it as its cause."""
        sequence, nanos = self._count, round(self._schedule.now * 1e9)
        if not self.open:
            return sequence
        record = LedgerRecord(
            run_id=self._run_id,
            event_id=event_id(self._run_id, sequence),
            logical_sequence=sequence,
            elapsed_nanos=nanos,
            observed_at=EPOCH * 1000 + nanos // 1_000_000,
            producer=producer,
            causation_id=None if cause is None else event_id(self._run_id, cause),
            correlation_id=correlation,
            event=encoded or event,
        )
        line = _encode(record) + b"\n"
        try:
            self._sink.write(line)
            if flush:
                self._sink.flush()
        except SimulatorError as error:
            self.open = False
            self._abort(error)
        self._count += 1
        if followers := self._followers.get(type(event)):
            followers[:] = [follower for follower in followers if follower()]
            for follower in followers:
                if stream := follower():
                    stream.push(line)
        return sequence

    def set_aside(self, calls: list[Struct]) -> None:
        """Save calls that have ended in real time, though it is not yet their turn to be recorded.

        The records so far are saved too, since the run may be killed while it waits.
        """
        try:
            if self.open:
                self._sink.flush()
            for call in calls:
                self._sink.set_aside(_encode(call) + b"\n")
        except SimulatorError as error:
            self.open = False
            self._abort(error)

    def follow(self, kind: type[T]) -> "LiveStream[T]":
        self.codec.check_class(kind)
        past = read_events(itertools.islice(self._sink.lines(), self._count), kind, self.codec)
        stream = LiveStream(past, kind, self.codec)
        self._followers.setdefault(kind, []).append(weakref.ref(stream))
        return stream


class LiveStream(Generic[T]):
    """The run's events of one class: those so far, and then each as it is recorded."""

    def __init__(self, past: Iterator[T], kind: type[T], codec: EventCodec) -> None:
        self._past = past
        self._kind = kind
        self._codec = codec
        self._lines: deque[bytes] = deque()  # so that a reader cannot change what an agent holds
        self._readers: list[asyncio.Future[None]] = []

    def push(self, line: bytes) -> None:
        self._lines.append(line)
        for reader in self._readers:
            wake(reader)
        self._readers.clear()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        for event in self._past:
            return event
        while not self._lines:
            self._readers.append(asyncio.get_running_loop().create_future())
            await self._readers[-1]
        return next(read_events(iter([self._lines.popleft()]), self._kind, self._codec))


class LiveLedger:
    """The ledger of a run in progress."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def events(self, kind: type[T]) -> LiveStream[T]:
        """An endless async iterator over the events of exactly this class, from the run's start."""
        return self._recorder.follow(kind)


class Events:
    """Where a program or a runtime records the definition's own events."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def emit(self, event: Struct) -> None:
        encoded = self._recorder.codec.encode_own(event)
        self._recorder.record(current_actor().label, event, encoded=encoded)
