"""Write one of everything that users keep: python -m tests.promises.write_stored FOLDER

Run it into a new folder under `stored/` when a format changes. Old folders never change.
"""

import sys
from contextlib import ExitStack, closing
from pathlib import Path

from moltzap_drivers import FileKeyValueStore, blocking
from moltzap_proto import AllowedSenders, Collective, Policy, SendInput
from tests.sim import stormy

FORM = {"type": "object", "properties": {"day": {"type": "string"}}}
POLICY = Policy(incoming=[AllowedSenders(["alice"])])


def converse(home, alice, bob, carol):
    question = SendInput("group:bob,carol", "Which day?", Collective("all_gather", 60, FORM))
    asked = alice.send(question)
    request = bob.receive()
    bob.answer(request.item, {"day": "tue"})
    carol.decline(carol.receive().item)
    alice.result(asked.operation_id).acknowledge()
    for delivery in (request, bob.result(asked.operation_id)):
        delivery.acknowledge()
    alice.multicast("agent:bob", "first")
    with closing(FileKeyValueStore(home / "checkpoints.db")) as store:
        turn = blocking.HarnessClient.wrap(bob, store).next_turn()
        assert len(turn.context_blocks) == 1
        turn.done()
    alice.multicast("agent:bob", "unread ☃")
    carol.multicast("agent:bob", "withheld")
    bob.catch_up()


def write(home):
    with blocking.serve_router(home / "router.db", port=0) as router, ExitStack() as stack:
        agents = []
        for name in ("alice", "bob", "carol"):
            profile = blocking.register(name, router.url, home=home)
            policy = POLICY if name == "bob" else None
            agents.append(stack.enter_context(blocking.open_endpoint(profile, policy=policy)))
        converse(home, *agents)
    with blocking.open_endpoint("alice", home=home) as alice:
        assert alice.multicast("agent:bob", "unsent").pending
    result = stormy.society.run(
        stormy.roster, stormy.experiment, faults=stormy.faults, ledger_directory=home
    )
    result.ledger.path.rename(home / "ledger")
    for file in [*home.rglob("lock"), *home.rglob("holder")]:
        file.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    write(Path(sys.argv[1]))
