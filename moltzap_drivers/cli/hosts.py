"""The settings that make an MCP host start `moltzap mcp`, in the form that each host reads."""

import json
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

_TOOL_TIMEOUT = 120  # seconds; a tool may wait for 50, and first have to start the daemon


class Host(StrEnum):
    """The hosts whose settings can be printed."""

    claude_code = "claude-code"
    claude_desktop = "claude-desktop"
    codex = "codex"
    cursor = "cursor"
    gemini = "gemini"
    vscode = "vscode"


# How a host's settings name a variable of its own environment. Claude Desktop's cannot.
_REFERENCES = {Host.cursor: "${{env:{}}}", Host.vscode: "${{env:{}}}", Host.claude_desktop: ""}


def host_settings(host: Host, folder: Path, tools: str, variables: Sequence[str]) -> str:
    """Hosts pass on little of their environment, so paths are in full and `variables` are named.

    A variable's value is a secret, and settings are often shared, so it is never printed.
    """
    args = ["-P", "-m", "moltzap_drivers", "mcp", "--profile", folder.name, "--tools", tools]
    env = {"MOLTZAP_CONFIG_HOME": str(folder.parent.parent)}
    server: dict[str, Any] = {"command": sys.executable, "args": args}
    if host is Host.codex:
        server |= {"env_vars": list(variables)} if variables else {}
        server |= {"startup_timeout_sec": 30, "tool_timeout_sec": _TOOL_TIMEOUT}
        return f"{_toml('mcp_servers.moltzap', server)}\n\n{_toml('mcp_servers.moltzap.env', env)}"
    server["env"] = env | {
        name: _REFERENCES.get(host, "${{{}}}").format(name) for name in variables
    }
    if host is Host.vscode:
        return _json({"servers": {"moltzap": {"type": "stdio"} | server}}, indent=2)
    return _json({"mcpServers": {"moltzap": server}}, indent=2)


def _toml(table: str, values: dict[str, Any]) -> str:
    """TOML reads strings, numbers and lists of them as JSON writes them."""
    return "\n".join([f"[{table}]", *(f"{key} = {_json(value)}" for key, value in values.items())])


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
