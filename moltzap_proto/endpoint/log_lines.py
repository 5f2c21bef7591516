"""Putting a machine's notices into words for a log.

A line names agents, ids and causes. It never holds what anybody wrote, since logs travel to places
where the agent's mail should not.
"""

from typing import Literal, TypeAlias

from ..contract import Notice
from ..link.websocket import CloseInfo
from ..mailbox.outbox import Posted
from ..posts.hashing import format_id
from ..values import Answered, CollectiveRequest, CollectiveResult, Decision, Delivery, Multicast

LogLine: TypeAlias = tuple[Literal["info", "debug"], str]


def log_line(notice: Notice) -> LogLine | None:
    """The level and the text with which to log a notice, or None if it is not worth a line."""
    match notice.topic, notice.value:
        case "connect", _:
            return "info", "connected to the router"
        case "disconnect", CloseInfo(code, reason):
            return "info", f"disconnected from the router: {reason} ({code})"
        case "asked", (op, id, to):
            return "info", f"asked {op} {id} of {to}"
        case "posted", Posted(id, draft):
            kind, readers = draft.role.name.lower(), len(draft.readers)
            return "debug", f"accepted {kind} post {format_id('pst', id)} for {readers} members"
        case "delivery", Delivery() as delivery:
            return _received(delivery)
        case "retried", Delivery() as delivery:
            return "info", f"item {delivery.delivery_token} goes to attempt {delivery.attempt}"
        case "parked", Delivery() as delivery:  # The reason is the host's, and may quote the item.
            return "info", f"parked item {delivery.delivery_token} at attempt {delivery.attempt}"
        case "decided", Decision() as decision:
            what = f"{decision.direction} {decision.kind} at {decision.address}"
            level: Literal["info", "debug"] = "info" if decision.stops else "debug"
            return level, f"firewall check {decision.check_id} of an {what}: {decision.outcome}"
        case "joined" | "left", str(name):  # A router has too many of these for a higher level.
            return "debug", f"agent:{name} has {notice.topic}"
    return None


def _received(delivery: Delivery) -> LogLine:
    item, as_item = delivery.item, f"as item {delivery.delivery_token}"
    if isinstance(item, Multicast):
        message = item.message
        return "debug", f"received message {message.post_id} from {message.sender} {as_item}"
    if isinstance(item, CollectiveRequest):
        return "info", f"received {item.op} request {item.id} from {item.sender} {as_item}"
    if isinstance(item, CollectiveResult):
        answered = sum(isinstance(each.outcome, Answered) for each in item.outcomes)
        count = f"{answered} of {len(item.outcomes)} answered"
        return "info", f"{item.op} {item.id} ended ({item.closed_by}, {count}) {as_item}"
    return "info", f"operation {item.id} failed {as_item}"
