"""Reading the router's log of revoked and replaced keys.

The router says at each `hello` where the log ends, and again whenever it grows. What it says there
can only stop us from sending, and put a card before the owner. It never pins one.
"""

from msgspec import structs

from ..addresses import agent_address
from ..contract import Report
from ..errors import ServiceRpcError
from ..kernel.journal import Journal
from ..kernel.kernel import Kernel, Steps
from ..link.keys import KeyLogPage, ReadKeyLog
from ..link.messages import Welcome
from ..posts.identity import Card, Fault
from ..posts.key_change import KeyChange
from ..posts.post import NO_HASH, Head
from ..schema.keys import AWAITING_TRUST, KEY_LOG_TAKEN
from ..values import Problem
from .contacts import Contacts, changed_key
from .problems import Problems
from .uplink import Uplink


class KeyLog:
    """Keeps up with the log. A task that waits on this object is woken after each page."""

    def __init__(
        self,
        kernel: Kernel,
        journal: Journal,
        uplink: Uplink,
        contacts: Contacts,
        problems: Problems,
    ) -> None:
        self._kernel = kernel
        self._journal = journal
        self._uplink = uplink
        self._contacts = contacts
        self._problems = problems
        self._taken = Head()
        self._grown = False  # since the call that is under way was made
        uplink.on_welcome.append(self._on_welcome)
        uplink.on_keys = self._read

    def load(self) -> Steps[None]:
        if self._contacts.any_changed:
            self._taken = (yield from self._journal.get(KEY_LOG_TAKEN, b"")) or Head()

    def offer(self, card: Card) -> Steps[None]:
        """Put the card that the router gives for a name before the owner, unless it is no news."""
        contacts, name = self._contacts, card.name
        state, pinned = (yield from contacts.state(card)), (yield from contacts.pinned(name))
        later = yield from contacts.later(name)
        if state.revoked or state.retired or card == pinned or card.encoded == later.offered:
            return
        contacts.set_state(card, state)
        contacts.set_later(name, structs.replace(later, offered=card.encoded))
        if pinned:
            self._journal.put(AWAITING_TRUST, name.encode(), True)
            self._problems.withdraw(Problem("key-revoked", _revoked_key(name)))
            self._kernel.emit(Report(Problem("key-changed", changed_key(name))))

    def _on_welcome(self, welcome: Welcome) -> None:
        if welcome.keys not in (NO_HASH, self._taken.hash):
            self._read()

    def _read(self) -> None:
        """The call is made at once, so that its reply comes before that of any later `sync`."""
        self._grown = self._contacts.behind
        if not self._contacts.behind:
            self._contacts.behind = True
            params = ReadKeyLog(self._taken.sequence, self._taken.hash)
            self._uplink.call("keys", params, KeyLogPage, self._on_page)

    def _on_page(self, page: KeyLogPage | ServiceRpcError) -> None:
        self._kernel.spawn(self._take(page))

    def _take(self, page: KeyLogPage | ServiceRpcError) -> Steps[None]:
        if isinstance(page, KeyLogPage):
            self._taken = Head() if page.anew else self._taken
            for change in page.changes:
                self._taken = change.after(self._taken)
                try:
                    yield from self._note(change)
                except Fault as fault:
                    self._problems.report(fault.kind, f"the router's list of keys: {fault.detail}")
            self._journal.put(KEY_LOG_TAKEN, b"", self._taken)
            self._journal.sync()  # or after a power cut we might seal for a revoked key again
            self._grown |= page.more and bool(page.changes)
        self._contacts.behind = False
        if self._grown and self._uplink.online:
            self._read()
        self._kernel.wake(self)

    def _note(self, change: KeyChange) -> Steps[None]:
        contacts, old = self._contacts, Card.checked(change.revoked)
        new = Card.checked(change.replacement) if change.replacement else None
        if new and new.name != old.name:
            raise Fault("card-invalid", "a card is replaced by one of another name")
        if contacts.is_own(old):
            return  # we learn of our own keys from our profile
        state = yield from contacts.state(old)
        contacts.set_state(old, structs.replace(state, revoked=True))
        if new and new.name != contacts.own_name:
            yield from self.offer(new)
        elif not (new or state.revoked) and old == (yield from contacts.pinned(old.name)):
            self._problems.report("key-revoked", _revoked_key(old.name))


def _revoked_key(name: str) -> str:
    return f"the key of {agent_address(name)} is revoked, so nothing is sent to it"
