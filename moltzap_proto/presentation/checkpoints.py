"""Remembering what each conversation has been shown of the others, so that context is news.

The conversation that is given context is the viewer, and those that it comes from are sources. A
checkpoint is the number of a source's messages that a viewer has already been shown, or spared.

Reading every source's checkpoint would make a turn's cost grow with the number of conversations.
So each message also has a serial, which counts up across all of the agent's conversations, and a
viewer keeps the spans of serials in which it has seen everything. Only the gaps are looked at.
"""

from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from .. import calls
from ..values import Context, ContextBlock, ContextOptions, ConversationMeta, News
from .quoting import render_context

T = TypeVar("T")

# It yields a `Get`, a `Put` or one of `calls` for an endpoint, and is sent the reply.
Program: TypeAlias = Generator[Any, Any, T]
Spans: TypeAlias = list[tuple[int, int]]

_MAX_SPANS = 64  # forgetting one costs only another look at its sources


class Get(Struct, frozen=True):
    """Asks a key-value store for the text under `key`, or None."""

    key: str


class Put(Struct, frozen=True):
    """Asks a key-value store to keep `value` under `key`."""

    key: str
    value: str


class Peek(Struct, frozen=True):
    """A context, and the positions that committing it would store."""

    context: Context
    viewer: str = ""
    positions: dict[str, int] = {}
    seen: Spans | None = None


def nothing() -> Peek:
    return Peek(Context([], 0, ""))


class Checkpoints:
    """The programs that read and move one agent's checkpoints."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id

    def context(self, address: str, options: ContextOptions, *, peek: bool) -> Program[Context]:
        """What is new for the conversation at `address`, which then has seen it unless `peek`."""
        meta: ConversationMeta = yield calls.Describe(address)
        peeked = yield from self.peek(meta, options)
        if not peek:
            yield from self.commit(peeked)
        return peeked.context

    def peek(self, meta: ConversationMeta, options: ContextOptions) -> Program[Peek]:
        """What is new for a conversation. No checkpoint moves until `commit`."""
        if not (options.max_conversations and options.max_messages_per_conv):
            return nothing()
        viewer, depth = meta.id, options.max_messages_per_conv
        before = seen = yield from self._read(viewer, "seen", Spans, [])
        blocks: dict[str, ContextBlock] = {}
        positions: dict[str, int] = {}
        while True:
            room = options.max_conversations - len(blocks)
            news: News = yield calls.ReadNews(meta.address, seen, room, depth)
            for source in news.sources:
                new = source.length - (yield from self._read(viewer, source.id, int, 0))
                if new > 0 and (shown := source.newest[-new:]):
                    omitted = new - len(shown)
                    blocks[source.id] = ContextBlock(source.id, shown[0].address, shown, omitted)
                    positions[source.id] = source.length
            seen = _cover(seen, news.sources[-1].serial if news.more else 0, news.top)
            if not news.more or len(blocks) == options.max_conversations:
                break
        listed = list(blocks.values())
        context = Context(listed, news.more, render_context(listed, news.more))
        return Peek(context, viewer, positions, None if seen == before else seen)

    def commit(self, peeked: Peek) -> Program[None]:
        """Count a context as seen. A checkpoint never moves back."""
        for source, position in peeked.positions.items():
            if position > (yield from self._read(peeked.viewer, source, int, 0)):
                yield self._put(peeked.viewer, source, position)
        if peeked.seen is not None:  # last, so that a span never claims more than the checkpoints
            yield self._put(peeked.viewer, "seen", peeked.seen)

    def _read(self, viewer: str, name: str, shape: type[T], unset: T) -> Program[T]:
        """A value that cannot be read counts as unset: that repeats context, and skips none."""
        text = yield Get(f"{self._agent_id}/{viewer}/{name}")
        try:
            return unset if text is None else msgspec.json.decode(text, type=shape)
        except msgspec.DecodeError:
            return unset

    def _put(self, viewer: str, name: str, value: object) -> Put:
        return Put(f"{self._agent_id}/{viewer}/{name}", msgspec.json.encode(value).decode())


def _cover(seen: Spans, low: int, top: int) -> Spans:
    """`seen`, highest first, with everything from `low` to `top` added."""
    below = []
    for span in sorted(seen, reverse=True):
        if span[1] + 1 >= low:
            low = min(low, span[0])
        else:
            below.append(span)
    return [(low, top), *below][:_MAX_SPANS]
