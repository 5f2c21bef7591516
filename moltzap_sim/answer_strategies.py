"""Hypothesis strategies for the values that a form's fields accept."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from hypothesis import strategies as st

from moltzap_proto.forms import nested
from moltzap_proto.forms.fields import Boolean, Bounds, Field, Text

FORMATS: Mapping[str, st.SearchStrategy[str]] = {
    "email": st.from_regex(r"[a-z][a-z0-9]{0,7}@example\.org", fullmatch=True),
    "uri": st.from_regex(r"https://example\.org/[a-z0-9]{0,8}", fullmatch=True),
    "date": st.dates().map(lambda date: date.isoformat()),
    "date-time": st.datetimes().map(lambda time: time.isoformat() + "Z"),
}
_SCALARS = st.none() | st.booleans() | st.integers() | st.text()


def values(field: Field) -> st.SearchStrategy[Any]:
    """Values that fit `field`. Rules that span several parts, as `oneOf` does, only filter."""
    return _candidates(field).filter(field.fits)


def _candidates(field: Field) -> st.SearchStrategy[Any]:
    match field:
        case nested.ByType():
            kinds = field.fields.items()
            return st.one_of([st.none() if kind == "null" else values(x) for kind, x in kinds])
        case nested.Union(branches) | nested.AllOf(branches):
            return st.one_of([values(branch) for branch in branches])
        case nested.Choice():
            return st.sampled_from(list(field.options.values()))
        case nested.Items():
            return _lists(field)
        case nested.Properties():
            return _objects(field)
        case nested.FineNumber():
            return _numbers(field)
        case Text(format=str() as format):
            return FORMATS[format]
        case Text():
            return st.text(**_sizes(field.length))
        case Boolean():
            return st.booleans()
    return _SCALARS


def _numbers(field: nested.FineNumber) -> st.SearchStrategy[float]:
    least = max((x for x in (field.bounds.least, field.above) if x is not None), default=None)
    most = min((x for x in (field.bounds.most, field.below) if x is not None), default=None)
    if not field.whole and field.step is None:
        return st.floats(least, most, allow_nan=False, allow_infinity=False)
    step = Decimal(repr(field.step or 1))
    counts = st.integers(
        None if least is None else math.ceil(Decimal(repr(least)) / step),
        None if most is None else math.floor(Decimal(repr(most)) / step),
    )
    return counts.map(lambda count: float(count * step) if step % 1 else count * int(step))


def _lists(field: nested.Items) -> st.SearchStrategy[list[Any]]:
    first = field.first[: _sizes(field.count)["max_size"]]
    rest = st.lists(
        values(field.rest),
        unique_by=nested.identity if field.unique else None,
        **_sizes(field.count, len(first)),
    )
    return st.tuples(st.tuples(*map(values, first)), rest).map(lambda x: [*x[0], *x[1]])


def _objects(field: nested.Properties) -> st.SearchStrategy[dict[str, Any]]:
    required = {
        name: values(field.declared.get(name, field.others)) for name in sorted(field.required)
    }
    optional = {name: values(x) for name, x in field.declared.items() if name not in required}
    declared = st.fixed_dictionaries(required, optional=optional)
    if field.others == nested.NOTHING or (field.declared and field.others == nested.Anything()):
        return declared
    names = st.text() if field.names == nested.Anything() else values(field.names)
    others = st.dictionaries(
        names.filter(lambda name: isinstance(name, str)),
        values(field.others),
        **_sizes(field.count, len(required)),
    )
    return st.tuples(others, declared).map(lambda both: both[0] | both[1])


def _sizes(count: Bounds, taken: int = 0) -> dict[str, Any]:
    """Hypothesis's arguments for a size within `count`, of which `taken` is used up."""
    most = None if count.most is None else max(0, int(count.most) - taken)
    return {"min_size": max(0, int(count.least or 0) - taken), "max_size": most}
