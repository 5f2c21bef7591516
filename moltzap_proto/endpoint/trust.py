"""The owner's side of a change of keys: looking at a peer's new key, and trusting it.

The router can revoke a key and offer another, but so could a router that lies, and a thief can sign
whatever the old key's owner can. So a new key is pinned only when this agent's owner gives its
fingerprint, which that person should have had from the peer's owner by some other way.
"""

from contextlib import suppress

from msgspec import structs

from .. import calls
from ..addresses import agent_address, is_name, normalise_name
from ..codec import excerpt
from ..errors import ReadError, ServiceRpcError
from ..firewall.incoming import IncomingFilter
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..link import messages
from ..mailbox.contacts import Trust
from ..mailbox.mailbox import Mailbox
from ..posts.identity import Card, Fault
from ..schema.endpoint import PEER_CAPABILITIES
from ..schema.keys import AWAITING_TRUST, LaterCards
from ..values import AgentKeys
from .interruption import Interruption
from .sender import PATIENCE

OWN_KEY_CHANGED = "this agent's key has been replaced; ask again if the answers still matter"


class TrustDesk:
    """Serves the owner's calls about keys, and finishes what a change of keys has left to do."""

    def __init__(
        self, mailbox: Mailbox, incoming: IncomingFilter, interruption: Interruption
    ) -> None:
        self._box = mailbox
        self._contacts = mailbox.contacts
        self._incoming = incoming
        self._interruption = interruption

    def start(self) -> Steps[None]:
        """Call it before the link is up, so that nothing by a former key of ours goes out."""
        box, contacts = self._box, self._contacts
        if contacts.any_changed:
            box.kernel.spawn(self._resume())
        if not box.identity.former:
            return
        last = box.identity.former[-1].card
        if not (state := (yield from contacts.state(last))).revoked:
            contacts.set_state(last, structs.replace(state, revoked=True))
            yield from self._interruption.everything(OWN_KEY_CHANGED)
        if not state.retired:
            box.kernel.spawn(self._retire_own_keys())

    @serves(calls.ReadKeys)
    def read_keys(self, request: calls.ReadKeys, call: HostCall) -> Steps[AgentKeys]:
        box, name = self._box, _read_name(request.name)
        if name != box.me and (yield from box.uplink.catch_up(box.kernel.now + PATIENCE)):
            with suppress(ServiceRpcError):  # what is stored is still worth showing
                yield from self._ask_router(name)
        return (yield from self._describe(name))

    @serves(calls.Trust)
    def trust(self, request: calls.Trust, call: HostCall) -> Steps[AgentKeys]:
        box, contacts, name = self._box, self._contacts, _read_name(request.name)
        if name == box.me:
            raise ReadError("invalid-address", "that is this agent's own name; its peers trust it")
        yield from self._ask_router(name)
        # All that the old key posted while it was good is in by this reply, and is not refused.
        yield from box.uplink.sync(box.kernel.now + PATIENCE)
        pinned, offered = (yield from self._pinned(name)), (yield from contacts.offered(name))
        cards = [pinned, *filter(None, [offered]), *(yield from box.held.cards(name))]
        wanted = "".join(filter(str.isalnum, request.fingerprint)).lower()
        card = next((each for each in cards if each.short_hash.hex() == wanted), None)
        state = (yield from contacts.state(card)) if card else None
        if card == offered and card:
            yield from self._pin(card, instead_of=pinned)
        elif card == pinned and state and not state.revoked:  # which turns down any offer
            later = yield from contacts.later(name)
            if later.offered:
                contacts.set_later(name, structs.replace(later, offered=None))
        elif card and card != pinned and state and state.revoked:
            contacts.set_state(card, structs.replace(state, retired=True))
        else:
            raise _refusal(name, request.fingerprint, card, card == pinned)
        box.journal.sync()
        box.kernel.spawn(self._release(name))  # a task of its own, in case the call is cancelled
        yield from self._release(name)
        return (yield from self._describe(name))

    def _ask_router(self, name: str) -> Steps[None]:
        """A name can also have been registered afresh, after a restore, which no log shows."""
        box = self._box
        until = box.kernel.now + PATIENCE
        found = yield from box.uplink.request(
            "lookup", messages.Names([name]), messages.Cards, until
        )
        yield from box.kernel.until(lambda: not box.contacts.behind, box.key_log)
        for encoded in found.cards[:1]:
            try:
                if (card := Card.checked(encoded)).name == name:
                    yield from self._contacts.meet(encoded)
                    yield from box.key_log.offer(card)
            except Fault as fault:
                box.problems.report(fault.kind, fault.detail)

    def _pinned(self, name: str) -> Steps[Card]:
        if card := (yield from self._contacts.pinned(name)):
            return card
        raise _unknown(name)

    def _pin(self, card: Card, *, instead_of: Card) -> Steps[None]:
        contacts = self._contacts
        state = yield from contacts.state(instead_of)
        contacts.set_state(instead_of, structs.replace(state, retired=True))
        contacts.set_later(card.name, LaterCards(pinned=card.encoded))
        self._box.journal.delete(PEER_CAPABILITIES, card.name.encode())  # the old key's word

    def _release(self, name: str) -> Steps[None]:
        """Pass on what is held for the name's trusted cards. Any number may run at once."""
        box, contacts = self._box, self._contacts
        for card in (yield from box.held.cards(name)):
            if (yield from contacts.trust_in(card)) is not Trust.UNCONFIRMED:
                while (yield from contacts.state(card)).held:
                    for entry in (yield from box.held.take(card)):
                        self._incoming.take_up(entry)
                    yield from box.kernel.sleep(0)
        if not ((yield from contacts.offered(name)) or (yield from box.held.cards(name))):
            box.journal.delete(AWAITING_TRUST, name.encode())

    def _resume(self) -> Steps[None]:
        """A crash may have come in the middle of a release."""
        start = b""
        while rows := (yield from self._box.journal.scan(AWAITING_TRUST, start, limit=1))[0]:
            start = rows[0][0] + b"\0"
            yield from self._release(rows[0][0].decode())
            yield from self._box.kernel.sleep(0)

    def _retire_own_keys(self) -> Steps[None]:
        """Once we have all that they posted, a new post by a former key can only be a thief's."""
        yield from self._box.uplink.sync_some_day()
        for former in self._box.identity.former:
            state = yield from self._contacts.state(former.card)
            self._contacts.set_state(former.card, structs.replace(state, retired=True))

    def _describe(self, name: str) -> Steps[AgentKeys]:
        box, contacts = self._box, self._contacts
        pinned, offered = (yield from self._pinned(name)), (yield from contacts.offered(name))
        held = {}
        for card in (yield from box.held.cards(name)):
            held[card.fingerprint] = (yield from contacts.state(card)).held
        former = [each.card.fingerprint for each in box.identity.former if name == box.me]
        error = box.uplink.error if name == box.me else None
        revoked = (yield from contacts.state(pinned)).revoked
        revoked |= bool(error and error.reason == "key-revoked")
        new = offered.fingerprint if offered else None
        return AgentKeys(agent_address(name), pinned.fingerprint, revoked, new, held, former)


def _read_name(text: str) -> str:
    name = normalise_name(text).removeprefix("agent:")
    if not is_name(name):
        raise _unknown(name)
    return name


def _unknown(name: str) -> ReadError:
    return ReadError("unknown-agent", f"this agent knows nobody called {excerpt(name)}")


def _refusal(name: str, fingerprint: str, card: Card | None, pinned: bool) -> ReadError:
    if card is None:
        detail = (
            f"{excerpt(fingerprint)} is not the fingerprint of a new key of {name}, so nothing is "
            "trusted. If its owner confirms it, the router shows another key: tell its operator"
        )
        return ReadError("fingerprint-mismatch", detail)
    if pinned:
        return ReadError("key-revoked", f"that key of {name} is revoked, and stays so for good")
    detail = f"the router has shown that key in a conversation, but does not list it as {name}'s"
    return ReadError("key-unlisted", f"{detail}; tell its operator")
