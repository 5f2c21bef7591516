"""The JSON Schemas that show a model what each tool takes.

They are made from the classes that read the arguments, so the two cannot differ.
"""

import msgspec

from ..protocol import Json


def plain_schema(shape: type) -> Json:
    """Without `$ref`, `anyOf` or null, each of which some host or model API refuses."""
    schema = msgspec.json.schema(shape)
    return _plain(schema, schema["$defs"])


def strict_schema(shape: type) -> Json:
    """A schema that no converter needs to change, and so none can spoil.

    OpenAI's strict rules want every property required and every object closed, and Gemini's want
    one type for each property. An object whose keys the model chooses cannot be closed, so it is
    offered as JSON text. An argument that is not wanted is given as "" or 0.
    """
    properties = {
        name: field | {"type": "string"} if field["type"] == "object" else field
        for name, field in plain_schema(shape)["properties"].items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _plain(schema: Json, definitions: Json) -> Json:
    plain: Json = {}
    if "$ref" in schema:
        plain = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for choice in schema.get("anyOf", ()):
        if choice != {"type": "null"}:
            plain = _plain(choice, definitions)
    for key, value in schema.items():
        if key == "properties":
            plain[key] = {name: _plain(field, definitions) for name, field in value.items()}
        elif key not in ("$ref", "$defs", "anyOf", "title", "default") and value != []:
            plain[key] = value
    return {"type": "string"} | plain  # msgspec gives an enum no type
