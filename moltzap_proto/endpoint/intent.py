"""A host's send, checked and normalised as far as that needs neither the store nor the router."""

from typing import Literal

import msgspec
from msgspec import Struct

from .. import codec
from ..addresses import parse_address
from ..collectives.kinds import KINDS
from ..errors import SendError
from ..forms.form import Form, parse_form
from ..instances import admit_value
from ..limits import MAX_ANSWER, MAX_CONTENT, MAX_DEADLINE, MIN_DEADLINE, describe_size
from ..posts.hashing import digest
from ..values import Collective, CollectiveResponse, SendInput, TextPart


class Question(Struct, frozen=True):
    op: Literal["gather", "all_gather"]
    deadline: int
    form: Form
    enough: int | None = None


class Intent(Struct, frozen=True):
    """A multicast, unless it has a `question` or a `response`."""

    members: tuple[str, ...]
    text: str = ""
    question: Question | None = None
    response: CollectiveResponse | None = None

    @property
    def needs(self) -> list[str]:
        """The capabilities that every member must have to understand this send."""
        needs = []
        if self.question and not self.question.form.flat:
            needs.append("nested-forms")
        if self.question and self.question.enough and KINDS[self.question.op].blind:
            needs.append("enough")  # in a gather, only the requester counts
        return needs

    def fingerprint(self) -> bytes:
        asked = self.question and (
            self.question.op,
            self.question.deadline,
            self.question.form.schema,
            *filter(None, [self.question.enough]),  # without it, stored fingerprints still match
        )
        parts = (self.members, self.text, asked, self.response)
        return digest(msgspec.json.encode(parts, order="sorted"))


def is_multicast(input: SendInput) -> bool:
    op = getattr(input.collective, "op", "multicast")
    return input.collective_response is None and op == "multicast"


def read_intent(input: SendInput, me: str) -> Intent:
    """msgspec does not check a constructor's arguments, so every field's type is in doubt."""
    if not isinstance(input.to, str):
        raise SendError("invalid-address", "an address is text, such as agent:bob")
    members = parse_address(input.to, me)
    if input.collective_response is not None:
        if input.text is not None or input.collective is not None:
            raise _invalid("an answer has no text and asks no question")
        return Intent(members, response=_read_response(input.collective_response))
    text, question = _read_text(input.text), _read_question(input.collective, len(members) - 1)
    if question and question.op == "all_gather" and len(members) == 2:
        detail = "an all_gather needs at least two other members; ask one agent with a gather"
        raise SendError("membership-invalid", detail)
    return Intent(members, text, question)


def _invalid(detail: str) -> SendError:
    return SendError("content-invalid", detail)


def _read_text(text: object) -> str:
    if not isinstance(text, str):
        raise _invalid(f"the text must be a string, not {type(text).__name__}")
    if not text:
        raise _invalid("the text is empty")
    try:
        fits = len(text) <= MAX_CONTENT and len(codec.encode([TextPart(str(text))])) <= MAX_CONTENT
    except UnicodeError:
        raise _invalid("the text is not well-formed Unicode") from None
    if not fits:
        raise _invalid(f"the text is over the limit of {describe_size(MAX_CONTENT)}, as JSON")
    return str(text)


def _read_question(collective: object, asked: int) -> Question | None:
    if collective is None or collective == Collective("multicast"):
        return None
    if not isinstance(collective, Collective) or collective.op not in ("gather", "all_gather"):
        raise _invalid("collective must be a gather, an all_gather, or a multicast with no more")
    seconds: object = collective.deadline
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not MIN_DEADLINE <= seconds <= MAX_DEADLINE
        or seconds % 1
    ):
        raise _invalid(f"the deadline must be whole seconds, from 1 to {MAX_DEADLINE:,} (30 days)")
    enough: object = collective.enough
    if enough is not None and not (type(enough) is int and 1 <= enough <= asked):
        raise _invalid(f"enough must be a whole number from 1 to {asked}, the members asked")
    form = parse_form(collective.requested_schema)
    return Question(collective.op, int(seconds), form, collective.enough)


def _read_response(response: object) -> CollectiveResponse:
    if not isinstance(response, CollectiveResponse) or response.action not in ("accept", "decline"):
        raise _invalid('an answer\'s action is "accept" or "decline"')
    id = response.id
    if id is not None and not (isinstance(id, str) and id.isascii() and len(id) <= 64):
        raise _invalid("an answer's id is its request's, which starts with col_")
    if response.action == "decline":
        if response.content is not None:
            raise _invalid("a decline has no content")
        return response
    try:
        content = admit_value(response.content, MAX_ANSWER)
    except codec.CodecError as error:
        raise _invalid(f"the answer cannot be sent: {error}") from None
    if not isinstance(content, dict):
        raise _invalid("an answer's content is an object with the form's fields")
    return CollectiveResponse("accept", content, id)
