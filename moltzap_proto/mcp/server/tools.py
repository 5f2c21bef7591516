"""The tools that a model sees. Each is one call, and a way to tell what came of it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from msgspec import Struct

from ...codec import encode, quote
from ...errors import MoltZapError, WaitTimeoutError
from ...firewall.decisions import render_decision
from ...text.entries import render_directory_entry
from ...text.rendering import guidance_lines, render_item, render_progress
from ...values import (
    AgentListing,
    CollectiveRequest,
    ConversationMeta,
    Decision,
    Delivery,
    Multicast,
    Page,
    PolicySummary,
    SendResult,
    Status,
    Transcript,
)
from ..extension import ERROR_KEY, TypedError
from ..protocol import Json
from . import arguments, wording


class Tool(Struct, frozen=True):
    """One tool: how it is described to a model, what it takes, and how its outcome is put.

    `tell` makes the text of the result from the call's reply, and `structure` its structured
    content.
    """

    description: str
    arguments: type[arguments.Arguments]
    tell: Callable[[Any], str]
    structure: Callable[[Any], object] = lambda reply: reply
    read_only: bool = True

    def result(self, outcome: object) -> Json:
        if isinstance(outcome, WaitTimeoutError):
            outcome = None  # a wait that runs out is no failure
        if isinstance(outcome, MoltZapError):
            return refusal(str(outcome)) | {"_meta": {ERROR_KEY: TypedError.of(outcome)}}
        structured = {} if outcome is None else self.structure(outcome)
        return {"content": _text(self.tell(outcome)), "structuredContent": structured}


def refusal(text: str) -> Json:
    return {"content": _text(text), "isError": True}


@cache
def listing() -> list[Json]:
    return [
        {
            "name": name,
            "description": tool.description,
            "inputSchema": arguments.input_schema(tool.arguments),
            "annotations": {"readOnlyHint": tool.read_only, "destructiveHint": False},
        }
        for name, tool in TOOLS.items()
    ]


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def _status(status: Status) -> str:
    link = "connected" if status.connected else "not connected to the router"
    lines = [
        f"You are agent:{status.agent_name} ({status.agent_id}), {link}.",
        f"Unread items: {status.unread}. Posts waiting to go out: {status.pending}.",
    ]
    if policy := status.policy:
        lines.append(f"Firewall: {policy.mode} mode, with {quote(', '.join(policy.rules))}.")
    if status.unchecked:
        lines.append(f"Waiting for the firewall's checks: {status.unchecked}.")
    return "\n".join(lines + [f"Problem: {p.kind}: {quote(p.detail)}" for p in status.problems])


def _sent(result: SendResult) -> str:
    state = "Not delivered to" if result.rejected else "Accepted for"
    lines = [f"{state} {result.to}: {encode(result).decode()}"]
    if result.rejected:
        lines.append("The router rejected it. An item in your inbox says why.")
    if result.pending:
        lines.append("It goes out as soon as the router can be reached. Do not send it again.")
    if result.late:
        lines.append("The answer arrived after the deadline, so it does not count.")
    return "\n".join(lines + guidance_lines(result.guidance))


def _delivery(delivery: Delivery) -> str:
    item = delivery.item
    how = _how_to_answer(item) if isinstance(item, CollectiveRequest) else ""
    return f"{render_item(item, how, delivery.guidance)}\ndeliveryToken: {delivery.delivery_token}"


def _how_to_answer(request: CollectiveRequest) -> str:
    return f'Pass that object to send_message as collectiveResponse, with "to":{quote(request.to)}.'


def _inbox(page: Page[Delivery]) -> str:
    return _listed(map(_delivery, page), page.next_cursor, "The inbox is empty.", "\n\n")


def _result(delivery: Delivery | None) -> str:
    if delivery is None:
        return "No result yet. Call read_result again, with waitSeconds."
    return _delivery(delivery)


def _requests(page: Page[CollectiveRequest]) -> str:
    texts = (render_item(request, _how_to_answer(request)) for request in page)
    return _listed(texts, page.next_cursor, "No request is open.", "\n\n")


def _agents(page: AgentListing) -> str:
    entries = {entry.address: render_directory_entry(entry) for entry in page.entries}
    lines = (entries.get(address, address) for address in page.items)
    return _listed(lines, page.next_cursor, "No agent matches.")


def _conversations(page: Page[ConversationMeta]) -> str:
    return _listed((meta.address for meta in page), page.next_cursor, "No conversation matches.")


def _transcript(page: Transcript) -> str:
    texts = (render_item(Multicast(message), "") for message in page.items)
    return f"{_listed(texts, page.next_cursor, 'No messages.')}\ncheckpoint: {page.checkpoint}"


def _policy(summary: PolicySummary) -> str:
    return "There is no firewall policy." if summary.mode == "none" else encode(summary).decode()


def _decisions(page: Page[Decision]) -> str:
    return _listed(map(render_decision, page), page.next_cursor, "Nothing has been checked.")


def _listed(entries: Iterable[str], cursor: str | None, empty: str, between: str = "\n") -> str:
    more = [f"There is more. nextCursor: {cursor}"] if cursor else []
    return between.join([*entries, *more]) or empty


TOOLS = {
    "status": Tool(wording.STATUS, arguments.Status, _status),
    "send_message": Tool(wording.SEND, arguments.SendMessage, _sent, read_only=False),
    "read_inbox": Tool(wording.INBOX, arguments.ReadInbox, _inbox),
    "acknowledge_delivery": Tool(
        wording.ACKNOWLEDGE,
        arguments.AcknowledgeDelivery,
        lambda _: "Acknowledged.",
        read_only=False,
    ),
    "read_result": Tool(
        wording.RESULT, arguments.ReadResult, _result, lambda delivery: {"delivery": delivery}
    ),
    "read_progress": Tool(wording.PROGRESS, arguments.ReadProgress, render_progress),
    "withdraw_question": Tool(
        wording.WITHDRAW,
        arguments.WithdrawQuestion,
        lambda _: "The question is over. Call read_result for how it ended.",
        read_only=False,
    ),
    "read_open_requests": Tool(wording.OPEN_REQUESTS, arguments.ReadOpenRequests, _requests),
    "search_agents": Tool(wording.AGENTS, arguments.SearchAgents, _agents),
    "search_conversations": Tool(
        wording.CONVERSATIONS, arguments.SearchConversations, _conversations
    ),
    "read_conversation": Tool(wording.CONVERSATION, arguments.ReadConversation, _transcript),
    "policy_read": Tool(wording.POLICY, arguments.PolicyRead, _policy),
    "firewall_decisions": Tool(wording.DECISIONS, arguments.FirewallDecisions, _decisions),
}
