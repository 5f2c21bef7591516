"""Letting the threads of one process run their blocking endpoints one after another.

Python lets go of its interpreter lock around every system call, SQLite step and signature, and a
machine makes dozens of those for one post. When several threads have work, each of these hands the
interpreter to another thread, and the switching costs more than the work. So a thread runs its
machines only while it has the baton, and the others sleep without asking for the interpreter.

The baton protects nothing, since no two threads share a machine. A thread that has waited too long
for it therefore takes it anyway. So neither a host's code that blocks inside a machine, nor a
Ctrl-C that makes a thread lose track of it, can hold the others up for long.
"""

import os
import threading

_PATIENCE = 0.05  # seconds


class Baton:
    """What one thread at a time holds. Taking it twice, or dropping it twice, is harmless."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None

    def take(self) -> None:
        """Wait for it, or else take it from its holder, whose `drop` will then do nothing."""
        if self._holder != (thread := threading.get_ident()):
            self._lock.acquire(timeout=_PATIENCE)
            self._holder = thread

    def drop(self) -> None:
        """Call this before anything that may wait, and before going back to the host's code."""
        if self._holder == threading.get_ident():
            self._holder = None
            try:
                self._lock.release()
            except RuntimeError:  # It was taken from us just now, and has been dropped already.
                return


baton = Baton()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=baton.reset)  # Its holder may not be in the child.
