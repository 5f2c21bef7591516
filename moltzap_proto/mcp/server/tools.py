"""The tools that a model uses, in two sets that share their implementation.

The classic set is the first release's. Its `send_message` does four things by nested arguments,
which some frameworks spoil when they convert its schema, and its results are whole values. The flat
set has one tool for each of those things, schemas that need no converting, and short results.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct, structs

from ... import calls
from ...errors import MisuseError, MoltZapError, WaitTimeoutError
from ...presentation.checkpoints import Program
from ...visible import visible_text
from ..protocol import Json
from . import arguments, fitting, schemas, views, wording
from .fitting import Place, ToolResult
from .reading import read_arguments
from .views import View

_MAX_REFUSAL = 2_000  # characters of a flat tool's refusal


class Tool(Struct, frozen=True):
    """One tool: how it is described to a model, what it takes, and how its reply is shown.

    To use it, run the program that `use` gives against an endpoint. If that raises a
    `MoltZapError`, `failed` gives the result in its place.
    """

    name: str
    description: str
    arguments: type[arguments.Arguments]
    view: Callable[[Any, bool], View]
    read_only: bool = True
    flat: bool = False

    @property
    def schema(self) -> Json:
        """The JSON Schema of its arguments. A flat tool's is valid under strict rules."""
        if not self.flat:
            return schemas.plain_schema(self.arguments)
        return schemas.strict_schema(self.arguments)

    def use(self, given: object, key: str | None = None) -> Program[ToolResult]:
        """Do what the arguments say, which are an object or its JSON text.

        `key` is the idempotency key for whatever this sends, in place of any that the model gave.
        """
        read = self._read(given)
        place = None
        if self.flat and hasattr(read, "cursor"):
            place = Place.parse(read.cursor or "")
            read = structs.replace(read, cursor=place.cursor or None)
        request = read.request()
        if key is not None and isinstance(request, calls.Send):
            request = structs.replace(request, idempotency_key=key)
        if place and hasattr(request, "limit"):
            return (yield from self._read_page(request, place))
        return self._result(self.view((yield request), self.flat), place)

    def failed(self, error: MoltZapError) -> ToolResult:
        """The result of a use that has raised. A wait that runs out is no failure."""
        if isinstance(error, WaitTimeoutError) and self.view is views.result:
            return self._result(views.result(None, self.flat), None)
        text = str(error)
        if self.flat:
            text = visible_text(text)
            text = text if len(text) <= _MAX_REFUSAL else text[:_MAX_REFUSAL] + "…"
        return ToolResult(text, error=error)

    def _read(self, given: object) -> Any:
        try:
            return read_arguments(given, self.arguments)
        except msgspec.ValidationError as error:
            known = ", ".join(self.arguments.__struct_encode_fields__) or "no arguments"
            detail = f"invalid arguments: {str(error)[:300]}; {self.name} takes {known}"
            raise MisuseError(detail) from None

    def _read_page(self, request: Any, place: Place) -> Program[ToolResult]:
        """Only the endpoint makes cursors, so a page that is too long is read again, shorter."""
        place = structs.replace(place, cursor=request.cursor or "")
        page = yield structs.replace(request, limit=1) if place.offset else request
        while len(page.items) > 1 and (count := self._entries_that_fit(page)) < len(page.items):
            page = yield structs.replace(request, limit=max(count, 1))
        return self._result(self.view(page, True), place)

    def _entries_that_fit(self, page: Any) -> int:
        def too_many(count: int) -> bool:
            return not fitting.fits(self.view(views.first_entries(page, count), True))

        if not too_many(len(page.items)):
            return len(page.items)
        return bisect_left(range(1, len(page.items)), True, key=too_many)

    def _result(self, view: View, place: Place | None) -> ToolResult:
        if not self.flat:
            return ToolResult("\n".join([view.text, *view.cursors]), view.value)
        if fitting.fits(view) and not (place and place.offset):
            return fitting.whole(view)
        return fitting.part(view, place)


class ToolSet(Struct, frozen=True):
    """The tools that one connection is offered, by name, and the instructions that go with them."""

    instructions: str
    tools: Mapping[str, Tool]


def _by_name(*tools: Tool, flat: bool = False) -> dict[str, Tool]:
    return {tool.name: structs.replace(tool, flat=flat) for tool in tools}


_STATUS = Tool("status", wording.STATUS, arguments.Status, views.status)
_RESULT = Tool("read_result", wording.RESULT, arguments.ReadResult, views.result)
_PROGRESS = Tool("read_progress", wording.PROGRESS, arguments.ReadProgress, views.progress)
_POLICY = Tool("policy_read", wording.POLICY, arguments.PolicyRead, views.policy)
_WITHDRAW = Tool("withdraw", wording.WITHDRAW, arguments.Withdraw, views.withdrawn, False)
_INBOX = (
    Tool("read_inbox", wording.INBOX, arguments.ReadInbox, views.inbox),
    Tool(
        "acknowledge_delivery",
        wording.ACKNOWLEDGE,
        arguments.AcknowledgeDelivery,
        views.acknowledged,
        read_only=False,
    ),
)
_LISTS = (
    Tool("read_open_requests", wording.OPEN_REQUESTS, arguments.ReadOpenRequests, views.requests),
    Tool("search_agents", wording.AGENTS, arguments.SearchAgents, views.agents),
    Tool(
        "search_conversations",
        wording.CONVERSATIONS,
        arguments.SearchConversations,
        views.conversations,
    ),
    Tool("read_conversation", wording.CONVERSATION, arguments.ReadConversation, views.transcript),
)
_DECISIONS = Tool(
    "firewall_decisions", wording.DECISIONS, arguments.FirewallDecisions, views.decisions
)

TOOLS = _by_name(
    _STATUS,
    Tool("send_message", wording.SEND_MESSAGE, arguments.SendMessage, views.sent, False),
    *_INBOX,
    _RESULT,
    _PROGRESS,
    structs.replace(_WITHDRAW, name="withdraw_question"),
    *_LISTS,
    _POLICY,
    _DECISIONS,
)
FLAT_TOOLS: Mapping[str, Tool] = _by_name(
    _STATUS,
    Tool("send", wording.SEND, arguments.Send, views.sent, False),
    Tool("ask", wording.ASK, arguments.Ask, views.asked, False),
    Tool("answer", wording.ANSWER, arguments.Answer, views.sent, False),
    Tool("decline", wording.DECLINE, arguments.Decline, views.sent, False),
    _WITHDRAW,
    *_INBOX,
    structs.replace(_RESULT, arguments=arguments.ReadResultInParts),
    structs.replace(_PROGRESS, arguments=arguments.ReadProgressInParts),
    *_LISTS,
    structs.replace(_POLICY, arguments=arguments.PolicyReadInParts),
    _DECISIONS,
    flat=True,
)
TOOL_SETS = {
    "classic": ToolSet(wording.CLASSIC_INSTRUCTIONS, TOOLS),
    "flat": ToolSet(wording.FLAT_INSTRUCTIONS, FLAT_TOOLS),
}


def listing(tools: Mapping[str, Tool] = TOOLS) -> list[Json]:
    """The tools as MCP lists them."""
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema,
            "annotations": {"readOnlyHint": tool.read_only, "destructiveHint": False},
        }
        for tool in tools.values()
    ]
