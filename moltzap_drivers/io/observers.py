"""The handlers that a host has registered for a machine's notices."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, TypeAlias, get_args

import msgspec

from moltzap_proto import Notice, Notification

log = logging.getLogger("moltzap")

Topic: TypeAlias = Literal["message", "raw_notification", "disconnect"]
Handler: TypeAlias = Callable[[Any], object]


class Observers:
    """One handle's handlers, by event, and whether its link is up.

    `spawn` runs what an async handler returns, where there is an event loop to do so.
    """

    def __init__(self, spawn: Callable[[Callable[[], Awaitable[None]]], object] | None) -> None:
        self.connected = False
        self._spawn = spawn
        self._handlers: dict[str, list[Handler]] = {}  # by the topic of the notices that they want

    def add(self, topic: Topic, handler: Handler) -> None:
        if topic not in (topics := get_args(Topic)):
            raise ValueError(f"there is no event {topic!r}; use one of {', '.join(topics)}")
        self._handlers.setdefault("delivery" if topic == "message" else topic, []).append(handler)

    def note(self, notice: Notice) -> bool:
        """Keep track of the link. Returns whether any handler wants the notice."""
        if notice.topic in ("connect", "disconnect", "stopped"):
            self.connected = notice.topic == "connect"
        return notice.topic in self._handlers

    def tell(self, notice: Notice) -> None:
        """Call the handlers that want the notice. One that raises does not stop the others."""
        value = notice.value
        if isinstance(value, Notification):
            value = Notification(value.method, msgspec.to_builtins(value.params))
        for handler in list(self._handlers[notice.topic]):
            try:
                outcome = handler(value)
                if isinstance(outcome, Awaitable):
                    if self._spawn is None:
                        raise TypeError("a blocking handle cannot run an async handler")
                    self._spawn(partial(_finish, outcome))
            except Exception:
                log.exception("a handler raised")

    def on_notice(self, notice: Notice) -> None:
        if self.note(notice):
            self.tell(notice)


async def _finish(outcome: Awaitable[object]) -> None:
    try:
        await outcome
    except Exception:
        log.exception("a handler raised")
