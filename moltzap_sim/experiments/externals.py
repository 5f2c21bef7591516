"""Performs `external` calls in a run: real work on other threads, at a fixed virtual cost."""

import asyncio
import inspect
import json
import math
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import Context
from typing import Any

import msgspec
from msgspec import structs

from moltzap_drivers.external import ExternalError

from ..errors import describe
from ..ledger.events import ExternalCalled
from .actors import current_actor
from .recorder import Recorder
from .replay import Comparer
from .reuse import PaidCalls

MODEL_KEYS = ("model", "http")  # the keys of the model loop's calls, and of frameworks'
_MODEL_GRACE = 30.0  # real seconds for which the end of a run waits for such calls
_GRACE = 1.0  # and for any others, which may never end


class Externals:
    """Makes a run's outside calls and records their results.

    In a replay, which has a `comparer`, the results come from the ledger and no function is called.
    """

    def __init__(self, recorder: Recorder, comparer: Comparer | None, paid: PaidCalls) -> None:
        self._recorder = recorder
        self._comparer = comparer
        self._occurrences: Counter[tuple[str | None, str]] = Counter()
        self._outside = _Outside()
        self._paid = paid
        self._unsaved: dict[Future[Any], ExternalCalled] = {}  # calls that no file holds yet

    async def call(self, key: str, fn: Callable[[], Any], request: Any, duration: float) -> Any:
        actor = current_actor()
        if not isinstance(key, str) or not callable(fn):
            raise TypeError("external takes a text key and a function, such as lambda: ask(prompt)")
        if not 0 <= duration < math.inf:
            raise ValueError(f"duration must be 0 or more seconds, not {duration}")
        request, occurrence = _as_json(request, "request"), self._occurrences[actor.address, key]
        self._occurrences[actor.address, key] += 1
        event = ExternalCalled(
            actor.address, key, occurrence, request, float(duration), "cancelled"
        )
        work = None if self._comparer else self._start(event, fn)
        try:
            await asyncio.sleep(duration)
            event = self._await(event, work) if work else self._recall(event)
        finally:
            self._recorder.record(actor.label, event, flush=True)  # it may have been paid for
        if event.outcome == "cancelled":  # the replay has diverged, and is over
            raise asyncio.CancelledError
        if event.outcome == "failed":
            raise ExternalError(event.error) from (work.exception() if work else None)
        return event.result

    def close(self, patient: bool) -> None:
        """Calls that are still under way are paid for, so a `patient` run waits to save them."""
        try:
            if patient and self._unsaved:
                dear = [work for work, call in self._unsaved.items() if call.key in MODEL_KEYS]
                wait(self._unsaved, _GRACE)
                wait(dear, _MODEL_GRACE - _GRACE)
        finally:
            self._save_ended()
            self._outside.close()

    def _start(self, event: ExternalCalled, fn: Callable[[], Any]) -> Future[Any]:
        work: Future[Any] = Future()
        if reused := self._paid.take(event):
            work.set_result(*reused)
        else:
            work = self._outside.start(fn)
            self._unsaved[work] = event
        return work

    def _await(self, event: ExternalCalled, work: Future[Any]) -> ExternalCalled:
        """Virtual time stands still until the real call is over. Others may end meanwhile."""
        while not work.done():
            self._save_ended(but=work)
            wait([work, *self._unsaved], return_when=FIRST_COMPLETED)
        self._unsaved.pop(work, None)
        return _finish(event, work)

    def _save_ended(self, but: Future[Any] | None = None) -> None:
        """A call is paid for also if the run is killed, or its caller is cancelled, too soon."""
        ended = [work for work in self._unsaved if work.done() and work is not but]
        calls = [_finish(self._unsaved.pop(work), work) for work in ended]
        self._recorder.set_aside([call for call in calls if call.outcome == "succeeded"])

    def _recall(self, event: ExternalCalled) -> ExternalCalled:
        """The recorder compares the rest: the agent, the key, the occurrence and the request."""
        assert self._comparer
        if was := self._comparer.expected_external(event):
            if was.outcome == "cancelled":
                return structs.replace(event, outcome="failed", error="no result was recorded")
            return structs.replace(event, outcome=was.outcome, result=was.result, error=was.error)
        return event


def _finish(event: ExternalCalled, work: Future[Any]) -> ExternalCalled:
    if error := work.exception():
        return structs.replace(event, outcome="failed", error=describe(error))
    return structs.replace(event, outcome="succeeded", result=work.result())


def _as_json(value: Any, what: str) -> Any:
    """The value exactly as a replay will read it."""
    try:
        return msgspec.json.decode(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise TypeError(f"an external call's {what} must be JSON: {error}") from None


class _Outside:
    """Runs outside calls: a thread for each, and one real loop, so that they can share a client."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False

    def start(self, fn: Callable[[], Any]) -> Future[Any]:
        work: Future[Any] = Future()

        def run() -> None:
            try:
                result = fn()
                if inspect.isawaitable(result):
                    result = self._submit(result).result()
                work.set_result(_as_json(result, "result"))
            except BaseException as error:
                work.set_exception(error)

        _in_thread(run)
        return work

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._loop:
                self._loop.call_soon_threadsafe(self._loop.stop)

    def _submit(self, awaitable: Awaitable[Any]) -> Future[Any]:
        async def finish() -> Any:
            return await awaitable

        with self._lock:
            if self._closed:
                getattr(awaitable, "close", bool)()
                raise RuntimeError("the run has ended")
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                _in_thread(self._serve)
            return asyncio.run_coroutine_threadsafe(finish(), self._loop)

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left
            runner.get_loop().run_forever()


def _in_thread(work: Callable[[], None]) -> None:
    """A daemon thread, because a call that nobody waits for must not keep the process alive.

    It starts outside the run's context, or the loop would wait for it at once.
    """
    thread = threading.Thread(target=Context().run, args=[work], name="external", daemon=True)
    Context().run(thread.start)
