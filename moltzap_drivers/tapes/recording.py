"""Machines that write everything they are given to a tape, before they act on it.

A machine decides from its arguments, its events, their times and its entropy, and from nothing
else. Those are therefore all that a replay needs. Of the actions, only digests are kept.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import moltzap_proto as proto

from . import entries
from .file import TapeWriter


class _Recorded(proto.Machine):
    """Goes before a machine's class among the bases, and takes `tape` beside its arguments."""

    kind: ClassVar[entries.MachineKind]

    def __init__(
        self, tape: TapeWriter, *, entropy: Callable[[int], bytes], **arguments: Any
    ) -> None:
        self._tape = tape
        self._asked = False
        self._transactions = itertools.count()
        plain = {name: value for name, value in arguments.items() if name != "policy"}
        policy = entries.PolicyInputs.of(arguments["policy"]) if "policy" in arguments else None
        tape.write(entries.Began(self.kind, moltzap_version(), plain, policy))

        def draw(size: int) -> bytes:
            data = entropy(size)
            tape.write(entries.Drew(data))
            return data

        super().__init__(entropy=draw, **arguments)

    def handle(self, event: proto.Event, now: float) -> None:
        if self._tape.recording:
            try:
                self._tape.write(entries.write_event(event, now))
            except entries.UNENCODABLE as error:
                self._tape.stop(f"an event cannot be encoded: {error}")
        with _noting_exceptions(self._tape):
            super().handle(event, now)

    def take_actions(self) -> list[proto.Action]:
        if self._asked:  # A daemon calls this itself too, and a replay will do that again.
            return super().take_actions()
        self._tape.write(entries.Asked())
        self._asked = True
        with _noting_exceptions(self._tape):
            actions = super().take_actions()
        self._asked = False
        if not self._tape.recording:
            return actions
        fingerprints = [entries.fingerprint(action) for action in actions]
        self._tape.write(entries.Acted(fingerprints, self.next_deadline()))
        return [self._watched(action) for action in actions]

    def _watched(self, action: proto.Action) -> proto.Action:
        if not isinstance(action, proto.Transact):
            return action
        number = next(self._transactions)
        return proto.Transact(_RecordedTransaction(self._tape, number, action), action.sync)


class RecordedDaemon(_Recorded, proto.DaemonMachine):
    """A `DaemonMachine` with a tape."""

    kind = "daemon"


class RecordedRouter(_Recorded, proto.RouterMachine):
    """A `RouterMachine` with a tape."""

    kind = "router"


class _RecordedTransaction:
    """A router's transaction that writes the rows which the store gives it to the tape."""

    def __init__(self, tape: TapeWriter, number: int, action: proto.Transact) -> None:
        self._tape = tape
        self._number = number
        self._inner = action.transaction

    def keys(self) -> Sequence[bytes]:
        return self._inner.keys()

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Mapping[bytes, bytes | None], Any]:
        self._tape.write(entries.Applied(self._number, dict(found)))
        with _noting_exceptions(self._tape):
            return self._inner.apply(found)


def moltzap_version() -> str:
    from importlib.metadata import version  # It is slow to import.

    return version("moltzap")


@contextmanager
def _noting_exceptions(tape: TapeWriter) -> Iterator[None]:
    try:
        yield
    except proto.StoreError:  # a transaction's refusal, which the machine hears of as an event
        raise
    except Exception as error:
        tape.write(entries.Raised(entries.summary(error)))
        raise
