"""Deciding whether a send can go ahead, when some of its members' keys are revoked or have changed.

Nothing is ever sealed for such a key. A group's message goes on to the other members. A question is
refused whole, since a member who cannot be asked would look like one who is silent.
"""

from ..addresses import agent_address
from ..errors import CollectiveError
from ..kernel.kernel import Steps
from ..mailbox.contacts import Obstacle, explain, refusal_for
from ..mailbox.mailbox import Mailbox
from ..posts.identity import Card
from ..values import CollectiveFailure, UnreachableMember
from .intent import Intent

KEY_CHANGES = "key-changes"  # the capability of an agent whose owner can trust a new key


def check_keys(box: Mailbox, intent: Intent) -> Steps[dict[str, Card]]:
    """The members' pinned cards as they are now. Raises if the send must be refused."""
    cards = yield from box.contacts.known(intent.members)
    barred: dict[str, Obstacle] = {}
    for name, card in cards.items() if box.contacts.any_changed else ():
        if obstacle := (yield from box.contacts.obstacle(card)):
            barred[name] = obstacle
    if barred and intent.question:
        members = [UnreachableMember(agent_address(name), why) for name, why in barred.items()]
        detail = explain(*next(iter(barred.items())))
        failure = CollectiveFailure("members-unreachable", members=members, detail=detail)
        raise CollectiveError(None, failure)
    if barred and len(barred) == len(cards) - 1:
        raise refusal_for(*next(iter(barred.items())))
    return cards


def key_needs(box: Mailbox, intent: Intent) -> Steps[list[str]]:
    """Whether the members must be able to trust a new key, for this send to reach them.

    An agent of the first release that has pinned a former key reads nothing in a conversation with
    the new one. We cannot see its pins, so a question assumes the worst. A direct message is
    refused only if we know of one, and a group's message never is, since the others would lose it.
    Ask only once some key has changed.
    """
    reissued = bool(box.identity.former) or (yield from box.contacts.was_replaced(box.me))
    if not intent.question:
        if not (reissued and len(intent.members) == 2):
            return []
        for id in (yield from box.conversations.at(intent.members)):
            earlier = yield from box.conversations.find(id)
            if earlier and earlier.begun and earlier.identity is not box.identity:
                return [KEY_CHANGES]
        return []
    for name in intent.members if intent.question.op == "all_gather" else ():
        reissued = reissued or (yield from box.contacts.was_replaced(name))
    return [KEY_CHANGES] if reissued else []
