"""The public surface, a line for each thing that a program may rely on.

`surface.txt` is what this printed at the release, and stays as it is when something is added.
To list today's surface: python -m tests.promises.surface
"""

import importlib
import inspect

import msgspec
import typer.main

from moltzap_drivers import cli
from moltzap_drivers.cli import daemon
from moltzap_proto.mcp.server import tools
from moltzap_sim import cli as sim_cli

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
}
# Members that only other parts of MoltZap use.
INTERNAL = {"assessed_rules", "code_rules", "host", "inflict", "instructions", "observe", "targets"}


def public():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            yield f"{module.__name__}.{name}", getattr(module, name)


def _parameters(function):
    """Names, order and kinds. A default shows as `=`, since its repr varies."""
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + "=" * (each.default is not each.empty))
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
    return {tool["name"]: tool["inputSchema"] for tool in tools.listing()}


def lines():
    for name, value in public():
        yield from _describe(name, value)
    for name, command in commands():
        yield " ".join([name, *(option for each in command.params for option in each.opts)])
    for name, schema in tool_schemas().items():
        yield " ".join(["tool", name, *schema.get("properties", ())])


if __name__ == "__main__":
    print(*lines(), sep="\n")
