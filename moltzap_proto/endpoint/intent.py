"""A host's send, checked and normalised as far as that needs neither the store nor the router."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from .. import codec
from ..addresses import join_addresses, parse_address
from ..collectives.kinds import KINDS
from ..errors import SendError
from ..forms.form import Form, asked_form
from ..instances import admit_value
from ..limits import (
    MAX_ANSWER,
    MAX_CONTENT,
    MAX_DEADLINE,
    MAX_METADATA,
    MIN_DEADLINE,
    describe_size,
)
from ..posts.body import Body, is_metadata, is_post_id
from ..posts.hashing import digest
from ..values import Collective, CollectiveResponse, DataPart, Message, Part, SendInput, TextPart


class Question(Struct, frozen=True):
    """The terms of a question that the host wants to ask. `deadline` is in seconds."""

    op: Literal["gather", "all_gather"]
    deadline: int
    form: Form
    enough: int | None = None


class PartsInput(SendInput, frozen=True):
    """A message of any list of parts, as a simulated agent may send. It never reaches a daemon.

    Its `text` and `data` are those of the `Message` that the parts make.
    """

    parts: tuple[Part, ...] = ()


class Intent(Struct, frozen=True):
    """A multicast, unless it has a `question` or a `response`."""

    members: tuple[str, ...]
    text: str = ""
    question: Question | None = None
    response: CollectiveResponse | None = None
    data: Any = None
    reply_to: str | None = None
    metadata: dict[str, str] = {}
    parts: tuple[Part, ...] = ()  # in the place of `text` and `data`

    @property
    def body(self) -> Body:
        """What a message says, or a question without its terms."""
        content: list[Part] = [TextPart(self.text)] if self.text else []
        content += [] if self.data is None else [DataPart(self.data)]
        return Body(list(self.parts) or content, None, self.reply_to, self.metadata)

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
        parts: tuple[object, ...] = (self.members, self.text, asked, self.response)
        # A send without these must keep the fingerprint that the first release stored for it.
        if self.data is not None or self.reply_to or self.metadata:
            parts += (self.data, self.reply_to, self.metadata)
        if self.parts:
            parts += (self.parts,)
        return digest(msgspec.json.encode(parts, order="sorted"))


def is_multicast(input: SendInput) -> bool:
    op = getattr(input.collective, "op", "multicast")
    return input.collective_response is None and op == "multicast"


def read_intent(input: SendInput, me: str) -> Intent:
    """msgspec does not check a constructor's arguments, so every field's type is in doubt."""
    members = parse_address(join_addresses(input.to), me)
    reply_to, metadata = _read_reply_to(input.reply_to), _read_metadata(input.metadata)
    if (input.data is not None or reply_to) and not is_multicast(input):
        raise _invalid("only a message has data or reply_to, and not a question or an answer")
    if input.collective_response is not None:
        if input.text is not None or input.collective is not None:
            raise _invalid("an answer has no text and asks no question")
        if metadata:
            raise _invalid("an answer holds only its form's fields, and no metadata")
        return Intent(members, response=_read_response(input.collective_response))
    if isinstance(input, PartsInput):
        return Intent(members, reply_to=reply_to, metadata=metadata, parts=_read_parts(input.parts))
    only_data = input.data is not None and input.text in (None, "")
    text = "" if only_data else _read_text(input.text)
    data = None if input.data is None else _read_data(text, input.data)
    question = _read_question(input.collective, len(members) - 1)
    if question and question.op == "all_gather" and len(members) == 2:
        detail = "an all_gather needs at least two other members; ask one agent with a gather"
        raise SendError("membership-invalid", detail)
    return Intent(members, text, question, None, data, reply_to, metadata)


def _invalid(detail: str) -> SendError:
    return SendError("content-invalid", detail)


def _plain(text: str) -> str:
    """msgspec cannot encode a subclass of `str`, and `str()` would give an enum member's name."""
    return str.__str__(text)


def _read_text(text: object) -> str:
    if not isinstance(text, str):
        advice = "a message can carry anything else as its data"
        raise _invalid(f"the text must be a string, not {type(text).__name__}; {advice}")
    if not text:
        raise _invalid("the text is empty")
    text = _plain(text)
    try:
        fits = len(text) <= MAX_CONTENT and len(codec.encode([TextPart(text)])) <= MAX_CONTENT
    except UnicodeError:
        raise _invalid("the text is not well-formed Unicode") from None
    if not fits:
        raise _invalid(f"the text is over the limit of {describe_size(MAX_CONTENT)}, as JSON")
    return text


def _read_data(text: str, data: object) -> Any:
    try:
        plain = admit_value(data, MAX_CONTENT)
    except codec.CodecError as error:
        raise _invalid(f"the data cannot be sent: {error}") from None
    if plain is None and not text:
        raise _invalid("the data is null, and there is no text")
    if len(codec.encode(Intent((), text, data=plain).body.content)) > MAX_CONTENT:
        limit = describe_size(MAX_CONTENT)
        raise _invalid(f"the text and data are over the limit of {limit}, as JSON")
    return plain


def _read_parts(parts: tuple[Part, ...]) -> tuple[Part, ...]:
    if not parts:
        raise _invalid("the message has no parts")
    try:
        plain = admit_value(msgspec.to_builtins(list(parts)), MAX_CONTENT)
        return msgspec.convert(plain, tuple[Part, ...])
    except (codec.CodecError, msgspec.ValidationError, TypeError) as error:
        raise _invalid(f"the parts cannot be sent: {error}") from None


def _read_reply_to(reply_to: object) -> str | None:
    id = reply_to.post_id if isinstance(reply_to, Message) else reply_to
    if id is None:
        return None
    if not is_post_id(id):
        raise _invalid("reply_to must be a message, or its post id, which starts with pst_")
    return _plain(id)


def _read_metadata(metadata: object) -> dict[str, str]:
    if metadata is None:
        return {}
    with suppress(codec.CodecError):
        if isinstance(metadata, Mapping) and all(isinstance(key, str) for key in metadata):
            plain = codec.admit(dict(metadata), MAX_METADATA)
            if is_metadata(plain):
                return plain
    limit = describe_size(MAX_METADATA)
    raise _invalid(f"metadata maps strings to strings, and is at most {limit} as JSON")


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
    form = asked_form(collective.requested_schema)
    return Question(collective.op, int(seconds), form, collective.enough)


def _read_response(response: object) -> CollectiveResponse:
    if not isinstance(response, CollectiveResponse) or response.action not in ("accept", "decline"):
        raise _invalid('an answer\'s action is "accept" or "decline"')
    id = response.id
    if id is not None and not (isinstance(id, str) and id.isascii() and len(id) <= 64):
        raise _invalid("an answer's id is its request's, which starts with col_")
    id = id and _plain(id)
    if response.action == "decline":
        if response.content is not None:
            raise _invalid("a decline has no content")
        return CollectiveResponse("decline", None, id)
    try:
        content = admit_value(response.content, MAX_ANSWER)
    except codec.CodecError as error:
        raise _invalid(f"the answer cannot be sent: {error}") from None
    if not isinstance(content, dict):
        raise _invalid("an answer's content is an object with the form's fields")
    return CollectiveResponse("accept", content, id)
