"""A trivial tool on the official Python SDK's server, stateless and with plain JSON replies."""

from mcp.server.mcpserver import MCPServer

from .asgi import serve


def daemon():
    server = MCPServer("trivial", log_level="WARNING")

    @server.tool()
    async def status() -> str:  # a plain function would be sent to a thread
        return "ok"

    serve(lambda port: server.streamable_http_app(json_response=True, stateless_http=True))
