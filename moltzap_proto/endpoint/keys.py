"""Idempotency keys, which make it safe for a host to repeat a send.

A host that crashes cannot know whether its last send was accepted. If it sends again under the same
key, it gets the first send's result and nothing goes out twice.
"""

from ..errors import SendError
from ..kernel.agenda import Agenda
from ..kernel.kernel import Steps
from ..limits import DAY, MAX_IDEMPOTENCY_KEY
from ..mailbox.mailbox import Mailbox
from ..posts.hashing import digest
from ..posts.identity import Identity
from ..posts.memo import read_memo
from ..schema.endpoint import KEY_EXPIRY, KEY_USES, REBUILT_KEYS, KeyUse, Receipt
from .intent import Intent

KEPT = 7 * DAY * 1000
# The expiry of a key that was first used offline. Our guess of the time may then be days behind,
# so its days begin only when the router next tells us the time.
_UNDATED = 0
_CLOCKS_AGREE = 5000  # milliseconds: a smaller difference is drift, and no leap
_BATCH = 64
# The two parts of a post's memo: a hash of the key, and the start of the send's fingerprint.
_TAG_SIZE, _FINGERPRINT_SIZE = 10, 4


def encode_key(key: object) -> bytes:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_IDEMPOTENCY_KEY):
        detail = f"an idempotency key is text of 1 to {MAX_IDEMPOTENCY_KEY} characters"
        raise SendError("content-invalid", detail)
    return key.encode(errors="surrogatepass")


class IdempotencyKeys:
    """The keys of the last 7 days, each with the send that it was first used for."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._expiry = Agenda(mailbox.journal, KEY_EXPIRY)
        mailbox.uplink.on_welcome.append(self._on_welcome)

    def mint(self) -> str:
        """A key for a send that has none, in case its outcome is ever in doubt."""
        return f"{self._box.clock.time():012x}-{self._box.kernel.entropy(12).hex()}"

    def memo(self, key: bytes, fingerprint: bytes) -> bytes:
        """What a send's posts carry of its key, so that `restore` can recognise a repeat."""
        return digest(key)[:_TAG_SIZE] + fingerprint[:_FINGERPRINT_SIZE]

    def restore(self, nonce: bytes, author: Identity, receipt: Receipt) -> None:
        """Remember the key of a send whose post a rebuild has found.

        A post that carries no key gives a random tag, which no key will ever match.
        """
        memo = read_memo(nonce, author)
        self._box.journal.put(REBUILT_KEYS, memo[:_TAG_SIZE], (memo[_TAG_SIZE:], receipt))

    def find(self, key: bytes, fingerprint: bytes) -> Steps[Receipt | None]:
        """The receipt of the send that has used this key. Raises if that was a different send."""
        use = yield from self._box.journal.get(KEY_USES, key)
        if not use and self._box.rebuild.finished_at:
            tag = self.memo(key, fingerprint)[:_TAG_SIZE]
            found = yield from self._box.journal.get(REBUILT_KEYS, tag)
            if found and self._now() < self._box.rebuild.finished_at + KEPT:
                use = KeyUse(*found, _UNDATED)
        if use and _UNDATED < use.expires <= self._now() and self._expire(key, use):
            return None
        if use and not fingerprint.startswith(use.fingerprint):
            detail = "this idempotency key was used for a different send; use a new key"
            raise SendError("idempotency-conflict", detail)
        return use.receipt if use else None

    def remember(self, key: bytes, fingerprint: bytes, receipt: Receipt) -> Steps[None]:
        for expires, old_key in (yield from self._expiry.due(self._now(), 4)):
            if expires != _UNDATED:
                use = yield from self._box.journal.get(KEY_USES, old_key)
                if use and use.expires == expires:
                    self._expire(old_key, use)
                else:
                    self._expiry.remove(expires, old_key)
        self._keep(key, fingerprint, receipt)
        rebuild = self._box.rebuild
        if rebuild.finished_at and self._now() >= rebuild.finished_at + KEPT:
            rows, _ = yield from self._box.journal.scan(REBUILT_KEYS, limit=_BATCH)
            for tag, _ in rows:
                self._box.journal.delete(REBUILT_KEYS, tag)
            if not rows:
                rebuild.forget()

    def _keep(self, key: bytes, fingerprint: bytes, receipt: Receipt) -> None:
        expires = self._box.clock.time() + KEPT if self._box.uplink.online else _UNDATED
        self._store(key, KeyUse(fingerprint, receipt, expires, self._box.clock.wall_time() + KEPT))

    def _store(self, key: bytes, use: KeyUse) -> None:
        self._box.journal.put(KEY_USES, key, use)
        self._expiry.add(use.expires, key, (use.expires, key))

    def _on_welcome(self, welcome: object) -> None:
        self._box.kernel.spawn(self._date_keys())

    def _date_keys(self) -> Steps[None]:
        box = self._box
        while box.uplink.online and (undated := (yield from self._expiry.due(_UNDATED, _BATCH))):
            for _, key in undated:
                self._expiry.remove(_UNDATED, key)
                use = yield from box.journal.get(KEY_USES, key)
                if use and use.expires == _UNDATED:
                    self._keep(key, use.fingerprint, use.receipt)
            yield from box.kernel.sleep(0)

    def _now(self) -> int:
        """No key expires on the word of our wall clock alone."""
        return -1 if self._box.clock.measured_at is None else self._box.clock.time()

    def _expire(self, key: bytes, use: KeyUse) -> bool:
        """Forget a key whose time has come on the router's clock. Returns whether it is gone.

        That clock may have leapt, so the key stays for as long as our own clock still gives it.
        Ours may have been set back, so that is never more than another 7 days.
        """
        self._expiry.remove(use.expires, key)
        wall_time = self._box.clock.wall_time()
        left = min(use.own_expiry - wall_time, KEPT)
        if left > _CLOCKS_AGREE:
            later = KeyUse(use.fingerprint, use.receipt, self._now() + left, wall_time + left)
            self._store(key, later)
            return False
        self._box.journal.delete(KEY_USES, key)
        return True


class SendKey:
    """One send's use of its key."""

    def __init__(self, keys: IdempotencyKeys, key: str | None, intent: Intent) -> None:
        self.key = keys.mint() if key is None else key
        self._keys = keys
        self._intent = intent
        self._given = key is not None
        self._stored = encode_key(self.key)
        self._fingerprint = intent.fingerprint()
        self.memo = keys.memo(self._stored, self._fingerprint)

    def find(self) -> Steps[Receipt | None]:
        return (
            (yield from self._keys.find(self._stored, self._fingerprint)) if self._given else None
        )

    def remember(self, receipt: Receipt) -> Steps[None]:
        """An answer that names its request is safe to repeat as it is, so it needs no key."""
        if self._given or not (self._intent.response and self._intent.response.id):
            yield from self._keys.remember(self._stored, self._fingerprint, receipt)
