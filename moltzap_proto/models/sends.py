"""Gives each send of a model's turn its idempotency key, so that no crash doubles it.

After a crash the turn is taken again, and the model may use other words or another order. So a key
names the turn, the recipients, and how many messages or questions the turn has sent them already.
"""

from collections import Counter
from typing import TypeVar

from msgspec import structs

from .. import calls
from ..addresses import normalise_name
from ..errors import SendError
from ..posts.hashing import digest
from ..presentation.checkpoints import Program
from ..values import CollectiveRequest, SendInput, SendResult

T = TypeVar("T")


class Sends:
    """The sends of the turn that `name` stands for. `notes` has the address and input of each."""

    def __init__(self, me: str, name: str, request: CollectiveRequest | None) -> None:
        self.notes: list[tuple[str, SendInput]] = []
        self._me = me
        self._name = name
        self._request = request
        self._counts: Counter[str] = Counter()

    def run(self, program: Program[T]) -> Program[T]:
        """Run a tool's program, with `send` in the place of each of its sends."""
        reply = None
        while True:
            try:
                step = program.send(reply)
            except StopIteration as end:
                value: T = end.value
                return value
            reply = (yield from self.send(step)) if isinstance(step, calls.Send) else (yield step)

    def send(self, call: calls.Send) -> Program[SendResult]:
        input = call.input
        if response := input.collective_response:  # a request takes one answer, so it needs no key
            if self._request and response.id is None:
                response = structs.replace(response, id=self._request.id)
            input = structs.replace(input, collective_response=response)
            answered: SendResult = yield structs.replace(call, input=input, idempotency_key=None)
            return answered
        kind = f"{'question' if input.collective else 'message'}:{self._recipients(input)}"
        key = f"model:{self._name}:{kind}:{self._counts[kind]}"
        try:
            sent: SendResult = yield structs.replace(call, idempotency_key=key)
        except SendError as error:
            self._counts[kind] += error.reason == "idempotency-conflict"
            raise
        self._counts[kind] += 1
        self.notes.append((sent.to, input))
        return sent

    def _recipients(self, input: SendInput) -> str:
        """The same for every way of spelling one conversation's address."""
        written = input.to if isinstance(input.to, str) else ",".join(input.to)
        names = {normalise_name(each).rpartition(":")[2] for each in written.split(",")}
        others = sorted(names - {self._me.removeprefix("agent:")})
        return digest(",".join(others).encode(errors="replace"))[:8].hex()
