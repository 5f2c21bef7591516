"""A PostgreSQL connection that cannot keep its caller waiting for ever."""

import logging
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psycopg

log = logging.getLogger("moltzap")
ANSWER_TIME = 10.0


class Connection:
    """Runs statements, each within a time limit that is kept on our side.

    A frozen backend, as on a stuck disk, keeps none of the server's own limits, and its kernel
    goes on answering TCP keep-alives. Only shutting the socket down ends the wait for it.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.db = psycopg.connect(autocommit=True, **settings)
        # A descriptor of our own, since libpq may close its one, and the number be reused.
        self._socket = socket.fromfd(self.db.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self._interrupted = False
        self._began: float | None = None  # when the statement in progress did, if there is one
        self._closed = threading.Event()
        threading.Thread(target=self._keep_time, name="moltzap time limit", daemon=True).start()

    def execute(self, query: str, params: Sequence[object] | None = None) -> psycopg.Cursor[Any]:
        self._began = time.monotonic()
        try:
            return self.db.execute(query, params, binary=params is not None)
        except psycopg.Error as error:
            # On Ctrl-C psycopg waits for the statement to end, and this error would hide that.
            if isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            if self._interrupted:
                raise psycopg.OperationalError(f"it did not answer in {ANSWER_TIME:g} s") from None
            raise
        finally:
            self._began = None

    def _keep_time(self) -> None:
        """Sleep until a statement could be overdue, so that beginning one need wake nobody."""
        taken = 0.0
        while taken < ANSWER_TIME:
            if self._closed.wait(ANSWER_TIME - taken):
                return
            now, began = time.monotonic(), self._began
            taken = 0.0 if began is None else now - began
        log.warning("PostgreSQL has not answered in %g s; dropping that connection", ANSWER_TIME)
        self.interrupt()

    def interrupt(self) -> None:
        """Break the connection, and so the statement in progress. Any thread may call this."""
        self._interrupted = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """This rolls back an open transaction, whatever state the connection is in."""
        self._closed.set()
        self.db.close()
        self._socket.close()
