"""`moltzap admin` on real stores and sockets: who can reach it, and what its invites allow."""

import json
import socket
import stat
import threading
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

import pytest
from typer.testing import CliRunner

from moltzap_drivers import SqliteStore, blocking, threaded
from moltzap_drivers.cli import app
from moltzap_proto import Load, MoltZapError, Scan, ServiceConfigError
from moltzap_proto.admin.base import AdminError
from moltzap_proto.router.quota import parse_quota
from moltzap_proto.schema.migration import MARK
from tests.router.wire import (
    SOON,
    Client,
    agent,
    b64,
    get,
    identity,
    post,
    proof,
    register,
    router,
    router_process,
)


def admin(store, *arguments):
    """What the command prints. It runs in this process, since starting one takes a second."""
    words = ["admin", "--store", str(store), *arguments]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def invite(store, *arguments):
    return admin(store, "invite", *arguments).stdout.strip()


def listed(store):
    lines = admin(store, "agents", "--json").stdout.splitlines()
    return {each.pop("name"): each for each in map(json.loads, lines)}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "router.db"


@pytest.fixture(params=["file", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)


def address_of(file):
    return json.loads(file.with_name("router.db-admin").read_text())


def connect(address):
    return socket.create_connection(("127.0.0.1", address["port"]), SOON)


def answer_at(address, data):
    with connect(address) as sock, sock.makefile("rb") as replies:
        sock.sendall(data)
        try:
            return replies.readline()
        except ConnectionResetError:
            return b""


def test_agents_are_listed_whether_or_not_the_router_runs(store):
    with router(store) as url, agent(url, "alice") as alice:
        register(url, "bob")
        alice.call("append", posts=[post("alice", ["alice", "bob"], b"x" * 1564)])
        running, table = listed(store), admin(store, "agents").stdout.splitlines()
    assert table[0].split() == ["NAME", "USE", "LAST", "VISIT", "LINK", "NOTES"]
    assert table[1].split()[:3] == ["alice", "2.0", "kB"]
    assert table[2].split() == ["bob", "0", "B", "-", "-"]
    for agents in (running, listed(store)):
        assert (agents["alice"]["use"], agents["alice"]["linkVersion"]) == (2000, 1)
        assert agents["alice"]["lastVisit"] >= alice.time - 1000
        assert agents["bob"]["lastVisit"] is None


def test_a_single_use_invite_admits_one_name_and_is_not_spent_on_a_taken_one(store):
    with router(store, invite_only=True) as url:
        assert register(url, "alice") == "invite-required"
        first, second = invite(store), invite(store)
        assert register(url, "alice", invite=first) == register(url, "alice", invite=first) == {}
        assert register(url, "bob", invite=first) == "invite-invalid"
        with Client(url) as other:
            assert other.register(identity("alice", "another key"), invite=second) == "name-taken"
    third = invite(store)
    with router(store, invite_only=True) as url:
        assert register(url, "bob", invite=f" {second}\n") == {}
        assert register(url, "carol", invite=third) == {}


def test_many_who_show_one_invite_at_once_get_one_name(store):
    with ExitStack() as stack:
        count = 2 if isinstance(store, str) else 1
        urls = [stack.enter_context(router(store, invite_only=True)) for _ in range(count)]
        code = invite(store)
        clients = [stack.enter_context(Client(urls[n % count])) for n in range(8)]
        claims = []
        for number, client in enumerate(clients):
            who = identity(f"guest-{number}")
            claims.append({"card": b64(who.card.encoded), "proof": proof(client.challenge, who)})
        for client, claim in zip(clients, claims, strict=True):
            client.send("register", version=1, invite=code, **claim)
        assert sum("result" in client.reply() for client in clients) == len(listed(store)) == 1


def test_a_reusable_invite_lasts_until_it_expires_or_is_withdrawn(file, monkeypatch):
    with router(file, invite_only=True) as url:
        short, long = (invite(file, "--reusable", "--expires", time) for time in ("1h", "7d"))
        assert register(url, "alice", invite=short) == register(url, "bob", invite=short) == {}
        monkeypatch.setattr(time, "time", partial(lambda now: now() + 3601, time.time))
        assert register(url, "carol", invite=short) == "invite-invalid"
        assert register(url, "carol", invite=long) == {}
        admin(file, "uninvite", long)
        assert register(url, "dave", invite=long) == "invite-invalid"
        with pytest.raises(AdminError, match="no such invite"):
            admin(file, "uninvite", long)
    assert short.encode() not in file.read_bytes()


def test_an_invite_to_an_open_router_is_pointed_out(file):
    with router(file):
        assert "--invite-only" in admin(file, "invite").stderr
    assert admin(file, "invite").stderr == ""


def test_mistakes_are_named(file, tmp_path):
    def error(*arguments, store=file):
        with pytest.raises(MoltZapError) as raised:
            admin(store, *arguments)
        return str(raised.value)

    assert "no router's store at" in error("agents") and not file.exists()
    with closing(SqliteStore(file)):
        assert "takes no admin calls" in error("agents")
    assert "--store is empty" in error("agents", store="")
    assert "no router has run" in error("agents")
    with blocking.serve_router(file, port=0) as up:
        blocking.register("alice", up.url, home=tmp_path)
        blocking.open_endpoint("alice", home=tmp_path).__enter__().close()
    assert "wrong-store" in error("agents", store=next(tmp_path.glob("**/store.db")))
    with router(file):
        assert "must expire" in error("invite", "--reusable")
        assert "--expires must be a time" in error("invite", "--expires", "7")
        assert "given twice" in error("agents", "--store", "another.db")


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_only_whoever_can_read_the_file_beside_the_store_is_served(file, backend):
    with router(file, backend) as url, agent(url, "alice") as alice:
        assert stat.S_IMODE(file.with_name("router.db-admin").stat().st_mode) == 0o600
        address = address_of(file)
        answer = partial(answer_at, address)

        def request(secret, call="ListAgents"):
            return json.dumps({"secret": secret, "call": call, "arguments": {}}).encode() + b"\n"

        ours, routers = address["secrets"]
        assert b"alice" in answer(request(ours))
        assert b"another version" in answer(request(ours, "Ready"))
        for data in (request(""), request(routers), b"[" * 65_537, b"\xff\n"):
            assert answer(data) == b""
        with ExitStack() as stack:
            for _ in range(40):
                stack.enter_context(connect(address))
            assert "alice" in listed(file)
        assert get(url, "/admin")[0] == 404
        assert alice.call("ListAgents") == "unknown-method"
    assert not file.with_name("router.db-admin").exists()


@pytest.mark.parametrize("header", ["Origin", "Host"])
def test_a_web_page_is_refused_even_if_it_has_the_secret(file, header):
    with router(file) as url:
        register(url, "alice")
        address = address_of(file)
        call = {"secret": address["secrets"][0], "call": "Revoke", "arguments": {"name": "alice"}}
        line = json.dumps(call).encode() + b"\n"
        headers = {"Host": f"127.0.0.1:{address['port']}", "Content-Length": len(line)}
        headers[header] = "https://example.org" if header == "Origin" else "example.org"
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        assert answer_at(address, f"POST / HTTP/1.1\r\n{head}\r\n".encode() + line) == b""
        # The same line works without the page's headers, and is the first to revoke the key.
        assert json.loads(answer_at(address, line))["value"]["already"] is False


def test_a_program_on_a_dead_routers_port_is_not_believed(file):
    with router(file):
        address = address_of(file)
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(SqliteStore(file)):
        address["port"] = listener.getsockname()[1]
        file.with_name("router.db-admin").write_text(json.dumps(address))

        def echo_the_secret():
            with listener.accept()[0] as sock, sock.makefile("rb") as requests:
                secret = json.loads(requests.readline())["secret"]
                sock.sendall(json.dumps({"secret": secret, "value": None}).encode() + b"\n")

        (impostor := threading.Thread(target=echo_the_secret, daemon=True)).start()
        with pytest.raises(AdminError, match="did not answer"):
            admin(file, "uninvite", "some-code")
        impostor.join()


def test_an_endless_reply_on_a_dead_routers_port_is_cut_off(file):
    with router(file):
        address = address_of(file)
    with socket.create_server(("127.0.0.1", 0)) as listener, closing(SqliteStore(file)):
        address["port"] = listener.getsockname()[1]
        file.with_name("router.db-admin").write_text(json.dumps(address))
        taken = []

        def talk_on():
            with listener.accept()[0] as sock, suppress(OSError):
                while len(taken) < 100:
                    taken.append(sock.sendall(bytes(1 << 20)))

        (impostor := threading.Thread(target=talk_on, daemon=True)).start()
        with pytest.raises(AdminError, match="did not answer"):
            admin(file, "uninvite", "some-code")
        impostor.join()
    assert len(taken) < 100


def test_the_command_reaches_a_router_and_its_store_after_a_kill(file, tmp_path):
    options = ["--invite-only", "--quota", "1kB", "--min-link-version", 2, "--driver", "blocking"]
    with router_process(tmp_path, "--store", file, *options) as process:
        assert register(process.url, "alice", invite=invite(file)) == "version-mismatch"
        for name in ("alice", "bob"):
            assert register(process.url, name, version=2, invite=invite(file)) != "invite-invalid"
        with Client(process.url) as old, Client(process.url) as new:
            assert old.challenge["versions"] == [2]
            assert old.hello(identity("alice")) == "version-mismatch"
            new.hello(identity("alice"), version=2)
            large = post("alice", ["alice", "bob"], b"x" * 1000)
            rejected = new.call("append", posts=[large])["rejected"]
            assert rejected == [{"index": 0, "reason": "quota-exceeded"}]
    assert address_of(file) and list(listed(file)) == ["alice", "bob"]


def test_the_command_leaves_a_shared_stores_time_alone(postgres):
    from moltzap_drivers.stores.postgres import PostgresStore

    with router(postgres) as url, agent(url, "alice"):
        pass
    with closing(PostgresStore(postgres)) as store:
        before = store.scan(Scan(b"", b"\xff", 1000, 1 << 20))
        assert "alice" in listed(postgres)
        assert store.scan(Scan(b"", b"\xff", 1000, 1 << 20)) == before


@pytest.mark.parametrize(
    ("options", "format"), [({}, 1), ({"quota": 10**6}, 2), ({"min_link_version": 2}, 2)]
)
def test_a_limit_that_an_old_router_would_ignore_raises_the_format(file, options, format):
    with threaded.serve_router(file, port=0, **options):
        assert listed(file) == {}
    with router(file), pytest.raises(MoltZapError, match="busy"):  # it opens without them too
        SqliteStore(file)
    with closing(SqliteStore(file)) as store:
        assert MARK.decode(store.execute(Load([MARK.prefix])).rows[0][1]).format == format


def test_sizes_and_versions_as_people_write_them(file):
    written = ["500MB", "2 GiB", "1.5kb", "4096", 4096]
    assert list(map(parse_quota, written)) == [500_000_000, 2 << 30, 1500, 4096, 4096]
    for wrong in ("", "500", "500M", "-1MB", "1e9", "9" * 18 + "TB", 0, True, float("inf")):
        with pytest.raises(ServiceConfigError, match="written like 500MB"):
            parse_quota(wrong)
    for wrong in (0, 3, "2"):
        with (
            pytest.raises(ServiceConfigError, match="must be 1 or 2"),
            blocking.serve_router(file, port=0, min_link_version=wrong),
        ):
            pass
    assert not file.exists()
