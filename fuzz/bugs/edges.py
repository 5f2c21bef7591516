"""Bugs that show only at the very edge of a promise."""

from ..planting import Bug

FUZZER = "edges"

BUGS = [
    Bug(
        "step-outlives-failed-commit",
        "kernel.kernel:Kernel._resume",
        "if self._halted:",
        "if False:",
    ),
]
