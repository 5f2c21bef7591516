"""What every fault has in common, and how a plan of faults is read from JSON.

A fault is plain data, so that a plan can be stored in a ledger, shrunk and replayed. The world
knows faults only by this base class. The kinds themselves are in `faults`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, get_args

import msgspec

T = TypeVar("T")

Direction: TypeAlias = Literal["up", "down", "both"]  # up is towards the router


class Fault(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    tag_field="kind",
    omit_defaults=True,
    repr_omit_defaults=True,
    forbid_unknown_fields=True,
):
    """Something that goes wrong in a world, for a time or for good.

    It begins `at` seconds into the world's time and `lasts` seconds, or for good if that is None.
    With `steps`, it begins that many steps later, or after a second if the world takes fewer.
    A new kind is a subclass with a `tag` and an `inflict`.
    """

    at: float = 0
    lasts: float | None = None
    steps: int = 0

    def __post_init__(self) -> None:
        self._check(at=self.at, lasts=self.lasts or 0, steps=self.steps)
        if getattr(self, "direction", "both") not in get_args(Direction):
            raise ValueError('direction must be "up", "down" or "both"')

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def targets(self) -> Sequence[str]:
        """The names of those that it strikes."""
        return [name for name in (getattr(self, "agent", ""), getattr(self, "target", "")) if name]

    def inflict(self, world: Any) -> Iterator[None]:
        """A generator that does the harm to a `World`, yields, and then heals it."""
        raise NotImplementedError

    def _check(self, **amounts: float) -> None:
        for field, amount in amounts.items():
            if not 0 <= amount < math.inf:
                raise ValueError(f"{type(self).__name__}: {field} must be 0 or more, not {amount}")


FaultPlan: TypeAlias = Iterable[Fault | Mapping[str, Any]]


def parse_fault(fault: Fault | Mapping[str, Any]) -> Fault:
    """The fault that `msgspec.to_builtins` turned into this JSON object."""
    if isinstance(fault, Fault):
        return fault
    kinds, classes = {}, Fault.__subclasses__()
    for each in classes:
        classes += each.__subclasses__()
        if each.inflict is not Fault.inflict:
            kinds[str(each.__struct_config__.tag)] = each
    kind = fault.get("kind") if isinstance(fault, Mapping) else None
    if not isinstance(kind, str) or kind not in kinds:
        raise ValueError(f"{fault!r} is not a fault; the kinds are {', '.join(sorted(kinds))}")
    try:
        return msgspec.convert(fault, kinds[kind])
    except msgspec.ValidationError as error:
        raise ValueError(f"{fault!r} is not a {kind} fault: {error}") from None


def among(value: T, *lists: list[T]) -> Iterator[None]:
    """Keep a value in these lists for as long as a fault lasts."""
    for each in lists:
        each.append(value)
    yield
    for each in lists:
        each.remove(value)


class TimedFault(Fault, frozen=True):
    """The base of the faults that have a `seconds` field, which must not be negative."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(seconds=getattr(self, "seconds"))  # noqa: B009
