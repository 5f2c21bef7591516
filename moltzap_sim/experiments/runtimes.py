"""Runtimes, which are the code that plays each agent of a roster."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from random import Random
from typing import Any, Protocol, TypeAlias, TypeVar

from msgspec import Struct

from moltzap_drivers import HarnessEndpoint, KeyValueStore
from moltzap_drivers.profiles.policies import PolicyLike, open_policy
from moltzap_proto import (
    DataPart,
    FirewallSendError,
    Message,
    Multicast,
    Policy,
    SendError,
    SendInput,
    TextPart,
)
from moltzap_proto.endpoint.intent import PartsInput

from .owners import Owner
from .recorder import Events

F = TypeVar("F")

Content: TypeAlias = str | Sequence[TextPart | DataPart]
Handler: TypeAlias = Callable[[Message], Content | Awaitable[Content | None] | None]


class RuntimeContext(Struct, frozen=True):
    """What one run of a runtime gets. It calls `ready()` once it can take part.

    `store` is the agent's own, and keeps its values through crashes.
    """

    name: str
    endpoint: HarnessEndpoint
    random: Random
    events: Events
    store: KeyValueStore
    ready: Callable[[], None]
    _owner: Owner | None = None


class Runtime(Protocol):
    """The code that plays one agent.

    `run` is called when the experiment starts, and again after each restart. If it has a `policy`
    attribute, that is its agent's firewall.
    """

    async def run(self, context: RuntimeContext) -> object:
        """Be the agent, until it is done or cancelled."""


class _AgentRuntime(Struct, frozen=True):
    """The runtime that `agent_runtime` makes: it hands the endpoint to one async function."""

    function: Callable[[HarnessEndpoint], Awaitable[object]]
    policy: Policy | None

    async def run(self, context: RuntimeContext) -> object:
        context.ready()
        return await self.function(context.endpoint)


class _HandlerRuntime(Struct, frozen=True):
    """The runtime that `handler_runtime` makes: it replies to each message through a handler."""

    on_message: Handler
    policy: Policy | None

    async def run(self, context: RuntimeContext) -> None:
        context.ready()
        async for delivery in context.endpoint.messages:
            if isinstance(delivery.item, Multicast):
                await self._reply(context.endpoint, delivery.item.message)
            await delivery.acknowledge()

    async def _reply(self, endpoint: HarnessEndpoint, message: Message) -> None:
        reply = self.on_message(message)
        content = await reply if inspect.isawaitable(reply) else reply
        if content is None:
            return
        try:
            key = f"reply:{message.post_id}"
            await endpoint.send(as_input(message.address, content), idempotency_key=key)
        except FirewallSendError:
            pass  # the ledger has the decision, and a handler cannot revise
        except SendError as error:
            if error.reason != "idempotency-conflict":  # which means: replied before a crash
                raise


def agent_runtime(
    function: Callable[[HarnessEndpoint], Awaitable[object]], *, policy: PolicyLike | None = None
) -> Runtime:
    """Run `async def function(endpoint)`, as it would run against a live router."""
    return _AgentRuntime(_callable(function), as_policy(policy))


def handler_runtime(on_message: Handler, *, policy: PolicyLike | None = None) -> Runtime:
    """Reply once to each message with the text or the parts that the handler returns.

    The handler is sync or async, and stays silent with None. Questions get no answer, and
    a reply that the policy refuses is dropped.
    """
    return _HandlerRuntime(_callable(on_message), as_policy(policy))


def as_policy(policy: PolicyLike | None) -> Policy | None:
    return open_policy(policy).policy


def as_input(to: str, content: Content) -> SendInput:
    """One message that holds exactly this text, or exactly these parts."""
    if isinstance(content, str):
        return SendInput(to, content)
    parts: list[Any] = list(content) if isinstance(content, Sequence) else [content]
    if not all(isinstance(part, TextPart | DataPart) for part in parts):
        raise TypeError(f"a message is text or a list of parts, not {type(content).__name__}")
    message = Message("direct", "", to, "", parts, 0)
    return PartsInput(to, message.text, data=message.data, parts=tuple(parts))


def _callable(function: F) -> F:
    if not callable(function):
        raise TypeError(f"a runtime needs a function, not {type(function).__name__}")
    return function
