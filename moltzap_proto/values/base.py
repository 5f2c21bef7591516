"""The base classes of every public value, and the page that listings come in."""

from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


class Value(
    msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, repr_omit_defaults=True
):
    """Base of every public value: frozen, and without absent fields in JSON."""


class Variant(Value, frozen=True, tag_field="kind"):
    """Base of the values that JSON tells apart by `kind`."""

    @property
    def kind(self) -> str:
        """The value's `kind` in JSON."""
        return str(self.__struct_config__.tag)


class Page(Value, Generic[T], frozen=True):
    """Part of a listing. Pass `next_cursor`, unless it is None, to read on."""

    items: list[T]
    next_cursor: str | None = None

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __contains__(self, item: object) -> bool:
        return item in self.items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> T:
        return self.items[index]
