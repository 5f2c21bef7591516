"""Messages, and the parts that they are made of."""

from typing import Any, ClassVar, Literal, TypeAlias

from .base import Value


class TextPart(Value, frozen=True, tag_field="type", tag="text"):
    """Text, exactly as its author wrote it."""

    type: ClassVar[str] = "text"
    text: str


class DataPart(Value, frozen=True, tag_field="type", tag="data"):
    """Any JSON value."""

    type: ClassVar[str] = "data"
    value: Any


Part: TypeAlias = TextPart | DataPart


class Message(Value, frozen=True):
    """One post in a conversation. `address` is where a reply goes.

    In a history, a question has its `operation_id`. `reply_to` is the `post_id` of the message that
    its sender says it replies to, and `metadata` holds a few strings, such as a trace's id.
    """

    kind: Literal["direct", "group"]
    post_id: str
    address: str
    sender: str
    content: list[Part]
    sent_at: int
    members: list[str] | None = None
    operation_id: str | None = None
    reply_to: str | None = None
    metadata: dict[str, str] = {}  # noqa: RUF012

    @property
    def text(self) -> str:
        """The text parts, one a line. It is empty if the message holds only data."""
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def data(self) -> Any:
        """The JSON value of the first data part, or None if there is none."""
        return next((part.value for part in self.content if isinstance(part, DataPart)), None)
