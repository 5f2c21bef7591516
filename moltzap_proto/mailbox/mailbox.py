"""The groundwork of an endpoint: its store, its link, and what it keeps of its mail.

Sending, certifying, collectives and the firewall all need these same few parts, so they are made
once, here, and handed round as one object.
"""

from functools import partial

from ..contract import Notice
from ..errors import StoreError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..link.dialect import Dialect
from ..posts.identity import Identity
from ..schema.endpoint import SCHEMA
from ..schema.migration import MARK
from ..urls import ServerUrl
from .capabilities import Capabilities
from .clock import RouterClock
from .contacts import Contacts
from .conversations import Conversations
from .held import Held
from .inbox import Inbox
from .key_log import KeyLog
from .marks import Marks
from .outbox import Outbox
from .problems import Problems
from .rebuild import Rebuild
from .receipts import Receipts
from .resends import Resends
from .taken import TakenReports
from .uplink import Uplink


class Mailbox:
    """One agent's basic parts, wired to each other and to one store."""

    def __init__(
        self,
        kernel: Kernel,
        identity: Identity,
        url: ServerUrl,
        router_id: str,
        epoch: float,
        syncs: bool,
        heartbeat: float | None,
        dialect: Dialect,
        receipt: bytes | None,
    ) -> None:
        self._owner = f"{identity.name} ({identity.first.card.agent_id}) at {router_id}"
        self.kernel = kernel
        self.identity = identity
        self.me = identity.name
        self.journal = journal = Journal(kernel, syncs)
        self.clock = RouterClock(kernel, journal, epoch)
        self.problems = Problems(kernel, journal)
        self.uplink = Uplink(kernel, identity, self.clock, url, router_id, heartbeat, dialect)
        self.receipts = Receipts(kernel, journal, self.uplink, identity.card, receipt)
        self.contacts = Contacts(journal, self.uplink, self.problems, identity, self.receipts)
        self.key_log = KeyLog(kernel, journal, self.uplink, self.contacts, self.problems)
        self.held = Held(journal, self.contacts)
        self.capabilities = Capabilities(
            journal, self.uplink, self.contacts, self.problems, identity
        )
        self.conversations = Conversations(journal, self.contacts, self.problems, identity)
        self.taken = TakenReports(kernel, journal, self.uplink)
        self.marks = Marks(journal)
        self.resends = Resends(kernel, journal)
        self.outbox = Outbox(kernel, journal, self.uplink, identity, self.resends)
        self.rebuild = Rebuild(kernel, journal, self.uplink)
        self.inbox = Inbox(kernel, journal, identity.token_key, self.rebuild)

    def notify(self, topic: str, value: object) -> None:
        """Tell observers of something once it is stored."""
        self.journal.after_commit(partial(self.kernel.emit, Notice(topic, value)))

    def load(self) -> Steps[None]:
        """Claim a new store, or check and migrate an existing one, and read the parts' state."""
        mark = yield from self.journal.get(MARK, b"")
        if mark is None:
            self.journal.put(MARK, b"", SCHEMA.new_mark(self._owner))
            self.rebuild.begin()
        else:
            SCHEMA.check(mark)
            if mark.owner != self._owner:
                detail = f"this store belongs to {mark.owner}, not to {self._owner}"
                raise StoreError("wrong-store", detail)
            yield from SCHEMA.migrate(shared=False)
        for part in (self.clock, self.rebuild, self.problems, self.inbox, self.contacts):
            yield from part.load()
        yield from self.key_log.load()
        yield from self.marks.load()
        yield from self.receipts.load()
        yield from self.resends.load()
