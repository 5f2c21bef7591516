"""The errors that the simulator raises. A ledger's own are in `moltzap_sim.ledger`."""

import re

from moltzap_proto import MoltZapError


class SimulatorError(MoltZapError):
    """Base of the simulator's errors."""


class DefinitionError(SimulatorError, ValueError):
    """A definition's id, one of its event classes, or an emitted event is wrong."""


class RosterError(SimulatorError):
    """A roster is wrong, or one of its runtimes did not become ready."""


class StalledError(SimulatorError):
    """The program can never go on, or is past `max_virtual_time`. It says who waits for what."""


class DivergenceError(SimulatorError):
    """A replay differs from its ledger, first at the record numbered `sequence`.

    `recorded` and `replayed` are that record's two lines. One is None if its run had ended.
    """

    def __init__(
        self, sequence: int, detail: str, recorded: str | None, replayed: str | None
    ) -> None:
        super().__init__(sequence, detail, recorded, replayed)
        self.sequence = sequence
        self.detail = detail
        self.recorded = recorded
        self.replayed = replayed

    def __str__(self) -> str:
        return f"the replay differs at record {self.sequence}: {self.detail}"


def describe(error: BaseException) -> str:
    """An exception as text that is the same in every process, and so fit for a record."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, BaseExceptionGroup):
        text = "; ".join(map(describe, error.exceptions))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text).encode(errors="backslashreplace").decode()
