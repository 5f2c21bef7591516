# Generated from moltzap_drivers/handles/endpoint.py by `make twins`. Do not edit.
"""The handle through which a host sends and receives as one agent.

Each method makes one call on the core, which may run in this process or in a daemon. The handle
holds no protocol logic and needs only a way to make a call, so it suits any way of doing I/O.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar, cast

from moltzap_proto import (
    AgentKeys,
    CollectiveRequest,
    CollectiveResult,
    ContextOptions,
    ConversationMeta,
    Decision,
    Delivery,
    DirectoryEntry,
    FailureDelivery,
    Forgotten,
    Get,
    Message,
    MoltZapError,
    OperationFailed,
    Page,
    Program,
    Progress,
    Put,
    SendInput,
    SendResult,
    Status,
    Verification,
    calls,
)

from ..stores.key_values import KeyValueStore
from . import inputs
from .blocking_closing import Closable
from .blocking_deliveries import InboundDelivery, Messages
from .blocking_replies import Replies
from .inputs import FormLike, Metadata, To
from .watching import watcher

T = TypeVar("T")

DEFAULT_CONTEXT = ContextOptions()


class HarnessEndpoint(Closable):
    """One agent's sending and receiving.

    `call` takes one of `moltzap_proto.calls` and gives its reply. `listener` tells this handle
    from others on the same endpoint. A `worker` shares the inbox with other workers.
    """

    def __init__(
        self,
        call: Callable[[Any], Any],
        name: str,
        *,
        listener: str = "",
        worker: bool = False,
    ) -> None:
        self.address = f"agent:{name}"
        self.messages = Messages(self)
        self._call = call
        self._listener = listener
        self._worker = worker

    def send(
        self,
        input: SendInput,
        *,
        failure_delivery: FailureDelivery = "result",
        idempotency_key: str | None = None,
        wait: bool = True,
    ) -> SendResult:
        """Send a message, a question or an answer. A question's result arrives as an item.

        With `wait=False` it returns once the post is stored here, so that many can be on their way
        at once. `flush` then waits for them all.
        """
        return self._request(calls.Send(input, idempotency_key, failure_delivery, wait=wait))

    def multicast(
        self,
        to: To,
        text: str | None = None,
        *,
        data: object = None,
        reply_to: Message | str | None = None,
        metadata: Metadata = None,
        idempotency_key: str | None = None,
        wait: bool = True,
    ) -> SendResult:
        """Send exactly this text, or `data` (JSON or an instance), or both, to one conversation.

        `reply_to` is a message of that conversation, or its post id. `wait` is as for `send`.
        """
        input = inputs.message(to, text, data, reply_to, metadata)
        return self.send(input, idempotency_key=idempotency_key, wait=wait)

    def gather(
        self,
        to: To,
        question: str,
        form: FormLike,
        *,
        deadline: int,
        enough: int | None = None,
        metadata: Metadata = None,
        idempotency_key: str | None = None,
    ) -> CollectiveResult:
        """Ask each member apart, and wait up to `deadline` seconds for their answers.

        With `enough`, stop waiting as soon as that many answers fit the form.
        """
        input = inputs.question("gather", to, question, form, deadline, enough, metadata)
        return self._request(calls.Ask(input, idempotency_key))

    def all_gather(
        self,
        to: To,
        question: str,
        form: FormLike,
        *,
        deadline: int,
        enough: int | None = None,
        metadata: Metadata = None,
        idempotency_key: str | None = None,
    ) -> CollectiveResult:
        """Ask a group. Its members answer blind, and all of them get the same result."""
        input = inputs.question("all_gather", to, question, form, deadline, enough, metadata)
        return self._request(calls.Ask(input, idempotency_key))

    @contextmanager
    def gathering(
        self,
        to: To,
        question: str,
        form: FormLike,
        *,
        deadline: int,
        enough: int | None = None,
        metadata: Metadata = None,
        idempotency_key: str | None = None,
    ) -> Iterator[Replies]:
        """Like `gather`, but give each reply as it comes. Leaving the block withdraws the question.

        If an error or a cancellation ends the block, the result arrives as an item.
        """
        input = inputs.question("gather", to, question, form, deadline, enough, metadata)
        id = self._request(calls.StartAsking(input, idempotency_key))
        replies = Replies(self._request, id)
        try:
            yield replies
            self.withdraw(id)
            item = (self.result(id)).item
        except BaseException:
            with suppress(MoltZapError):  # which would hide the error that ended the block
                self._request(calls.StopAsking(id, withdraw=True))
            raise
        replies.result = item if isinstance(item, CollectiveResult) else None
        self._request(calls.StopAsking(id, acknowledge=replies.result is not None))

    def progress(self, operation_id: str) -> Progress:
        """Who has replied to a question so far, and for a gather what."""
        return self._request(calls.ReadProgress(operation_id))

    def withdraw(self, operation_id: str) -> None:
        """End our own question now. One that has ended, or is closing, keeps its result."""
        self._request(calls.Withdraw(operation_id))

    def answer(
        self,
        request: CollectiveRequest,
        content: object,
        *,
        idempotency_key: str | None = None,
    ) -> SendResult:
        """Answer a request. Repeating the same answer is safe, and a refusal leaves it open."""
        return self.send(inputs.answer(request, content), idempotency_key=idempotency_key)

    def decline(
        self, request: CollectiveRequest, *, idempotency_key: str | None = None
    ) -> SendResult:
        """Say that no answer will come, so that nobody waits for one."""
        return self.send(inputs.decline(request), idempotency_key=idempotency_key)

    def receive(self, *, timeout: float | None = None) -> InboundDelivery:
        """The next item not yet offered to this handle. Raises `TimeoutError`."""
        request = calls.Receive(self._listener, self._worker, timeout=timeout)
        return self._wrap(self._request(request))

    def result(
        self, operation_id: str, *, timeout: float | None = None
    ) -> InboundDelivery[CollectiveResult | OperationFailed]:
        """An operation's terminal item, acknowledged or not. Raises `TimeoutError`."""
        delivery = self._request(calls.Result(operation_id, timeout=timeout))
        return InboundDelivery(delivery, self)

    def flush(self, *, timeout: float | None = None) -> None:
        """Wait until the router has every accepted post. Raises `TimeoutError`."""
        self._request(calls.Flush(timeout=timeout))

    def acknowledge(self, token: str) -> None:
        """Take an item out of the inbox. Doing so twice is harmless."""
        self._request(calls.Acknowledge(token))

    def inbox(
        self, *, cursor: str | None = None, limit: int | None = None, wait: float = 0
    ) -> Page[InboundDelivery]:
        """Unacknowledged items, oldest first. With none, waits up to `wait` seconds for one."""
        page = self._request(calls.ReadInbox(wait, cursor=cursor, limit=limit))
        return Page(list(map(self._wrap, page.items)), page.next_cursor)

    def parked(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[InboundDelivery]:
        """The parked items, oldest first. Each can be retried, or acknowledged to be rid of it."""
        page = self._request(calls.ReadParked(cursor=cursor, limit=limit))
        return Page(list(map(self._wrap, page.items)), page.next_cursor)

    def unpark(self, token: str) -> bool:
        """Put a parked item at the end of the inbox, at attempt 1. False if it is not parked."""
        return self._request(calls.Unpark(token))

    def open_requests(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[CollectiveRequest]:
        """The requests that can still be answered, soonest deadline first."""
        return self._request(calls.ReadOpenRequests(cursor=cursor, limit=limit))

    def history(
        self, address: str, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[Message]:
        """A conversation's messages and questions, our own too, oldest first."""
        return self._request(calls.ReadHistory(address, cursor=cursor, limit=limit))

    def agents(self, *, cursor: str | None = None) -> Page[str]:
        """The addresses of the agents that the router knows, in ASCII order."""
        return self._request(calls.ReadAgents(cursor))

    def advertise(self, description: str | None, *, tags: Sequence[str] = ()) -> None:
        """Put this agent in the router's directory, replacing its entry. None takes it out."""
        if isinstance(tags, str):
            raise TypeError(f"tags is a list of words, such as [{tags!r}]")
        self._request(calls.Advertise(description, list(tags)))

    def directory(
        self,
        *,
        query: str | None = None,
        tag: str | None = None,
        cursor: str | None = None,
        limit: int | None = None,
    ) -> Page[DirectoryEntry]:
        """The advertised entries that have each word of `query`, and `tag`, in ASCII order."""
        return self._request(calls.ReadDirectory(query, tag, cursor=cursor, limit=limit))

    def status(self) -> Status:
        """Who this agent is, whether it is connected, what is waiting, and recent problems."""
        return self._request(calls.ReadStatus())

    def conversations(
        self, *, cursor: str | None = None, limit: int | None = None
    ) -> Page[ConversationMeta]:
        """The conversations that hold a message, the most recently active first."""
        return self._request(calls.ReadConversations(cursor=cursor, limit=limit))

    def catch_up(self, *, timeout: float | None = None) -> bool:
        """Fetch all that the router holds for this agent. False if it could not be reached."""
        return self._request(calls.CatchUp(timeout=timeout))

    def verify(self) -> Verification:
        """Check every stored record's chain, signature and `seen` again, without the router."""
        return self._request(calls.Verify())

    def forget(self, address: str, *, owner_token: str | None = None) -> Forgotten:
        """For the owner: erase what was said at an address, but for what is unread or open."""
        return self._request(calls.Forget(address, owner_token=owner_token))

    def retain(self, duration: str | float | None, *, owner_token: str | None = None) -> None:
        """For the owner: erase whatever grows older than `duration`, such as "30d", or seconds.

        It holds until the endpoint closes, and None ends it.
        """
        self._request(calls.Retain(duration, owner_token=owner_token))

    def decisions(
        self, *, cursor: str | None = None, limit: int | None = None, owner_token: str | None = None
    ) -> Page[Decision]:
        """The firewall's log, oldest first. It holds no withheld text.

        Without `owner_token` it does not name a group in which everything has been withheld.
        """
        request = calls.ReadDecisions(cursor=cursor, limit=limit, owner_token=owner_token)
        return self._request(request)

    def withheld_text(self, check_id: str, *, owner_token: str | None = None) -> str:
        """For the owner: what a check has withheld. Through a daemon it needs `owner_token`."""
        return self._request(calls.ReadWithheld(check_id, owner_token=owner_token))

    def release(self, check_id: str, *, owner_token: str | None = None) -> Decision:
        """For the owner: let the agent see what a check has withheld."""
        return self._request(calls.Release(check_id, owner_token=owner_token))

    def keys_of(self, name: str) -> AgentKeys:
        """The fingerprints of an agent's pinned key and of any new one. It may be this agent."""
        return self._request(calls.ReadKeys(name))

    def trust(self, name: str, fingerprint: str, *, owner_token: str | None = None) -> AgentKeys:
        """For the owner: pin a peer's new key, and deliver its posts. It needs the router.

        Get the fingerprint from the peer's owner. One from `keys_of` is only the router's word.
        """
        return self._request(calls.Trust(name, fingerprint, owner_token=owner_token))

    def _run(self, program: Program[T], store: KeyValueStore) -> T:
        reply = None
        with closing(program):
            while True:
                try:
                    request = program.send(reply)
                except StopIteration as end:
                    return cast(T, end.value)
                if isinstance(request, Get):
                    reply = store.get(request.key)
                elif isinstance(request, Put):
                    store.set(request.key, request.value)
                else:
                    reply = self._call(request)

    def _request(self, request: calls.BaseCall[T]) -> T:
        watch = watcher.get()
        reply: T = self._call(watch(request) if watch else request)
        return reply

    def _wrap(self, delivery: Delivery) -> InboundDelivery:
        return InboundDelivery(delivery, self)
