"""JSON-RPC over a websocket between an agent and the router."""
