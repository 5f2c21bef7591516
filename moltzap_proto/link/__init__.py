"""The link between an agent and the router: JSON-RPC messages over a websocket.

From the bottom up, `websocket` and `handshake` carry messages, `messages` gives their shapes, and
`client` is an agent's side of one connection. `dialect` says which versions and capabilities exist.
`registration` and `bare` are small machines of their own that use a client.
"""
