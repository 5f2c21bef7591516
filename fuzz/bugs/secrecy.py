"""Bugs that show a post to someone who may not read it, or accept a forged one."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "wrap-not-bound-to-cards",
        "posts.identity:Identity.wrapping_key",
        ", *each",
        "",
    ),
    Bug(
        "key-in-place-of-its-hash",
        ("posts.post:Post.open", "posts.post:seal"),
        "digest(_KEY, key)",
        "key",
    ),
    Bug(
        "answer-wrapped-for-all",
        "collectives.answering:Answering.post",
        "sorted((box.identity.card, requester), key=lambda card: card.name)",
        "[*(yield from box.contacts.known(conversation.members)).values()]",
    ),
    Bug("answer-not-padded", "collectives.answering:Answering.post", "rules.pad(", "("),
    Bug(
        "signature-not-checked",
        "endpoint.record_checks:check_post",
        "post.verify(author)",
        "pass",
        theme="forged-feeds",
    ),
    Bug("seen-not-checked", "endpoint.record_checks:check_post", "agrees is False", "False"),
    Bug(
        "changed-card-accepted",
        "mailbox.contacts:Contacts.meet",
        "first is None",
        "True",
        theme="forged-feeds",
    ),
]
