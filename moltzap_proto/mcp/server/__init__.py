"""The daemon's side of MCP: an endpoint offered to models as tools, and to programs as calls."""
