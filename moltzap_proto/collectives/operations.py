"""Open operations, their counted answers, and the one terminal item that ends each."""

from collections.abc import Callable, Mapping
from typing import Literal

from ..addresses import agent_address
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
    Progress,
)
from ..values import (
    CollectiveResult,
    Delivery,
    Guidance,
    MemberOutcome,
    NoAnswer,
    OperationFailed,
    Outcome,
)

Ending = CollectiveResult | OperationFailed


class Operations:
    """An operation's id is the topic that is woken when it ends."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox
        self._journal = mailbox.journal
        self._recent: BoundedMap[str, tuple[Operation, Form]] = BoundedMap(16)
        self.agendas = {op: Agenda(mailbox.journal, table) for op, table in OPERATIONS_DUE.items()}
        self.on_end: Callable[[Ending], None] = self.announce

    def begin(self, operation: Operation, form: Form, due: int) -> None:
        self._journal.put(OPERATIONS, operation.id.encode(), operation)
        self._recent.put(operation.id, (operation, form))
        self._schedule(operation, Progress(due))

    def find(self, id: str) -> Steps[tuple[Operation, Form] | None]:
        found = self._recent.get(id)
        if not found and (operation := (yield from self._journal.get(OPERATIONS, id.encode()))):
            found = operation, travelled_form(operation.terms.requested_schema)
            self._recent.put(id, found)
        return found

    def progress(self, operation: Operation) -> Steps[Progress]:
        return self._journal.require(PROGRESS, operation.id.encode())

    def has_answer(self, operation: Operation, member: str) -> Steps[bool]:
        return (yield from self._journal.get(ANSWERS, (operation.id + member).encode())) is not None

    def count(self, operation: Operation, member: str, answer: Answer) -> Steps[bool]:
        """Record a member's answer. Returns whether every member has now answered."""
        was = yield from self.progress(operation)
        self._journal.put(ANSWERS, (operation.id + member).encode(), answer)
        progress = Progress(was.due, was.answered + 1, was.closing)
        self._journal.keep(PROGRESS, operation.id.encode(), progress)
        return progress.answered == len(operation.asked)

    def answers(self, operation: Operation) -> Steps[dict[str, Answer]]:
        prefix = start = operation.id.encode()
        answers: dict[str, Answer] = {}
        more = True
        while more:
            rows, more = yield from self._journal.scan(
                ANSWERS, start, prefix + END, limit=MAX_MEMBERS
            )
            answers.update((key.removeprefix(prefix).decode(), answer) for key, answer in rows)
            start = rows[-1][0] + b"\0" if rows else start
        return answers

    def await_close(self, operation: Operation, due: int) -> Steps[None]:
        was = yield from self.progress(operation)
        self.agendas[operation.terms.op].remove(was.due, operation.id.encode())
        self._schedule(operation, Progress(due, was.answered, closing=True))

    def succeed(
        self,
        operation: Operation,
        outcomes: Mapping[str, Outcome],
        closed_at: int,
        closed_by: Literal["settled", "deadline", "offline"],
        close_post_id: str | None = None,
    ) -> Steps[None]:
        listed = [
            MemberOutcome(agent_address(member), outcomes.get(member, NoAnswer()))
            for member in operation.asked
        ]
        yield from self._forget(operation)
        self.on_end(
            CollectiveResult(
                operation.id,
                operation.terms.op,
                operation.to,
                operation.question,
                listed,
                closed_at,
                closed_by,
                close_post_id,
            )
        )

    def fail(self, operation: Operation, error: str) -> Steps[None]:
        yield from self._forget(operation)
        self.on_end(OperationFailed(operation.id, operation.to, error))

    def announce(self, item: Ending, guidance: Guidance | None = None, source: str = "") -> None:
        """Give the host a terminal item."""
        delivery = self._box.inbox.add(source or item.id, item, guidance)
        self._journal.put(ENDINGS, item.id.encode(), delivery)
        self._journal.sync()
        self._box.kernel.wake(item.id)

    def ending(self, id: str) -> Steps[Delivery | None]:
        return self._journal.get(ENDINGS, id.encode())

    def _schedule(self, operation: Operation, progress: Progress) -> None:
        self._journal.keep(PROGRESS, operation.id.encode(), progress)
        if self.agendas[operation.terms.op].add(progress.due, operation.id.encode(), operation.id):
            self._box.kernel.wake(self._box.clock)

    def _forget(self, operation: Operation) -> Steps[None]:
        key = operation.id.encode()
        self.agendas[operation.terms.op].remove((yield from self.progress(operation)).due, key)
        self._recent.pop(operation.id)
        self._journal.sync()
        self._journal.delete(OPERATIONS, key)
        self._journal.delete(PROGRESS, key)
        for member in operation.asked:
            self._journal.delete(ANSWERS, key + member.encode())
