"""The Model Context Protocol (MCP), by which a daemon shares one endpoint with other processes.

`server` offers the endpoint to models as tools. It also offers programs the endpoint's calls
themselves, through an extension of our own, and `client` is the other end of that.
"""
