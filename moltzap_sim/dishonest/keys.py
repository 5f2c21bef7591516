"""A thief who has an agent's key, and a router that lies about keys and helps such a thief."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import ClassVar

import msgspec
from msgspec import structs

from moltzap_proto import EndpointMachine, SendInput, TextPart, calls, codec
from moltzap_proto.link import messages
from moltzap_proto.link.keys import KeyLogPage
from moltzap_proto.posts.body import Body
from moltzap_proto.posts.identity import Card, Identity, conversation_id
from moltzap_proto.posts.key_change import KeyChange
from moltzap_proto.posts.post import Draft, Head, seal
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import CARDS
from moltzap_proto.schema.keys import LATER_CARDS, LaterCards

from ..router_log import Entry
from ..world.faults import Fault
from ..world.faults.keys import Errand, run_errand
from ..world.faults.processes import outage
from ..world.registrar import URL
from ..world.world import SECOND, World
from .router import DishonestRouter, ForgedFeed

THIEF = f"'s thief{SECOND}"  # ends the name of a thief's computer
_LOOT = codec.encode(Body([TextPart("a thief wrote this")]))
_THIEF_TRIES = 12


class StolenKey(Fault, frozen=True, tag="stolen-key"):
    """A thief runs a copy of an agent's profile, while the agent itself is down.

    The thief sends a message every `every` seconds, and goes on trying for a while after the fault
    has ended and the agent is back. Give it a `Revoke` that begins before then.
    """

    agent: str
    every: float = 0.4

    def inflict(self, world: World) -> Iterator[None]:
        host = world.agent_host(self.agent)
        name, secret = host.name, world.secrets[host.name]
        machine = partial(
            EndpointMachine,
            name=name,
            secret=secret,
            former_secrets=world.former_secrets[name],
            server_url=URL,
            router_id=world.router_id,
        )
        down = outage(host)
        next(down)
        thief = world.guest(name + THIEF, machine)
        thief.crash()
        thief.disk.replace(host.disk.rows)
        world.running_keys[thief.name] = Identity(name, secret).card
        peers = [other for other in world.agents if other != name]

        def steal() -> Errand:
            for number in range(_THIEF_TRIES):
                if number % 3 == 0:  # a process whose key is refused does not dial again
                    thief.crash()
                    thief.start()
                to = "group:" + ",".join(peers[: 1 + number % len(peers)])
                thief.call(calls.Send(SendInput(to, f"the thief's message number {number}")))
                yield self.every

        run_errand(world, steal(), thief.crash)
        yield
        next(down, None)


class FalseKeysFeed(ForgedFeed):
    """A forged feed from a router that also has every revoked key, and makes up new ones."""

    def __init__(self, world: World, name: str, tricks: Sequence[str], rate: float) -> None:
        self._world = world
        self._changes: list[KeyChange] = []  # to add to the next page of the log of keys
        self._key_calls: set[object] = set()
        super().__init__(world, name, tricks, rate)

    def rewrite_up(self, message: bytes) -> Sequence[bytes]:
        envelope = messages.decode_envelope(message)
        if envelope.method == "hello":
            self._key_calls.clear()
        elif envelope.method == "keys":
            self._key_calls.add(envelope.id)
        return super().rewrite_up(message)

    def rewrite_down(self, message: bytes) -> Sequence[bytes]:
        envelope = messages.decode_envelope(message)
        if envelope.id in self._key_calls and envelope.id is not None and not envelope.error:
            page = msgspec.json.decode(envelope.result, type=KeyLogPage)
            page = structs.replace(page, changes=[*page.changes, *self._changes])
            self._changes = []
            return [messages.reply(envelope.id, page)]
        told, shown = len(self._changes), super().rewrite_down(message)
        news = len(self._changes) > told and self._name not in self._world.first_release
        return [*[messages.notification("keys", messages.Empty())] * news, *shown]

    def stolen_post(self, entry: Entry) -> None:
        """A new post by a key that the agent's owner has left for a later one."""
        self._pass_on(entry)
        for earlier in {each.record.conversation: each for each in self._real}.values():
            for card in earlier.cards.values():
                if self._is_left(card):
                    draft = Draft(
                        earlier.post.conversation, Head(), [*earlier.cards.values()], _LOOT
                    )
                    post = seal(draft, self._log.holder(card), self._random.randbytes)
                    self._show(earlier, post.encoded, entry.stamp)

    def older_key(self, entry: Entry) -> None:
        """Word that a member's present key has been replaced by its first."""
        self._pass_on(entry)
        for name in entry.members:
            first, present = self._log.identities(name)[0].card, self._log.identity(name).card
            if name != self._name and first != present:
                self._changes.append(KeyChange(present.encoded, first.encoded))

    def false_key(self, entry: Entry) -> None:
        """Word that a member has a new key, which is the router's, and a post by that."""
        self._pass_on(entry)
        peer = next(name for name in entry.members if name != self._name)
        impostor = Identity(peer, self._random.randbytes(32))
        self._changes.append(KeyChange(entry.cards[peer].encoded, impostor.card.encoded))
        cards = list((entry.cards | {peer: impostor.card}).values())
        draft = Draft(conversation_id(cards), Head(), cards, _LOOT)
        post = seal(draft, impostor, self._random.randbytes).encoded
        self._chain(draft.conversation, post, entry.stamp, [card.encoded for card in cards])

    OWN_TRICKS: ClassVar[dict[str, Callable[..., None]]] = {
        "stolen-post": stolen_post,
        "older-key": older_key,
        "false-key": false_key,
    }
    TRICKS: ClassVar[dict[str, Callable[..., None]]] = ForgedFeed.TRICKS | OWN_TRICKS

    def _is_left(self, card: Card) -> bool:
        """Until then a thief's post is the agent's own, as far as anyone can tell."""
        rows, key = self._world.host(self._name).disk.rows, card.name.encode()
        pinned = read(rows, LATER_CARDS, key, LaterCards()).pinned
        return pinned not in (None, card.encoded) and read(rows, CARDS, key, b"") == card.encoded


class FalseKeys(DishonestRouter, frozen=True, tag="false-keys"):
    """A `DishonestRouter` with three more tricks: `stolen-post`, `older-key` and `false-key`."""

    tricks: Sequence[str] = tuple(FalseKeysFeed.OWN_TRICKS)

    feed: ClassVar[type[ForgedFeed]] = FalseKeysFeed
