"""Where requests, answers and closes from the log enter the collective layer."""

from functools import partial

from ..addresses import agent_address
from ..errors import CollectiveError
from ..forms.form import Form, travelled_form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Terms
from ..posts.identity import Fault
from ..values import CollectiveRequest, Part, TextPart
from . import rules
from .all_gather import AllGathers
from .deadlines import Deadlines
from .gather import Gathers
from .operations import Operations
from .requests import Requests

_TOO_FAR = "its deadline is over 31 days after the router's time"


class Collectives:
    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self.operations = Operations(mailbox)
        self.requests = Requests(mailbox)
        self.gathers = Gathers(mailbox, self.operations)
        self.all_gathers = AllGathers(mailbox, self.operations, self.requests)

    def start(self) -> None:
        deadlines, agendas = Deadlines(self._box, self.operations), self.operations.agendas
        spawn, finish = self._box.kernel.spawn, self.gathers.finish
        spawn(deadlines.settle(agendas["gather"], partial(finish, closed_by="deadline")))
        spawn(deadlines.give_up(agendas["gather"], partial(finish, closed_by="offline")))
        spawn(deadlines.settle(agendas["all_gather"], self.all_gathers.on_due))

    def on_request(
        self, certified: Certified, key: bytes, content: list[Part], terms: Terms
    ) -> Steps[tuple[str, CollectiveRequest | None]]:
        """The operation's id, and a peer's request as an item. Raises a `Fault` to drop it."""
        post, conversation = certified.post, certified.conversation
        if terms.nonce is None:
            id = rules.all_gather_id(post.id)
        else:
            id = rules.gather_id(certified.author, terms.nonce)
        if terms.deadline_at > certified.record.stamp + rules.MAX_LEAD:
            if post.author == self._box.me:
                yield from self._fail_own(id)
            raise Fault("collective-malformed", _TOO_FAR)
        if post.author == self._box.me:
            return id, None
        question, form = _read_request(content, terms, len(conversation.members))
        # An all_gather's id comes from its post's, so only a gather's can be repeated.
        if terms.op == "gather" and (yield from self.requests.find(id)):
            raise Fault("collective-repeated", f"{id} has been asked before")
        item = CollectiveRequest(
            id,
            terms.op,
            post.formatted_id,
            agent_address(post.author),
            conversation.address,
            question,
            form.schema,
            terms.deadline_at,
        )
        if terms.op == "all_gather":
            self.all_gathers.follow(certified, key, item, terms, form)
        self.requests.remember(id, post, terms)
        return id, item

    def on_answer(self, certified: Certified) -> Steps[None]:
        if len(certified.conversation.members) > 2:
            yield from self.all_gathers.on_answer(certified)
        elif certified.post.author != self._box.me:
            yield from self.gathers.on_answer(certified)

    def _fail_own(self, id: str) -> Steps[None]:
        if found := (yield from self.operations.find(id)):
            kind = self.gathers if found[0].terms.op == "gather" else self.all_gathers
            yield from kind.fail(found[0], f"the request was dropped: {_TOO_FAR}")


def _read_request(content: list[Part], terms: Terms, members: int) -> tuple[str, Form]:
    direct = members == 2
    nonce_size = None if terms.nonce is None else len(terms.nonce)
    if (terms.op, nonce_size) != (("gather", rules.NONCE_SIZE) if direct else ("all_gather", None)):
        raise Fault("collective-malformed", f"this is no place or no nonce for a {terms.op}")
    if terms.deadline_at < 0 or not 0 < terms.answer_limit <= rules.answer_limit(members - 1):
        raise Fault("collective-malformed", "its deadline or its answer limit is out of range")
    if len(content) != 1 or not isinstance(content[0], TextPart):
        raise Fault("collective-malformed", "its question is not one text")
    try:
        return content[0].text, travelled_form(terms.requested_schema)
    except CollectiveError:
        raise Fault("collective-malformed", "its form is invalid") from None
