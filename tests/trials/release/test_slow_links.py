"""On a link of 8 KB/s, a new router carries the release's agents, and a new agent its router."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

RATE = 8000
TEXT = "x" * 250_000  # as a post, it takes 42 s: longer than any of the release's timers


@contextmanager
def slow_link(router):
    """A proxy that stands for `router`, and counts its `dials`."""
    address = "127.0.0.1", urlsplit(router.url).port

    def carry(source, sink):
        with suppress(OSError):
            while data := source.recv(2000):
                sink.sendall(data)
                time.sleep(len(data) / RATE)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError), ExitStack() as sockets:
            while True:
                near = sockets.enter_context(listener.accept()[0])
                far = sockets.enter_context(socket.create_connection(address))
                link.dials += 1
                for ends in (near, far), (far, near):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = SimpleNamespace(url=f"ws://127.0.0.1:{listener.getsockname()[1]}", dials=0)
        threading.Thread(target=accept, daemon=True).start()
        yield link
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.timeout(240)
def test_a_large_post_goes_up_and_comes_back_on_one_connection(old, new, tmp_path):
    """Both pairs run side by side, since the time goes in waiting."""
    with (
        slow_link(new.router(tmp_path / "new.db")) as to_new,
        slow_link(old.router(tmp_path / "old.db")) as to_old,
    ):
        old.register("bob", to_new)
        new.register("dave", to_old)
        alice, carol = old.agent("alice", to_new), new.agent("carol", to_old)
        alice.multicast("agent:bob", TEXT)
        carol.multicast("agent:dave", TEXT)
        dials = to_new.dials, to_old.dials
        alice.flush(timeout=120)
        carol.flush(timeout=30)
        assert (to_new.dials, to_old.dials) == dials
