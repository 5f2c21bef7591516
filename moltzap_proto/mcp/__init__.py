"""The Model Context Protocol: the daemon's server, its tools, and the client that reaches it."""
