"""What a model is shown of each call's reply.

A tool's result has two halves, text and structured content, and a host may pass on only one of
them. So each half holds all that the model needs: the ids, the times as dates, and what to do next.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct, structs

from ...codec import encode, quote
from ...firewall.decisions import render_decision
from ...text.entries import render_directory_entry
from ...text.rendering import (
    format_time,
    guidance_lines,
    render_item,
    render_progress,
    request_lines,
)
from ...values import (
    AgentListing,
    CollectiveRequest,
    ConversationMeta,
    Decision,
    Delivery,
    Guidance,
    InboundItem,
    Multicast,
    Page,
    PolicySummary,
    Progress,
    SendResult,
    Status,
    Transcript,
)
from ..protocol import Json
from . import wording

_TIMES = ("sentAt", "deadlineAt", "closedAt", "time")  # in Unix milliseconds


class View(Struct, frozen=True):
    """A reply as `text` and as `value`. `cursors` are the lines that say where to read on."""

    text: str
    value: Json
    cursors: list[str] = []


def first_entries(page: Any, count: int) -> Any:
    """A page as it would be with only `count` entries, apart from its cursors."""
    page = structs.replace(page, items=page.items[:count])
    if isinstance(page, AgentListing):
        entries = [entry for entry in page.entries if entry.address in page.items]
        return structs.replace(page, entries=entries)
    return page


def status(status: Status, flat: bool) -> View:
    link = "connected" if status.connected else "not connected to the router"
    lines = [
        f"You are agent:{status.agent_name} ({status.agent_id}), {link}.",
        f"Unread items: {status.unread}. Posts waiting to go out: {status.pending}.",
    ]
    if policy := status.policy:
        lines.append(f"Firewall: {policy.mode} mode, with {quote(', '.join(policy.rules))}.")
    if status.unchecked:
        lines.append(f"Waiting for the firewall's checks: {status.unchecked}.")
    lines += [f"Problem: {each.kind}: {quote(each.detail)}" for each in status.problems]
    return View("\n".join(lines), _json(status))


def sent(result: SendResult, flat: bool) -> View:
    return _sent(result, [])


def asked(result: SendResult, flat: bool) -> View:
    return _sent(result, [] if result.rejected else [wording.ASKED])


def _sent(result: SendResult, next_steps: list[str]) -> View:
    state = "Not delivered to" if result.rejected else "Accepted for"
    notes = (
        (result.rejected, wording.REJECTED),
        (result.pending, wording.PENDING),
        (result.late, wording.LATE),
    )
    advice = [note for applies, note in notes if applies] + next_steps
    lines = [f"{state} {result.to}: {encode(result).decode()}", *advice]
    value = _json(result) | ({"advice": " ".join(advice)} if advice else {})
    return View("\n".join(lines + guidance_lines(result.guidance)), value)


def acknowledged(_: None, flat: bool) -> View:
    return View("Acknowledged.", {})


def withdrawn(_: None, flat: bool) -> View:
    return View(wording.WITHDRAWN, {"advice": wording.WITHDRAWN})


def inbox(page: Page[Delivery], flat: bool) -> View:
    entries = [_delivery(each, flat) for each in page]
    view = _listed(page, (entry.text for entry in entries), "The inbox is empty.", "\n\n")
    advice = {"advice": wording.ACKNOWLEDGE_EACH} if entries else {}
    value = view.value | {"items": [entry.value for entry in entries]} | advice
    return View(view.text, value, view.cursors)


def result(delivery: Delivery | None, flat: bool) -> View:
    if delivery is None:
        return View(wording.NO_RESULT, {"advice": wording.NO_RESULT})
    view = _delivery(delivery, flat)
    return View(view.text, {"delivery": view.value})


def progress(progress: Progress, flat: bool) -> View:
    return View(render_progress(progress), _json(progress))


def requests(page: Page[CollectiveRequest], flat: bool) -> View:
    view = _listed(page, (_item(each, None, flat) for each in page), "No request is open.", "\n\n")
    items = [_json(each) | {"advice": _how_to_answer(each, flat)} for each in page]
    return View(view.text, view.value | {"items": items}, view.cursors)


def agents(page: AgentListing, flat: bool) -> View:
    entries = {entry.address: render_directory_entry(entry) for entry in page.entries}
    return _listed(page, (entries.get(each, each) for each in page.items), "No agent matches.")


def conversations(page: Page[ConversationMeta], flat: bool) -> View:
    return _listed(page, (meta.address for meta in page), "No conversation matches.")


def transcript(page: Transcript, flat: bool) -> View:
    view = _listed(
        page, (_item(Multicast(each), None, flat) for each in page.items), "No messages."
    )
    return View(view.text, view.value, [*view.cursors, f"checkpoint: {page.checkpoint}"])


def policy(summary: PolicySummary, flat: bool) -> View:
    text = "There is no firewall policy." if summary.mode == "none" else encode(summary).decode()
    return View(text, _json(summary))


def decisions(page: Page[Decision], flat: bool) -> View:
    return _listed(page, map(render_decision, page), "Nothing has been checked.")


def _listed(page: Any, entries: Iterable[str], empty: str, between: str = "\n") -> View:
    more = [f"There is more. nextCursor: {page.next_cursor}"] if page.next_cursor else []
    return View(between.join(entries) or empty, _json(page), more)


def _delivery(delivery: Delivery, flat: bool) -> View:
    item, value = delivery.item, _json(delivery)
    if isinstance(item, CollectiveRequest):
        value["advice"] = _how_to_answer(item, flat)
    lines = [f"deliveryToken: {delivery.delivery_token}", _item(item, delivery.guidance, flat)]
    return View("\n".join(lines if flat else reversed(lines)), value)


def _item(item: InboundItem, guidance: Guidance | None, flat: bool) -> str:
    """A flat result may be cut, so there the ids and the owner's words precede the peer's."""
    if not flat:
        how = _how_to_answer(item, flat) if isinstance(item, CollectiveRequest) else ""
        text = render_item(item, how, guidance)
        if isinstance(item, Multicast):
            return text.replace(":\n", f" (postId {item.message.post_id}):\n", 1)
        return text
    if isinstance(item, CollectiveRequest):
        first, rest = _how_to_answer(item, flat), request_lines(item)
    elif isinstance(item, Multicast):
        first, rest = f"postId: {item.message.post_id}", [render_item(item, "")]
    else:
        first, rest = f"operationId: {item.id}", [render_item(item, "")]
    return "\n".join([first, *guidance_lines(guidance), *rest])


def _how_to_answer(request: CollectiveRequest, flat: bool) -> str:
    how = wording.ANSWER_FLAT if flat else wording.ANSWER_CLASSIC
    return how.format(to=quote(request.to), id=quote(request.id))


def _json(value: Any) -> Any:
    """A value as JSON, with each of our own times also as a date, under its name plus `Utc`."""
    if isinstance(value, list):
        return [_json(each) for each in value]
    if not isinstance(value, Struct):
        return msgspec.to_builtins(value)  # a dict is a user's own JSON, and gains nothing
    plain = msgspec.to_builtins(value)
    for attribute, name in zip(
        value.__struct_fields__, value.__struct_encode_fields__, strict=True
    ):
        inner = getattr(value, attribute)
        if name in _TIMES and isinstance(inner, int):
            plain[f"{name}Utc"] = format_time(inner)
        elif name in plain and isinstance(inner, Struct | list):
            plain[name] = _json(inner)
    return plain
