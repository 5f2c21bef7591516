"""A program's side of MCP: an endpoint's calls, served by passing them on to a daemon."""
