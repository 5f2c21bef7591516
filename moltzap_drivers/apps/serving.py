"""An app's receive loop on one endpoint: take an item, run its handler, reply, acknowledge.

The endpoint gives out an item only when its handler may start, so this loop keeps no queue and
starts a task for each item that it gets. `AppRules` says what becomes of the item afterwards.
"""

import logging
import os
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from msgspec import structs

from moltzap_proto import (
    ClosedError,
    CollectiveError,
    ConnectError,
    Delivery,
    FirewallSendError,
    MoltZapError,
    calls,
)
from moltzap_proto.presentation.app_rules import AppRules

from ..handles.endpoint import HarnessEndpoint
from ..handles.watching import watcher
from .tasks import Cancel, Work, despite_cancellation, is_cancellation, task_group

log = logging.getLogger("moltzap")

# These are meant to end more than a handler.
_FATAL = (SystemExit, KeyboardInterrupt, GeneratorExit)
# The folders whose frames would only hide the handler's own in a traceback.
_PLUMBING = (os.path.dirname(__file__), os.path.dirname(anyio.__file__))
_FRAMES = 12


class Job:
    """One attempt at one item. It sees each call that the item's handler makes."""

    def __init__(self, endpoint: HarnessEndpoint, delivery: Delivery) -> None:
        self.endpoint = endpoint
        self.delivery = delivery
        self.token = delivery.delivery_token
        self.settled = False  # whether the handler has retried or parked the item itself
        self.acknowledged = False
        self.took_following = False
        self.expected_failure: str | None = None  # what to log in place of a traceback

    def __call__(self, request: calls.BaseCall[Any]) -> calls.BaseCall[Any]:
        if getattr(request, "token", None) == self.token:
            self.settled |= isinstance(request, calls.Retry | calls.Park)
            self.acknowledged |= isinstance(request, calls.Acknowledge)
            self.took_following |= isinstance(request, calls.TakeFollowing)
        if hasattr(request, "handling"):  # it waits for a result, so requests may pass this item
            return structs.replace(request, handling=self.token)
        return request

    def __str__(self) -> str:
        return f"{self.delivery.item.kind} {self.token}, attempt {self.delivery.attempt}"


class AppRun:
    """One run of an app on one endpoint. `handle` runs a job's handler and gives its value."""

    def __init__(
        self, endpoint: HarnessEndpoint, rules: AppRules, handle: Callable[[Job], Awaitable[Any]]
    ) -> None:
        self.endpoint = endpoint
        self._rules = rules
        self._handle = handle
        # A name of its own, so that the handle's own `receive` cannot take the app's items.
        self._listener = f"{endpoint._listener}/app"
        self._running: dict[Job, Cancel] = {}
        self._stop_receiving: Cancel = lambda: None
        self._stopping = False
        self._error: BaseException | None = None

    async def run(self) -> None:
        try:
            async with task_group() as start:
                self._stop_receiving = start(partial(self._guard, partial(self._receive, start)))
        finally:
            await despite_cancellation(self._leave)
        if self._error and not isinstance(self._error, ClosedError):
            raise self._error

    def stop(self) -> None:
        """Take no further item. `run` returns when the running handlers have finished."""
        self._stopping = True
        self._stop_receiving()

    async def _receive(self, start: Callable[[Work], Cancel]) -> None:
        endpoint = self.endpoint
        await endpoint._call(calls.StopListening(endpoint._listener))
        request = self._rules.receive(self._listener, endpoint._worker)
        while not self._stopping:
            job = Job(endpoint, await endpoint._call(request))
            self._running[job] = start(partial(self._guard, partial(self._work, job)))

    async def _guard(self, work: Work) -> None:
        """End the run at the first error, which `run` raises as it is, outside any group."""
        try:
            await work()
        except BaseException as error:
            if is_cancellation(error) or isinstance(error, GeneratorExit):
                raise
            self._error = self._error or error
            self.stop()
            for cancel in list(self._running.values()):
                cancel()

    async def _work(self, job: Job) -> None:
        log.debug("handling %s", job)
        try:
            watcher.set(job)
            value = await self._handle(job)
            # A handler that acknowledges a request itself leaves it open, to be answered later.
            if not (job.settled or (job.acknowledged and value is None)):
                await self._reply(job, value)
        except BaseException as error:
            if is_cancellation(error) or isinstance(error, _FATAL):
                raise
            await self._fail(job, error)
        else:
            await self._succeed(job)
        finally:
            self._running.pop(job, None)

    async def _reply(self, job: Job, value: object) -> None:
        try:
            await job.endpoint._wrap(job.delivery).reply(value)
        except (CollectiveError, FirewallSendError) as error:
            if AppRules.refusal(error) != "dropped":
                raise
            log.warning("the reply to %s was not sent: %s", job, _without_content(error))

    async def _succeed(self, job: Job) -> None:
        if not job.settled:
            also = await self._insist(calls.TakeFollowing(job.token)) if job.took_following else []
            await self._insist(calls.Acknowledge(job.token, [each.delivery_token for each in also]))
            log.debug("finished %s", job)

    async def _fail(self, job: Job, error: BaseException) -> None:
        """An error's message often quotes content, so the log has only its class and its place."""
        settle = self._rules.after_failure(job.delivery, _describe(error))
        if not job.settled:
            await self._insist(settle)
        if job.settled:
            outcome = "its handler had retried or parked it"
        elif isinstance(settle, calls.Retry):
            outcome = f"trying again in {settle.after:g} s"
        else:
            outcome = "parked; for the error's message see: moltzap inbox --parked"
        if job.expected_failure:
            log.warning("%s failed: %s; %s", job, job.expected_failure, outcome)
            return
        frames = traceback.extract_tb(error.__traceback__)
        frames[:] = [frame for frame in frames if not frame.filename.startswith(_PLUMBING)]
        where = "".join(["\n", *traceback.format_list(frames[:_FRAMES])]).rstrip()
        log.warning("%s raised %s: %s%s", job, _without_content(error), outcome, where)

    async def _insist(self, request: calls.BaseCall[Any]) -> Any:
        """Outlast a daemon that is away. Each try has waited for it already."""
        while True:
            try:
                return await self.endpoint._call(request)
            except ConnectError as error:
                if error.reason != "transport-failed" or self._stopping:
                    raise

    async def _leave(self) -> None:
        """What is still held was interrupted. That counts against it only if it ended the run."""
        died = isinstance(self._error, _FATAL)
        with suppress(MoltZapError):
            await self.endpoint._call(calls.StopListening(self._listener, died))


def _describe(error: BaseException) -> str:
    """Why an attempt failed, for the reason of a parked item."""
    if isinstance(error, BaseExceptionGroup):  # its own message says only that there were errors
        return "; ".join(map(_describe, error.exceptions))
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # a fault in the host's `__str__` must not end the app
        return type(error).__name__


def _without_content(error: BaseException) -> str:
    """An error's class, and for one of ours also its reason, which never quotes anyone."""
    name = type(error).__name__
    if isinstance(error, CollectiveError):
        return f"{name} ({error.failure.kind})"
    if isinstance(error, FirewallSendError):
        return f"{name} ({error.refusal})"
    reason = getattr(error, "reason", None) if isinstance(error, MoltZapError) else None
    return f"{name} ({reason})" if reason else name
