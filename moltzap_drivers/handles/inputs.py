"""The `SendInput` behind each convenience method of a handle."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from moltzap_proto import Collective, CollectiveRequest, CollectiveResponse, Form, SendInput

FormLike = Form | dict[str, Any] | type[Any]
To = str | Collection[str]  # an address, or several
Metadata = Mapping[str, str] | None


def message(to: Any, text: str | None, data: object, reply_to: Any, metadata: Any) -> SendInput:
    """The endpoint checks and converts each of these, so they go to it as they were given."""
    return SendInput(to, text, data=data, reply_to=reply_to, metadata=metadata)


def question(
    op: Literal["gather", "all_gather"],
    to: Any,
    text: str,
    form: FormLike,
    deadline: int,
    enough: int | None,
    metadata: Any,
) -> SendInput:
    schema: Any = form.schema if isinstance(form, Form) else form
    return SendInput(to, text, Collective(op, deadline, schema, enough), metadata=metadata)


def answer(request: CollectiveRequest, content: Any) -> SendInput:
    return SendInput(request.to, None, None, CollectiveResponse("accept", content, request.id))


def decline(request: CollectiveRequest) -> SendInput:
    return SendInput(request.to, None, None, CollectiveResponse("decline", None, request.id))
