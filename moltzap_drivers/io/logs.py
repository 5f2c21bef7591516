"""Writing what a machine does to the `moltzap` logger. The core chooses the words."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moltzap_proto import Notice, Reply, Report, ServiceConfigError, log_line

log = logging.getLogger("moltzap")
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING}


def log_to_stderr(default: str = "info") -> None:
    """Show the log, for a program that keeps running. `MOLTZAP_LOG` chooses the level."""
    level = os.environ.get("MOLTZAP_LOG", "").strip().lower()
    if level and level not in _LEVELS:
        raise ServiceConfigError(f"MOLTZAP_LOG must be one of {', '.join(_LEVELS)}")
    # Other libraries stay at warning: httpx, for one, logs whole URLs, which may hold a secret.
    logging.basicConfig(format="%(asctime)s %(message)s")
    if level or not log.level:
        log.setLevel(_LEVELS[level or default])


@contextmanager
def log_held_back() -> Iterator[Callable[[], None]]:
    """Keep the log's lines until the function that this gives is called, or the block ends.

    A daemon's URL must be its first line, also for a reader who merges its two output streams.
    """
    held: list[logging.LogRecord] = []

    def hold(record: logging.LogRecord) -> bool:
        held.append(record)
        return False

    def release() -> None:
        log.removeFilter(hold)
        while held:
            log.handle(held.pop(0))

    log.addFilter(hold)
    try:
        yield release
    finally:
        release()


class MachineLog:
    """One machine's lines. `prefix` tells them from those of the others in the process."""

    def __init__(self) -> None:
        self.prefix = ""

    def report(self, report: Report) -> None:
        problem = report.problem
        log.warning(
            "%s%s: %s", self.prefix, problem.kind, problem.detail, extra={"problem": problem}
        )

    def notice(self, notice: Notice) -> None:
        if log.isEnabledFor(logging.INFO) and (line := log_line(notice)):
            log.log(_LEVELS[line[0]], "%s%s", self.prefix, line[1])

    def reply(self, call: str, reply: Reply) -> None:
        """Only an error's class and reason are given, since its text may quote the call."""
        if log.isEnabledFor(logging.DEBUG):
            error, outcome = reply.error, "returned"
            if error:
                outcome = f"raised {type(error).__name__} {getattr(error, 'reason', '')}".strip()
            log.debug("%s%s call %d %s", self.prefix, call, reply.call, outcome)

    def failure(self, error: BaseException, *, expected: bool) -> None:
        log.error("%sstopped: %s", self.prefix, error, exc_info=None if expected else error)
