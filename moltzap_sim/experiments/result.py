"""The result that `Simulator.run` gives back."""

from typing import Any, Literal

from msgspec import Struct

from ..errors import SimulatorError
from ..ledger.format import LedgerCompletion
from ..ledger.storage import LedgerRef


class Exit(Struct, frozen=True, repr_omit_defaults=True):
    """How the program ended: it returned `value`, raised `error`, or was cancelled."""

    kind: Literal["succeeded", "failed", "interrupted"]
    value: Any = None
    error: BaseException | None = None

    @property
    def succeeded(self) -> bool:
        return self.kind == "succeeded"

    @property
    def failed(self) -> bool:
        return self.kind == "failed"

    @property
    def interrupted(self) -> bool:
        return self.kind == "interrupted"


class SimulatorRunResult(Struct, frozen=True):
    """A completed run. `failures` holds what runtimes raised and what invariants found.

    `reused_calls` counts the outside calls that `reuse=` has saved.
    """

    exit: Exit
    ledger: LedgerRef
    completion: LedgerCompletion
    failures: list[BaseException]
    reused_calls: int = 0

    def raise_for_failure(self) -> None:
        """Raise the first failure. One of `failures` is often why the program failed later."""
        if self.failures:
            raise self.failures[0]
        if self.exit.error:
            raise self.exit.error
        if self.exit.interrupted:
            raise SimulatorError("the program was interrupted")
