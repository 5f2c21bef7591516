"""The public surface, a line for each thing that a program may rely on.

`surface.txt` is what this printed at version 0.1, and `surface-2.txt` is what version 0.2 added.
In the second, a `!` marks what a command or a tool requires. A released file never changes.
To list today's surface: python -m tests.promises.surface
"""

import importlib
import inspect
from pathlib import Path

import msgspec
import typer.main

from moltzap_drivers import cli
from moltzap_drivers.cli import daemon
from moltzap_proto.mcp.server import schemas, tools
from moltzap_sim import cli as sim_cli

PINS = sorted(Path(__file__).parent.glob("surface*.txt"))
MODULES = [
    "moltzap_proto",
    "moltzap_proto.calls",
    "moltzap_drivers",
    "moltzap_drivers.aio",
    "moltzap_drivers.blocking",
    "moltzap_drivers.testing",
    "moltzap_drivers.threaded",
    "moltzap_sim",
    "moltzap_sim.ledger",
    "moltzap_sim.network",
    "moltzap_sim.strategies",
]
# Users are given these, and never make one.
GIVEN = {
    *("Conversation", "HarnessClient", "HarnessTurn", "InboundDelivery", "Ledger"),
    *("LinkController", "MoltZapService", "MoltzapdChild", "Network", "NetworkEndpoint"),
    *("Roster", "Router", "Run", "RuntimeContext", "SimulatorRunResult"),
    *("Answers", "Replies"),
}
# Members that only other parts of MoltZap use.
INTERNAL = {
    *("assessed_rules", "code_rules", "host", "inflict", "instructions", "observe", "targets"),
    *("agent_host", "feed", "fingerprint", "from_earlier_version", "guest", "inputs", "names_any"),
    *("commit", "peek", "revision", "second_host", "waits"),
}
# Arguments of that kind. Each comes last and has a default.
INTERNAL_ARGUMENTS = {"_nested", "operator", "operator_secrets", "stand_in"}


def read(pin):
    return pin.read_text("utf-8").splitlines()


def public():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield f"{module.__name__}.{name}", getattr(module, name)


def _parameters(function):
    """Names, order and kinds. A default shows as `=`, since its repr varies."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.name in INTERNAL_ARGUMENTS:
            continue
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + "=" * (each.default is not each.empty))
        if each.kind is each.POSITIONAL_ONLY and each.name != "self":
            words = [*(word for word in words if word != "/"), "/"]
    return f"({', '.join(word for word in words if word != 'self')})"


def _describe(name, value):
    if inspect.isfunction(value):
        yield name + _parameters(value)
    elif inspect.isclass(value):
        ours = issubclass(value, msgspec.Struct) or inspect.isfunction(value.__init__)
        made = ours and value.__name__ not in GIVEN and not getattr(value, "_is_protocol", False)
        yield name + (_parameters(value) if made else "")
        for member, found in inspect.getmembers(value):
            function = found.fget if isinstance(found, property) else found
            home = getattr(function, "__module__", None) or ""
            hidden = member[0] == "_" or member in INTERNAL
            if home.startswith("moltzap") and inspect.getdoc(function) and not hidden:
                yield f"{name}.{member}" + (_parameters(found) if callable(found) else "")
    else:
        yield name


def commands():
    """Every command and subcommand, by the words that call it."""

    def within(name, command):
        yield name, command
        for word, inner in getattr(command, "commands", {}).items():
            yield from within(f"{name} {word}", inner)

    apps = {"moltzap": cli.app, "moltzapd": daemon.moltzapd, "moltzap-sim": sim_cli.app}
    for name, app in apps.items():
        yield from within(name, typer.main.get_command(app))


def tool_schemas():
    """What each tool takes. One of the flat set is called `flat/NAME` here."""
    named = tools.TOOLS | {f"flat/{name}": tool for name, tool in tools.FLAT_TOOLS.items()}
    return {name: schemas.plain_schema(tool.arguments) for name, tool in named.items()}


def lines():
    for name, value in public():
        yield from _describe(name, value)
    for name, command in commands():
        words = (
            word + "!" * each.required
            for each in command.params
            for word in (*each.opts, *each.secondary_opts)
        )
        yield " ".join([name, *words])
    for name, schema in tool_schemas().items():
        words = (
            word + "!" * (word in schema.get("required", ()))
            for word in schema.get("properties", ())
        )
        yield " ".join(["tool", name, *words])


if __name__ == "__main__":
    print(*lines(), sep="\n")
