"""Bugs in revoking a key, in reissuing a name, and in trusting the new key."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "revoked-key-stays-connected",
        "router.session:Session.end_if_revoked",
        "revoked.include(self._card)",
        "False",
        theme="key-changes",
    ),
    Bug(
        "revocation-not-in-transaction",
        "router.log:Advance.apply",
        "revoked and checked.is_barred(revoked)",
        "False",
        theme="key-changes",
    ),
    Bug(
        "key-change-not-read",
        "mailbox.key_log:KeyLog._note",
        "contacts.set_state(old, structs.replace(state, revoked=True))",
        "return",
        theme="key-changes",
    ),
    Bug(
        "group-wraps-for-revoked-key",
        "mailbox.contacts:Contacts.readers",
        "self.any_changed and",
        "False and",
        theme="key-changes",
    ),
    Bug(
        "offered-key-is-pinned",
        "mailbox.key_log:KeyLog.offer",
        "structs.replace(later, offered=card.encoded)",
        "structs.replace(later, pinned=card.encoded)",
        theme="key-changes",
    ),
    Bug(
        "new-key-not-held",
        "endpoint.certifier:Certifier._take",
        "[certified.author]",
        "[]",
        theme="key-changes",
    ),
    Bug(
        "result-not-held",
        "collectives.all_gather:AllGather._authors",
        "(row.requester, *replied)",
        "()",
        theme="key-changes",
    ),
    Bug(
        "held-posts-dropped",
        "endpoint.trust:TrustDesk._release",
        "self._incoming.take_up(entry)",
        "pass",
        theme="key-changes",
    ),
    Bug(
        "history-not-joined",
        "endpoint.reader:Reader._messages",
        "journal, ids,",
        "journal, ids[-1:],",
        theme="key-changes",
    ),
    Bug(
        "tokens-change-with-key",
        "posts.identity:Identity.__init__",
        "former[0] if former else seed",
        "seed",
        theme="key-changes",
    ),
    Bug(
        "outbox-keeps-old-key",
        "endpoint.trust:TrustDesk.start",
        "yield from self._interruption.everything(OWN_KEY_CHANGED)",
        "pass",
        theme="key-changes",
    ),
    Bug(
        "replaced-key-still-read",
        "endpoint.certifier:Certifier._is_refused",
        "not box.contacts.any_changed or",
        "True or",
        theme="false-keys",
    ),
    Bug(
        "older-key-offered-again",
        ("mailbox.key_log:KeyLog.offer", "mailbox.contacts:Contacts.offered"),
        "state.revoked or state.retired",
        "False",
        theme="false-keys",
    ),
    Bug(
        "fingerprint-not-compared",
        "endpoint.trust:TrustDesk.trust",
        "each.short_hash.hex() == wanted",
        "each == offered",
        theme="false-keys",
    ),
]
