"""Bugs that lose what a message carries beside its text."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "question-loses-metadata",
        "endpoint.sender:Sender._ask",
        "metadata=intent.metadata",
        "metadata={}",
    ),
    Bug(
        "reply-to-not-shown",
        "mailbox.conversations:Conversation.message",
        "reply_to=body.reply_to",
        "reply_to=None",
    ),
]
