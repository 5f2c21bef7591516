"""The router's time, whichever router's clock a transaction brings."""

import base64
import random

from moltzap_drivers import MemoryStore
from moltzap_proto import Transact
from moltzap_proto.posts.post import parse_post
from moltzap_proto.router.log import Advance, Checked
from tests.router.wire import identity, post


def test_time_never_goes_back_and_no_record_gets_a_promised_time():
    rng, store = random.Random(3), MemoryStore()
    members = {name: identity(name).card for name in ("alice", "bob")}
    latest, promised = 0, -1
    for step in range(500):
        sealed = [base64.b64decode(post("alice", members)) for _ in range(rng.random() < 0.3)]
        posts = [Checked(parse_post(each), members) for each in sealed]
        syncing = ["bob"] * (rng.random() < 0.3)
        wall_time = step // 4 + rng.choice([0, 0, 0, 5])
        advanced = store.execute(Transact(Advance(posts, syncing, wall_time), True)).result
        assert advanced.time >= max(latest, wall_time)
        for record in advanced.records.get("bob", ()):
            assert promised < record.stamp <= advanced.time
        latest = advanced.time
        if syncing:
            promised = latest
