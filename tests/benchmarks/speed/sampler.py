"""A profiler that samples the main thread's stack as CPU is used, and so hardly slows it."""

import signal
import sys
import time
from collections import Counter


class Sampler:
    """Make it on the main thread. Any thread may start and stop it."""

    def __init__(self):
        self._stacks = Counter()
        self._charged = None
        signal.signal(signal.SIGPROF, self._sample)

    def start(self):
        self._stacks.clear()
        self._charged = None
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)

    def stop(self):
        """Pairs of a stack, as (module, function) from the inside out, and its CPU seconds."""
        signal.setitimer(signal.ITIMER_PROF, 0)
        return list(self._stacks.items())

    def _sample(self, _, frame):
        """Charge by the clock, because signals merge while the main thread is in C."""
        own, whole = time.thread_time(), time.process_time()
        before, self._charged = self._charged, (own, whole - own)
        if before:
            self._stacks[tuple(_callers(frame or sys._getframe()))] += own - before[0]
            self._stacks[(("(other threads)", ""),)] += whole - own - before[1]


def _callers(frame):
    while frame:
        yield frame.f_globals.get("__name__", "?"), frame.f_code.co_qualname
        frame = frame.f_back
