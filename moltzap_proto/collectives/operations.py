"""What is stored of each operation, from its question to the one item that ends it.

An endpoint has an operation for each gather that it has asked, and for each all_gather that it
takes part in. This module keeps their rows and their states. The rules that move an operation from
one state to the next belong to its kind, in `gather` and `all_gather`.
"""

from collections.abc import Hashable

from msgspec import structs

from ..forms.form import Form, travelled_form
from ..kernel.agenda import Agenda
from ..kernel.bounded import BoundedMap
from ..kernel.kernel import Steps
from ..kernel.tables import END
from ..limits import MAX_MEMBERS
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import (
    ANSWERS,
    ENDINGS,
    OPERATIONS,
    OPERATIONS_DUE,
    PROGRESS,
    Answer,
    Operation,
    Standing,
)
from ..schema.endpoint import OperationState as State
from ..values import CollectiveResult, Delivery, Guidance, OperationFailed

Ending = CollectiveResult | OperationFailed

# An operation begins OPEN. Once the host has been given its ending, only that item is kept.
TRANSITIONS = {
    State.OPEN: (State.CLOSING, State.ENDED),
    State.CLOSING: (State.ENDED,),
    State.ENDED: (),
}


def replies_to(id: str) -> Hashable:
    """The topic that is woken by each reply to an operation, and by its ending."""
    return "replies", id


class Operations:
    """The stored operations, their counted answers, and their endings.

    Whoever waits for the ending of an operation waits on its id.
    """

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._recent: BoundedMap[str, tuple[Operation, Form]] = BoundedMap(16)
        self.agendas = {op: Agenda(mailbox.journal, table) for op, table in OPERATIONS_DUE.items()}

    def begin(self, operation: Operation, form: Form, due: int) -> None:
        """Store a new operation, which must be looked at again at the time `due`."""
        self._journal.put(OPERATIONS, operation.id.encode(), operation)
        self._recent.put(operation.id, (operation, form))
        self._schedule(operation, Standing(due))

    def find(self, id: str) -> Steps[tuple[Operation, Form] | None]:
        """The operation and its form, unless it has ended or never began."""
        found = self._recent.get(id)
        if not found and (operation := (yield from self._journal.get(OPERATIONS, id.encode()))):
            found = operation, travelled_form(operation.terms.requested_schema)
            self._recent.put(id, found)
        return found

    def standing(self, operation: Operation) -> Steps[Standing]:
        return self._journal.require(PROGRESS, operation.id.encode())

    def exists(self, id: str) -> Steps[bool]:
        """Whether this endpoint has, or has had, an operation with this id."""
        return bool(
            (yield from self._journal.get(PROGRESS, id.encode())) or (yield from self.ending(id))
        )

    def answer_of(self, operation: Operation, member: str) -> Steps[Answer | None]:
        return self._journal.get(ANSWERS, (operation.id + member).encode())

    def count(
        self, operation: Operation, member: str, answer: Answer, *, fits: bool = False
    ) -> Steps[Standing]:
        """Record the answer of a member who has none yet, and whether it is known to fit."""
        self._journal.put(ANSWERS, (operation.id + member).encode(), answer)
        return (yield from self._tally(operation, 1, fits))

    def uncount(self, operation: Operation, member: str) -> Steps[None]:
        """Wait after all for a member who had been given up."""
        self._journal.delete(ANSWERS, (operation.id + member).encode())
        yield from self._tally(operation, -1, 0)

    def answers(self, operation: Operation) -> Steps[dict[str, Answer]]:
        """The counted answers, by member, in the order in which they came."""
        prefix = start = operation.id.encode()
        answers: dict[str, Answer] = {}
        more = True
        while more:
            rows, more = yield from self._journal.scan(
                ANSWERS, start, prefix + END, limit=MAX_MEMBERS
            )
            answers.update((key.removeprefix(prefix).decode(), answer) for key, answer in rows)
            start = rows[-1][0] + b"\0" if rows else start
        return dict(sorted(answers.items(), key=lambda entry: entry[1].sequence))

    def make_due(self, operation: Operation) -> Steps[None]:
        """Have an open operation looked at again as soon as possible."""
        standing = yield from self.standing(operation)
        self.agendas[operation.terms.op].remove(standing.due, operation.id.encode())
        self._schedule(operation, structs.replace(standing, due=0))

    def await_close(self, operation: Operation, due: int) -> Steps[None]:
        """Note that our close is in the outbox, and that it has until `due` to come back."""
        standing = yield from self._leave(operation, State.CLOSING)
        self._schedule(operation, structs.replace(standing, due=due))

    def end(self, operation: Operation) -> Steps[None]:
        """Forget all but the operation's state. The caller sees to it that `announce` follows."""
        key = operation.id.encode()
        self._journal.put(PROGRESS, key, (yield from self._leave(operation, State.ENDED)))
        self._recent.pop(operation.id)
        # An ending can depend on the moment, so after a power cut it might come out otherwise.
        self._journal.sync()
        self._journal.delete(OPERATIONS, key)
        for member in operation.asked:
            self._journal.delete(ANSWERS, key + member.encode())

    def announce(self, item: Ending, guidance: Guidance | None = None, source: str = "") -> None:
        """Give the host the item that ends an operation. `source` decides its delivery token."""
        delivery = self._box.inbox.add(source or item.id, item, guidance)
        self._journal.put(ENDINGS, item.id.encode(), delivery)
        self._journal.delete(PROGRESS, item.id.encode())
        self._journal.sync()
        self._box.kernel.wake(item.id)
        self._box.kernel.wake(replies_to(item.id))

    def ending(self, id: str) -> Steps[Delivery | None]:
        """What `announce` has given the host, whether or not the host has acknowledged it."""
        return self._journal.get(ENDINGS, id.encode())

    def _tally(self, operation: Operation, answered: int, fitting: int) -> Steps[Standing]:
        was = yield from self.standing(operation)
        standing = structs.replace(
            was, answered=was.answered + answered, fitting=was.fitting + fitting
        )
        self._journal.keep(PROGRESS, operation.id.encode(), standing)
        self._box.kernel.wake(replies_to(operation.id))
        return standing

    def _leave(self, operation: Operation, state: State) -> Steps[Standing]:
        """Take the operation off its agenda, and give its standing in the next `state`."""
        was = yield from self.standing(operation)
        assert state in TRANSITIONS[was.state], (was.state, state)
        self.agendas[operation.terms.op].remove(was.due, operation.id.encode())
        return structs.replace(was, state=state)

    def _schedule(self, operation: Operation, standing: Standing) -> None:
        self._journal.keep(PROGRESS, operation.id.encode(), standing)
        if self.agendas[operation.terms.op].add(standing.due, operation.id.encode(), operation.id):
            self._box.kernel.wake(self._box.clock)
