"""What a gather and an all_gather have in common, and what each must decide for itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Protocol

from msgspec import Struct

from .. import codec
from ..addresses import agent_address
from ..forms.form import Form
from ..kernel.kernel import Steps
from ..mailbox.certified import Certified
from ..mailbox.mailbox import Mailbox
from ..posts.body import Body, Terms
from ..posts.identity import Card
from ..posts.post import Post
from ..schema.endpoint import Operation, QueuedEnding, Receipt, Standing
from ..values import (
    ClosedBy,
    CollectiveRequest,
    CollectiveResult,
    MemberOutcome,
    NoAnswer,
    OperationFailed,
    Outcome,
    TextPart,
)
from .operations import Ending, Operations
from .requests import Requests


class Screen(Protocol):
    """The firewall, as operations see it. Results hold peers' text, so they must pass it."""

    def on_end(self, item: Ending) -> None:
        """Check the item that ends an operation, and have it announced now or later."""


class Surroundings(Struct, frozen=True):
    """The parts of an endpoint that every operation works with."""

    mailbox: Mailbox
    operations: Operations
    requests: Requests
    screen: Screen


class Asking(Struct, frozen=True):
    """A question of ours that is ready to go to the address `to`. `cards` include our own."""

    me: str
    to: str
    cards: Mapping[str, Card]
    question: str
    form: Form
    deadline_at: int
    enough: int | None
    memo: bytes | None = None  # of its idempotency key
    metadata: dict[str, str] = {}

    @property
    def asked(self) -> list[str]:
        return [name for name in self.cards if name != self.me]

    def body(self, terms: Terms) -> bytes:
        """What each of its requests says."""
        return codec.encode(Body([TextPart(self.question)], terms, metadata=self.metadata))

    def operation(self, id: str, terms: Terms, posts: list[bytes]) -> Operation:
        """Its row, but for where it was asked, which each kind records in its own way."""
        return Operation(
            id, self.to, self.me, self.asked, self.question, terms, posts, enough=self.enough
        )


class BaseOperation(ABC):
    """One operation that has not ended. The subclass is its kind.

    An instance has no state of its own: it is made from the stored `row` for one step, and all
    that changes is kept by `Operations`.
    """

    # Whether answers stay sealed until a close, from which every member derives the result.
    blind: ClassVar[bool]

    def __init__(self, surroundings: Surroundings, row: Operation, form: Form) -> None:
        self.row = row
        self._form = form
        self._box = surroundings.mailbox
        self._operations = surroundings.operations
        self._requests = surroundings.requests
        self._screen = surroundings.screen

    @classmethod
    @abstractmethod
    def ask(cls, surroundings: Surroundings, asking: Asking) -> Steps[Receipt]:
        """Begin an operation of our own, and put its requests in the outbox."""

    @classmethod
    @abstractmethod
    def identify(cls, request: Certified, terms: Terms) -> str | None:
        """The id of the operation that a request begins, or None if it does not suit this kind."""

    @classmethod
    @abstractmethod
    def join(
        cls,
        surroundings: Surroundings,
        request: Certified,
        key: bytes,
        item: CollectiveRequest,
        terms: Terms,
        form: Form,
    ) -> Steps[None]:
        """Take part in a peer's operation. `key` is its request's content key."""

    @abstractmethod
    def on_own_request(self, request: Certified) -> Steps[None]:
        """One of our requests has come back in the feed."""

    @abstractmethod
    def on_answer(self, answer: Certified) -> Steps[None]:
        """The log has a post whose header says that it answers one of the requests."""

    @abstractmethod
    def on_close(self, close: Certified) -> Steps[None]:
        """The log has a post whose header says that it closes one of the requests."""

    @abstractmethod
    def on_due(self, time: int) -> Steps[None]:
        """We hold every record stamped up to `time`, which the operation was waiting for."""

    @abstractmethod
    def on_rejected(self, post: Post, reason: str) -> Steps[None]:
        """The router says that it will not take this request or close of ours."""

    @abstractmethod
    def withdraw(self) -> Steps[None]:
        """End our own operation before its time."""

    @abstractmethod
    def replies(self) -> Steps[dict[str, Outcome | None]]:
        """Whom it no longer waits for, in order, each with its outcome if the host may know it."""

    @property
    def ours(self) -> bool:
        return self.row.requester == self._box.me

    def fail(self, error: str) -> Steps[None]:
        return self._end(OperationFailed(self.row.id, self.row.to, error))

    def _ends_by(self, standing: Standing) -> ClosedBy | None:
        """Why the requester need wait for no more answers, if that is so."""
        if standing.fitting == self.row.enough:
            return "enough"
        return "settled" if standing.answered == len(self.row.asked) else None

    def _succeed(
        self,
        outcomes: Mapping[str, Outcome],
        closed_at: int,
        closed_by: ClosedBy,
        close_post_id: str | None = None,
    ) -> Steps[None]:
        row = self.row
        listed = [
            MemberOutcome(agent_address(member), outcomes.get(member, NoAnswer()))
            for member in row.asked
        ]
        result = CollectiveResult(
            row.id, row.terms.op, row.to, row.question, listed, closed_at, closed_by, close_post_id
        )
        return self._end(result)

    def _end(self, item: Ending) -> Steps[None]:
        yield from self._operations.end(self.row)
        authors = (yield from self._authors(item)) if self._box.contacts.any_changed else []
        if not (yield from self._box.held.keep(QueuedEnding(False, item), authors)):
            self._screen.on_end(item)

    def _authors(self, item: Ending) -> Steps[list[Card]]:
        """The cards that the owner must trust before the host sees an ending.

        A gather has none, since its answers come from the very cards that we have asked.
        """
        yield from ()
        return []
