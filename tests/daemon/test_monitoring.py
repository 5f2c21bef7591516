"""A daemon's health and counts, and what it does when another process takes its link."""

import pytest

import moltzap_proto as proto
from moltzap_proto import NotConnectedError, calls
from tests.conformance.support import question, text
from tests.daemon.switchboard import Socket


def get(daemon, path, method="GET", **headers):
    socket = Socket(daemon).post(b"", f"{method} {path}", Authorization=None, **headers)
    head, _, body = socket.data.decode().partition("\r\n\r\n")
    return int(head.split()[1]), body


def metrics(daemon):
    lines = [line.split() for line in get(daemon, "/metrics")[1].splitlines() if line[0] != "#"]
    return {name.removeprefix("moltzap_"): int(value) for name, value in lines}


def test_health_follows_the_link_and_needs_no_token(board):
    daemon = board.daemon("alice")
    assert get(daemon, "/healthz?probe") == (200, "ok\n")
    assert get(daemon, "/healthz", "HEAD") == (200, "")
    assert get(daemon, "/healthz", Host="example.test")[0] == 421
    assert get(daemon, "/metrics", Origin="https://example.test")[0] == 403
    assert get(daemon, "/mcp")[0] == 401
    board.ports[1].kill()
    board.run(1)
    assert get(daemon, "/healthz") == (503, "network-unavailable\n")


def test_metrics_count_the_mail_and_name_nobody(board):
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    for words in ("one", "two", "three"):
        bob.say("agent:alice", words)
    daemon.say("agent:bob", "four")
    first, second, _ = (each.delivery_token for each in daemon.call(calls.ReadInbox()))
    daemon.call(calls.Retry(first))
    daemon.call(calls.Park(second, "no"))
    assert metrics(daemon) == {
        "connected": 1,
        "items_unread": 2,
        "items_parked": 1,
        "posts_pending": 0,
        "router_connections_total": 1,
        "posts_total": 1,
        "items_total": 3,
        "retries_total": 1,
        "problems_total": 0,
    }
    assert not any(name in get(daemon, "/metrics")[1] for name in ("alice", "bob"))


def test_a_replaced_daemon_takes_its_link_back_when_used_and_only_then(board):
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    client = board.client()
    asked = client.call(calls.Send(question("agent:bob")))
    waiting = client.start(calls.Receive(""))
    board.run(1)
    copy = board.add(proto.EndpointMachine(**board.register("alice")[0]))
    with pytest.raises(NotConnectedError, match=r"replaced.*end that one, and restart"):
        client.finish(waiting)
    board.run(1000)  # past the question's deadline
    assert not client.call(calls.ReadStatus()).connected and copy.call(calls.ReadStatus()).connected
    assert get(daemon, "/healthz") == (503, "replaced\n")

    assert not client.say("agent:bob", "back again").pending
    assert text(bob.call(calls.ReadInbox())[-1].item) == "back again"
    assert [problem.kind for problem in client.call(calls.ReadStatus()).problems] == [
        "was-replaced"
    ]
    assert client.call(calls.Result(asked.operation_id))
    again = client.call(calls.Send(question("agent:bob")))
    assert (
        client.finish(client.start(calls.Result(again.operation_id)), 1000).item.closed_by
        == "deadline"
    )


def test_out_of_descriptors_the_older_strangers_go_and_clients_stay(board):
    daemon = board.daemon("alice")
    client = board.client()
    waiting = client.start(calls.Receive(""))
    board.run(1)
    strangers = [Socket(daemon) for _ in range(4)]
    daemon.feed(proto.OutOfSockets())
    board.run(0)
    assert [stranger.closed for stranger in strangers] == [True, True, False, False]
    assert waiting not in client.replies and metrics(daemon)["problems_total"] == 1
