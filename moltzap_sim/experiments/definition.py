"""A society's definition, which binds its runs, rosters and ledgers together."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct, structs

from moltzap_proto import ServiceConfigError
from moltzap_proto.addresses import check_name
from moltzap_proto.models.budget import TokenBudget

from ..errors import DefinitionError, RosterError
from ..ledger.catalog import EventCatalog, EventCodec, check_versioned
from ..ledger.errors import LedgerError
from ..ledger.events import RunStarted
from ..ledger.format import VERSION, LedgerManifest
from ..ledger.reading import Ledger, open_ledger
from ..ledger.storage import FolderStorage, LedgerLike, LedgerStorage, MemoryStorage
from ..ledger.writing import LedgerWriter
from ..world.plan import FaultPlan, parse_fault
from ..world.world import ROUTER
from .earlier_replay import EarlierComparer
from .identity import fingerprint, fingerprints, run_id
from .replay import Comparer
from .result import SimulatorRunResult
from .reuse import PaidCalls, Reusable
from .runtimes import Runtime
from .session import Program, Session


class Roster(Struct, frozen=True):
    """The runtime of each agent, by name. `society.agents` makes one."""

    definition_id: str
    runtimes: Mapping[str, Runtime]
    fingerprints: tuple[str, ...] = ()  # of the runtimes, before any run has changed them


class Simulator:
    """One versioned kind of experiment, with the events that it may record."""

    def __init__(self, id: str, *catalogs: EventCatalog) -> None:
        check_versioned(id, "a definition's id")
        if not all(isinstance(catalog, EventCatalog) for catalog in catalogs):
            raise DefinitionError("event classes go in a catalog: define(id, EventCatalog(Booked))")
        self.id = id
        self._catalog = EventCatalog(*(kind for catalog in catalogs for kind in catalog.classes))

    @classmethod
    def define(cls, id: str, *catalogs: EventCatalog) -> "Simulator":
        """`id` looks like `acme.echo/v1`."""
        return cls(id, *catalogs)

    def agents(self, named: Mapping[str, Runtime] | None = None, /, **more: Runtime) -> Roster:
        """A roster. A name with a hyphen goes in the mapping."""
        runtimes = dict(**(named or {}), **more)
        for name, runtime in runtimes.items():
            try:
                check_name(name)
            except ServiceConfigError as error:
                raise RosterError(str(error)) from None
            if name == ROUTER:
                raise RosterError(f"in a simulation the name {ROUTER} is the router's")
            if not callable(getattr(runtime, "run", None)):
                raise RosterError(f"{name} is no runtime; use agent_runtime or handler_runtime")
        return Roster(self.id, runtimes, fingerprints(runtimes.values()))

    def run(
        self,
        roster: Roster,
        program: Program,
        *,
        seed: int = 0,
        faults: FaultPlan = (),
        ledger_directory: str | os.PathLike[str] | None = None,
        storage: LedgerStorage | None = None,
        provenance: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        startup_timeout: float | None = 60,
        max_virtual_time: float | None = None,
        check_invariants: bool | None = None,
        stop_on_failure: bool = False,
        reuse: Reusable | Sequence[Reusable] | None = None,
        token_budget: int | None = None,
    ) -> SimulatorRunResult:
        """Run `async def program(run)` among the roster. Times are virtual seconds.

        Trouble with the roster, the router or the ledger raises. The program's own end, good or
        bad, is the result's `exit`. The protocol's invariants are checked if there are `faults`,
        unless `check_invariants` says otherwise. With `stop_on_failure`, a runtime's failure is
        the program's too. So is a model call once the agents have used `token_budget` tokens.

        `reuse` is a ledger, complete or killed, or a list or folder of them. An outside call whose
        request is unchanged takes its result from there, so a run can be resumed or forked.
        """
        self._check(roster, program)
        if not isinstance(seed, int) or isinstance(seed, bool):
            raise TypeError(f"a seed is a whole number, not {seed!r}")
        if ledger_directory is not None and storage is not None:
            raise ValueError("give ledger_directory or storage, not both")
        if ledger_directory is not None:
            storage = FolderStorage(ledger_directory)
        plan = [msgspec.to_builtins(parse_fault(fault)) for fault in faults]
        settings = RunStarted(
            _addresses(roster),
            plan,
            _seconds("startup_timeout", startup_timeout),
            _seconds("max_virtual_time", max_virtual_time),
            bool(plan if check_invariants is None else check_invariants),
            stop_on_failure=stop_on_failure,
            token_budget=TokenBudget(token_budget).limit,
        )
        notes = _as_json("provenance", provenance), _as_json("metadata", metadata)
        code = roster.fingerprints, fingerprint(program)
        paid = PaidCalls(reuse)
        codec = EventCodec(self._catalog.classes)
        manifest = LedgerManifest(
            VERSION,
            self.id,
            run_id(self.id, seed, msgspec.to_builtins(settings), code, notes),
            seed,
            sorted(codec.classes),
            datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            *notes,
        )
        writer = LedgerWriter(MemoryStorage() if storage is None else storage, manifest)
        session = Session(manifest.run_id, seed, settings, codec, writer, paid)
        try:
            exit = session.run(roster.runtimes, program)
        except BaseException:
            with suppress(LedgerError):  # the records so far may say what went wrong
                writer.flush()
            raise
        result = SimulatorRunResult(
            exit, writer.ref, writer.complete(), session.failures, paid.taken
        )
        if session.interruption:
            session.interruption.add_note(f"the run so far is in the ledger {writer.ref}")
            raise session.interruption
        return result

    def replay(self, ledger: LedgerLike, roster: Roster, program: Program) -> SimulatorRunResult:
        """Run again with the ledger's seed, faults and external results, and write nothing.

        Raises `DivergenceError` at the first record that differs.
        """
        self._check(roster, program)
        recorded = self.open_ledger(ledger)
        settings = next(iter(recorded.events(RunStarted)), RunStarted([], []))
        settings = structs.replace(settings, agents=_addresses(roster))
        manifest, earlier = recorded.manifest, recorded.from_earlier_version
        comparer = EarlierComparer(recorded) if earlier else Comparer(recorded.ref)
        codec = EventCodec(self._catalog.classes)
        session = Session(manifest.run_id, manifest.seed, settings, codec, comparer, PaidCalls())
        try:
            exit = session.run(roster.runtimes, program)
        finally:
            if session.interruption:
                raise session.interruption from None
        comparer.write(None)
        assert recorded.completion
        return SimulatorRunResult(exit, recorded.ref, recorded.completion, session.failures)

    def open_ledger(self, ledger: LedgerLike, *, partial: bool = False) -> Ledger:
        """Check a completed ledger of this definition, or raise a `LedgerError`.

        With `partial`, the ledger of a killed or unfinished run opens too, as far as it goes.
        """
        return open_ledger(ledger, (self.id, self._catalog), partial=partial)

    def _check(self, roster: Roster, program: Program) -> None:
        if not isinstance(roster, Roster):
            raise RosterError("a roster comes from society.agents(name=runtime)")
        if roster.definition_id != self.id:
            raise RosterError(f"this roster belongs to {roster.definition_id}, not to {self.id}")
        if not callable(program):
            raise TypeError("the program must be a function: async def experiment(run)")


def _addresses(roster: Roster) -> list[str]:
    return [f"agent:{name}" for name in roster.runtimes]


def _seconds(what: str, seconds: float | None) -> float | None:
    if seconds is not None and not seconds >= 0:
        raise ValueError(f"{what} must be 0 or more seconds, or None, not {seconds}")
    return None if seconds is None or seconds == math.inf else float(seconds)


def _as_json(what: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        return dict(msgspec.to_builtins(dict(values or {}), str_keys=True))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be a mapping of JSON values: {error}") from None
