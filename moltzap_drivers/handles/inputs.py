"""The `SendInput` behind each convenience method of a handle."""

from typing import Any, Literal

from moltzap_proto import Collective, CollectiveRequest, CollectiveResponse, Form, SendInput

FormLike = Form | dict[str, Any] | type[Any]


def question(
    op: Literal["gather", "all_gather"],
    to: str,
    text: str,
    form: FormLike,
    deadline: int,
    enough: int | None,
) -> SendInput:
    schema: Any = form.schema if isinstance(form, Form) else form
    return SendInput(to, text, Collective(op, deadline, schema, enough))


def answer(request: CollectiveRequest, content: Any) -> SendInput:
    return SendInput(request.to, None, None, CollectiveResponse("accept", content, request.id))


def decline(request: CollectiveRequest) -> SendInput:
    return SendInput(request.to, None, None, CollectiveResponse("decline", None, request.id))
