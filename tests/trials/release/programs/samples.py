"""A sample of everything public that pickles. The release writes them, and today's code reads them.

Most samples are made from their classes' annotations, with every field filled in. The rest are
written out below, or come from a simulated run.
"""

import asyncio
import collections.abc
import functools
import importlib
import inspect
import pickle
import types
import typing

import msgspec

import moltzap_drivers as drivers
import moltzap_proto as proto
import moltzap_sim as sim
from moltzap_sim import ledger

MODULES = [
    *("moltzap_proto", "moltzap_proto.calls"),
    *("moltzap_drivers", "moltzap_drivers.aio", "moltzap_drivers.blocking"),
    *("moltzap_sim", "moltzap_sim.ledger", "moltzap_sim.network"),
]
FORM = {
    "type": "object",
    "properties": {
        "day": {"type": "string", "enum": ["mon", "tue"]},
        "food": {"type": "array", "items": {"type": "string", "enum": ["soup"]}, "minItems": 1},
        "free": {"type": "boolean"},
        "mail": {"type": "string", "format": "email", "maxLength": 20},
        "seats": {"type": "integer", "minimum": 1, "maximum": 9},
        "price": {"type": "number"},
    },
    "required": ["day"],
}
PLAIN = {str: "bob", int: 2, float: 0.5, bool: True, bytes: bytes(32), typing.Any: 7, object: 7}


def public():
    """Every public class and function, by its public name."""
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                yield f"{module.__name__}.{name}", value


def write_pickles(home, policy_file):
    """By public name: the pickles of the class or function itself, and then of its samples."""
    written = collections.defaultdict(list)
    for sample in _written_out(home, policy_file):
        written[type(sample)].append(sample)
    pickles = {}
    for name, value in public():
        if value not in written and _is_value(value):
            written[value].append(_example(value))
        samples = [(pickle.dumps(each), describe(each)) for each in written[value]]
        pickles[name] = pickle.dumps(value), samples
    return pickles


def describe(value):
    """A value's public contents as plain data, by which two versions' values can be compared."""
    if isinstance(value, msgspec.Struct):
        names = [name for name in value.__struct_fields__ if name[0] != "_"]
        return {name: describe(getattr(value, name)) for name in names}
    if isinstance(value, BaseException):
        return {name: describe(each) for name, each in vars(value).items()}
    if isinstance(value, collections.abc.Mapping):
        return {key: describe(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [describe(each) for each in value]
    return value if isinstance(value, str | bytes | int | float) else {}


def _is_value(kind):
    live = (sim.RuntimeContext,)  # a struct, but of handles on a running simulation
    return (
        inspect.isclass(kind) and issubclass(kind, msgspec.Struct | Exception) and kind not in live
    )


def _example(kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return _example(arguments[0])
    if origin is typing.Literal:
        return arguments[-1]
    if origin is tuple and ... not in arguments:
        return tuple(map(_example, arguments))
    if origin in (list, tuple, collections.abc.Sequence):
        return [_example(arguments[0])]
    if origin in (dict, collections.abc.Mapping):
        return {_example(arguments[0]): _example(arguments[1])}
    if kind in PLAIN or isinstance(kind, typing.TypeVar):
        return PLAIN.get(kind, 7)
    if issubclass(kind, msgspec.Struct):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _example(hints[name]) for name in kind.__struct_fields__})
    if not inspect.isfunction(kind.__init__):
        return kind("what went wrong")
    hints = typing.get_type_hints(kind.__init__)
    return kind(*(_example(hint) for name, hint in hints.items() if name != "return"))


def _written_out(home, policy_file):
    form, policy = proto.parse_form(FORM), drivers.load_policy(policy_file)
    provider = proto.ChatProvider("http://127.0.0.1:1/v1", "model", "KEY")
    question = proto.SendInput("agent:bob", "When?", proto.Collective("gather", 60, FORM))
    yield from (form, policy, provider, proto.calls.Ask(question, "key"))
    yield proto.Policy(text_rules=[_example(proto.TextRule)], provider=provider)
    yield drivers.load_profile("alice", home=home)
    yield proto.calls.Register("bob", bytes(32), "ws://127.0.0.1:1")
    yield proto.Transact(None, sync=True)  # a real transaction belongs to a running router
    yield proto.Checkpoints("agt_1")
    yield proto.Presenter(_example(proto.Status), proto.ContextOptions())
    rows, values = drivers.MemoryStore(), drivers.MemoryKeyValueStore()
    rows.execute(proto.Commit({b"key": b"value"}, sync=False))
    values.set("key", b"value")
    yield from (rows, values)

    yield from (sim.DishonestMember("bob", "replay", 2, at=1), sim.DishonestRouter("bob", rate=0.5))
    society = sim.Simulator.define("tests.pickles/v1", sim.EventCatalog())
    roster = society.agents(
        echo=sim.handler_runtime(proto.render_content, policy=policy),
        agent=sim.agent_runtime(functools.partial(asyncio.sleep, 60)),
        model=sim.model_runtime("http://127.0.0.1:1/v1", "model"),
    )
    yield from (society, roster, sim.EventCatalog())
    for where in ({"ledger_directory": home}, {"storage": ledger.MemoryStorage()}):
        result = society.run(
            society.agents(), _program, faults=[sim.Crash("router", at=9)], **where
        )
        opened = society.open_ledger(result.ledger)
        yield from (result, result.ledger, result.ledger.storage, result.completion)
        yield from (opened, opened.manifest, *opened.records)


async def _program(run):
    ann, _ = await run.network.endpoint("ann"), await run.network.endpoint("ben")
    return await ann.gather("agent:ben", "When?", FORM, deadline=1)
