"""Running one use of a tool for an MCP host, a call at a time, and putting it in MCP's terms."""

from ...errors import MisuseError, MoltZapError
from ..extension import ERROR_KEY, TypedError
from ..protocol import Json
from .fitting import ToolResult
from .tools import Tool


class ToolUse:
    """One `tools/call` request in progress."""

    def __init__(self, tool: Tool, given: object) -> None:
        self._tool = tool
        self._program = tool.use(given)

    def advance(self, outcome: object) -> object:
        """Take the last call's value or error. Gives the next call, or MCP's result as a dict."""
        if isinstance(outcome, MoltZapError):
            return self._as_mcp(self._tool.failed(outcome))
        try:
            return self._program.send(outcome)
        except StopIteration as end:
            return self._as_mcp(end.value)
        except MoltZapError as error:
            return self._as_mcp(self._tool.failed(error))

    def _as_mcp(self, result: ToolResult) -> Json:
        said: Json = {"content": [{"type": "text", "text": result.text}]}
        if result.error is None:
            return said | {"structuredContent": result.structured}
        # Where the text had to be cut or escaped, the typed error would undo that.
        typed = result.text == str(result.error) and not isinstance(result.error, MisuseError)
        meta = {"_meta": {ERROR_KEY: TypedError.of(result.error)}} if typed else {}
        return said | {"isError": True} | meta
