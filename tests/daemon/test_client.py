"""The MCP client against a daemon that idles, freezes, dies and comes back, in virtual time."""

import itertools
import pickle

import msgspec
import pytest

import moltzap_proto as proto
from moltzap_proto import ConnectError, ListenError, SendError, SendInput, calls
from moltzap_proto.mcp.extension import TypedError
from tests.conformance.support import question, response, text
from tests.daemon.switchboard import DAEMON_PORT, URL, Switchboard


def texts(node):
    return [text(delivery.item) for delivery in node.call(calls.ReadInbox())]


def test_an_idle_listener_still_works_after_hours(board):
    board.daemon("alice")
    bob, waiting, resting = board.endpoint("bob"), board.client(), board.client()
    call = waiting.start(calls.Receive())
    board.run(3 * 3600)
    bob.say("agent:alice", "one")
    assert text(waiting.finish(call).item) == "one"
    board.run(3 * 3600)  # and between waits it keeps its place
    with pytest.raises(ListenError, match="already-listening"):
        resting.call(calls.Receive(timeout=0))
    bob.say("agent:alice", "two")
    assert text(waiting.call(calls.Receive()).item) == "two"


@pytest.mark.parametrize("leave", ["killed", "stops listening"])
def test_the_place_is_free_as_soon_as_the_listener_leaves(board, leave):
    board.daemon("alice")
    board.endpoint("bob").say("agent:alice", "hello")
    first, second = board.client(), board.client()
    taken = first.call(calls.Receive())
    first.start(calls.Receive())
    board.run(0)
    first.kill() if leave == "killed" else first.call(calls.StopListening())
    assert second.call(calls.Receive(timeout=0)) == taken


def test_messages_resume_after_a_restart_without_repeating(board):
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    client = board.client()
    bob.say("agent:alice", "before")
    assert text(client.call(calls.Receive()).item) == "before"
    call = client.start(calls.Receive())
    board.run(1)
    daemon.kill()
    bob.say("agent:alice", "during")
    board.run(600)
    board.daemon("alice")
    assert text(client.finish(call, within=1).item) == "during"


def each_step(scenario):
    """Run `scenario(board, advance)`, where `advance` goes one step further each time."""
    for steps in itertools.count():
        board, busy = Switchboard(), []

        def advance(board=board, busy=busy, steps=steps):
            busy.extend(board.step() for _ in range(steps))

        scenario(board, advance)
        if not all(busy):
            assert steps > 5
            return


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_send_happens_once_wherever_the_daemon_ends(end):
    def scenario(board, advance):
        daemon, bob = board.daemon("alice"), board.endpoint("bob")
        client = board.client()
        call = client.start(calls.Send(SendInput("agent:bob", "once")))
        advance()
        if end == "stop":
            daemon.feed(proto.Stop())
            board.run(0)
        daemon.kill()
        board.run(2)
        board.daemon("alice")
        sent = client.finish(call)
        board.run(1)
        assert [d.item.message.post_id for d in bob.call(calls.ReadInbox())] == [sent.post_id]

    each_step(scenario)


@pytest.mark.parametrize("mishap", ["daemon dies", "host dies", "host cancels"])
def test_a_result_reaches_the_call_or_the_inbox_wherever_that_happens(mishap):
    def scenario(board, advance):
        daemon, bob = board.daemon("alice"), board.endpoint("bob")
        client = board.client()
        call = client.start(calls.Ask(question("agent:bob")))
        board.run(0)
        bob.start(calls.Send(response("agent:alice", {"day": "mon"})))
        advance()
        if mishap == "daemon dies":
            daemon.kill()
            board.daemon("alice")
            assert client.finish(call).closed_by == "settled"
        elif mishap == "host dies":
            client.kill()
        else:
            client.feed(proto.Cancel(call))
        board.run(1)
        returned = mishap != "host cancels" and call in client.replies
        unread = board.client().call(calls.ReadInbox())
        assert len(unread) + returned == 1 or (mishap == "daemon dies" and len(unread) == 1)
        assert len(bob.call(calls.ReadInbox())) == 1

    each_step(scenario)


def test_a_result_that_a_stalled_host_never_read_returns_to_the_inbox(board):
    board.daemon("alice")
    bob, client = board.endpoint("bob"), board.client()
    client.start(calls.Ask(question("agent:bob")))
    board.run(0)
    client.frozen = True
    bob.call(calls.Send(response("agent:alice", {"day": "mon"})))
    client.kill()
    assert board.client().call(calls.Receive(timeout=1)).item.closed_by == "settled"


def test_a_send_to_a_lost_daemon_says_whether_it_may_have_gone(board):
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    client, send = board.client(), calls.Send(SendInput("agent:bob", "once"))
    daemon.frozen = True
    with pytest.raises(SendError) as doubt:
        client.call(send)
    assert doubt.value.reason == "outcome-unknown" and board.now < 50
    daemon.frozen = False
    board.run(1)
    client.call(calls.Send(send.input, doubt.value.idempotency_key))
    assert texts(bob) == ["once"]

    daemon.kill()
    board.run(0)
    with pytest.raises(SendError, match=r"network-unavailable.*is moltzapd running"):
        client.call(send)
    with pytest.raises(ConnectError, match="transport-failed"):
        client.call(calls.ReadStatus())


def test_a_daemon_that_waits_for_a_slow_link_is_not_taken_for_frozen(board):
    daemon, bob, carol = board.daemon("alice"), board.endpoint("bob"), board.endpoint("carol")
    client, coming, feed = board.client(), bytearray(), daemon.feed
    (uplink,) = (id for id in daemon.links if id > 0)

    def hold_back(event):
        from_router = isinstance(event, proto.Received) and event.connection == uplink
        coming.extend(event.data) if from_router else feed(event)

    daemon.feed = hold_back
    bob.say("agent:alice", "x" * 100_000)
    call = client.start(calls.Send(SendInput("agent:carol", "her card is behind that")))
    while coming:
        feed(proto.Received(uplink, bytes(coming[:2000])))
        del coming[:2000]
        board.run(1)
    assert board.now > 60 and not client.finish(call).pending
    assert texts(carol) == ["her card is behind that"]


@pytest.mark.parametrize("state", ["dead", "frozen"])
@pytest.mark.parametrize("wait", [calls.Receive(timeout=2), calls.Flush(timeout=0)])
def test_a_timeout_holds_without_a_daemon(board, state, wait):
    daemon = board.daemon("alice")
    client = board.client()
    daemon.kill() if state == "dead" else setattr(daemon, "frozen", True)
    with pytest.raises(TimeoutError):
        client.call(wait)
    assert board.now <= wait.timeout + (0.1 if state == "dead" else 5)


def test_a_daemon_of_another_agent_gets_no_send(board):
    daemon, bob = board.daemon("alice"), board.endpoint("bob")
    client = board.client()
    daemon.kill()
    board.daemon("carol")
    with pytest.raises(ConnectError, match="daemon of carol"):
        client.say("agent:bob", "from alice")
    assert not texts(bob)


def test_many_calls_at_once_share_few_connections(board):
    board.daemon("alice")
    bob, client = board.endpoint("bob"), board.client()
    sends = [client.start(calls.Send(SendInput("agent:bob", str(n)))) for n in range(200)]
    client.step()
    assert len(client.links) == 32
    assert len({client.finish(send).post_id for send in sends}) == 200
    assert sorted(texts(bob), key=int) == [str(n) for n in range(200)]


def test_an_input_that_json_cannot_carry_is_refused_as_when_embedded(board):
    board.daemon("alice")
    embedded, client = board.endpoint("bob"), board.client()
    for input in [
        SendInput(5, "hi"),
        SendInput("agent:carol", b"hi"),
        SendInput("agent:carol", "x" * 5_000_000),
        response("agent:carol", {"day": float("nan")}),
        response("agent:carol", {"day": object()}),
    ]:
        errors = []
        for node in (embedded, client):
            with pytest.raises(SendError) as refused:
                node.call(calls.Send(input))
            errors.append(refused.value.args)
        assert errors[0] == errors[1]
    broken = SendInput("agent:bob", "?", proto.Collective("gather", 0, {}))
    sent = client.call(calls.Send(broken, failure_delivery="inbound"))
    assert "whole seconds" in client.call(calls.Result(sent.operation_id)).item.error


class Impostor:
    """Some other server on the daemon's port."""

    def __init__(self, answer):
        self.answer, self.links = answer, {}

    def accept(self, client, connection):
        self.client, self.connection = client, connection

    def feed(self, event):
        self.client.feed(proto.Received(self.connection, self.answer))
        self.client.feed(proto.Disconnected(self.connection, "closed"))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (b"SSH-2.0-OpenSSH\r\n\r\n", "decode-failed"),
        (b"HTTP/1.1 200 OK\r\n\r\n<html>", "decode-failed"),
        (b"HTTP/1.1 200 OK\r\n\r\n{}", "decode-failed"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"result":' + b'{"a":' * 100_000, "decode-failed"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", "transport-failed"),
        (b'HTTP/1.1 200 OK\r\n\r\n{"result":{"capabilities":{}}}', "incompatible-daemon"),
        (b'HTTP/1.1 400 No\r\n\r\n{"error":{"message":"no session"}}', "incompatible-daemon"),
        (
            b'HTTP/1.1 200 OK\r\n\r\n{"result":{"capabilities":{"extensions":'
            b'{"xyz.moltzap/endpoint":{"version":2}}}}}',
            "incompatible-daemon",
        ),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_another_server_is_told_from_a_daemon(board, answer, reason):
    board.ports[DAEMON_PORT] = Impostor(answer)
    with pytest.raises(ConnectError) as refused:
        board.client()
    assert refused.value.reason == reason


def test_no_daemon_or_a_wrong_token_fails_at_once(board):
    with pytest.raises(ConnectError, match=f"transport-failed.*{URL}"):
        board.client()
    board.daemon("alice")
    for token in (None, "wrong", "two\r\nlines"):
        with pytest.raises(ConnectError, match="unauthorized") as refused:
            board.client(token)
        assert str(token) not in str(refused.value)
    assert board.now == 0


@pytest.mark.parametrize(
    "error",
    [
        SendError("outcome-unknown", "lost", "key"),
        proto.CollectiveError(
            "col_1",
            proto.CollectiveFailure("answer-invalid", fields=[proto.FieldProblem("a", "missing")]),
        ),
        proto.MessageTextError("answer", "broken"),
        proto.RpcTimeoutError("timeout", "slow"),
        proto.StoreError("full", "no room"),
        proto.ClosedError("closed"),
        ConnectError("unauthorized", "no"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_crosses_as_itself(error):
    crossed = msgspec.json.decode(msgspec.json.encode(TypedError.of(error)), type=TypedError)
    rebuilt = pickle.loads(pickle.dumps(crossed.rebuild()))
    assert (type(rebuilt), rebuilt.args, str(rebuilt)) == (type(error), error.args, str(error))
    unknown = msgspec.structs.replace(crossed, type="FutureError", args={}).rebuild()
    assert (type(unknown), str(unknown)) == (proto.MoltZapError, str(error))
