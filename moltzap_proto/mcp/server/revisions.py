"""Giving a client of an earlier revision only values that it can decode.

A client ignores fields that it does not know, so a new field needs nothing here. But it cannot
decode a new choice in an old field, or a new kind of item. Each of those gets an entry below, which
gives the nearest value that revision 1 has.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct, structs

from ...errors import CollectiveError, SendError
from ...values import CollectiveFailure, CollectiveResult, Decision, Delivery, OperationFailed

_FIRST_ENDINGS = ("settled", "deadline", "offline")


def _result(result: CollectiveResult) -> CollectiveResult:
    """A result that closed for a newer reason may lack answers, as one past its deadline may."""
    if result.closed_by in _FIRST_ENDINGS:
        return result
    return structs.replace(result, closed_by="deadline")


def _delivery(delivery: Delivery) -> Delivery:
    failure = _as_failure(delivery.item)
    return structs.replace(delivery, item=failure) if failure else delivery


def _as_failure(item: object) -> OperationFailed | None:
    """A withdrawn all_gather hides answers that were given, which must not look like silence."""
    if isinstance(item, CollectiveResult) and item.close_post_id and item.closed_by == "withdrawn":
        return OperationFailed(item.id, item.to, "the requester withdrew the all_gather")
    return None


def _decision(decision: Decision) -> Decision:
    """Like a message, a directory entry is a text that asks for nothing."""
    return structs.replace(decision, kind="message") if decision.kind == "entry" else decision


_FOR_REVISION_1: dict[type, Callable[[Any], Any]] = {
    CollectiveResult: _result,
    Decision: _decision,
    Delivery: _delivery,
}


def reply_for_revision_1(reply: object) -> object:
    """A call's value or error, as revision 1 should get it."""
    if failure := _as_failure(reply):  # the reply to an `Ask`, which raises its failures
        return CollectiveError(
            failure.id, CollectiveFailure("operation-failed", detail=failure.error)
        )
    if isinstance(reply, SendError) and reply.reason in ("key-revoked", "key-changed"):
        return SendError("membership-invalid", reply.detail)
    return for_revision_1(reply)


def for_revision_1(value: Any) -> Any:
    """`value`, with whatever revision 1 cannot decode replaced, at any depth."""
    if isinstance(value, list):
        return [for_revision_1(each) for each in value]
    if not isinstance(value, Struct):
        return value  # a dict holds a user's own JSON, which every revision reads
    if convert := _FOR_REVISION_1.get(type(value)):
        value = convert(value)
    fields = {name: for_revision_1(field) for name, field in structs.asdict(value).items()}
    return structs.replace(value, **fields)
