"""Registers agents in no virtual time, so that a run begins with its agents in place."""

import itertools
from collections.abc import Callable

import moltzap_proto as proto
from moltzap_drivers.stores.base import Store
from moltzap_proto.link.dialect import FIRST_RELEASE

URL = "ws://router.invalid/ws"


class Registrar:
    """Runs the real registration against a router of its own, on the world's router's store."""

    def __init__(self, store: Store, epoch: float, entropy: Callable[[int], bytes]) -> None:
        self._store = store
        self._router = proto.RouterMachine(epoch=epoch, entropy=entropy, heartbeat=None)
        self._client = proto.RegistrationMachine(entropy=entropy)
        self.receipts: dict[bytes, bytes | None] = {}  # by the agent's secret
        self._ids = itertools.count(1)
        self._router.handle(proto.Tick(), 0)
        self._settle()

    def register(self, name: str, secret: bytes, first_release: bool) -> str:
        """Gives the router's id."""
        self._client._dialect = FIRST_RELEASE if first_release else type(self._client)._dialect
        self._client.handle(proto.Call(next(self._ids), proto.calls.Register(name, secret, URL)), 0)
        (reply,) = self._settle()
        if reply.error:
            raise reply.error
        self.receipts[secret] = self._client.receipt
        return str(reply.value)

    def _settle(self) -> list[proto.Reply]:
        """Perform both machines' actions until they have none. Connection n is the other's -n."""
        replies = []
        pairs = (self._client, self._router), (self._router, self._client)
        while work := [(one, other, act) for one, other in pairs for act in one.take_actions()]:
            for machine, peer, action in work:
                match action:
                    case proto.Connect():
                        peer.handle(proto.Accepted(-action.connection), 0)
                        machine.handle(proto.Connected(action.connection), 0)
                    case proto.Write():
                        machine.handle(proto.Drained(action.connection, len(action.data)), 0)
                        peer.handle(proto.Received(-action.connection, action.data), 0)
                    case proto.Close():
                        peer.handle(proto.Disconnected(-action.connection, "closed"), 0)
                    case proto.Load() | proto.Commit() | proto.Scan() | proto.Transact():
                        machine.handle(self._store.execute(action), 0)
                    case proto.Reply():
                        replies.append(action)
        return replies
