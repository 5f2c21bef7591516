"""Who may start a router where, who may register, the limits, and what an operator sees."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from moltzap_drivers import MemoryStore, blocking
from moltzap_proto import ServiceConfigError, ServiceRpcError
from tests.router.wire import (
    UPGRADE,
    Client,
    agent,
    command,
    eventually,
    exchange,
    get,
    identity,
    metrics,
    post,
    raw,
    register,
    router,
    router_process,
)

NO_PORT = -1  # nothing can listen on it, so a broken guard exposes nothing either


def refusal(store=None, **options):
    """Why a router does not start, which must be the same on both runners."""
    options, store = {"port": NO_PORT, **options}, store or MemoryStore()
    with pytest.raises(ServiceConfigError) as first, blocking.serve_router(store, **options):
        pass
    with pytest.raises(ServiceConfigError) as second, router(store, **options):
        pass
    assert str(first.value) == str(second.value)
    return str(first.value)


@pytest.fixture
def invites(tmp_path):
    (tmp_path / "invites").write_text("first-code\nsecond-code\n")
    return tmp_path / "invites"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0"])
def test_off_loopback_a_router_needs_invites_or_to_be_open(host, invites):
    assert "--invite-file FILE or --open" in refusal(host=host)
    assert "cannot listen" in refusal(host=host, open=True)
    assert "cannot listen" in refusal(host=host, invite_file=invites)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_on_loopback_it_needs_neither(host):
    assert "cannot listen" in refusal(host=host)


def test_the_command_refuses_in_one_line(tmp_path):
    done = command(tmp_path, "router", "--host", "0.0.0.0", "--port", NO_PORT)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "--invite-file FILE or --open" in done.stderr


def test_options_that_make_no_sense(invites):
    assert "choose one" in refusal(open=True, invite_file=invites)
    assert "No such file" in refusal(invite_file=invites.with_name("missing"))
    assert "post rate must be above 0" in refusal(post_rate=0)
    assert "registration rate must be above 0" in refusal(registration_rate=float("nan"))
    assert "max connections must be above 0" in refusal(max_connections=-1)
    assert "number of seconds" in refusal(handshake_timeout=float("inf"))
    for content, words in [
        (b" \n# none yet\n", "has no code"),
        ("code".encode("utf-16"), "not UTF-8"),
        ("code".encode("utf-16-le"), "cannot be typed"),
    ]:
        invites.write_bytes(content)
        assert words in refusal(invite_file=invites)


def test_an_invite_file_as_people_save_it(invites):
    invites.write_bytes(b"\xef\xbb\xbffirst-code \r\n\r\n# for Bob\r\n\tsecond-code")
    with router(invite_file=invites) as url:
        for wrong in ("first", "FIRST-CODE", "# for Bob", " "):
            assert register(url, "eve", invite=wrong) == "invite-invalid"
        assert register(url, "eve") == register(url, "eve", invite="") == "invite-required"
        assert register(url, "alice", invite="first-code") == {}
        assert register(url, "carol", invite="first-code") == {}
        assert register(url, "bob", invite="second-code\n") == {}
        with Client(url) as eve:
            assert eve.hello(identity("eve")) == "not-registered"
        with Client(url) as impostor:  # who does not even learn that the name is taken
            assert impostor.register(identity("bob", "another key")) == "invite-required"


def test_registering_again_needs_no_invite(invites, tmp_path):
    with blocking.serve_router(MemoryStore(), port=0, invite_file=invites) as up:
        with pytest.raises(ServiceRpcError, match=r"invite-required.*from its operator"):
            blocking.register("alice", up.url, home=tmp_path)
        profile = blocking.register("alice", up.url, home=tmp_path, invite="first-code")
        assert blocking.register("alice", up.url, home=tmp_path) == profile


def test_only_invited_new_names_use_up_the_registration_rate(invites):
    with router(invite_file=invites, registration_rate=2) as url:
        for _ in range(3):
            assert register(url, "eve", invite="guess") == "invite-invalid"
            assert register(url, "alice", invite="first-code") == {}
        assert register(url, "bob", invite="first-code") == {}
        assert register(url, "carol", invite="first-code") == "rate-limited"


def test_a_full_router_says_so_and_keeps_those_it_has():
    with router(max_connections=2) as url, agent(url, "alice") as alice:
        assert register(url, "carol") == {}
        with agent(url, "bob") as bob, agent(url, "bob"), Client(url) as carol:
            assert bob.ending()[0] == 4001  # an agent can always take its own place
            assert carol.hello(identity("carol")) == "router-full"
            assert get(url, "/healthz")[0] == 200
        eventually(lambda: metrics(url)["agents_connected"] == 1)
        with agent(url, "carol") as carol:
            assert alice.posts() == carol.posts() == []


def test_idle_sockets_give_way_to_an_agent():
    with router(max_connections=1, handshake_timeout=100) as url, ExitStack() as stack:
        idle = [stack.enter_context(raw(url)) for _ in range(300)]
        with agent(url, "alice"):
            assert idle[0].recv(1) == b""
            assert metrics(url)["handshakes_open"] <= 256


def test_a_handshake_has_a_deadline():
    with router(handshake_timeout=1) as url, agent(url, "alice") as alice:
        with raw(url) as silent, Client(url) as stranger:
            assert exchange(url, UPGRADE[:30]) == silent.recv(1) == b""
            assert stranger.ending() == (1008, "no proof of a key in 1 s")
        assert alice.posts() == []


def test_health_and_metrics():
    with router() as url, agent(url, "alice") as alice, agent(url, "bob"):
        sent = post("alice", ["alice", "bob"])
        alice.call("append", posts=[sent, sent, post("alice", ["alice", "bob"])])
        with Client(url) as stranger:
            stranger.call("sync")
        assert get(url, "/healthz?probe") == (200, "ok\n")
        assert exchange(url, b"HEAD /healthz HTTP/1.0\r\n\r\n").endswith(b"close\r\n\r\n")
        expected = {
            "agents_connected": 2,
            "handshakes_open": 0,
            "store_up": 1,
            "registrations_total": 2,
            "records_total": 2,
            "transactions_total": 3,  # each hello, and the append
            'refusals_total{reason="unknown-method"}': 1,
        }
        assert expected.items() <= metrics(url).items()
        family = r'# HELP (\w+) .+\n# TYPE \1 (gauge|counter)\n(\1(\{\w+="[a-z-]+"\})? [\d.e-]+\n)*'
        assert re.fullmatch(f"({family})+".replace(r"\1", r"\2"), get(url, "/metrics")[1])


def test_strangers_cannot_flood_the_log(caplog):
    with router() as url:
        for _ in range(300):
            get(url, "/nothing")
        dropped = metrics(url)["log_lines_dropped_total"]
    assert dropped > 0
    assert len(caplog.records) == 300 - dropped


def test_the_command_takes_every_limit_and_logs_no_secret(tmp_path, invites):
    options = ["--invite-file", invites, "--max-connections", 1, "--registration-rate", 2]
    options += ["--post-rate", 10, "--handshake-timeout", 2]
    with router_process(tmp_path, *options, stderr=subprocess.PIPE) as process:
        url = process.url
        assert register(url, "eve", invite="wrong-code") == "invite-invalid"
        assert register(url, "eve", invite=["wrong-code"]) == "invalid-params"
        assert get(url, "/join?invite=first-code")[0] == 404
        outcomes = [register(url, name, invite="first-code") for name in ("alice", "bob", "carol")]
        assert outcomes == [{}, {}, "rate-limited"]
        with agent(url, "alice") as alice, Client(url) as bob, Client(url) as late:
            assert bob.hello(identity("bob")) == "router-full"
            sent = [post("alice", ["alice", "bob"]) for _ in range(60)]
            assert alice.call("append", posts=sent) == {}
            assert metrics(url)["throttled_seconds_total"] > 0
            assert late.ending() == (1008, "no proof of a key in 2 s")
        with Client(url) as rude:
            rude.websocket.close(4000, "\x1b[2J\nforged line")
        process.terminate()
        log = process.stderr.read()
        assert process.wait() == 0
    assert "invite-invalid" in log
    assert "\\u001b[2J\\nforged line" in log
    assert "-code" not in log
