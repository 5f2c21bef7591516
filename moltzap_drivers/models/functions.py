"""Offers an owner's Python function to a model as a tool."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import msgspec

from moltzap_proto import from_content


class Function:
    """The tool has the function's name, its docstring, and a schema made of its annotations."""

    def __init__(self, function: Callable[..., Any]) -> None:
        named = function.func if isinstance(function, partial) else function
        self.name = getattr(named, "__name__", "")
        if not (callable(function) and re.fullmatch(r"[\w-]{1,64}", self.name, re.ASCII)):
            raise TypeError(f"a tool is a function with a name of its own, not {function!r}")
        self.is_async = inspect.iscoroutinefunction(function)
        self._function = function
        hints = get_type_hints(named, include_extras=True)
        bound = function.keywords if isinstance(function, partial) else {}
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in bound and parameter.kind in _NAMED:
                # Unset, so that the function applies its own default.
                default = () if parameter.default is parameter.empty else (msgspec.UNSET,)
                fields.append((name, hints.get(name, Any), *default))
        self._arguments = msgspec.defstruct(
            "Arguments", fields, kw_only=True, forbid_unknown_fields=True
        )
        _, schemas = msgspec.json.schema_components([self._arguments], schema_hook=_schema_of)
        parameters = schemas.pop("Arguments") | ({"$defs": schemas} if schemas else {})
        del parameters["title"]
        about = inspect.getdoc(named) or ""
        self.definition = {"name": self.name, "description": about, "parameters": parameters}

    def bind(self, arguments: str) -> Callable[[], Any]:
        """The call that this JSON text asks for. Raises `msgspec.DecodeError` if it is wrong."""
        decoded = msgspec.json.decode(
            arguments,
            type=self._arguments,
            strict=False,
            dec_hook=lambda kind, value: from_content(value, kind),
        )
        given = msgspec.structs.asdict(decoded).items()
        return partial(self._function, **{k: v for k, v in given if v is not msgspec.UNSET})


_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


def _schema_of(kind: Any) -> dict[str, Any]:
    """msgspec asks about the classes that it does not know, such as Pydantic's."""
    if not hasattr(kind, "model_json_schema"):
        raise NotImplementedError
    return dict(kind.model_json_schema())
