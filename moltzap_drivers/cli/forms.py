"""Forms and answers as they are written on a command line."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from moltzap_proto import CollectiveError, CollectiveRequest, Form, parse_form

from .console import CommandError, read_text

FIELD = "answer"
_LIKE_A_FIELD = re.compile(r"[\w-]+")  # a misspelt field must not be sent as text


def form_from_options(path: Path | None, choices: str | None) -> Form:
    if path and choices is not None:
        raise CommandError("give either --form or --choices, not both")
    if path:
        return _form_from_file(path)
    field: dict[str, Any] = {"type": "string"}
    if choices is not None:
        field["enum"] = list(dict.fromkeys(_split(choices)))
        if not field["enum"]:
            raise CommandError("--choices needs a list such as mon,tue,wed")
    return parse_form({"type": "object", "properties": {FIELD: field}, "required": [FIELD]})


def content_from_arguments(
    arguments: Sequence[str], request: CollectiveRequest | None
) -> dict[str, Any]:
    """Values stay text for the endpoint to convert. Several choices are listed with commas."""
    fields = request.requested_schema["properties"] if request else {}
    content: dict[str, Any] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if not (equals and (name in fields or _LIKE_A_FIELD.fullmatch(name))):
            if len(fields) > 1:
                raise CommandError(f"write FIELD=VALUE; the fields are {json.dumps(list(fields))}")
            name, value = next(iter(fields), FIELD), argument
        field = fields.get(name, {})
        if field.get("type") == "array":
            items = field["items"]
            options = items.get("enum") or [option["const"] for option in items["anyOf"]]
            content.setdefault(name, []).extend([value] if value in options else _split(value))
        elif name in content:
            raise CommandError(f"{name!r} is given twice; quote a value that has spaces")
        else:
            content[name] = value
    return content


def _form_from_file(path: Path) -> Form:
    try:
        with path.open("rb") as file:
            return parse_form(read_text(file, str(path)))
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except CollectiveError as error:
        raise CommandError(f"{path} is not a valid form: {error.failure.detail}") from None


def _split(text: str) -> list[str]:
    return [piece.strip() for piece in text.split(",") if piece.strip()]
