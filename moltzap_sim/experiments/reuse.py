"""Finds the outside calls that earlier runs have paid for, so that a new run need not make them."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from ..ledger.events import ExternalCalled
from ..ledger.format import MANIFEST
from ..ledger.reading import Ledger, open_ledger, read_paid_calls
from ..ledger.storage import LedgerLike, LedgerRef

Reusable: TypeAlias = LedgerLike | Ledger


class PaidCalls:
    """The successful calls of some ledgers, complete or killed. Each is handed out once.

    An agent that makes one request several times, as when it samples, gets the results in their
    first order. Where two ledgers have the same call, the one that is listed first counts.
    """

    def __init__(self, ledgers: Reusable | Iterable[Reusable] | None = None) -> None:
        self.taken = 0
        self._results: dict[bytes, list[object]] = {}
        self._used: Counter[bytes] = Counter()
        for ledger in _each(ledgers):
            found: dict[bytes, dict[int, object]] = {}
            for call in read_paid_calls(open_ledger(ledger, partial=True)):
                found.setdefault(_subject(call), {})[call.occurrence] = call.result
            for subject, results in found.items():
                known = self._results.setdefault(subject, [])
                known += [results[occurrence] for occurrence in sorted(results)][len(known) :]

    def take(self, call: ExternalCalled) -> list[object]:
        """The result for this call as the list's one item, or no item if it has to be made."""
        if not self._results:
            return []
        subject = _subject(call)
        position = self._used[subject]
        self._used[subject] += 1
        found = self._results.get(subject, [])[position : position + 1]
        self.taken += len(found)
        return found


def _each(given: Reusable | Iterable[Reusable] | None) -> Iterator[LedgerLike]:
    """A folder that holds ledgers stands for them all, such as every attempt at a run."""
    if isinstance(given, Ledger):
        yield given.ref
    elif isinstance(given, LedgerRef):
        yield given
    elif isinstance(given, str | os.PathLike):
        yield from sorted(Path(given).rglob(MANIFEST), key=lambda path: path.parent) or [
            Path(given)
        ]
    elif isinstance(given, Iterable):
        for each in given:
            yield from _each(each)
    elif given is not None:
        raise TypeError(f"reuse takes ledgers, such as result.ledger, not {type(given).__name__}")


def _subject(call: ExternalCalled) -> bytes:
    """What makes two calls the same. One without a request is known only by its place."""
    place = call.occurrence if call.request is None else None
    text = json.dumps([call.agent, call.key, call.request, place], sort_keys=True)
    return hashlib.sha256(text.encode()).digest()
