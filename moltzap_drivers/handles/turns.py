"""The handles that present an endpoint's inbox as turns, one prompt at a time, for a model.

The core's `Presenter` decides what a turn holds. These classes only run its programs.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self, TypeVar

from moltzap_proto import (
    ClosedError,
    ContextOptions,
    ConversationWithParticipants,
    MoltZapError,
    Presenter,
    Program,
    SendResult,
    Status,
    Turn,
    calls,
)

from ..stores.key_values import KeyValueStore, MemoryKeyValueStore
from .closing import Closable
from .endpoint import DEFAULT_CONTEXT, HarnessEndpoint

T = TypeVar("T")


class HarnessTurn:
    """The messages waiting in one conversation, or one request, result or failure.

    `text` is a lone message as it was written, and anything else rendered. `prompt` is the
    context, the turn and the owner's guidance together, with all that peers wrote quoted.

    As a context manager it is done at the end of its block, or handed back on an exception.
    """

    def __init__(self, turn: Turn, client: "HarnessClient") -> None:
        self.id = turn.id
        self.conversation_id = turn.conversation_id
        self.address = turn.address
        self.sender = turn.sender
        self.text = turn.text
        self.created_at = turn.created_at
        self.conversation_meta = turn.conversation_meta
        self.coalesced_messages = turn.coalesced_messages
        self.context_blocks = turn.context_blocks
        self.guidance = turn.guidance
        self.item = turn.item
        self.prompt = turn.prompt
        self.attempt = turn.attempt
        self._turn = turn
        self._client = client

    def __repr__(self) -> str:
        return f"HarnessTurn({self.address!r}, text={self.text!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            await self.done()
            return
        with suppress(MoltZapError):  # the next turn tries again, and must not hide this exception
            await self.retry()

    async def reply(self, text: str, *, idempotency_key: str | None = None) -> SendResult:
        """Send what `text` states to this turn's conversation. An answer goes to its request."""
        client = self._client
        return await client._run(client._presenter.reply(self._turn, text, idempotency_key))

    async def done(self) -> None:
        """Acknowledge the items and commit the context, as asking for the next turn would."""
        await self._client._run(self._client._presenter.done(self._turn))

    async def retry(self, *, after: float = 0) -> None:
        """Hand the turn back. It comes again in `after` seconds, with what has joined it."""
        await self._client._run(self._client._presenter.retry(self._turn, after))


class Turns:
    """Turns as they come, until the endpoint is closed."""

    def __init__(self, client: "HarnessClient") -> None:
        self._client = client

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> HarnessTurn:
        try:
            return await self._client.next_turn()
        except ClosedError:
            raise StopAsyncIteration from None


class HarnessClient(Closable):
    """One agent's `turns`. `endpoint` is the `HarnessEndpoint` below, for everything else."""

    def __init__(
        self,
        endpoint: HarnessEndpoint,
        status: Status,
        store: KeyValueStore,
        context: ContextOptions | None,
    ) -> None:
        self.agent_id = status.agent_id
        self.endpoint = endpoint
        self.turns = Turns(self)
        self._store = store
        self._presenter = Presenter(status, context, endpoint._listener, endpoint._worker)

    @classmethod
    async def wrap(
        cls,
        endpoint: HarnessEndpoint,
        store: KeyValueStore | None = None,
        *,
        context: ContextOptions | None = DEFAULT_CONTEXT,
    ) -> Self:
        """Take over an endpoint's unacknowledged items. `context=None` turns context off."""
        await endpoint._call(calls.StopListening(endpoint._listener))
        store = MemoryKeyValueStore() if store is None else store
        return cls(endpoint, await endpoint.status(), store, context)

    async def next_turn(self, *, timeout: float | None = None) -> HarnessTurn:
        """Be done with the last turn, and wait for the next. Raises `TimeoutError`."""
        return HarnessTurn(await self._run(self._presenter.next_turn(timeout)), self)

    async def start_conversation(
        self,
        other_agent_names: Sequence[str],
        initial_content: str,
        *,
        idempotency_key: str | None = None,
    ) -> ConversationWithParticipants:
        """Send exactly this text to these agents, as one conversation."""
        start = self._presenter.start_conversation
        return await self._run(start(other_agent_names, initial_content, idempotency_key))

    async def _run(self, program: Program[T]) -> T:
        return await self.endpoint._run(program, self._store)
