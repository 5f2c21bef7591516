"""Forms and answers as they are written on a command line."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from moltzap_proto import CollectiveError, CollectiveRequest, Form, parse_form

from .console import CommandError, read_text, text_argument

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


def unchecked_note(form: Form) -> str | None:
    """What an asker should know about a form with patterns or unknown formats."""
    if not form.hints:
        return None
    return (
        f"The patterns and unknown formats in {json.dumps(form.hints)} are hints: members see "
        "them, but they are not checked."
    )


def content_from_arguments(
    arguments: Sequence[str], request: CollectiveRequest | None
) -> dict[str, Any]:
    """Values stay text for the endpoint to convert. A list is written with commas, or as JSON."""
    form = parse_form(request.requested_schema) if request else None
    fields = form.schema["properties"] if form else {}
    content: dict[str, Any] = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not (equals and (name in fields or _LIKE_A_FIELD.fullmatch(name))):
            if len(fields) > 1:
                raise CommandError(f"write FIELD=VALUE; the fields are {json.dumps(list(fields))}")
            name, text = next(iter(fields), FIELD), argument
        value = _value(form, name, text) if form else text
        if name not in content:
            content[name] = value
        elif isinstance(value, list) and isinstance(content[name], list):
            content[name] += value
        else:
            raise CommandError(f"{name!r} is given twice; quote a value that has spaces")
    return content


def _value(form: Form, name: str, text: str) -> Any:
    """What `text` means in the field `name`. Where the field takes text, it stays text."""

    def suits(value: object) -> bool:
        paths = (problem.field for problem in form.problems(form.coerce({name: value})))
        return not any(path.startswith((f"{name}.", f"{name}[")) or path == name for path in paths)

    field = form.schema["properties"].get(name) or {}
    is_list = field.get("type") == "array"
    if suits(text) or (form.flat and not is_list):
        return text
    options = _options(field.get("items") or {})
    if text in options:
        return [text]
    if options and set(_split(text)) <= set(options):
        return _split(text)
    if text.lstrip().startswith(("[", "{")) or (text == "null" and suits(None)):
        return parse_json(text, f"the value of {name!r}")
    return _split(text) if is_list or suits(_split(text)) else text


def _options(items: dict[str, Any]) -> list[str]:
    titled = [each.get("const") for each in items.get("anyOf", ()) if each]
    return [option for option in items.get("enum") or titled if isinstance(option, str)]


def content_from_file(path: Path) -> dict[str, Any]:
    """An answer's fields from a JSON file, or from standard input if the path is `-`."""
    name = "standard input" if str(path) == "-" else str(path)
    content = parse_json(text_argument("-") if str(path) == "-" else _read_file(path), name)
    if not isinstance(content, dict):
        raise CommandError(f"{name} must hold one JSON object, with the form's fields")
    return content


def parse_json(text: str, name: str) -> Any:
    """JSON that a user wrote. A repeated key is refused, since one of its values would be lost."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ValueError(f"the key {json.dumps(key)} is repeated")
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise CommandError(f"{name} is nested too deeply") from None
    except ValueError as error:
        raise CommandError(f"{name} is not valid JSON: {error}") from None


def _form_from_file(path: Path) -> Form:
    try:
        return parse_form(_read_file(path))
    except CollectiveError as error:
        raise CommandError(f"{path} is not a valid form: {error.failure.detail}") from None


def _read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_text(file, str(path))
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None


def _split(text: str) -> list[str]:
    return [piece.strip() for piece in text.split(",") if piece.strip()]
