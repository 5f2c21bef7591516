"""wss:// on every driver, as the router and as the agent, with certificates really checked."""

import socket
import ssl
import struct
from datetime import datetime

import anyio
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from msgspec import structs

from moltzap_drivers import MemoryStore, aio, blocking, load_profile
from moltzap_proto import NotConnectedError, ServiceConfigError, render_content
from tests.router.wire import SOON, agent, command, exchange, post, raw, router, router_process

TEXTS = ["short", *(letter * 250_000 for letter in "abcdefgh")]  # more than sockets buffer


class Authority:
    def __init__(self, folder, *names, **validity):
        folder.mkdir()
        authority = trustme.CA()
        issued = authority.issue_cert(*names or ["127.0.0.1"], **validity)
        self.ca, self.cert, self.key = (folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
        authority.cert_pem.write_to_path(self.ca)
        issued.cert_chain_pems[0].write_to_path(self.cert)
        issued.private_key_pem.write_to_path(self.key)
        self.options = {"tls_cert": self.cert, "tls_key": self.key}


def trusting(authority):
    """The options of a client from `tests.router.wire` that trusts this authority.

    That client reads in one thread and writes in another, which OpenSSL does not allow for. In TLS
    1.3 it would read the tickets that follow the handshake during its first write, and may hang.
    """
    context = ssl.create_default_context(cafile=authority.ca)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return {"ssl": context}


@pytest.fixture
def tls(tmp_path):
    return Authority(tmp_path / "tls")


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_agents_and_router(backend, tls, tmp_path):
    async def main():
        async with aio.serve_router(MemoryStore(), port=0, **tls.options) as up:
            assert up.url.startswith("wss://")
            for name in ("alice", "bob"):
                await aio.register(name, up.url, home=tmp_path, ca_file=tls.ca)
            async with aio.open_endpoint("alice", home=tmp_path) as alice:
                for text in TEXTS:
                    await alice.multicast("agent:bob", text)
            async with aio.open_endpoint("bob", home=tmp_path) as bob:
                return [(await bob.receive(timeout=SOON)).item for _ in TEXTS]

    items = anyio.run(main, backend=backend)
    assert [render_content(item.message.content) for item in items] == TEXTS


def test_blocking_agents_and_router(tls, tmp_path):
    with blocking.serve_router(MemoryStore(), port=0, **tls.options) as up:
        for name in ("alice", "bob"):
            blocking.register(name, up.url.replace("wss", "https"), home=tmp_path, ca_file=tls.ca)
        with blocking.open_endpoint("alice", home=tmp_path) as alice:
            for text in TEXTS:
                alice.multicast("agent:bob", text)
        with blocking.open_endpoint("bob", home=tmp_path) as bob:
            items = [bob.receive(timeout=SOON).item for _ in TEXTS]
    assert [render_content(item.message.content) for item in items] == TEXTS


def test_the_commands(tls, tmp_path):
    with router_process(tmp_path, "--tls-cert", tls.cert, "--tls-key", tls.key) as process:
        refused = command(tmp_path, "register", "alice", "--server", process.url)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert "certificate verify failed" in refused.stderr
        command(tmp_path, "register", "alice", "--server", process.url, "--ca-file", tls.ca)
        assert load_profile("alice", home=tmp_path).ca_file == str(tls.ca)
        assert "alice" in command(tmp_path, "agents").stdout


def registers(driver, url, home, ca_file, name="alice"):
    if driver == "blocking":
        return blocking.register(name, url, home=home, ca_file=ca_file)
    return anyio.run(lambda: aio.register(name, url, home=home, ca_file=ca_file), backend=driver)


@pytest.mark.parametrize("driver", ["asyncio", "trio", "blocking"])
def test_a_wrong_certificate_is_refused(driver, tls, tmp_path):
    other = Authority(tmp_path / "other", "router.invalid")
    old = Authority(tmp_path / "old", not_after=datetime(2020, 1, 1))
    for served, trusted, words in [
        (tls, None, "local issuer.*--ca-file"),
        (tls, other.ca, "local issuer"),
        (other, other.ca, "mismatch"),
        (old, old.ca, "expired"),
    ]:
        with router(**served.options) as url, pytest.raises(NotConnectedError, match=words):
            registers(driver, url, tmp_path, trusted)
    with router() as url, pytest.raises(NotConnectedError, match="SSL"):
        registers(driver, url.replace("ws:", "wss:"), tmp_path, tls.ca)
    with router(**tls.options) as url, pytest.raises(NotConnectedError, match="need wss://"):
        registers(driver, url.replace("wss:", "ws:"), tmp_path, None)


def test_an_endpoint_checks_the_certificate_too(tls, tmp_path):
    with router(**tls.options) as url:
        profile = blocking.register("alice", url, home=tmp_path, ca_file=tls.ca)
        with blocking.open_endpoint(structs.replace(profile, ca_file=None)) as alice:
            assert not alice.catch_up(timeout=0.5)
            assert "certificate verify failed" in str(alice.status())


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_broken_handshakes_disturb_nobody(backend, tls):
    context = trusting(tls)["ssl"]
    with (
        router(backend=backend, handshake_timeout=1, **tls.options) as url,
        agent(url, "alice", ssl=context) as alice,
    ):
        for _ in range(20):
            with raw(url) as sock:  # ends with a reset
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                sock.sendall(b"\x16\x03\x01")
        with raw(url) as plain, pytest.raises(ConnectionError):
            plain.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            plain.recv(1)
        assert exchange(url, b"\x16\x03\x01") == b""  # at the deadline
        with agent(url, "bob", ssl=context) as bob:
            sent = post("alice", ["alice", "bob"])
            assert alice.call("append", posts=[sent]) == {}
            assert bob.posts() == [sent]


def test_wrong_files_are_named(tls, tmp_path):
    other = Authority(tmp_path / "other")
    locked = tmp_path / "locked.pem"
    locked.write_bytes(
        serialization.load_pem_private_key(tls.key.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"password"),
        )
    )
    for cert, key, words in [
        (None, tls.key, "--tls-cert"),
        (tls.cert, None, "its own private key"),
        (tls.cert, other.key, "its own private key"),
        (tls.key, tls.cert, "its own private key"),
        (tls.cert, tmp_path / "missing.pem", "missing.pem: No such file"),
        (tls.cert, locked, "locked.pem is encrypted"),
    ]:
        with pytest.raises(ServiceConfigError, match=words), router(tls_cert=cert, tls_key=key):
            pass
    with router(**tls.options) as url, pytest.raises(ServiceConfigError, match="CA file"):
        blocking.register("alice", url, home=tmp_path, ca_file=tls.key)


def test_pem_files_as_windows_saves_them(tls, tmp_path):
    for path in (tls.ca, tls.cert, tls.key):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    with router(**tls.options) as url:
        assert blocking.register("alice", url, home=tmp_path, ca_file=tls.ca).router_id


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_renewed_certificate_is_served_without_a_restart(backend, tls, tmp_path, caplog):
    renewed = Authority(tmp_path / "renewed")

    with router(None, backend, **tls.options) as url, agent(url, "alice", **trusting(tls)) as alice:
        renewed.cert.replace(tls.cert)  # for a moment, it does not go with the key
        for name in ("bob", "carol"):
            with agent(url, name, **trusting(tls)):
                pass
        assert caplog.text.count("still serving the certificate from before") == 1
        tls.key.write_bytes(renewed.key.read_bytes())
        with agent(url, "bob", **trusting(renewed)) as bob:
            alice.call("append", posts=[sent := post("alice", ["alice", "bob"])])
            assert bob.posts() == [sent]
