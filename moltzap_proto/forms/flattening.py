"""Says a nested form's fields in the words of a flat one, where the same answers fit both.

Any agent can answer a flat form, while a nested one needs every member to have upgraded.
"""

import math
from typing import Any

from .building import build_field
from .fields import Schema, is_integer, is_text_list
from .flat import as_flat
from .nested import ByType, Choice, FineNumber, Items, Union

_NULL = {"type": "null"}


def flatten(form: Schema) -> Schema | None:
    """The flat normal form that says what this expanded form does, or None if none can."""
    required = set(form.get("required", ()))
    fields = {}
    for name, field in form["properties"].items():
        if isinstance(field, bool):
            return None
        field = field if name in required else _without_null(field)
        fields[name] = field if _is_flat(field) else _restate(field, name in required)
    return as_flat(form | {"properties": fields})


def _is_flat(field: Schema) -> bool:
    return as_flat({"type": "object", "properties": {"x": field}, "required": ["x"]}) is not None


def _without_null(field: Schema) -> Schema:
    """`X | None` as `X`. Both descriptions are kept, because either may hold a hint."""
    branches = field.get("anyOf") or field.get("oneOf") or []
    others = [branch for branch in branches if branch != _NULL]
    if len(field.keys() - _labels(field)) != 1 or len(others) != 1 or others[0] is False:
        return field
    texts = [each["description"] for each in (field, others[0]) if "description" in each]
    inner: Schema = others[0] | _labels(field)
    return inner | {"description": " ".join(texts)} if texts else inner


def _restate(schema: Schema, required: bool) -> Schema:
    """`schema` as a flat field if we know how, and else as it is."""
    field = build_field(schema)
    if isinstance(field, Union) and not field.exclusive:  # such as `int | float`
        numbers = [ByType({"number": FineNumber(whole)}) for whole in (False, True)]
        allowed = numbers if required else [*numbers, build_field(_NULL)]
        if numbers[0] in field.branches and all(each in allowed for each in field.branches):
            field = numbers[0]
    flat = None
    if isinstance(field, Choice):
        flat = _choice([x for x in field.options.values() if required or x is not None])
    elif isinstance(field, ByType):
        match [each for kind, each in field.fields.items() if required or kind != "null"]:
            case [FineNumber() as number] if number.step in (None, 1):
                flat = _number(number)
            case [Items(first=(), rest=Choice() as choice) as items]:
                flat = _several(items, list(choice.options.values()))
    return flat | _labels(schema) if flat else schema


def _choice(options: list[Any]) -> Schema | None:
    if is_text_list(options):
        return {"type": "string", "enum": options}
    if len(options) == 2 and all(isinstance(option, bool) for option in options):
        return {"type": "boolean"}
    if all(map(is_integer, options)):
        least, most = int(min(options)), int(max(options))
        if most - least + 1 == len(options):
            return {"type": "integer", "minimum": least, "maximum": most}
    return None


def _number(number: FineNumber) -> Schema | None:
    whole = number.whole or number.step == 1
    if not whole and (number.above, number.below) != (None, None):
        return None
    lows = [number.bounds.least, None if number.above is None else math.floor(number.above) + 1]
    highs = [number.bounds.most, None if number.below is None else math.ceil(number.below) - 1]
    least = max((end for end in lows if end is not None), default=None)
    most = min((end for end in highs if end is not None), default=None)
    return _stated(type="integer" if whole else "number", minimum=least, maximum=most)


def _several(items: Items, options: list[Any]) -> Schema | None:
    count = items.count
    if items.unique and (count.most is None or count.most > 1):
        return None  # a flat list may repeat a choice
    return _stated(type="array", items={"enum": options}, minItems=count.least, maxItems=count.most)


def _stated(**keywords: object) -> Schema:
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _labels(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("title", "description", "default") if key in schema}
