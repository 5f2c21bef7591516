"""Checks that only a post's readers can read it: not the router, an impostor or a rival."""

from collections.abc import Iterable

import msgspec

from moltzap_proto import Call
from moltzap_proto.link import messages
from moltzap_proto.posts.identity import NAME_SIZE, Card, Fault, pack_name
from moltzap_proto.posts.post import Role

from ..dishonest import DishonestRouter
from ..router_log import Entry
from ..world.happenings import FaultBegan, Happening, Stored
from .checker import Checker, Facts

_TELLING = 12  # bytes: anything shorter may turn up in ciphertext or a header by chance
_IMPOSTOR = "an-impostor"


class Privacy(Checker):
    """Looks for plaintext and keys where they must not be, and tries to open what it must not."""

    distrusts_router = True
    hears = (Call, Stored, FaultBegan)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._checked = 0  # how many entries have been looked for on the router's disk
        self._key_hashes: set[bytes] = set()
        self._pairs: set[tuple[str, str]] = set()
        self._texts: dict[str, dict[bytes, None]] = {}  # what each host has sent lately

    def on_entry(self, entry: Entry) -> None:
        # A router that has lost a post may be sent it again.
        if entry.author in self.facts.liars or self.log.by_id[entry.post.id] is not entry:
            return
        if entry.post.key_hash in self._key_hashes:
            self.fail("fresh-keys", f"{entry} uses a content key again")
        self._key_hashes.add(entry.post.key_hash)
        self._try_as_impostor(entry)
        question = self.oracle.questions.get(entry.request) if entry.request else None
        if question and question.terms.op == "all_gather" and entry.post.role is Role.ANSWER:
            self._check_blind(entry, question.entry.author)
        elif question and entry.post.role is Role.CLOSE and not self.facts.router_lies:
            counted = [answer.key for answer in self.oracle.to_reveal(question)]
            keys = self.oracle.revealed(entry)
            if isinstance(keys, dict) and any(key not in counted for key in keys.values()):
                self.fail("blind-answers", f"{entry} reveals a key of no answer that counts")

    def on_happening(self, name: str, happening: Happening) -> None:
        world = self.facts.world
        if type(happening) is Stored and name not in world.secrets:
            self._search(b"".join(filter(None, happening.changes.values())))
        elif type(happening) is Call and name in self._texts:
            text = getattr(getattr(happening.request, "input", None), "text", None)
            if isinstance(text, str) and len(text) >= _TELLING:
                self._texts[name][text.encode(errors="replace")[:64]] = None
        elif type(happening) is FaultBegan and isinstance(happening.fault, DishonestRouter):
            self._tap(world.host(happening.fault.agent).name)

    def _search(self, stored: bytes) -> None:
        """Look in a commit for what the posts in it are meant to hide."""
        new, self._checked = self.log.entries[self._checked :], len(self.log.entries)
        for entry in new:
            if entry.author in self.facts.liars:
                continue
            body = (entry.body or b"").rstrip(b" ")
            if (len(body) >= _TELLING and body[:64] in stored) or (
                entry.key and entry.key in stored
            ):
                self.fail(
                    "router-is-blind", f"the router holds the plaintext or the key of {entry}"
                )

    def _tap(self, name: str) -> None:
        """A dishonest router also keeps what it never stores."""

        def listen(message: bytes) -> Iterable[bytes]:
            envelope, heard = messages.decode_envelope(message), message
            if envelope.method == "append":
                heard += b"".join(msgspec.json.decode(envelope.params, type=messages.Append).posts)
            if any(text in heard for text in self._texts[name]):
                self.fail("router-is-blind", f"{name} sent the router a text in the clear")
            return [message]

        if name not in self._texts:
            self._texts[name] = {}
            self.facts.world.link(name).up.rewriters.append(listen)

    def _check_blind(self, answer: Entry, requester: str) -> None:
        for peer in answer.post.wraps:
            if peer not in (answer.author, requester) and answer.key_for(peer):
                self.fail("blind-answers", f"{peer} can open {answer} before the close")
        size = len(answer.body or b"")
        if size < 1024 or size & (size - 1):
            self.fail("blind-answers", f"the length of {answer}, {size} bytes, gives it away")

    def _try_as_impostor(self, entry: Entry) -> None:
        """Claim the author's exchange key, and hand a reader the author's wrap as our own."""
        reader = next((name for name in entry.post.wraps if name != entry.author), None)
        if reader is None or (entry.author, reader) in self._pairs:
            return
        self._pairs.add((entry.author, reader))
        keys = entry.cards[entry.author].encoded[NAME_SIZE:]
        try:
            entry.post.unwrap(
                self.log.holder(entry.cards[reader]), Card.stored(pack_name(_IMPOSTOR) + keys)
            )
        except Fault:
            return
        self.fail("wraps-are-bound", f"{reader} takes the wrap of {entry} from another's card")
