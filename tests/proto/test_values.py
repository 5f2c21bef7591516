"""Every public value and error survives pickling, and every value JSON."""

import copy
import pickle
import typing
from collections.abc import Sequence

import msgspec
import pytest

import moltzap_drivers
import moltzap_proto as proto
from moltzap_proto.errors import WaitTimeoutError
from moltzap_proto.values import Value

FORM = {"type": "object", "properties": {"n": {"type": "integer", "maximum": 10**30}}}
PUBLIC = [
    getattr(package, name) for package in (proto, moltzap_drivers) for name in package.__all__
]
CHECKED = {
    proto.AllowedSenders: proto.AllowedSenders(["bob"]),
    proto.ChatProvider: proto.ChatProvider("http://127.0.0.1/v1", "tëxt", "KEY"),
}


def subclasses(base):
    return [kind for kind in PUBLIC if isinstance(kind, type) and issubclass(kind, base)]


def example(hint):
    """A value of a type, with every optional field filled in."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return arguments[-1]
    if origin in (list, Sequence):
        return [example(arguments[0])]
    if origin is dict:
        return {"key": example(arguments[1])}
    if arguments:
        return example(arguments[0])
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        return hint(**{field.name: example(field.type) for field in msgspec.structs.fields(hint)})
    return {int: 7, float: 0.5, bool: True, bytes: b"\xff"}.get(hint, "tëxt")


@pytest.mark.parametrize("kind", subclasses(Value), ids=lambda kind: kind.__name__)
def test_a_value_is_frozen_and_survives_pickle_and_json(kind):
    value = CHECKED.get(kind) or example(kind)
    assert pickle.loads(pickle.dumps(value)) == value
    shape = msgspec.to_builtins(value)
    assert msgspec.convert(shape, kind) == value
    assert not any("_" in key for key in shape)
    with pytest.raises(AttributeError):
        setattr(value, (*kind.__struct_fields__, "other")[0], None)


@pytest.mark.parametrize(
    "kind", [*subclasses(Exception), WaitTimeoutError], ids=lambda kind: kind.__name__
)
def test_an_error_survives_pickle(kind):
    hints = typing.get_type_hints(kind.__init__) or {"message": str}
    error = kind(*(example(hint) for name, hint in hints.items() if name != "return"))
    assert isinstance(error, proto.MoltZapError) and "tëxt" in str(error)
    for twin in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
        assert (type(twin), str(twin), vars(twin)) == (kind, str(error), vars(error))


def test_a_form_and_a_profile_survive_pickle():
    form = pickle.loads(pickle.dumps(proto.parse_form(FORM)))
    assert form.schema == FORM and form.problems({"n": 10**31}) and not form.problems({"n": 1})
    profile = moltzap_drivers.Profile("alice", bytes(32), "ws://router.example")
    assert pickle.loads(pickle.dumps(profile)) == profile
