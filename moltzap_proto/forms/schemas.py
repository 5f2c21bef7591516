"""Turns a JSON Schema into the normal form that travels, or says why it is no form.

Normalising a normal form changes nothing, so a member reads exactly what the requester sent.
"""

from ..codec import encode, is_deeper
from ..limits import MAX_CHECKS, MAX_FORM, MAX_VALUE_DEPTH, describe_size
from .building import KEYWORDS_BY_TYPE, build_field
from .expanding import TOO_DEEP, expand
from .faults import FormFaults, Path
from .fields import Schema
from .flat import as_flat
from .flattening import flatten

_OBJECT = 'must be an object such as {"type":"object","properties":{...}}'


def normalise(schema: object, path: Path, faults: FormFaults) -> Schema:
    """The normal form of admitted JSON found at `path`. It is usable only if no fault was added."""
    if flat := as_flat(schema):
        return flat
    if not isinstance(schema, dict):
        faults.add(path, _OBJECT)
        return {}
    before = len(faults)
    expanded = expand(schema, path, faults)
    if isinstance(expanded, bool):
        if len(faults) == before:
            faults.add(path, _OBJECT)
        return {}
    form = _top_level(expanded, path, faults, name_absent=len(faults) == before)
    if len(faults) > before:
        return {}
    encoded = encode(form)
    if len(encoded) > MAX_FORM:
        faults.add(path, f"{len(encoded):,} bytes is over the limit of {describe_size(MAX_FORM)}")
    elif flat := flatten(form):
        return flat
    elif is_deeper(encoded, MAX_VALUE_DEPTH):
        faults.add(path, TOO_DEEP)
    elif (cost := build_field(form).cost()) > MAX_CHECKS:
        # Without this, checking could take the form's size times the answer's.
        remedy = f"its unions put one value through {cost:,} checks, and the limit is {MAX_CHECKS}"
        faults.add(path, remedy)
    return form


def _top_level(schema: Schema, path: Path, faults: FormFaults, name_absent: bool) -> Schema:
    """An answer is an object, and holds only the declared fields unless the form is a map."""
    if schema.get("type") != "object":
        faults.add((*path, "type"), 'must be "object"')
    for keyword in ("allOf", "anyOf", "oneOf", "enum", "const"):
        if keyword in schema:
            faults.add((*path, keyword), "cannot be at the top level, so put it in a field")
    form: Schema = {"type": "object", "properties": {}}
    form |= {key: schema[key] for key in KEYWORDS_BY_TYPE["object"] if key in schema}
    if form.setdefault("additionalProperties", False) is not False:
        return form
    if "properties" in schema:
        for name in form.get("required", ()):
            if name not in form["properties"]:
                faults.add((*path, "required", name), "must be declared in properties")
    elif name_absent:  # or else they may be there, and have been refused
        faults.add((*path, "properties"), "must be an object that maps names to fields")
    return form
