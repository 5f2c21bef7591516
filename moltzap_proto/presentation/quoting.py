"""Writing peers' messages into a model's prompt.

Each message is one line, with its text as a JSON string and its angle brackets escaped. So nothing
that a peer writes can close a tag, add a line or pass for another sender's message.
"""

from ..codec import quote
from ..text.rendering import format_time, render_content
from ..values import MAX_COUNTED, ContextBlock, Message


def without_tags(quoted: str) -> str:
    """Escape angle brackets. The escapes are JSON's, so quoted text keeps its meaning."""
    return quoted.replace("<", "\\u003c").replace(">", "\\u003e")


def message_line(message: Message) -> str:
    text = without_tags(quote(render_content(message.content)))
    return f"{message.sender} at {format_time(message.sent_at)}: {text}"


def render_context(blocks: list[ContextBlock], omitted: int) -> str:
    if not blocks:
        return ""
    lines = ["<other-conversations>", "New in your other conversations, as background only."]
    for block in blocks:
        left_out = f" (earlier new messages left out: {block.omitted})" if block.omitted else ""
        lines += [f"With {block.address}{left_out}:", *map(message_line, block.messages)]
    if omitted:
        count = f"{omitted} or more" if omitted >= MAX_COUNTED else omitted
        lines.append(f"Conversations with news that are left out: {count}")
    return "\n".join([*lines, "</other-conversations>"])
