"""Telling the other writers of a PostgreSQL store which keys changed, by NOTIFY and LISTEN."""

import selectors
import socket
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import psycopg

from moltzap_proto import Changed

CHANNEL = "moltzap"
_MAX_PAYLOAD = 7000  # PostgreSQL takes less than 8,000 bytes
_MAX_KEYS = 50_000  # held for a runner that does not come for them
_REDIAL = 0.5
EVERY_KEY = b""  # announced in place of them all


def announce(writer: str, keys: Iterable[bytes]) -> list[str]:
    """Payloads that each hold the writer's token and then some keys."""
    payloads = [writer]
    for key in keys:
        if len(payloads[-1]) > _MAX_PAYLOAD:
            payloads.append(writer)
        payloads[-1] += " " + b64encode(key).decode()
    return payloads


class ChangeSubscription:
    """Collects the keys that other writers announce, until the runner takes them.

    It listens on a thread and a connection of its own. `doorbell` is one end of a socket pair. It
    is readable while there are keys to take, and closing it ends the thread.
    """

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], writer: str) -> None:
        self._connect = connect
        self._writer = writer.encode()
        self._lock = threading.Lock()
        self._keys: dict[bytes, None] | None = {}
        self.doorbell, self._thread_end = socket.socketpair()
        self.doorbell.setblocking(False)
        self._thread_end.setblocking(False)
        threading.Thread(target=self._run, name="moltzap changes", daemon=True).start()

    def take(self) -> Changed:
        """What has changed since the last call."""
        with self._lock:
            with suppress(BlockingIOError):
                self.doorbell.recv(4096)
            keys, self._keys = self._keys, {}
        return Changed(None if keys is None else list(keys))

    def _run(self) -> None:
        with self._thread_end, selectors.DefaultSelector() as selector:
            selector.register(self._thread_end, selectors.EVENT_READ)  # readable once we are to end
            while True:
                with suppress(psycopg.Error), self._connect() as db:
                    self._listen(db)
                if selector.select(_REDIAL):
                    return

    def _listen(self, db: psycopg.Connection[Any]) -> None:
        db.execute(f"listen {CHANNEL}")
        self._note(None)  # anything may have changed while nobody listened
        with selectors.DefaultSelector() as selector:
            selector.register(self._thread_end, selectors.EVENT_READ)
            selector.register(db.fileno(), selectors.EVENT_READ)
            while all(key.fileobj is not self._thread_end for key, _ in selector.select()):
                db.pgconn.consume_input()
                while notification := db.pgconn.notifies():
                    writer, *keys = notification.extra.split(b" ")
                    if writer != self._writer:
                        with suppress(ValueError):  # any user of the database can notify
                            self._note(list(map(b64decode, keys)))

    def _note(self, keys: list[bytes] | None) -> None:
        if keys and EVERY_KEY in keys:
            keys = None
        with self._lock:
            if self._keys == {}:
                with suppress(OSError):  # it is readable already, or has been closed
                    self._thread_end.send(b"\0")
            if keys is None or self._keys is None or len(self._keys) > _MAX_KEYS:
                self._keys = None
            else:
                self._keys.update(dict.fromkeys(keys))
