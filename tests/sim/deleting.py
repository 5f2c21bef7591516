"""A world whose router deletes old posts."""

from moltzap_proto import calls
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.contract import Report
from moltzap_proto.schema.router import RECORDS
from moltzap_sim import World
from moltzap_sim.router_log import rows_of
from tests.firewall.support import Society

HOUR = 3600


class Deleting(Society):
    """Alice, bob and carol, of whom the `old` ones speak as the first release did."""

    def __init__(self, *, old=(), routers=1, policy=None, **router_options):
        World.__init__(self, routers=routers, router_options=router_options)
        self.first_release.update(old)
        self.log = []  # the kinds of problem that the routers have logged
        self.observe(self._note)
        for name in ("alice", "bob", "carol"):
            self.add_agent(name, policy=policy)

    def stored(self):
        """How many posts the router holds."""
        return len(list(rows_of(RECORDS, self.router.disk.rows)))

    def admin(self, request):
        return self.wait(self.router.call(request), 60)

    def use(self, name):
        return next(each.use for each in self.admin(ListAgents()).agents if each.name == name)

    def problems(self, name):
        self.run(20)
        return {each.kind: each.detail for each in self.do(name, calls.ReadStatus()).problems}

    def leave(self, name):
        """Turn an agent off, once it has had time to say what it has taken."""
        self.run(20)
        self.host(name).crash()

    def _note(self, name, happening):
        if type(happening) is Report and name.startswith("router"):
            self.log.append(happening.problem.kind)
