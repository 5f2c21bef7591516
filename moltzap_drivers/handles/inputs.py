"""The `SendInput` behind each convenience method of a handle."""

from collections.abc import Mapping
from typing import Any, Literal

from moltzap_proto import Collective, CollectiveRequest, CollectiveResponse, Form, SendInput

FormLike = Form | dict[str, Any]


def question(
    op: Literal["gather", "all_gather"], to: str, text: str, form: FormLike, deadline: int
) -> SendInput:
    schema = form.schema if isinstance(form, Form) else form
    return SendInput(to, text, Collective(op, deadline, schema))


def answer(request: CollectiveRequest, content: Mapping[str, Any]) -> SendInput:
    fields = dict(content) if isinstance(content, Mapping) else content
    return SendInput(request.to, None, None, CollectiveResponse("accept", fields, request.id))


def decline(request: CollectiveRequest) -> SendInput:
    return SendInput(request.to, None, None, CollectiveResponse("decline", None, request.id))
