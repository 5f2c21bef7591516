"""Stories of receivers: who may listen, what passes a waiting handler, and what settles an item."""

import moltzap_proto as proto
from moltzap_proto import Collective, SendInput, calls
from moltzap_proto.presentation.app_rules import AppRules
from moltzap_proto.presentation.checkpoints import Get, Put
from moltzap_proto.presentation.presenter import Presenter

from .scene import FORM, GROUP

_NOTHING = "WaitTimeoutError"


def _kind(found):
    return found if isinstance(found, str) else found.item.kind


def one_listener_or_many_workers(scene):
    def joins(name, worker):
        return scene.do("bob", calls.Receive(name, worker, timeout=0)) != "already-listening"

    workers = scene.random.random() < 0.5
    waiting = scene.world.call("bob", calls.Receive("first", workers))
    scene.expect("who may join", (joins("plain", False), joins("worker", True)), (False, workers))
    for name in "worker", "first":
        scene.do("bob", calls.StopListening(name))
    scene.expect("the first one's wait", scene.finish(waiting, 1), "not-listening")
    scene.expect("whether the other kind may now", joins("next", not workers), True)


def only_requests_pass_a_handler_that_waits(scene):
    limit = scene.random.choice([1, 2])
    receive = calls.Receive("app", limit=limit, timeout=0.1)
    scene.say("alice", "agent:bob", "first")
    token = scene.do("bob", receive).delivery_token
    scene.say("alice", "agent:bob", "second")
    for _ in range(3):
        scene.ask("alice", "agent:bob")
    scene.expect("what passes a busy handler", scene.do("bob", receive), _NOTHING)
    id = scene.ask("bob", "agent:carol")
    question = SendInput("agent:carol", "When?", Collective("gather", 100, FORM))
    waits = [calls.Ask(question, handling=token), calls.Result(id, token)]
    waits.append(calls.ReadProgress(id, [], token))
    waiting = scene.world.call("bob", scene.random.choice(waits))
    for _ in range(2):
        request = scene.do("bob", receive)
        scene.expect("what passes one that waits", _kind(request), "collectiveRequest")
        scene.expect("what passes that request", scene.do("bob", receive), _NOTHING)
        scene.do("bob", calls.Acknowledge(request.delivery_token))
    scene.world.cancel(waiting)
    scene.expect("what passes once it waits no more", scene.do("bob", receive), _NOTHING)
    scene.do("bob", calls.Acknowledge(token))
    scene.expect("the next in order", _kind(scene.do("bob", receive)), "multicast")


def a_withdrawn_request_stays_with_its_handler(scene):
    """It is not tried again, though."""
    id = scene.ask("alice", "agent:bob")
    token = scene.do("bob", calls.Receive("app", limit=1, attempts=3)).delivery_token
    scene.may_restart("bob")
    scene.do("alice", calls.Withdraw(id))
    scene.run(0.1)
    scene.expect("the items", scene.status("bob").unread, 1)
    scene.do("bob", calls.Retry(token))
    scene.expect("those after a retry", scene.status("bob").unread, 0)


def what_follows_a_message_ends_at_a_request(scene):
    for to in "agent:bob", GROUP, "agent:bob", "agent:bob":
        scene.say("alice", to, to)
    scene.ask("alice", "agent:bob")
    scene.say("alice", "agent:bob", "later")
    scene.run(0.1)
    inbox = scene.read("bob", calls.ReadInbox)
    stop_at, due = scene.random.choice([([], inbox[2:4]), ([inbox[3].delivery_token], inbox[2:3])])
    found = scene.do("bob", calls.TakeFollowing(inbox[0].delivery_token, stop_at))
    scene.expect("what follows", found, due)
    found = scene.do("bob", calls.TakeFollowing(inbox[4].delivery_token))
    scene.expect("what follows a request", found, [])


def observers_hear_of_each_change(scene):
    heard = []
    scene.meet()
    scene.world.observe(
        lambda name, what: name == "bob" and heard.append(getattr(what, "topic", 0))
    )
    scene.cut_off("bob")()
    scene.run(2)
    scene.say("alice", "agent:bob", "a")
    token = scene.do("bob", calls.Receive()).delivery_token
    for request in calls.Retry(token), calls.Park(token, "No."), calls.Unpark(token):
        scene.do("bob", request)
    due = ["disconnect", "connect", "delivery", "retried", "parked"]
    scene.expect("the notices", [topic for topic in heard if topic in due], due)


def _play(scene, program, store):
    """Run a program of the presenter's against Bob's endpoint and a store."""
    value = None
    try:
        while True:
            match step := program.send(value):
                case Get(key):
                    value = store.get(key)
                case Put(key, text):
                    value, store[key] = None, text
                case _:
                    value = scene.do("bob", step)
    except StopIteration as end:
        return end.value


def a_turn_is_settled_once(scene):
    """Asking for the next one settles it, and its reply goes to its own request."""
    worker, store = scene.random.random() < 0.5, {}
    presenter = Presenter(scene.status("bob"), proto.ContextOptions(), "me", worker)
    for text in "one", "two":
        scene.say("carol", "agent:bob", text)
    ids = [scene.ask("alice", "agent:bob") for _ in range(2)]
    first = _play(scene, presenter.next_turn(5), store)
    _play(scene, presenter.retry(first, 0), store)
    again = _play(scene, presenter.next_turn(5), store)
    scene.expect("the turn again", (len(again.coalesced_messages), again.attempt), (2, 2))
    _play(scene, presenter.done(first), store)
    scene.expect("the items, after a stale done", scene.status("bob").unread, 4)
    turn = _play(scene, presenter.next_turn(5), store)
    scene.expect("the items, at the next turn", scene.status("bob").unread, 2)
    for text, id in [
        (f'{{"action": "decline", "id": "{ids[1]}"}}', ids[1]),
        ('{"action": "decline"}', ids[0]),
    ]:
        sent = _play(scene, presenter.reply(turn, text, None), store)
        scene.expect(text, getattr(sent, "operation_id", sent), id)


def an_app_retries_with_growing_pauses_and_then_parks(scene):
    attempts, backoff = scene.random.randint(1, 14), scene.random.choice([0.5, 400])
    rules, item = AppRules(1, attempts, backoff), proto.OperationFailed("col_1", "agent:bob", "No.")
    for attempt in range(1, attempts + 1):
        pause = max(backoff, min(backoff * 2 ** (attempt - 1), 300))
        due = calls.Retry("t", pause, attempt) if attempt < attempts else calls.Park("t", "Why.")
        found = rules.after_failure(proto.Delivery("t", item, attempt=attempt), "Why.")
        scene.expect(f"the end of attempt {attempt}", found, due)

    def closed(kind):
        return proto.CollectiveError("col_1", proto.CollectiveFailure(kind))

    def refused(refusal, *actions):
        return proto.FirewallSendError("chk_1", refusal, [proto.Feedback(a, "") for a in actions])

    for due, errors in {
        "replied": [proto.SendError("idempotency-conflict", ""), closed("request-answered")],
        "dropped": [
            closed("request-expired"),
            closed("deadline-passed"),
            refused("prohibited", "stop"),
            refused("norm-violation", "revise", "wait"),
        ],
        "failed": [
            proto.SendError("outbox-full", ""),
            closed("answer-invalid"),
            refused("check-unavailable", "wait"),
            refused("norm-violation", "revise"),
        ],
    }.items():
        scene.expect(f"the outcomes of {errors}", {*map(rules.refusal, errors)}, {due})


STORIES = [
    one_listener_or_many_workers,
    only_requests_pass_a_handler_that_waits,
    a_withdrawn_request_stays_with_its_handler,
    what_follows_a_message_ends_at_a_request,
    observers_hear_of_each_change,
    a_turn_is_settled_once,
    an_app_retries_with_growing_pauses_and_then_parks,
]
