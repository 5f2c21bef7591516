"""What every system is asked to do, and how it is timed. Peers import it: standard library only."""

import statistics
import time

ANSWER = {"vote": "yes"}
FORM = {"type": "object", "properties": {"vote": {"type": "string"}}, "required": ["vote"]}
TEXT = "q" * 200
IN_FLIGHT = 100  # one-way sends that a MoltZap sender awaits at once
DEADLINE = 300


def names(size):
    return [f"member-{number:03}" for number in range(size)]


def check_answers(answers, size):
    if answers != [ANSWER] * size:
        raise RuntimeError(f"expected {size} answers, got {answers}")


class Laps:
    """Times the body of `for _ in laps`, for `seconds` or `count` times.

    The first lap is not counted, because it wakes processes that have been idle.
    """

    def __init__(self, seconds=0, count=3):
        self._seconds = seconds
        self._count = count
        self._times = []

    def __iter__(self):
        yield
        until = time.perf_counter() + self._seconds
        while (started := time.perf_counter()) < until or len(self._times) < self._count:
            yield
            self._times.append(time.perf_counter() - started)

    def summary(self):
        return {
            "done": len(self._times) + 1,
            "ms": statistics.median(self._times) * 1000,
            "rate": len(self._times) / sum(self._times),
        }
