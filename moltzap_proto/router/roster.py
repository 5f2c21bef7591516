"""Telling the operator who is registered, what each has stored, and when each was last here."""

from collections.abc import Mapping

from ..admin.agents import AgentPage, AgentSummary, ListAgents
from ..contract import Load, Loaded
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..schema.keys import REVOKED, RevokedKeys
from ..schema.router import POSITIONS, VISITS
from ..schema.trimming import DELETION_CLOCK, FLOORS, TAKEN, Taken, floor_of
from .log import read
from .state import RouterState
from .use import UseCounts


class Roster:
    """Serves the operator's list of agents. `shared` says that other routers have some of them."""

    def __init__(self, router: RouterState, shared: bool) -> None:
        self._router = router
        self._shared = shared

    @serves(ListAgents)
    def list_agents(self, request: ListAgents, call: HostCall) -> Steps[AgentPage]:
        page = yield from self._router.registry.names(request.after)
        tables = VISITS, REVOKED, POSITIONS, FLOORS, TAKEN
        keys = [table.prefix + name.encode() for name in page.names for table in tables]
        loaded: Loaded = yield Load([*keys, DELETION_CLOCK.prefix, *UseCounts.keys(page.names)])
        found = dict(loaded.rows)
        use = UseCounts(found)
        return AgentPage([self._summary(name, found, use) for name in page.names], page.more)

    def _summary(self, name: str, found: Mapping[bytes, bytes], use: UseCounts) -> AgentSummary:
        visit = self._router.visits.last(name, found)
        return AgentSummary(
            name,
            use=use.of(name) if use.recount.done else None,
            last_visit=visit.time if visit else None,
            link_version=visit.version if visit else None,
            connected=None if self._shared else name in self._router.online,
            revoked_at=read(found, REVOKED, name.encode(), RevokedKeys()).since,
            untaken=_untaken(name, found) if DELETION_CLOCK.prefix in found else None,
        )


def _untaken(name: str, found: Mapping[bytes, bytes]) -> int:
    taken = read(found, TAKEN, name.encode(), Taken()).position
    return read(found, POSITIONS, name.encode(), 0) - max(taken, floor_of(name, found).position)
