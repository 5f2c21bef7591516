"""Shrinks the core's batches, pages and caches for one seed, so that a small run crosses them.

A bug at the edge of a batch of 512 needs a big, slow run to show. No peer depends on these numbers,
so every promise must hold whatever they are. They are swapped in the core's modules
while the seed runs, because the product has no switch for them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from random import Random
from typing import Any

from moltzap_proto.kernel.bounded import BoundedMap

_FEW = (1, 2, 3, 5)
_BYTES = (1, 700, 3000)

# Each constant, with the values that it may take. `BoundedMap` stands for a module's caches.
SHRINKABLE = {
    "collectives.deadlines:_BATCH": _FEW,
    "collectives.operations:BoundedMap": _FEW,
    "endpoint.certifier:_MAX_BACKLOG": _BYTES,
    "endpoint.keys:_BATCH": _FEW,
    "endpoint.overview:_PAGE": (3, 5),
    "endpoint.verifier:_PAGE": _FEW,
    "firewall.history:_MAX_KEPT": (1, 10_000),
    "firewall.incoming:_ANSWERS_AT_ONCE": _FEW,
    "firewall.lanes:MAX_BUSY": _FEW,
    "firewall.lanes:_BATCH": _FEW,
    "kernel.journal:_BATCH_STEPS": _FEW,
    "kernel.journal:_CACHED_ROWS": _FEW,
    "kernel.paging:_MAX_ROWS": (3, 7),
    "link.messages:BATCH_SIZE": _BYTES,
    "mailbox.contacts:BoundedMap": _FEW,
    "mailbox.conversations:_WINDOWS": _FEW,
    "mailbox.outbox:MAX_OUTBOX": (6, 20, 10_000),
    "mailbox.outbox:_WINDOW_POSTS": _FEW,
    "mailbox.outbox:_WINDOW_SIZE": _BYTES,
    "posts.identity:BoundedMap": _FEW,
    "posts.window:WINDOW": _FEW,
    "router.call_queue:_MAX_BACKLOG": (1500, 5000),
    "router.registry:BoundedMap": _FEW,
    "router.registry:_PAGE": _FEW,
    "router.feed:MAX_PAGE": _BYTES,
    "router.feed:_BATCH": _FEW,
    "router.follower:_AT_ONCE": _FEW,
    "router.sequencer:_BATCH_ROWS": _FEW,
}


def choose_limits(random: Random) -> dict[str, int]:
    """Most seeds keep the real limits. The others shrink about half of them."""
    if random.random() < 0.6:
        return {}
    return {name: random.choice(few) for name, few in SHRINKABLE.items() if random.random() < 0.5}


@contextmanager
def shrunken(limits: Mapping[str, int]) -> Iterator[None]:
    """Put these limits in force, in this whole process, for a `with` block."""
    undo = []
    try:
        for place, value in limits.items():
            path, _, name = place.partition(":")
            module = import_module(f"moltzap_proto.{path}")
            undo.append((module, name, getattr(module, name)))
            setattr(module, name, _cache_of(value) if name == "BoundedMap" else value)
        yield
    finally:
        for module, name, real in undo:
            setattr(module, name, real)


def _cache_of(capacity: int) -> Callable[[int], BoundedMap[Any, Any]]:
    return lambda _: BoundedMap(capacity)
