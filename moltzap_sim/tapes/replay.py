"""Runs a live daemon or router again from its tape, with no socket and no store.

A new machine gets the tape's arguments, events, times and entropy. At every point it must give the
actions that the live one gave, or raise the exception that the live one raised.
"""

import os
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, Literal

import msgspec
from msgspec import Struct

import moltzap_proto as proto
from moltzap_drivers.tapes import entries
from moltzap_drivers.tapes.entries import Entry
from moltzap_drivers.tapes.file import TapeError, read_tape
from moltzap_drivers.tapes.recording import moltzap_version

Observer = Callable[[float, bool, object], None]

_MACHINES: dict[str, Callable[..., proto.Machine]] = {
    "daemon": proto.DaemonMachine,
    "router": proto.RouterMachine,
}


class TapeDivergenceError(TapeError):
    """A replay did something other than what its tape holds."""


class Replayed(Struct):
    """How far a replay got. `raised` is the exception that ended it, as it did the live run."""

    kind: str
    events: int = 0
    actions: int = 0
    seconds: float = 0.0
    ending: Literal["closed", "full", "cut"] = "cut"
    raised: Exception | None = None
    stopped_with: Exception | None = None  # the error in the machine's `Stopped`


class _Unwind(BaseException):
    """Leaves the machine from inside `entropy`, past any `except Exception` in it."""

    def __init__(self, entry: Entry | None) -> None:
        self.entry = entry


def replay_tape(path: str | os.PathLike[str], observe: Observer | None = None) -> Replayed:
    """Each event and action goes to `observe(seconds, is_event, it)`."""
    return _Replay(path, observe or (lambda *_: None)).run()


class _Replay:
    """One pass over a tape, in the place of the live machine's runner."""

    def __init__(self, path: str | os.PathLike[str], observe: Observer) -> None:
        self._path = path
        self._observe = observe
        self._entries = read_tape(path)
        self._transactions: dict[int, proto.Transact] = {}
        self._transactions_given = 0
        self._result: object = None  # of the transaction that was applied last
        self._transaction_error: Exception | None = None
        self._start: float | None = None
        self._doing = "the start"
        began = next(self._entries, None)
        if not isinstance(began, entries.Began):
            raise TapeError(f"the tape {path} is cut short before its first entry")
        self._version = began.version
        self._replayed = Replayed(began.kind)
        try:
            arguments: dict[str, Any] = {**began.arguments, "entropy": self._entropy}
            if began.policy:
                arguments["policy"] = began.policy.loader()
            self._machine = _MACHINES[began.kind](**arguments)
        except (TypeError, ValueError, KeyError, proto.MoltZapError) as error:
            raise self._differs(f"no machine can be made: {entries.summary(error)}") from None

    def run(self) -> Replayed:
        entry = self._next()
        while entry and not isinstance(entry, entries.Ended):
            if isinstance(entry, entries.Raised):
                return self._ends_with(None, entry)
            event = self._read(entry)
            try:
                actions = self._step(entry, event)
            except _Unwind as unwound:
                entry = unwound.entry
                if entry and not isinstance(entry, entries.Ended):
                    raise self._differs("the machine draws entropy that is not there") from None
                break
            except TapeError:
                raise
            except Exception as error:
                return self._ends_with(error, self._next())
            entry = self._next()
            if actions is not None and isinstance(entry, entries.Acted):
                self._compare(actions, entry)
                entry = self._next()
        if self._transaction_error:
            return self._ends_with(self._transaction_error, entry)
        self._replayed.ending = entry.why if isinstance(entry, entries.Ended) else "cut"
        return self._replayed

    def _read(self, entry: Entry) -> proto.Event | None:
        """The event to handle next, or None if the machine is to be asked for its actions."""
        if isinstance(entry, entries.Asked):
            return None
        if not isinstance(entry, entries.Handled):
            raise self._differs("the live machine drew more entropy")
        try:
            event = entries.read_event(entry, self._result)
        except (KeyError, AttributeError, TypeError, msgspec.DecodeError) as error:
            raise self._differs(f"the next event cannot be read: {error}") from None
        if isinstance(event, proto.Committed | proto.StoreFailed):
            self._result = None
        self._start = entry.now if self._start is None else self._start
        self._replayed.events += 1
        self._replayed.seconds = entry.now - self._start
        self._doing = f"event {self._replayed.events:,} ({entry.name})"
        self._observe(self._replayed.seconds, True, event)
        return event

    def _step(self, entry: Entry, event: proto.Event | None) -> list[proto.Action] | None:
        if event is None:
            return self._machine.take_actions()
        assert isinstance(entry, entries.Handled)
        self._machine.handle(event, entry.now)
        return None

    def _compare(self, actions: list[proto.Action], live: entries.Acted) -> None:
        for action, recorded in zip_longest(actions, live.actions):
            if action is not None:
                self._observe(self._replayed.seconds, False, action)
            ours = None if action is None else entries.fingerprint(action)
            if ours != recorded:
                gives, gave = (each[0] if each else "nothing more" for each in (ours, recorded))
                gave = f"another {gave}" if gives == gave else gave
                raise self._differs(f"the machine gives {gives}, and the live one gave {gave}")
            self._replayed.actions += 1
            if isinstance(action, proto.Transact):
                self._transactions[self._transactions_given] = action
                self._transactions_given += 1
            elif isinstance(action, proto.Stopped):
                self._replayed.stopped_with = action.error
        if (deadline := self._machine.next_deadline()) != live.deadline:
            raise self._differs(f"the next deadline is {deadline}, and was {live.deadline}")

    def _ends_with(self, error: Exception | None, entry: Entry | None) -> Replayed:
        """A tape that ends here cannot say what was raised: its process died, or it was full."""
        ours = entries.summary(error) if error else "nothing"
        live = entry.summary if isinstance(entry, entries.Raised) else "nothing"
        if entry not in (None, entries.Ended("full")) and ours != live:
            raise self._differs(f"it raises {ours}, and the live one raised {live}") from error
        self._replayed.raised = error
        return self._replayed

    def _next(self) -> Entry | None:
        """The next entry, or None at the end.

        A transaction may have run on another thread, so its entries can come between any two
        others. They are dealt with here.
        """
        for entry in self._entries:
            if isinstance(entry, entries.Raised) and self._transaction_error:
                self._ends_with(self._transaction_error, entry)
                return None
            if not isinstance(entry, entries.Applied):
                return entry
            if not (action := self._transactions.pop(entry.transaction, None)):
                raise self._differs("the live machine had a transaction that this one lacks")
            try:
                self._result = action.transaction.apply(entry.rows)[1]
            except proto.StoreError:
                pass  # the `StoreFailed` is on the tape
            except Exception as error:
                self._transaction_error = error
        return None

    def _entropy(self, size: int) -> bytes:
        entry = self._next()
        if isinstance(entry, entries.Drew) and len(entry.data) == size:
            return entry.data
        raise _Unwind(entry)

    def _differs(self, how: str) -> TapeDivergenceError:
        ours = moltzap_version()
        versions = "" if ours == self._version else f"; MoltZap {self._version} recorded it"
        return TapeDivergenceError(f"the replay differs at {self._doing}: {how}{versions}")
