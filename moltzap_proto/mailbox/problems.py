"""The latest things that went wrong outside any call, kept for `status`."""

from ..contract import Report
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..schema.endpoint import PROBLEMS
from ..values import Problem

_KEPT_PER_KIND = 3  # so that a flood of one kind cannot push a changed card out of sight


class Problems:
    """Reports each problem to the host's log, and stores the last few of each kind."""

    def __init__(self, kernel: Kernel, journal: Journal) -> None:
        self._kernel = kernel
        self._journal = journal
        self.recent: list[Problem] = []

    def load(self) -> Steps[None]:
        self.recent = (yield from self._journal.get(PROBLEMS, b"")) or []

    def report(self, kind: str, detail: str) -> None:
        problem = Problem(kind, detail)
        self._kernel.emit(Report(problem))
        alike = [earlier for earlier in self.recent if earlier.kind == kind]
        if len(alike) >= _KEPT_PER_KIND:
            self.recent.remove(alike[0])
        self.recent.append(problem)
        self._journal.put(PROBLEMS, b"", self.recent)

    def withdraw(self, problem: Problem) -> None:
        """Take a problem that is no longer true out of `status`."""
        if problem in self.recent:
            self.recent.remove(problem)
            self._journal.put(PROBLEMS, b"", self.recent)

    def withdraw_all(self, kind: str) -> None:
        for problem in [each for each in self.recent if each.kind == kind]:
            self.withdraw(problem)
