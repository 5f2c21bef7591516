"""Several workers on one daemon, in virtual time."""

from random import Random

import pytest
from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import ListenError, calls
from tests.conformance.support import question, text
from tests.daemon.switchboard import Switchboard


@pytest.fixture
def board():
    board = Switchboard()
    board.alice = board.daemon("alice")
    board.bob, board.carol = board.endpoint("bob"), board.endpoint("carol")
    return board


def receive(worker, timeout=5, **options):
    """The next item, or None."""
    request = calls.Receive(worker=True, timeout=timeout, **options)
    try:
        return worker.finish(worker.start(request), within=timeout + 10)
    except TimeoutError:
        return None


def test_an_item_is_held_for_any_time_and_its_conversation_waits(board):
    for sender, said in [(board.bob, "b1"), (board.bob, "b2"), (board.carol, "c1")]:
        sender.say("agent:alice", said)
    first, second = board.client(), board.client()
    held = receive(first)
    assert (text(held.item), text(receive(second).item)) == ("b1", "c1")
    assert receive(second, timeout=3600) is None
    first.call(calls.Retry(held.delivery_token, 60, held.attempt))
    assert receive(second, timeout=59) is None
    assert receive(second) == structs.replace(held, attempt=2)
    second.call(calls.Acknowledge(held.delivery_token))
    assert text(receive(first).item) == "b2"


@pytest.mark.parametrize(("attempts", "expected"), [(None, 1), (5, 2)])
def test_a_dead_workers_item_goes_on_and_counts_only_if_asked(board, attempts, expected):
    board.bob.say("agent:alice", "hello")
    first, second = board.client(), board.client()
    held = receive(first, attempts=attempts)
    board.run(5)
    first.kill()
    assert receive(second, 0.1, attempts=attempts) == structs.replace(held, attempt=expected)


def test_a_worker_keeps_its_item_across_a_restart_of_the_daemon(board):
    board.bob.say("agent:alice", "b1")
    board.bob.say("agent:alice", "b2")
    first, second = board.client(), board.client()
    held = receive(first, attempts=5)
    waiting = first.start(calls.Receive(worker=True, attempts=5))
    board.run(0)
    board.alice.kill()
    board.run(5)
    board.daemon("alice")
    assert receive(second, attempts=5) is None  # though it is there before the first is back
    first.call(calls.Retry(held.delivery_token, 0, held.attempt))
    assert first.finish(waiting) == structs.replace(held, attempt=2)


def test_a_request_that_is_withdrawn_stays_with_the_worker_that_holds_it(board):
    asked = board.bob.call(calls.Send(question("agent:alice")))
    first, second = board.client(), board.client()
    held = receive(first)
    board.bob.call(calls.Withdraw(asked.operation_id))
    board.bob.say("agent:alice", "never mind")
    assert receive(second) is None
    first.call(calls.Acknowledge(held.delivery_token))
    assert text(receive(second).item) == "never mind"


def test_a_cancelled_wait_holds_nothing(board):
    first, second = board.client(), board.client()
    waiting = first.start(calls.Receive(worker=True, attempts=5))
    board.run(0)
    first.feed(proto.Cancel(waiting))
    board.bob.say("agent:alice", "hello")
    assert receive(second, attempts=5).attempt == 1


def test_workers_and_a_sole_listener_exclude_each_other(board):
    worker, listener = board.client(), board.client()
    receive(worker)
    with pytest.raises(ListenError, match="worker=True"):
        listener.call(calls.Receive(timeout=0))
    worker.call(calls.StopListening())
    board.bob.say("agent:alice", "hello")
    listener.call(calls.Receive())
    with pytest.raises(ListenError, match="another handle"):
        receive(worker)


def test_a_plain_listener_gets_a_retry_but_no_repeat_after_a_restart(board):
    board.bob.say("agent:alice", "kept")
    board.carol.say("agent:alice", "retried")
    client = board.client()
    client.call(calls.Receive())
    token = client.call(calls.Receive()).delivery_token
    board.client().call(calls.Retry(token, 10))
    board.alice.kill()
    board.daemon("alice")
    again = client.call(calls.Receive())
    assert (text(again.item), again.attempt) == ("retried", 2)


class Worker:
    """A worker's process, whose calls overlap. It holds each item for a random time."""

    def __init__(self, board, attempts):
        self.node, self.held, self.wait = board.client(), [], None
        self.request = calls.Receive(worker=True, limit=2, attempts=attempts)

    def look(self, begun):
        if reply := self.node.replies.pop(self.wait, None):
            self.wait = None
            self.held.append(reply.value)
            begun.append(text(reply.value.item))
        self.wait = self.wait or self.node.start(self.request)

    def cancel(self):
        self.node.feed(proto.Cancel(self.wait))
        self.wait = None

    def finish(self, retry):
        if self.held:
            held = self.held.pop(0)
            token = held.delivery_token
            self.node.start(
                calls.Retry(token, 0, held.attempt) if retry else calls.Acknowledge(token)
            )


@pytest.mark.parametrize("seed", range(4))
def test_no_race_of_workers_and_daemon_strands_or_reorders_an_item(board, seed):
    random, begun = Random(seed), []
    sent = [f"{sender} {number}" for number in range(8) for sender in ("bob", "carol")]
    for said in sent:
        getattr(board, said.split()[0]).say("agent:alice", said)
    workers = [Worker(board, attempts) for attempts in (100, None, 100)]
    for _ in range(600):
        index, chance = random.randrange(3), random.random()
        worker = workers[index]
        worker.look(begun)
        if chance < 0.01:
            board.alice.kill()
            board.alice = board.daemon("alice")
        elif chance < 0.02:
            worker.node.kill()
            workers[index] = Worker(board, worker.request.attempts)
        elif chance < 0.06:
            worker.cancel()
        elif chance < 0.16:
            worker.finish(retry=random.random() < 0.5)
        elif chance < 0.22:
            board.now += 0.2
        random.choice([board.alice, worker.node]).step()
    for _ in range(3 * len(sent)):
        board.run(1)
        for worker in workers:
            worker.look(begun)
            worker.finish(retry=False)
    assert not board.alice.call(calls.ReadInbox())
    for sender in ("bob", "carol"):
        firsts = [said for said in dict.fromkeys(begun) if said.startswith(sender)]
        assert firsts == [said for said in sent if said.startswith(sender)]
