"""Which receipts give a name back after a restore, by the router's own transactions."""

import os
from functools import partial
from itertools import pairwise

import pytest

from moltzap_drivers import MemoryStore
from moltzap_drivers.stores.base import rows_of
from moltzap_proto import Commit, Transact
from moltzap_proto.link.receipts import Claim
from moltzap_proto.posts.identity import Identity
from moltzap_proto.posts.key_change import KeyChange
from moltzap_proto.router.key_log import ChangeKey, RevokeName
from moltzap_proto.router.log import Open, RegisterName
from moltzap_proto.router.receipts import Reinstate, claim_of, receipt_keys
from moltzap_proto.router.restoring import keep_from, restore_store
from moltzap_proto.router.returns import _Reopen

KEYS = [Identity("alice", bytes([number]) * 32).card for number in range(5)]


class Router:
    def __init__(self, rows=None):
        self.store = MemoryStore()
        self.store.execute(Commit(rows or {}, False))
        self.run(Open("rtr_test", os.urandom(32)))

    def run(self, transaction):
        return self.store.execute(Transact(transaction, False)).result

    def back_up(self):
        return dict(rows_of(self.store))

    def restored(self, backup, keep=False):
        kept = keep_from(partial(rows_of, self.store)) if keep else None
        router = Router(backup)
        changes = restore_store(partial(rows_of, router.store), kept, 1, os.urandom)
        router.store.execute(Commit(changes, False))
        return router

    def claim(self):
        """Alice's card and receipt, as the router gives them out now."""
        return claim_of(dict(self.store.load(receipt_keys("alice"))), "alice")

    def show(self, claim):
        """Why a claim is refused, if it is."""
        refusals = self.run(Reinstate([claim], 1)).refusals
        return f"{refusals[0].reason}: {refusals[0].detail}" if refusals else None


@pytest.fixture
def history():
    """A router, its backups from before alice and from her first key, and each key's claim."""
    router = Router()
    backups = [router.back_up()]
    assert router.run(RegisterName(KEYS[0]))
    backups.append(router.back_up())
    claims = [router.claim()]
    for old, new in pairwise(KEYS[:4]):
        router.run(ChangeKey(KeyChange(old.encoded, new.encoded), 1))
        claims.append(router.claim())
    return router, backups, claims


@pytest.mark.parametrize("order", [(3, 2, 1, 0), (0, 1, 2, 3), (2, 3, 1, 2), (1, 3, 2, 0)])
@pytest.mark.parametrize("backup", [0, 1])
def test_the_latest_key_wins_in_whatever_order_they_come(history, backup, order):
    router, backups, claims = history
    router = router.restored(backups[backup])
    for index in order:
        router.show(claims[index])
    assert router.claim() == claims[3]


def test_a_kept_revocation_beats_every_receipt(history):
    router, backups, claims = history
    router.run(RevokeName("alice", 1))
    router = router.restored(backups[0], keep=True)
    assert [router.show(claim).split(":")[0] for claim in claims] == ["key-revoked"] * 4
    assert router.claim() is None


@pytest.mark.parametrize("decision", [RevokeName("alice", 1), _Reopen()])
def test_no_receipt_replaces_a_key_after_the_operator_has_decided(history, decision):
    router, backups, claims = history
    router = router.restored(backups[1])
    router.run(decision)
    assert "belongs to another key" in router.show(claims[3])


def test_a_receipt_is_for_one_card_one_rank_and_one_router(history):
    router, backups, claims = history
    router, stranger = router.restored(backups[0]), Router()
    assert stranger.run(RegisterName(KEYS[0]))
    for claim in (
        Claim(KEYS[4].encoded, claims[0].receipt),
        Claim(claims[0].card, b"\0\0\0\x09" + claims[0].receipt[4:]),
        Claim(claims[0].card, b""),
        stranger.claim(),
    ):
        assert "cannot check its receipt" in router.show(claim)
    assert router.run(RegisterName(KEYS[4])).reason == "registration-closed"
    assert router.claim() is None


def test_a_store_that_went_back_unmarked_takes_no_receipt(history):
    _, backups, claims = history
    assert "must mark that as a restore" in Router(backups[0]).show(claims[0])
