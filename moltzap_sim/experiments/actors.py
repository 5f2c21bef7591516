"""Keeps track of who owns each asyncio task, so that a crash can end all of one agent's."""

import asyncio
from collections.abc import Coroutine
from contextvars import Context, ContextVar, copy_context
from typing import Any

_current: ContextVar["Actor | None"] = ContextVar("moltzap.actor", default=None)


class Actor:
    """The program, or one run of an agent's runtime, with every task that it has started."""

    def __init__(self, address: str | None, context: Context) -> None:
        self.address = address  # None for the program
        self.alive = True
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self._failed: list[asyncio.Task[Any]] = []
        self._context = context.run(copy_context)
        self._context.run(_current.set, self)

    @property
    def label(self) -> str:
        return self.address or "program"

    def start(self, loop: asyncio.AbstractEventLoop, main: Coroutine[Any, Any, None]) -> None:
        loop.create_task(main, context=self._context)

    def kill(self) -> None:
        self.alive = False
        for task in list(self.tasks):
            task.cancel()

    def on_task_done(self, task: asyncio.Task[Any]) -> None:
        del self.tasks[task]
        if self.alive and _is_unheard(task):
            self._failed = [*filter(_is_unheard, self._failed), task]

    def unheard_errors(self) -> list[BaseException]:
        """What its tasks have raised with nobody to await them. asyncio would only log that."""
        return [error for task in self._failed if _is_unheard(task) and (error := task.exception())]


def _is_unheard(task: asyncio.Task[Any]) -> bool:
    """asyncio has no public way to ask whether a task's error has been looked at."""
    return task._log_traceback


def current_actor() -> Actor:
    """The caller's actor. The dead can do nothing more, not even in their cleanup."""
    actor = _current.get()
    if actor is None:
        raise RuntimeError("this can be used only inside the run that it belongs to")
    if not actor.alive:
        raise asyncio.CancelledError
    return actor


def current_address() -> str | None:
    """The address of the agent whose code is running, or None for the program."""
    actor = _current.get()
    return actor.address if actor else None


def adopt(task: asyncio.Task[Any], context: Context | None) -> None:
    if actor := (context and context.get(_current)) or _current.get():
        actor.tasks[task] = None
        task.add_done_callback(actor.on_task_done)
