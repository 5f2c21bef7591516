"""Turning the text of a policy file into a `Policy`.

People write these files by hand, so a mistake is named by its path, with what is allowed there.
"""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

from msgspec import structs

from .. import codec
from ..errors import ServiceConfigError
from ..limits import MIB, describe_size
from ..values import Direction, TextRule, Value
from .builtin import RULES, BuiltIn
from .policy import POSING, ChatProvider, Policy

V = TypeVar("V", bound=Value)

_MAX_POLICY = MIB

_SCALARS: dict[type, tuple[str, tuple[type, ...]]] = {
    str: ("text in quotes", (str,)),
    int: ("a whole number", (int,)),
    float: ("a number", (int, float)),
}


class TextSection(Value, frozen=True):
    """The `text` table of a policy file. What it leaves out may come from another file."""

    provider: ChatProvider | None = None
    rules: Sequence[TextRule] = ()
    minimum_probability: float | None = None


class PolicyFile(Value, frozen=True):
    """What one policy file says, before the files that it includes are read."""

    format: Literal["moltzap.message-policy/v1"]
    mode: Literal["enforcement", "guidance"] = Policy().mode
    incoming: Sequence[BuiltIn] = ()
    outgoing: Sequence[BuiltIn] = ()
    text: TextSection | None = None
    include: Sequence[str] = ()


def parse_policy(
    source: Mapping[str, Any] | str, format: Literal["json", "toml"] = "json"
) -> Policy:
    """The policy in a mapping, or in JSON or TOML text. Raises `ServiceConfigError`."""
    file = parse_file(source, format)
    if file.include:
        _refuse("include", "only a policy that is read from a file can include; use load_policy")
    return combine([file])


def parse_file(source: Mapping[str, Any] | str, format: Literal["json", "toml"]) -> PolicyFile:
    """One file's content, checked as far as it can be by itself."""
    file = _read_struct(_decode(source, format), PolicyFile, "")
    text = file.text or TextSection()
    if not 0 <= (text.minimum_probability or 0) <= 1:
        _refuse("text.minimumProbability", "must be from 0 to 1")
    taken = {POSING.id}
    for index, rule in enumerate(text.rules):
        if rule.id in taken:
            problem = f"{codec.excerpt(rule.id)} is taken; each rule needs an id of its own"
            _refuse(f"text.rules[{index}].id", problem)
        taken.add(rule.id)
    return file


def combine(files: Sequence[PolicyFile]) -> Policy:
    """The policy of a file, which comes last, and of those that it includes.

    Rules add up, and one that is stated twice runs once. The mode is the last file's
    alone, lest a shared file in `guidance` mode switch off its owner's rules.
    """
    provider, least = None, Policy().minimum_probability
    texts = [file.text for file in files if file.text]
    rules: dict[str, TextRule] = {}
    for text in texts:
        provider = text.provider or provider
        least = least if text.minimum_probability is None else text.minimum_probability
        for rule in text.rules:
            if rules.setdefault(rule.id, rule) != rule:
                _refuse("text.rules", f"two files give {codec.excerpt(rule.id)} different rules")
    if texts and provider is None:
        _refuse("text.provider", f"missing; expected {_expected(ChatProvider)}")
    return Policy(
        files[-1].mode,
        tuple(dict.fromkeys(rule for file in files for rule in file.incoming)),
        tuple(dict.fromkeys(rule for file in files for rule in file.outgoing)),
        tuple(rules.values()),
        provider,
        least,
    )


def _decode(source: Mapping[str, Any] | str, format: str) -> Any:
    if format not in ("json", "toml"):
        raise ValueError(f'format must be "json" or "toml", not {format!r}')
    try:
        if not isinstance(source, str):
            return codec.admit(dict(source), _MAX_POLICY)
        data = source.encode()
        if len(data) > _MAX_POLICY:
            _refuse("", f"a policy's limit is {describe_size(_MAX_POLICY)}")
        return codec.decode(data, _MAX_POLICY) if format == "json" else tomllib.loads(source)
    except codec.CodecError as error:
        _refuse("", str(error))
    except RecursionError:
        _refuse("", "nested too deep")
    except ValueError as error:
        _refuse("", f"not {format.upper()}: {error}")


def _read(value: Any, shape: Any, path: str) -> Any:
    """Like `msgspec.convert`, whose errors do not say which keys and values are allowed."""
    arguments = get_args(shape)
    if type(None) in arguments:
        return None if value is None else _read(value, arguments[0], path)
    if get_origin(shape) is Literal:
        return _choose(value, arguments, path)
    if get_origin(shape) is Sequence:
        _expect(value, "a list", (list,), path)
        return tuple(_read(each, arguments[0], f"{path}[{n}]") for n, each in enumerate(value))
    if get_origin(shape) is dict:
        _expect(value, "an object", (dict,), path)
        try:
            return codec.admit(value, _MAX_POLICY)
        except codec.CodecError as error:
            _refuse(path, str(error))
    if shape is BuiltIn:
        return _read_rule(value, path)
    if issubclass(shape, Value):
        return _read_struct(value, shape, path)
    _expect(value, *_SCALARS[shape], path)
    if shape is str and not value.strip():
        _refuse(path, "must not be empty")
    return value


def _read_rule(entry: Any, path: str) -> BuiltIn:
    direction: Direction = "incoming" if path.startswith("incoming") else "outgoing"
    rules = {str(r.__struct_config__.tag): r for r in RULES if direction in r.directions}
    _expect(entry, 'an object with a "use"', (dict,), path)
    if "use" not in entry:
        _refuse(f"{path}.use", f"missing; allowed: {_listed(rules)}")
    return _read_struct(entry, rules[_choose(entry["use"], list(rules), f"{path}.use")], path)


def _read_struct(entry: Any, shape: type[V], path: str) -> V:
    _expect(entry, "an object", (dict,), path)
    fields = {field.encode_name: field for field in structs.fields(shape)}
    keys = ["use", *fields] if issubclass(shape, BuiltIn) else list(fields)
    for key in entry:
        if key not in keys:
            _refuse(path, f"unknown key {codec.excerpt(key)}; allowed: {_listed(keys)}")
    values = {}
    for key, field in fields.items():
        place = f"{path}.{key}" if path else key
        if key in entry:
            values[field.name] = _read(entry[key], field.type, place)
        elif field.required:
            _refuse(place, f"missing; expected {_expected(field.type)}")
    try:
        return shape(**values)
    except ValueError as error:
        _refuse(path, str(error))


def _choose(value: Any, allowed: Sequence[str], path: str) -> str:
    if value not in allowed:
        found = codec.excerpt(value) if isinstance(value, str) else _found(value)
        _refuse(path, f"{found} is not allowed here; allowed: {_listed(allowed)}")
    return str(value)


def _expect(value: Any, expected: str, types: tuple[type, ...], path: str) -> None:
    if type(value) not in types:
        _refuse(path, f"expected {expected}, not {_found(value)}")


def _expected(shape: Any) -> str:
    if get_origin(shape) is Literal:
        return _listed(get_args(shape))
    if get_origin(shape) is Sequence:
        return "a list"
    if shape in _SCALARS:
        return _SCALARS[shape][0]
    return f"an object with {_listed(f.encode_name for f in structs.fields(shape) if f.required)}"


def _found(value: Any) -> str:
    if isinstance(value, bool | float) or value is None:
        return codec.quote(value)
    kinds = {str: "text", int: "a number", list: "a list", dict: "an object"}
    return kinds.get(type(value), "a date or time")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(codec.quote, names))


def _refuse(path: str, problem: str) -> NoReturn:
    raise ServiceConfigError(f"{path}: {problem}" if path else problem) from None
