"""The questions that peers have put to this agent, and the state that each is in."""

from collections.abc import Sequence

from msgspec import structs

from .. import codec
from ..errors import CollectiveError
from ..kernel.agenda import Agenda
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..mailbox.mailbox import Mailbox
from ..posts.body import Terms
from ..posts.hashing import format_id
from ..posts.post import Post
from ..schema.endpoint import (
    ENDINGS,
    LATEST_REQUEST,
    OPEN_REQUESTS,
    OPEN_REQUESTS_AT,
    REQUEST_IDS,
    REQUESTS,
    Receipt,
    Request,
)
from ..schema.endpoint import RequestState as State
from ..values import CollectiveFailure, CollectiveRequest, EarlyEnding, Guidance

_LISTED = 10  # requests named in an error
_SCANNED = 100  # rows at a time
_SWEPT = 4  # expired requests that are ended for each new one, so that they cannot pile up

# A request begins UNSCREENED.
TRANSITIONS = {
    State.UNSCREENED: (State.OPEN, State.ENDED, State.ENDED_UNSCREENED, State.FORGOTTEN),
    State.ENDED_UNSCREENED: (State.ENDED, State.FORGOTTEN),
    State.OPEN: (State.ANSWERED, State.ENDED, State.FORGOTTEN),
    State.ANSWERED: (State.FORGOTTEN,),
    State.ENDED: (State.FORGOTTEN,),
    State.FORGOTTEN: (),
}


class Requests:
    """The stored requests, with an index of those that the host can still answer."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._open = Agenda(mailbox.journal, OPEN_REQUESTS)

    def find(self, id: str) -> Steps[Request | None]:
        return self._journal.get(REQUESTS, id.encode())

    def remember(self, id: str, post: Post, terms: Terms) -> None:
        """Store a request that has just been certified. The host does not know of it yet."""
        request = Request(post.conversation, post.author, post.id, terms)
        self._journal.keep(REQUESTS, id.encode(), request)
        self._journal.put(REQUEST_IDS, post.id, id)

    def admit(
        self, item: CollectiveRequest, guidance: Guidance | None, *, show: bool
    ) -> Steps[None]:
        """The firewall has let a request through. Offer it to the host, unless it is over."""
        now = self._box.clock.time()
        for expired in (yield from self._open.due(now - 1, _SWEPT)):
            yield from self.end(expired.id)
        request = yield from self.find(item.id)
        if request is None or request.state is State.FORGOTTEN:
            return  # a rebuild found our answer, and it was forgotten, while the firewall had it
        self._journal.put(LATEST_REQUEST, request.conversation, item.id)
        if request.state is State.ANSWERED:
            return  # a rebuild has found our answer while the firewall had the request
        if show and request.state is State.UNSCREENED and now <= item.deadline_at:
            self._enter(item.id, request, State.OPEN)
            self._open.add(item.deadline_at, item.id.encode(), item)
            self._journal.put(OPEN_REQUESTS_AT, _place(request, item.id), item.id)
            self._box.inbox.add(item.post_id, item, guidance)
        else:
            self._enter(item.id, request, State.ENDED)

    def end(self, id: str, cause: EarlyEnding | None = None) -> Steps[None]:
        """Take no answer to this request any more. One that was answered stays answered.

        With a `cause`, the requester has ended it early, and the host is spared reading it too.
        """
        request = yield from self.find(id)
        if request and request.state is State.OPEN:
            self._enter(id, structs.replace(request, cause=cause), State.ENDED)
        elif request and request.state is State.UNSCREENED:
            self._enter(id, structs.replace(request, cause=cause), State.ENDED_UNSCREENED)
        if cause and request and request.state is not State.ANSWERED:
            yield from self._box.inbox.retract(format_id("pst", request.post))

    def forget(self, id: str, request: Request) -> None:
        """Keep nothing of a request but its id: neither its form, nor the hash of our answer."""
        terms = structs.replace(request.terms, requested_schema={})
        bare = structs.replace(request, terms=terms, answer=None, receipt=None)
        self._enter(id, bare, State.FORGOTTEN)

    def record_answer(
        self, id: str, request: Request, fingerprint: bytes, receipt: Receipt
    ) -> None:
        """Note that our answer is in the outbox."""
        answered = structs.replace(request, answer=fingerprint, receipt=receipt)
        self._enter(id, answered, State.ANSWERED)
        self._journal.put(LATEST_REQUEST, request.conversation, id)

    def restore_answer(
        self, id: str, request: Request, fingerprint: bytes, receipt: Receipt
    ) -> Steps[None]:
        """Note an answer of ours that a rebuild has found in the log.

        It shows that the request was open then, whatever this store has made of the request since.
        """
        self.record_answer(id, structs.replace(request, state=State.OPEN), fingerprint, receipt)
        yield from self._box.inbox.retract(format_id("pst", request.post))

    def choose(self, conversations: Sequence[bytes], id: str | None) -> Steps[tuple[str, Request]]:
        """The request that the host means to answer. It needs no `id` if only one is open."""
        if id is None:
            id = yield from self._only_open(conversations)
        request = (yield from self.find(id)) if id else None
        if not (id and request and request.admitted and request.conversation in conversations):
            raise CollectiveError(id, CollectiveFailure("request-none"))
        return id, request

    def unclosed(self, conversation: bytes) -> Steps[list[tuple[str, Request]]]:
        """The requests here whose answers chat must not give away.

        They are those that the host can still answer, and the last one that it has answered or
        seen, if that is an all_gather which the other members may still be answering.
        """
        now, ids, more = self._box.clock.time(), [], True
        start = conversation + number(now)
        while more:
            rows, more = yield from self._journal.scan(
                OPEN_REQUESTS_AT, start, conversation + END, limit=_SCANNED
            )
            ids += [id for _, id in rows]
            more = bool(rows) and (more or len(rows) == _SCANNED)
            start = rows[-1][0] + b"\0" if rows else start
        found = []
        for id in ids:
            found.append((id, (yield from self._journal.require(REQUESTS, id.encode()))))
        latest = yield from self._journal.get(LATEST_REQUEST, conversation)
        last = (yield from self.find(latest)) if latest else None
        if latest and last and last.state is State.ANSWERED and last.terms.op == "all_gather":
            ending = yield from self._journal.get(ENDINGS, latest.encode())
            if ending is None and now <= last.terms.deadline_at:
                found.append((latest, last))
        return found

    def _enter(self, id: str, request: Request, state: State) -> None:
        assert state in TRANSITIONS[request.state], (request.state, state)
        self._journal.keep(REQUESTS, id.encode(), structs.replace(request, state=state))
        if request.state is State.OPEN:
            self._journal.delete(OPEN_REQUESTS_AT, _place(request, id))
            self._open.remove(request.terms.deadline_at, id.encode())

    def _only_open(self, conversations: Sequence[bytes]) -> Steps[str | None]:
        """The one open request here. With none, the latest, which explains the refusal."""
        now = number(self._box.clock.time())
        rows: list[tuple[bytes, str]] = []
        for conversation in conversations:
            found, _ = yield from self._journal.scan(
                OPEN_REQUESTS_AT, conversation + now, conversation + END, limit=_LISTED + 1
            )
            rows += found
        if len(rows) == 1:
            return rows[0][1]
        if not rows:
            latest = None
            for conversation in conversations:
                latest = (yield from self._journal.get(LATEST_REQUEST, conversation)) or latest
            return latest
        choices = []
        for key, id in rows[:_LISTED]:
            item = yield from self._journal.require(OPEN_REQUESTS, key[32:])
            choices.append(f"{id} asks {codec.excerpt(item.question)}")
        detail = "; ".join(choices) + ("; and more" if len(rows) > _LISTED else "")
        raise CollectiveError(None, CollectiveFailure("request-ambiguous", detail=detail))


def _place(request: Request, id: str) -> bytes:
    """A request's key in `OPEN_REQUESTS_AT`."""
    return request.conversation + number(request.terms.deadline_at) + id.encode()
