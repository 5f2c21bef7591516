"""Reads a chat completion, in the shapes that OpenAI-compatible servers really give it."""

from typing import Any

import msgspec
from msgspec import Struct

from ..errors import ModelError
from ..text.reasoning import without_reasoning

# How servers say that a model was stopped: by a limit, by a filter, or by their own trouble.
_CUT_OFF = (
    *("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    *("content_filter", "recitation", "safety"),
    *("abort", "error", "insufficient_system_resource"),
)


class ToolCall(Struct, frozen=True):
    """A model's call of a tool. `arguments` is JSON text, which may be broken."""

    id: str
    name: str
    arguments: str


class Completion(Struct, frozen=True):
    """A model's next message, without its reasoning. A count that the server left out is None."""

    text: str
    tool_calls: list[ToolCall] = []
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    @property
    def cut_off(self) -> bool:
        """Whether the server stopped the model before it had finished."""
        return (self.finish_reason or "").lower() in _CUT_OFF


class _Function(Struct):
    """The function of a tool call. Some servers give its arguments already decoded."""

    name: str
    arguments: Any = None


class _Call(Struct):
    """One of a message's tool calls."""

    function: _Function
    id: str | None = None


class _Message(Struct):
    """What the model said. Fields such as `reasoning_content` are never read."""

    content: str | list[str | dict[str, Any]] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    """One of the answers in a response."""

    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    """The tokens that a call has cost."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(Struct):
    """As much of a chat response as we read."""

    choices: list[_Choice]
    usage: _Usage | None = None


def read_completion(response: object) -> Completion:
    """The first choice of a decoded response. Raises `ModelError` if it has none."""
    try:
        whole = msgspec.convert(response, _Response, strict=False)
        choice, usage = whole.choices[0], whole.usage or _Usage()
    except (msgspec.ValidationError, IndexError) as error:
        raise ModelError(f"the model's response holds no message: {error}") from None
    return Completion(
        without_reasoning(_text_of(choice.message.content)),
        [_tool_call(n, call) for n, call in enumerate(choice.message.tool_calls or ())],
        choice.finish_reason,
        usage.prompt_tokens,
        usage.completion_tokens,
    )


def _text_of(content: str | list[str | dict[str, Any]] | None) -> str:
    """Only parts that are known to be text count, so a new kind of reasoning stays private too."""
    if not isinstance(content, list):
        return content or ""
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    return "".join(
        part["text"]
        for part in parts
        if part.get("type", "text") in ("text", "output_text")
        and isinstance(part.get("text"), str)
        and not part.get("thought")
    )


def _tool_call(number: int, call: _Call) -> ToolCall:
    arguments = call.function.arguments or "{}"
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    return ToolCall(call.id or f"call_{number}", call.function.name, arguments)
