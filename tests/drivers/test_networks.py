"""Networks as they are: silent addresses, proxies, two IP versions, and too few descriptors."""

import resource
import selectors
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
import trustme

from moltzap_drivers import MemoryStore, blocking
from moltzap_drivers.assembly.network import proxy_for
from moltzap_proto import NotConnectedError, ServiceConfigError
from tests.conformance.support import SOON, text
from tests.drivers.test_tls import Authority, registers
from tests.processes import DRIVERS
from tests.router import wire


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def names(monkeypatch):
    """Stands in for DNS: the loopback addresses that each name has. Others have none."""
    known, real = {}, socket.getaddrinfo

    def look_up(host, port, *args, flags=0, **options):
        if host not in known or flags:
            return real(host, port, *args, flags=socket.AI_NUMERICHOST, **options)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", address) for address in known[host]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known


@contextmanager
def silent_address():
    """A listener whose queue is full, so that the kernel drops every further SYN."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:  # noqa: SIM117
        with socket.create_connection(listener.getsockname()):
            yield listener.getsockname()


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_silent_or_refusing_address_does_not_block_the_next(driver, names, router):
    with silent_address() as silent, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        names["router.test"] = [silent, refusing.getsockname(), silent, ("127.0.0.1", router.port)]
        assert registers(driver, "ws://router.test", router.home / "other", None, "dave").router_id


@contextmanager
def proxy(destination, reply=b"HTTP/1.1 200 OK\r\n\r\n"):
    """The address of a proxy that takes every tunnel to `destination`, and the requests it got."""
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            self.wfile.write(reply)
            near, port = self.connection, urlsplit(destination).port
            with (
                socket.create_connection(("127.0.0.1", port)) as far,
                selectors.DefaultSelector() as ends,
            ):
                ends.register(near, selectors.EVENT_READ, far)
                ends.register(far, selectors.EVENT_READ, near)
                while data := (key := ends.select()[0][0]).fileobj.recv(65536):
                    key.data.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", requests
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("scheme", "driver"), [("ws", "blocking"), ("wss", "asyncio"), ("wss", "trio")]
)
def test_every_kind_of_link_goes_through_the_proxy(scheme, driver, names, tmp_path, monkeypatch):
    tls = Authority(tmp_path / "tls", "router.test")
    url, options = f"{scheme}://router.test:7", tls.options if scheme == "wss" else {}
    with wire.router(**options) as real, proxy(real) as (address, requests):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@{address}")
        alice, bob = (registers(driver, url, tmp_path, tls.ca, name) for name in ("alice", "bob"))
        with blocking.open_endpoint(alice) as sender, blocking.open_endpoint(bob) as receiver:
            sender.multicast("agent:bob", "x" * 200_000)
            assert len(text(receiver.receive(timeout=SOON).item)) == 200_000
        with blocking.MoltZapAgentClient(url, alice) as link:
            assert "time" in link.call("sync")
        if scheme == "wss":  # The certificate is checked against the router's name, in the tunnel.
            with pytest.raises(NotConnectedError, match=r"mismatch.*a host name"):
                registers(driver, "wss://other.test", tmp_path, tls.ca, "carol")
    login = f"Proxy-Authorization: Basic {b64encode(b'me:p@ss').decode()}"
    assert all(each.startswith("CONNECT router.test:7 ") and login in each for each in requests[:5])
    assert len(requests) == 5 + (scheme == "wss")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n", "user name and password"),
        (b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n", "HTTP 403"),
        (b"SSH-2.0\r\n\r\n", "does not answer in HTTP"),
        (b"HTTP/1.1 200 OK\r\n\r\nextra", "bytes of its own"),
    ],
)
def test_a_proxy_that_refuses_is_named_and_its_password_is_not(
    reply, words, names, router, monkeypatch
):
    with proxy(router.url, reply) as (address, _):
        monkeypatch.setenv("HTTPS_PROXY", f"me:secret@{address}")
        with pytest.raises(NotConnectedError, match=f"{words}.*proxy at {address}") as raised:
            blocking.register("dave", "ws://router.test", home=router.home)
    assert "secret" not in str(raised.value)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:sec/ret@{address}")
    with pytest.raises(ServiceConfigError, match="HTTPS_PROXY, is malformed"):
        blocking.register("dave", "ws://router.test", home=router.home)


def test_which_routers_are_dialled_directly(monkeypatch, caplog):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    monkeypatch.setenv("NO_PROXY", "inside.test, 192.0.2.0/25, one.test:7")
    loopback = [
        "127.0.0.1",
        "127.8.8.8",
        "LocalHost",
        "a.localhost.",
        "[::1]",
        "[::ffff:127.0.0.1]",
    ]
    for host in [*loopback, "0.0.0.0", "[::]", "a.inside.test", "192.0.2.7", "one.test"]:
        assert proxy_for(f"wss://{host}:7/ws") is None, host
    for host in ["outside.test", "notlocalhost", "192.0.2.200", "one.test:8"]:
        assert proxy_for(f"ws://{host}") == "http://proxy.test", host
    monkeypatch.setenv("HTTPS_PROXY", "socks5://proxy.test")
    assert proxy_for("wss://outside.test") is None and "not socks5://" in caplog.text


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="needs IPv6")
def test_a_router_on_every_ipv6_address_serves_ipv4_too(tmp_path):
    (tmp_path / "invites").write_text("code")
    options = {"host": "::", "port": 0, "invite_file": tmp_path / "invites"}
    with blocking.serve_router(MemoryStore(), **options) as router:
        for name, host in (("four", "127.0.0.1"), ("six", "[::1]")):
            url = router.url.replace("[::]", host)
            assert blocking.register(name, url, home=tmp_path, invite="code").router_id


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_an_authority_made_with_plain_openssl_is_trusted(tmp_path, monkeypatch):
    def as_on_python_3_13(*args, real=ssl.create_default_context, **options):
        context = real(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out ca -subj"
    subprocess.run(
        ["openssl", *make.split(), "/CN=ca"], cwd=tmp_path, check=True, capture_output=True
    )
    authority = trustme.CA.from_pem(*((tmp_path / name).read_bytes() for name in ("ca", "key")))
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    monkeypatch.setattr(ssl, "create_default_context", as_on_python_3_13)
    with wire.router(tls_cert=tmp_path / "pem") as url:
        assert blocking.register("alice", url, home=tmp_path, ca_file=tmp_path / "ca").router_id


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("driver", ["asyncio", "blocking"])
def test_idle_sockets_make_room_when_descriptors_run_out(driver, tmp_path):
    options = ["--driver", driver, "--handshake-timeout", 1000]
    with (
        wire.router_process(tmp_path, *options, stderr=subprocess.PIPE) as router,
        ExitStack() as idle,
    ):
        resource.prlimit(router.pid, resource.RLIMIT_NOFILE, (64, 64))
        with wire.agent(router.url, "alice") as alice:
            for _ in range(200):
                idle.enter_context(wire.raw(router.url))
            assert blocking.register("bob", router.url, home=tmp_path).router_id
            assert "time" in alice.call("sync")
        assert "ulimit -n" in router.stderr.readline()
