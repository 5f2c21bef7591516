"""Bad input ends in one line that names the cause, and exit status 1."""

import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection

from tests.processes import DRIVERS


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["send", "bob", "hi"], b"", "did you mean agent:bob?"),
        (["send", "agent:zed", "hi"], b"", "the router knows no agent:zed"),
        (["ask", "group:bob,yan,zed", "Tea?"], b"", "agent:yan (unknown-agent); agent:zed"),
        (["send", "agent:bob", "-"], b"", "the text is empty"),
        (["send", "agent:bob", "-"], b"caf\xe9", "standard input is not UTF-8"),
        (["send", "agent:bob", "-"], b"x" * 300_000, "256 KiB"),
        (["ask", "agent:bob", "-"], b"x" * 2_000_000, "256 KiB"),
        (["send", "agent:bob", '{"action": "accept", '], b"", "invalid answer"),
        (["ask", "agent:bob", "Tea?", "--deadline", "0"], b"", "from 1 to 2,592,000"),
        (["ask", "agent:bob", "Tea?", "--all"], b"", "at least two other members"),
        (["ask", "agent:bob", "Tea?", "--choices", ","], b"", "--choices needs a list"),
        (["ask", "agent:bob", "Tea?", "--form", "absent.json"], b"", "cannot read absent.json"),
        (["history", "bob"], b"", "did you mean agent:bob?"),
        (["status", "--profile", "zed"], b"", "moltzap register zed"),
        (["status", "--profile", "../bob"], b"", "cannot be a profile's name"),
        (["register", "x", "--server", "ws://127.0.0.1"], b"", "3 to 32"),
        (["register", "dave", "--server", "127.0.0.1:7411"], b"", "write ws://HOST:PORT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument(moltzap, router, arguments, stdin, cause):
    assert cause in moltzap(*arguments, stdin=stdin).error
    assert moltzap("inbox", "--json", "--profile", "bob").values == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"type": "object",}', "line 1 column"),
        (b"[" * 100_000, "nested more than 32 deep"),
        (b'{"type":"object","properties":{"a":{"type":"string","regex":"x"}}}', "a.regex"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=["broken", "deep", "unsupported", "utf-16"],
)
def test_a_wrong_form_file(moltzap, tmp_path, content, cause):
    (tmp_path / "form.json").write_bytes(content)
    error = moltzap("ask", "agent:bob", "Tea?", "--form", tmp_path / "form.json").error
    assert "form.json" in error and cause in error


def test_no_profile_or_several(moltzap, router, monkeypatch):
    monkeypatch.delenv("MOLTZAP_PROFILE")
    assert "several profiles (alice, bob, carol)" in moltzap("status").error
    monkeypatch.setenv("MOLTZAP_CONFIG_HOME", str(router.home / "other"))
    assert "there is no profile" in moltzap("status").error
    assert "name-taken" in moltzap("register", "alice", "--server", router.url).error
    moltzap("register", "dave", "--server", router.url)
    assert "agent:dave" in moltzap("status").out


def test_a_held_profile(moltzap, router):
    with router.open("alice"):
        assert "profile alice is held by process" in moltzap("status").error


@pytest.mark.parametrize(
    "text",
    ["", "{", "[]", '{"format": 1}', '{"format": 99}', pytest.param("[" * 99_999, id="deep")],
)
def test_a_broken_profile_is_named_and_left_alone(moltzap, router, text):
    path = router.home / "profiles/alice/profile.json"
    path.write_text(text)
    assert str(path) in moltzap("status").error
    assert str(path) in moltzap("register", "alice", "--server", router.url).error
    assert path.read_text() == text


DAMAGE = {
    "emptied": lambda data: b"",
    "overwritten": lambda data: b"not a database" * 999,
    "cut short": lambda data: data[:5000],
    "scrambled": lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("store", ["profiles/alice/store.db", "router.db"])
def test_a_damaged_store_is_named_and_left_alone(moltzap, router, store, damage):
    moltzap("send", "agent:bob", "hi")
    router.stop()
    path = router.home / store
    damaged = DAMAGE[damage](path.read_bytes())
    path.write_bytes(damaged)
    command = ["router", "--port", 0] if store == "router.db" else ["inbox"]
    error = moltzap(*command).error
    assert "damaged" in error and str(path) in error
    assert path.read_bytes() == damaged


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_router_that_cannot_start(moltzap, router, driver):
    def start(port, store):
        return moltzap("router", "--driver", driver, "--port", port, "--store", store).error

    assert f"port {router.port}: Address already in use" in start(router.port, router.home / "b")
    assert "held by another process" in start(0, router.store)
    assert "No such file or directory" in start(0, router.home / "absent/router.db")
    assert "port 70000" in start(70_000, router.home / "b")
    assert moltzap("send", "agent:bob", "the first router carries on").status == 0
    assert "wrong-store" in start(0, router.home / "profiles/alice/store.db")


def test_no_router(moltzap, router):
    router.stop()
    for command in (["register", "dave", "--server", router.url], ["send", "agent:bob", "hi"]):
        error = moltzap(*command).error
        assert router.url in error and "is it running?" in error
    assert "did not finish" in moltzap("status", "--profile", "dave").error


def frame(payload, opcode=1):
    size = len(payload)
    if size < 126:
        return bytes([0x80 | opcode, size]) + payload
    if size < 2**16:
        return bytes([0x80 | opcode, 126]) + size.to_bytes(2) + payload
    return bytes([0x80 | opcode, 127]) + size.to_bytes(8) + payload


def challenge(**changes):
    params = {"routerId": "rtr_" + "A" * 22, "nonce": "A" * 43 + "=", "versions": [1]} | changes
    return frame(json.dumps({"jsonrpc": "2.0", "method": "challenge", "params": params}).encode())


@contextmanager
def impostor(data, upgrade):
    """A server that answers one client with these bytes, after a websocket handshake or not."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.settimeout(30)
            request = client.recv(65536)
            if upgrade:
                handshake = WSConnection(ConnectionType.SERVER)
                handshake.receive_data(request)
                client.sendall(handshake.send(AcceptConnection()))
            client.sendall(data)
            while data and client.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        thread = threading.Thread(target=serve)
        thread.start()
        yield f"ws://127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


REFUSAL = {"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": "no\n\x1b[2Jway"}}
IMPOSTORS = {
    "a web server": (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi", False, "HTTP 200"),
    "another protocol": (b"SSH-2.0-x\r\n\r\n", False, "not a MoltZap router"),
    "endless headers": (b"HTTP/1.1 200 OK\r\n" + b"a: b\r\n" * 99_999, False, "not a MoltZap"),
    "a bad upgrade": (b"HTTP/1.1 101 Ok\r\nUpgrade: \xff\r\n\r\n", False, "not a MoltZap router"),
    "hangs up": (b"", False, "closed the connection"),
    "a bad frame": (b"\x8f\x00", True, "opcode"),
    "bad UTF-8": (frame(b"\xff"), True, "utf-8"),
    "binary": (frame(b"x", 2), True, "must be text"),
    "oversized": (frame(b" " * (4 * 2**20 + 1)), True, "limit of 4 MiB"),
    "deep": (frame(b"[" * 100_000), True, "nested more than 32 deep"),
    "not JSON": (frame(b"hello"), True, "malformed message"),
    "a bad challenge": (challenge(nonce=""), True, "nonce"),
    "a later version": (challenge(versions=[99]), True, "version-mismatch"),
    "escapes": (challenge() + frame(json.dumps(REFUSAL).encode()), True, r"no\n\u001b[2Jway"),
}


@pytest.mark.parametrize("kind", IMPOSTORS)
def test_a_server_that_is_not_a_router(moltzap, kind):
    data, upgrade, cause = IMPOSTORS[kind]
    with impostor(data, upgrade) as url:
        assert cause in moltzap("register", "alice", "--server", url).error


def test_a_send_that_the_router_rejects_fails_and_holds_up_no_other(moltzap, router):
    router.stop()
    backup = router.store.read_bytes()
    router.start()
    router.register("dave")
    with router.open("alice") as alice:
        alice.resolve("dave")
    router.stop()
    router.store.write_bytes(backup)
    router.start()
    ran = moltzap("send", "agent:dave", "Hello")
    assert (ran.status, ran.out) == (1, "")
    assert "rejected the message to agent:dave (membership-invalid); it no longer" in ran.err
    assert moltzap("send", "agent:bob", "Urgent").out.startswith("Sent to agent:bob")
    assert "no longer knows a member" in moltzap("inbox").out
