"""What an endpoint stores about the things that it has forgotten.

These tables are a stored format, like those in `schema.endpoint`. They are all empty until the
owner first asks for something to be forgotten, and none of them holds anything that was said.
"""

from msgspec import Struct

from ..kernel.tables import Table


class Trace(Struct, frozen=True, array_like=True):
    """What stays of a forgotten record. It has an `author` only if its post was genuine."""

    stamp: int
    hash: bytes
    post: bytes  # its id
    author: str | None = None
    seen: int = 0


class Watermark(Struct, frozen=True, array_like=True):
    """The highest `seen` among an author's posts whose traces are gone, and which posts had it."""

    seen: int
    posts: list[bytes]  # the start of each id
    stamp: int = 0  # of the latest of all those posts
    era: int = 0  # the conversation's, when this was written


class Sweeping(Struct, frozen=True, array_like=True):
    """How far a retention has come, so that processes which end soon still get it done."""

    finished_at: int = 0  # by our wall clock
    stage: int = 0  # of the sweep that is under way
    start: bytes = b""  # the key at which that stage goes on
    unerased: bool = False  # whether the store's files may still hold rows that were forgotten
    acknowledged: int = 0  # how many items had left the inbox when the files were last erased


TRACES = Table("trace", Trace)  # keyed as `RECORDS`
WATERMARKS = Table("trace-watermark", Watermark)  # by conversation and author
SWEEPING = Table("sweeping", Sweeping)
# When a sweep first met a row that has no time of its own, by that row's table and key.
FIRST_MET = Table("sweeping-met", int)
