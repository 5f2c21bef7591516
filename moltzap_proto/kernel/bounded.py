"""A cache of a fixed size, so that no peer and no length of history can make memory grow."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedMap(Generic[K, V]):
    """A map that forgets the entry used longest ago once it is full. None cannot be a value."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: K) -> V | None:
        value = self._entries.get(key)
        if value is not None:
            self._entries.move_to_end(key)
        return value

    def put(self, key: K, value: V) -> None:
        self._entries[key] = value
        self._entries.move_to_end(key)
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)

    def clear(self) -> None:
        self._entries.clear()

    def discard(self, keys: Iterable[K]) -> None:
        """Forget those of the keys that it has, which is quick when it has few of them."""
        for key in filter(self._entries.__contains__, keys):
            del self._entries[key]

    def pop(self, key: K) -> V | None:
        return self._entries.pop(key, None)
