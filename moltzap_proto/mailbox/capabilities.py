"""Publishing what this agent understands, and finding out what its peers do.

A send that needs a capability asks the router for the members' statements each time, so a peer's
upgrade, or its return to an older version, is noticed at once. The newest statement of each peer
is also stored. That lets such a send be accepted offline, and keeps the router from passing off an
older statement as current. A plain send needs no capability, and never comes here.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress

from msgspec import structs

from ..errors import SendError, ServiceRpcError
from ..kernel.journal import Journal
from ..kernel.kernel import Steps
from ..link import messages
from ..link.dialect import CapabilityList
from ..posts.identity import Fault, Identity
from ..posts.statement import Statement, next_version
from ..schema.endpoint import PEER_CAPABILITIES, PeerCapabilities
from .contacts import Contacts
from .problems import Problems
from .uplink import ROUTER_TOO_OLD, Uplink

_UNKNOWN = PeerCapabilities(version=-1, names=(), current=False)


class Capabilities:
    """This agent's own statement, and the newest that it has seen from each peer."""

    def __init__(
        self,
        journal: Journal,
        uplink: Uplink,
        contacts: Contacts,
        problems: Problems,
        identity: Identity,
    ) -> None:
        self._journal = journal
        self._uplink = uplink
        self._contacts = contacts
        self._problems = problems
        self._identity = identity
        self.own = uplink.dialect.capabilities
        uplink.on_welcome.append(self._publish)

    def lacking(
        self, needs: Collection[str], members: Iterable[str], until: float
    ) -> Steps[list[str]]:
        """The members who must upgrade before they can be sent something with these `needs`.

        Their cards must be pinned. Raises `SendError` if it is the router that must upgrade, and
        `ServiceRpcError` if it is out of reach and what is stored does not clear every member.
        """
        if not needs:
            return []
        peers = self._peers(members)
        if self._uplink.error and not (yield from self._without(needs, peers)):
            return []  # the router is known to be away, so waiting for it would gain nothing
        try:
            yield from self._fetch(peers, until)
        except ServiceRpcError as error:
            if error.reason == ROUTER_TOO_OLD:
                detail = f"{error.detail}, so it cannot say who understands {', '.join(needs)}"
                raise SendError("version-mismatch", detail) from None
            if (yield from self._without(needs, peers)):
                raise
        return (yield from self._without(needs, peers))

    def _peers(self, members: Iterable[str]) -> list[str]:
        return [name for name in members if name != self._identity.name]

    def _stored(self, name: str) -> Steps[PeerCapabilities]:
        return (yield from self._journal.get(PEER_CAPABILITIES, name.encode())) or _UNKNOWN

    def _without(self, needs: Collection[str], peers: list[str]) -> Steps[list[str]]:
        without = []
        for name in peers:
            stored = yield from self._stored(name)
            if not (stored.current and all(need in stored.names for need in needs)):
                without.append(name)
        return without

    def _fetch(self, peers: list[str], until: float) -> Steps[None]:
        reply = yield from self._uplink.request(
            "capabilities", messages.Names(peers), messages.Statements, until, needs="capabilities"
        )
        statements = {statement.name: statement for statement in reply.statements}
        for name in peers:
            stored = yield from self._stored(name)
            newest = yield from self._newest(stored, statements.get(name))
            if newest != stored:
                self._journal.keep(PEER_CAPABILITIES, name.encode(), newest)

    def _newest(self, stored: PeerCapabilities, shown: Statement | None) -> Steps[PeerCapabilities]:
        """What to believe of a peer, now that the router shows this statement for it, or none.

        The router shows none for an agent that has gone back to the first release. That is only
        its word, but believing it can do no worse than refuse a send.
        """
        if shown is None:
            return structs.replace(stored, current=False)
        if shown.version <= stored.version:
            return structs.replace(stored, current=True)
        card = yield from self._contacts.require(shown.name)
        try:
            shown.verify(card, self._uplink.router_id, "capabilities")
            return PeerCapabilities(shown.version, shown.read(CapabilityList).capabilities)
        except Fault as fault:
            if not self._contacts.behind and not (yield from self._contacts.obstacle(card)):
                detail = f"the capabilities of {card.name}: {fault.detail}"  # and not a new key's
                self._problems.report(fault.kind, detail)
            return structs.replace(stored, current=False)

    def _publish(self, welcome: messages.Welcome) -> None:
        """Replace the statement that the router holds for us, unless it already says the truth."""
        if "capabilities" not in welcome.capabilities:
            return
        content, previous = CapabilityList(self.own), 0
        if held := welcome.statement:
            with suppress(Fault):
                held.verify(self._identity.card, self._uplink.router_id, "capabilities")
                previous = held.version
                if held.read(CapabilityList) == content:
                    return
        version = next_version(previous, welcome.time)
        statement = Statement.sign(
            self._identity, self._uplink.router_id, "capabilities", version, content
        )
        self._uplink.call("publish", messages.Publish(statement), messages.Empty)
