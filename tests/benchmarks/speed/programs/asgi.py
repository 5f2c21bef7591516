"""Serving a peer's web application."""

import socket

import uvicorn

from ..child import say


def serve(make_app):
    """Run `make_app(port)` on a free port, with uvloop and httptools and no access log."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            make_app(port), log_level="warning", access_log=False, timeout_keep_alive=3600
        )
        say(port)
        uvicorn.Server(config).run([listener])
