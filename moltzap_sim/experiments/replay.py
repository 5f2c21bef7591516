"""Compares a run, record by record, with the ledger of an earlier one."""

import json
from collections.abc import Iterator
from typing import Any

from ..errors import DivergenceError
from ..ledger.catalog import EventCodec
from ..ledger.events import ExternalCalled
from ..ledger.reading import read_events, read_lines
from ..ledger.storage import LedgerRef

_ABSENT = object()
_SHOWN = 120


class Comparer:
    """Takes a replay's records in place of a ledger, and raises at the first that differs."""

    def __init__(self, ref: LedgerRef) -> None:
        self._ref = ref
        self._codec = EventCodec()
        self._rest = read_lines(ref)
        self._expected = next(self._rest, None)
        self._sequence = 0

    def expected_external(self, call: ExternalCalled) -> ExternalCalled | None:
        """Up to the first difference, a call that ends now is the ledger's next record."""
        lines = [self._expected] if self._expected else []
        return next(read_events(iter(lines), ExternalCalled, self._codec), None)

    def write(self, line: bytes | None) -> None:
        """None says that the replay has ended."""
        if line != self._expected:
            recorded, replayed = (text and text.decode().strip() for text in (self._expected, line))
            detail = explain(*(json.loads(text) if text else None for text in (recorded, replayed)))
            raise DivergenceError(self._sequence, detail, recorded or None, replayed or None)
        self._expected = next(self._rest, None)
        self._sequence += 1

    def flush(self) -> None:
        pass

    def set_aside(self, line: bytes) -> None:
        pass

    def lines(self) -> Iterator[bytes]:
        return read_lines(self._ref)


def explain(recorded: Any, replayed: Any) -> str:
    was, now = (record["event"]["_tag"] if record else "no more" for record in (recorded, replayed))
    if was != now:
        return f"the ledger has {was}, and the replay has {now}"
    # Ids follow from content, so a changed text says more than the id that changed with it.
    differences = [*_differences(recorded["event"], replayed["event"], "")]
    differences = differences or [*_differences(recorded, replayed, "")]
    differences.sort(key=lambda difference: difference[0].endswith("Id"))
    if not differences:
        return f"{was} has the same values, written another way"
    path, old, new = differences[0]
    return f"in {was}, {path.lstrip('.')} was {_show(old, new)} and is now {_show(new, old)}"


def _differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}.{key}")
    elif old != new:
        yield path, old, new


def _show(value: Any, other: Any) -> str:
    """Long texts, such as prompts, are shown from just before where they part."""
    if value is _ABSENT:
        return "absent"
    if isinstance(value, str) and isinstance(other, str):
        pairs = enumerate(zip(value, other, strict=False))
        same = next((at for at, (a, b) in pairs if a != b), min(len(value), len(other)))
        value = "…" + value[same - 20 :] if same > _SHOWN // 2 else value
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "…"
