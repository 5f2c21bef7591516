"""The parts that every subject of an endpoint works with, opened on one store."""

from functools import partial

from ..contract import Notice
from ..errors import StoreError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..posts.identity import Identity
from ..schema.endpoint import SCHEMA
from ..schema.migration import MARK
from ..urls import ServerUrl
from .clock import RouterClock
from .contacts import Contacts
from .conversations import Conversations
from .inbox import Inbox
from .outbox import Outbox
from .problems import Problems
from .uplink import Uplink


class Mailbox:
    def __init__(
        self,
        kernel: Kernel,
        identity: Identity,
        url: ServerUrl,
        router_id: str,
        epoch: float,
        syncs: bool,
        heartbeat: float | None,
    ) -> None:
        self._owner = f"{identity.name} ({identity.card.agent_id}) at {router_id}"
        self.kernel = kernel
        self.identity = identity
        self.me = identity.name
        self.journal = journal = Journal(kernel, syncs)
        self.clock = RouterClock(kernel, journal, epoch)
        self.problems = Problems(kernel, journal)
        self.uplink = Uplink(kernel, identity, self.clock, url, router_id, heartbeat)
        self.contacts = Contacts(journal, self.uplink, self.problems, identity.card)
        self.conversations = Conversations(journal, self.me)
        self.outbox = Outbox(kernel, journal, self.uplink, identity)
        self.inbox = Inbox(kernel, journal, identity.token_key)

    def notify(self, topic: str, value: object) -> None:
        """Tell observers of something once it is stored."""
        self.journal.after_commit(partial(self.kernel.emit, Notice(topic, value)))

    def load(self) -> Steps[None]:
        mark = yield from self.journal.get(MARK, b"")
        if mark is None:
            self.journal.put(MARK, b"", SCHEMA.new_mark(self._owner))
        else:
            SCHEMA.check(mark)
            if mark.owner != self._owner:
                detail = f"this store belongs to {mark.owner}, not to {self._owner}"
                raise StoreError("wrong-store", detail)
            yield from SCHEMA.migrate(shared=False)
        for part in (self.clock, self.problems, self.outbox, self.inbox):
            yield from part.load()
