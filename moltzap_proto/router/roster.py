"""Telling the operator who is registered, what each has stored, and when each was last here."""

from ..admin.agents import AgentPage, AgentSummary, ListAgents
from ..contract import Load, Loaded
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from .state import RouterState
from .use import UseCounts


class Roster:
    """Serves the operator's list of agents."""

    def __init__(self, router: RouterState) -> None:
        self._router = router

    @serves(ListAgents)
    def list_agents(self, request: ListAgents, call: HostCall) -> Steps[AgentPage]:
        page = yield from self._router.registry.names(request.after)
        loaded: Loaded = yield Load(UseCounts.keys(page.names))
        counts = UseCounts(dict(loaded.rows))
        return AgentPage(
            [AgentSummary(name, counts.of(name), None, None, None, None) for name in page.names],
            page.more,
        )
