"""Writes one of everything that users keep, each caught in the middle of its work.

`make pins` runs this, and `test_stored_2.py` opens what it wrote and finishes the work. Most of it
happens to alice. Bob, carol and dave are her peers, and her policy withholds what eve writes.
"""

import shutil
import time
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

from moltzap_drivers import FileKeyValueStore, blocking, load_profile
from moltzap_drivers.assembly.admin import reach_file
from moltzap_drivers.backups.profile import back_up_profile
from moltzap_drivers.backups.router import back_up_router, restore_router
from moltzap_proto import Collective, SendInput
from moltzap_proto.admin.agents import ListAgents
from moltzap_proto.admin.invites import MakeInvite
from moltzap_proto.admin.keys import Reissue, Revoke
from moltzap_proto.admin.registration import Reopen
from tests.sim import stormy

HOUR = 3600
BEGAN = 1_790_000_000  # in Unix time
WRITTEN = BEGAN + 2 * HOUR
WAIT = 30  # seconds for anything that should happen at once

LINE = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
FORM = {"type": "object", "properties": {"lines": {"type": "array", "items": LINE}}}
POLICY = """\
format = "moltzap.message-policy/v1"
incoming = [{use = "allowed-senders", agents = ["bob", "carol", "dave"]}]
"""


def wall_clock_at(moment):
    """Set this process's wall clock, so that the stored deadlines are as near on any later day."""
    epoch = moment - time.monotonic()
    return patch("time.time", lambda: epoch + time.monotonic())


@contextmanager
def network(home, *names, **options):
    """The router of `home`, on a new port, and these agents once they have fetched their mail."""
    with (
        blocking.serve_router(home / "router.db", port=0, **options) as router,
        ExitStack() as stack,
    ):
        profiles = [blocking.register(name, router.url, home=home) for name in names]
        agents = [stack.enter_context(blocking.open_endpoint(profile)) for profile in profiles]
        assert all(agent.catch_up(timeout=WAIT) for agent in agents)
        yield agents


def admin(home, call):
    with reach_file(home / "router.db") as make:
        return make(call)


def quietly(size):
    """Takes the place of a command's progress bar."""


def miss_a_message(home):
    """Bob writes while alice is away, and the router has deleted that when she comes back."""
    with wall_clock_at(BEGAN):
        with network(home, "alice", "bob", "carol", "dave", "eve"):
            (home / "profiles/alice/policy.toml").write_text(POLICY)
        with network(home, "bob") as (bob,):
            bob.multicast("agent:alice", "missed")
    with wall_clock_at(WRITTEN - 60):
        for _ in range(WAIT):  # The router begins to delete when it starts.
            with network(home, "bob", expire="1h"):
                pass
            if not any(agent.use for agent in admin(home, ListAgents()).agents):
                return
    raise AssertionError("the router has not deleted the message")


def pass_a_restore(home):
    """The router goes back to before a message of bob's, which he then sends again."""
    store, backup = home / "router.db", home / "router.backup"
    back_up_router(str(store), backup, quietly)
    with network(home, "alice", "bob") as (alice, bob):
        bob.multicast("agent:alice", "restored")
        alice.receive(timeout=WAIT).acknowledge()
    restore_router(str(store), backup, quietly, revocations_lost=False).set_aside.unlink()
    admin(home, Reopen())
    with network(home, "alice", "bob") as (_, bob):
        bob.flush(timeout=WAIT)


def change_a_key(home):
    """Carol gets a new key. Alice trusts it, and bob holds its post since he has not."""
    with network(home, "alice", "bob", "carol") as (alice, bob, carol):
        for peer in (alice, bob):
            carol.multicast(peer.address, "old key")
            peer.receive(timeout=WAIT).acknowledge()
    code = admin(home, Reissue("carol")).code
    with blocking.serve_router(home / "router.db", port=0) as router:
        blocking.register("carol", router.url, home=home, reissue=code)
    with network(home, "alice", "bob", "carol") as (alice, bob, carol):
        alice.trust("carol", carol.keys_of("carol").fingerprint)
        carol.multicast("agent:alice", "new key")
        alice.receive(timeout=WAIT).acknowledge()
        carol.multicast("agent:bob", "held")
        bob.catch_up(timeout=WAIT)


def leave_work_undone(home):
    with network(home, "alice", "bob", "dave", "eve") as (alice, bob, dave, eve):
        dave.multicast("agent:alice", "forgotten")
        alice.receive(timeout=WAIT).acknowledge()
        assert alice.forget("agent:dave").messages == 1

        bob.multicast("group:alice,dave", "context")
        dave.receive(timeout=WAIT).acknowledge()
        with closing(FileKeyValueStore(home / "checkpoints.db")) as checkpoints:
            client = blocking.HarnessClient.wrap(alice, checkpoints)
            client.next_turn(timeout=WAIT).done()
            bob.multicast("agent:alice", "turn")
            client.next_turn(timeout=WAIT).done()

        ended = SendInput("agent:bob", "Ended?", Collective("gather", HOUR, FORM))
        asked = alice.send(ended, idempotency_key="ended")
        request = bob.receive(timeout=WAIT)
        request.reply(None)
        request.acknowledge()
        alice.result(asked.operation_id, timeout=WAIT).acknowledge()

        for op in ("gather", "all_gather"):  # Bob answers each, and dave has yet to.
            question = Collective(op, HOUR, FORM, enough=2)
            alice.send(SendInput("group:bob,dave", "What?", question), idempotency_key=op)
            request = bob.receive(timeout=WAIT)
            request.reply({"lines": [{"sku": op}]})
            request.acknowledge()

        bob.multicast("agent:alice", "parked")
        alice.receive(timeout=WAIT).park("not now")
        bob.multicast("agent:alice", "retried ☃", data={"n": 1}, metadata={"trace": "t1"})
        alice.receive(timeout=WAIT).retry()
        eve.multicast("agent:alice", "withheld")
        bob.advertise("Sells steel", tags=["steel"])
        assert alice.catch_up(timeout=WAIT) and dave.catch_up(timeout=WAIT)
    admin(home, Revoke("eve"))
    shutil.rmtree(home / "profiles/eve")
    codes = admin(home, MakeInvite()).code, admin(home, Reissue("eve")).code
    (home / "codes.txt").write_text("\n".join(codes))
    with network(home, "bob", retain="30d", record=home / "router.tape"):
        pass
    with blocking.open_endpoint("alice", home=home) as alice:
        assert alice.multicast("agent:bob", "unsent", wait=False).pending


def write(home):
    miss_a_message(home)
    with wall_clock_at(WRITTEN):
        pass_a_restore(home)
        change_a_key(home)
        leave_work_undone(home)
        back_up_router(str(home / "router.db"), home / "router.backup", quietly)
        back_up_profile(load_profile("alice", home=home), home / "alice.backup", quietly)
    result = stormy.society.run(
        stormy.roster, stormy.experiment, faults=stormy.faults, ledger_directory=home
    )
    result.ledger.path.rename(home / "ledger")
    for file in [*home.rglob("*lock"), *home.rglob("holder")]:
        file.unlink()
