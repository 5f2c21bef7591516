"""Tools for a model that can only write text, such as an outside program.

The tools are listed in its prompt, and it calls one by replying with a JSON object. Many models
write that same object when their server fails to turn it into a real call.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..codec import CodecError, decode, quote
from ..limits import MAX_CONTENT
from .completions import ToolCall

_HOW_TO_CALL = 'To use a tool, reply with only {"name": TOOL, "arguments": {...}}. The tools are:'
_WRAPPING = re.compile(r"\A(?:```\w*|<tool_call>)|(?:```|</tool_call>)\Z")
_ATTEMPT = re.compile(
    r"<tool_call>|\[TOOL_CALLS\]|<function=|<\|python_tag\|>"
    r"|<invoke name=|<\|tool_call|<\uff5ctool|```tool_code|\A\[?(?:send|ask|answer)\(\w+="
    r'|"name"\s*:\s*"[\w-]{1,64}"\s*,\s*"(?:arguments|parameters)"\s*:'
    r'|"(?:arguments|parameters)"\s*:\s*\{\s*"to"\s*:'
)


def written_call(text: str) -> ToolCall | None:
    """The call that is all of `text`, if it is one."""
    try:
        found = decode(_WRAPPING.sub("", text).encode(), MAX_CONTENT)
    except (CodecError, UnicodeError):
        return None
    match found:
        case (  # Llama's models write "parameters", and often a type
            {"name": str(name), "arguments": arguments, **rest}
            | {"name": str(name), "parameters": arguments, **rest}
        ) if rest in ({}, {"type": "function"}):
            written = arguments if isinstance(arguments, str) else quote(arguments)
            return ToolCall("call_0", name, written)
    return None


def attempts_call(text: str) -> bool:
    """Whether `text` holds a botched call, which may name what is meant for someone else."""
    return bool(_ATTEMPT.search(text))


def without_tools(request: Mapping[str, Any]) -> dict[str, Any]:
    """The same chat request, with its tools, calls and results written as ordinary messages."""
    messages = [_as_text(message) for message in request["messages"]]
    if tools := request.get("tools"):
        listed = "\n".join(quote(tool["function"]) for tool in tools)
        messages[0]["content"] += f"\n\n{_HOW_TO_CALL}\n{listed}"
    dropped = ("tools", "tool_choice", "parallel_tool_calls")
    return {key: request[key] for key in request if key not in dropped} | {"messages": messages}


def as_one_prompt(messages: Sequence[Mapping[str, Any]]) -> str:
    """A chat without tools as one text. Peers' words are quoted, so they cannot forge a heading."""
    headings = {"system": "Instructions", "user": "Input", "assistant": "Your reply"}
    sections = [f"## {headings[each['role']]}\n{each['content']}\n\n" for each in messages]
    return "".join(sections) + "## Your reply\n"


def _as_text(message: Mapping[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return {"role": "user", "content": f"The tool's result: {message['content']}"}
    calls = [
        f'{{"name":{quote(call["function"]["name"])},"arguments":{call["function"]["arguments"]}}}'
        for call in message.get("tool_calls", ())
    ]
    return {"role": message["role"], "content": "\n".join(calls) or message["content"]}
