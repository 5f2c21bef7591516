"""The model loop: ask the model, run its tools, and send its reply, correct it or stop.

A turn is a program. It yields calls for the endpoint and the steps below, and whoever runs it sends
back each reply, or throws in the `MoltZapError` that a call raised.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import msgspec
from msgspec import Struct

from .. import calls
from ..addresses import agent_address
from ..codec import CodecError, decode, encode, excerpt
from ..errors import (
    CollectiveError,
    FirewallSendError,
    MessageTextError,
    MisuseError,
    MoltZapError,
    ReadError,
    SendError,
    ServiceRpcError,
    WaitTimeoutError,
)
from ..instances import to_content
from ..limits import MAX_CONTENT, MAX_MESSAGE
from ..mcp.server.tools import FLAT_TOOLS
from ..posts.hashing import digest
from ..presentation.app_rules import AppRules
from ..presentation.checkpoints import Checkpoints, Get, Program, Put, nothing
from ..presentation.presenter import compose_turn
from ..text.parsing import parse_message_text
from ..text.reasoning import holds_reasoning
from ..values import CollectiveRequest, ContextOptions, Delivery, Status, Waiting, address_of
from . import prompts
from .completions import Completion, ToolCall
from .memory import Chat, Memory
from .refusals import Cause, cause_of, explain_refusals
from .sends import Sends
from .servers import is_too_long
from .steadying import Steadying
from .text_tools import attempts_call, without_tools, written_call

MAX_CALLS = 16  # of the model, in one turn
MAX_REFUSALS = 3
_MAX_TASKS = 20  # that the model is reminded of
_MAX_RESULT = 30_000  # characters of a function's result
_OWNER = ""  # in the place of a conversation's address

_ANSWERING = ("answer", "decline")
# The app reads the inbox and brings each result, so the tools for those are not offered.
_ACTING = ("send", "ask", *_ANSWERING, "withdraw", "read_open_requests", "search_agents")
_LOOKING_ELSEWHERE = ("read_progress", "search_conversations", "read_conversation")
_REFUSALS = (
    *(CollectiveError, FirewallSendError, MessageTextError, MisuseError),
    *(ReadError, SendError, ServiceRpcError, WaitTimeoutError),
)
_PASSING = ("network-unavailable", "outcome-unknown", "outbox-full", "persistence-failed")


def is_tool(name: str) -> bool:
    """Whether one of our own tools has this name, so that an owner's function cannot."""
    return name in FLAT_TOOLS


class AskModel(Struct, frozen=True):
    """The step that calls the model. Its reply is a `Completion`."""

    messages: Chat
    options: dict[str, Any]


class CallFunction(Struct, frozen=True):
    """The step that calls one of the owner's functions. Its reply is a `ToolUsed`."""

    call: ToolCall


class ToolUsed(Struct, frozen=True):
    """The step that reports a tool's call, and the `result` that the model reads."""

    call: ToolCall
    result: str
    failed: bool = False

    @classmethod
    def returning(cls, call: ToolCall, value: object) -> Self:
        """The use of an owner's function. A value that is not text is shown as JSON."""
        text = value if isinstance(value, str) else msgspec.json.encode(to_content(value)).decode()
        return cls(call, text[:_MAX_RESULT] + " (cut short)" * (len(text) > _MAX_RESULT))

    @classmethod
    def raising(cls, call: ToolCall, error: Exception) -> Self:
        return cls(call, f"{type(error).__name__}: {error}"[:_MAX_RESULT], failed=True)


class GaveUp(Struct, frozen=True):
    """The step that reports why a turn has ended without its reply. It quotes nobody."""

    reason: str


class ModelLoop:
    """One agent's turns. `functions` describes the owner's tools, as a server wants them.

    Without `context` the model also gets no tool that reads another conversation. `steady`
    keeps exact times and random ids out of its prompts, for a simulation.
    """

    def __init__(
        self,
        status: Status,
        instructions: str,
        functions: Sequence[dict[str, Any]],
        context: ContextOptions | None,
        steady: bool,
    ) -> None:
        self.me = agent_address(status.agent_name)
        self.functions = {each["name"]: each for each in functions}
        self.tools = (*_ACTING, *(_LOOKING_ELSEWHERE if context else ()))
        self.memory = Memory()
        self._agent_id = status.agent_id
        self._instructions = instructions
        self._context = context
        self._steadying = Steadying() if steady else None
        self._checkpoints = Checkpoints(status.agent_id)
        self._tasks: deque[str] = deque(maxlen=_MAX_TASKS)

    def take(self, delivery: Delivery) -> Program[None]:
        """Take the turn of an item, and of the messages that wait right behind it."""
        address, token = address_of(delivery), delivery.delivery_token
        request = delivery.item if isinstance(delivery.item, CollectiveRequest) else None
        following = yield calls.TakeFollowing(token)
        waiting: Waiting = yield calls.ReadWaiting(address)
        peeked = nothing()
        if self._context and waiting.meta:
            peeked = yield from self._checkpoints.peek(waiting.meta, self._context)
        prompt = compose_turn([delivery, *following], waiting, peeked.context, self.me).prompt
        yield from _Turn(self, address, Sends(self.me, token, request), request).run(prompt)
        yield from self._checkpoints.commit(peeked)

    def carry_out(self, task: str, name: str = "") -> Program[str]:
        """Take the turn of an owner's task, unless that is done. Gives the reply to the owner."""
        if task not in self._tasks:
            self._tasks.append(task)
        key = digest(encode([name, task]))[:16].hex()
        stored = f"{self._agent_id}/task/{key}"
        reply: str | None = yield Get(stored)
        if reply is None:
            turn = _Turn(self, _OWNER, Sends(self.me, key, None), None)
            reply = yield from turn.run(prompts.task_prompt(task))
            yield Put(stored, reply)
        return reply

    def system_message(self) -> dict[str, Any]:
        text = prompts.system_prompt(self.me, self._instructions, self._tasks)
        return {"role": "system", "content": text}

    def shown(self, text: str) -> str:
        """Our own text, as the model gets it."""
        return self._steadying.for_model(text) if self._steadying else text

    def meant(self, text: str) -> str:
        """The model's text, as the endpoint gets it."""
        return self._steadying.from_model(text) if self._steadying else text


class _Turn:
    """One turn in progress: what has been said in it, and why the model was refused."""

    def __init__(
        self, loop: ModelLoop, address: str, sends: Sends, request: CollectiveRequest | None
    ) -> None:
        self._loop = loop
        self._address = address
        self._sends = sends
        self._request = request
        # On a request nothing but an answer may leave, so there is no tool that sends chat.
        self._tools = _ANSWERING if request else loop.tools
        self._said: Chat = []
        self._refusals: list[Cause] = []
        self._over = False

    def run(self, prompt: str) -> Program[str]:
        """Gives the model's last words."""
        text = ""
        self._tell(prompt)
        for _ in range(MAX_CALLS):
            text = yield from self._act_on((yield from self._complete()))
            if self._over:
                break
        else:
            yield GaveUp(f"the model was called {MAX_CALLS} times and did not finish")
        self._loop.memory.keep(self._address, self._said)
        for address, note in self._sends.notes:  # so that it understands the replies there
            if address != self._address:
                self._loop.memory.keep(address, prompts.sent_earlier(note))
        return text

    def _complete(self) -> Program[Completion]:
        """A conversation that has outgrown the model's context would otherwise fail for good."""
        while True:
            try:
                completion: Completion = yield self._ask(self._loop.memory.recall(self._address))
                return completion
            except MoltZapError as error:
                if not (is_too_long(error) and self._loop.memory.shorten(self._address)):
                    raise

    def _ask(self, past: Chat) -> AskModel:
        """Many servers cannot offer tools and enforce a format in one call, so a model that has
        the owner's functions may use them first, and is held to the form once it has slipped.
        """
        loop = self._loop
        messages = [loop.system_message(), *past, *self._said]
        if self._request and (self._refusals or not loop.functions):
            form = prompts.answer_format(self._request.requested_schema)
            plain = without_tools({"messages": messages})["messages"]
            return AskModel(plain, {"response_format": form})
        described = [*map(_describe, self._tools), *loop.functions.values()]
        return AskModel(messages, {"tools": [_as_tool(function=each) for each in described]})

    def _act_on(self, completion: Completion) -> Program[str]:
        text, written = completion.text, written_call(completion.text)
        tool_calls = completion.tool_calls or ([written] if written else [])
        if completion.cut_off:  # which may be reasoning that never reached its closing tag
            self._said.append({"role": "assistant", "content": "(cut off)"})
            yield from self._correct(prompts.CUT_OFF, Cause.CUT_OFF)
        elif tool_calls:  # any text beside them is the model talking to itself
            listed = [
                _as_tool(id=call.id, function={"name": call.name, "arguments": _as_json(call)})
                for call in tool_calls
            ]
            self._said.append({"role": "assistant", "content": "", "tool_calls": listed})
            for call in tool_calls:
                used = yield from self._use(call)
                yield used
                self._said.append({"role": "tool", "tool_call_id": call.id, "content": used.result})
        else:
            self._said.append({"role": "assistant", "content": text or "PASS"})
            yield from self._reply(text)
            return "" if prompts.is_silence(text) else text
        return ""

    def _reply(self, text: str) -> Program[None]:
        if attempts_call(text) and not self._request:  # whose form may have a call's own fields
            yield from self._correct(prompts.BOTCHED_CALL, Cause.MALFORMED)
        elif prompts.is_silence(text) or self._address == _OWNER:
            self._over = True
        else:
            try:
                input = parse_message_text(self._address, _bare_decline(self._loop.meant(text)))
                if self._request and not input.collective_response:
                    yield from self._correct(prompts.NOT_AN_ANSWER, Cause.NOT_AN_ANSWER)
                    return
                yield from self._sends.send(calls.Send(input, guard_answers=True))
                self._over = True
            except _REFUSALS as error:
                self._over = yield from self._ends_turn(error)
                if not self._over:
                    yield from self._correct(str(error), cause_of(error))

    def _use(self, call: ToolCall) -> Program[ToolUsed]:
        if self._over:
            return ToolUsed(call, "This was not run, because the turn had ended.", failed=True)
        if call.name in self._loop.functions:
            used: ToolUsed = yield CallFunction(call)
            return used
        if call.name not in self._tools:
            yield from self._count_refusal(Cause.MALFORMED)
            known = ", ".join([*self._tools, *self._loop.functions])
            return ToolUsed(call, f"There is no tool {excerpt(call.name)} now, only {known}.", True)
        if holds_reasoning(_as_json(call)):
            yield from self._count_refusal(Cause.REASONING)
            return ToolUsed(call, "Nothing was sent. Leave your reasoning out of it.", failed=True)
        tool = FLAT_TOOLS[call.name]
        try:
            result = yield from self._sends.run(tool.use(self._loop.meant(call.arguments)))
        except _REFUSALS as error:
            if isinstance(error, SendError) and error.reason == "idempotency-conflict":
                return ToolUsed(call, prompts.SENT_BEFORE)
            # That some other request has closed is no reason to end this turn.
            if self._request or not isinstance(error, CollectiveError):
                self._over = yield from self._ends_turn(error)
            yield from self._count_refusal(cause_of(error))
            return ToolUsed(call, self._loop.shown(tool.failed(error).text), failed=True)
        self._over = self._request is not None  # for its tools can only answer
        return ToolUsed(call, self._loop.shown(result.text))

    def _ends_turn(self, error: MoltZapError) -> Program[bool]:
        """Trouble that passes is not the model's to correct, so the app tries the turn again."""
        if isinstance(error, SendError) and error.reason in _PASSING:
            raise error
        outcome = AppRules.refusal(error)
        if outcome == "dropped":
            firewall = isinstance(error, FirewallSendError)
            yield GaveUp("the firewall says to stop or wait" if firewall else "the request closed")
        return outcome != "failed"

    def _correct(self, hint: str, cause: Cause) -> Program[None]:
        yield from self._count_refusal(cause)
        if not self._over:
            self._tell(hint)

    def _count_refusal(self, cause: Cause) -> Program[None]:
        self._refusals.append(cause)
        if len(self._refusals) >= MAX_REFUSALS and not self._over:
            self._over = True
            yield GaveUp(explain_refusals(self._refusals, on_request=self._request is not None))

    def _tell(self, text: str) -> None:
        self._said.append({"role": "user", "content": self._loop.shown(text)})


def _describe(name: str) -> dict[str, Any]:
    tool = FLAT_TOOLS[name]
    return {"name": name, "description": tool.description, "parameters": tool.schema}


def _as_tool(**fields: Any) -> dict[str, Any]:
    return {"type": "function", **fields}


def _as_json(call: ToolCall) -> str:
    """A call's arguments without needless escapes. Servers refuse a chat that holds broken ones."""
    try:
        return encode(decode(call.arguments.encode(), MAX_MESSAGE)).decode()
    except (CodecError, UnicodeError):
        return "{}"


def _bare_decline(text: str) -> str:
    """The response format makes a model write a content even when it declines."""
    try:
        stated = decode(text.encode(), MAX_CONTENT)
    except (CodecError, UnicodeError):
        return text
    match stated:
        case {"action": "decline", "content": _, **rest}:
            return encode({"action": "decline", **rest}).decode()
    return text
