"""Revoking a key, reissuing its name, and trusting the new key, on the real machines."""

import json

import pytest

from moltzap_proto import (
    Answered,
    Collective,
    CollectiveError,
    CollectiveResponse,
    Multicast,
    OperationFailed,
    ReadError,
    SendError,
    SendInput,
    calls,
)
from moltzap_proto.admin import keys as admin
from moltzap_proto.admin.base import AdminError
from moltzap_sim import (
    FalseKeys,
    Invariants,
    LostNotifications,
    LostStore,
    Partition,
    Reissue,
    Restore,
    Revoke,
    StolenKey,
    World,
)
from tests.sim.support import FORM

GROUP = "group:alice,bob,carol"


class Fleet:
    """Alice, bob and carol, who have all met. Alice's is the key that changes."""

    def __init__(self, first_release=(), **options):
        self.world = World(**options)
        self.world.first_release.update(first_release)
        self.invariants = Invariants(self.world)
        for name in ("alice", "bob", "carol"):
            self.world.add_agent(name)
        self.send("alice", GROUP, "hello")

    def do(self, name, request):
        reply = self.world.wait(self.world.call(name, request), 60)
        self.world.run(0.5)
        return reply

    def inject(self, fault):
        heal = self.world.inject(fault)
        self.world.run(1)
        return heal

    def send(self, name, to, text, **rest):
        return self.do(name, calls.Send(SendInput(to, text, **rest)))

    def ask(self, name, to, op):
        return self.send(name, to, "Which day?", collective=Collective(op, 600, FORM)).operation_id

    def answer(self, name, to, day):
        response = CollectiveResponse("accept", {"day": day})
        return self.send(name, to, None, collective_response=response)

    def trust(self, name, fingerprint=None):
        return self.do(name, calls.Trust("alice", fingerprint or self.world.fingerprint("alice")))

    def items(self, name):
        return [each.item for each in self.do(name, calls.ReadInbox())]

    def texts(self, name):
        return [item.message.text for item in self.items(name) if isinstance(item, Multicast)]

    def history(self, name, address, limit=None):
        pages = self.invariants.facts.read_all(name, calls.ReadHistory(address, limit=limit))
        return [message.text for message in pages]

    def problems(self, name):
        return {each.kind for each in self.do(name, calls.ReadStatus()).problems}

    def check(self):
        self.invariants.settle()
        self.invariants.check_at_rest()


@pytest.mark.parametrize("old", [(), ["alice"]], ids=["link 2", "link 1"])
@pytest.mark.parametrize("routers", [1, 3])
def test_a_revoked_key_is_cut_off_and_its_groups_carry_on(routers, old):
    fleet = Fleet(old, routers=routers)
    fleet.inject(Revoke("alice"))
    assert not fleet.do("alice", calls.ReadStatus()).connected
    with pytest.raises(SendError, match="this key of alice has been revoked"):
        fleet.send("alice", GROUP, "still here?")
    with pytest.raises(SendError, match=r"key-revoked.*revoked the key of agent:alice"):
        fleet.send("bob", "agent:alice", "direct")
    for op in ("gather", "all_gather"):
        with pytest.raises(CollectiveError, match=r"agent:alice \(key-revoked\)"):
            fleet.ask("bob", GROUP, op)
    assert not fleet.send("bob", GROUP, "carry on").pending
    assert fleet.texts("carol") == ["hello", "carry on"]
    assert fleet.problems("carol") == {"key-revoked"}
    assert fleet.invariants.facts.log.entries[-1].key_for("alice") is None
    fleet.invariants.check()


def test_a_router_that_has_missed_the_news_still_takes_nothing_from_a_revoked_key():
    fleet = Fleet(routers=2)
    fleet.inject(LostNotifications(1))
    for router in fleet.world.routers:  # alice is at one of them
        fleet.world.wait(router.call(admin.Reissue("alice")))
    away = next(r for r in fleet.world.routers if "alice" not in r._machine._router.online)
    fleet.world.wait(away.call(admin.Revoke("alice")))
    assert fleet.send("alice", GROUP, "too late").pending
    assert fleet.texts("bob") == ["hello"]
    fleet.invariants.check()


@pytest.mark.parametrize("old", [(), ["bob"]], ids=["link 2", "link 1"])
def test_a_direct_post_that_was_waiting_is_rejected_unless_that_would_block_the_outbox(old):
    fleet = Fleet(old)
    heal = fleet.inject(Partition(["bob"]))
    sent = fleet.send("bob", "agent:alice", "direct")
    fleet.send("bob", GROUP, "behind it")
    fleet.inject(Revoke("alice"))
    heal()
    fleet.do("bob", calls.Flush())
    failures = [item for item in fleet.items("bob") if isinstance(item, OperationFailed)]
    assert [(each.id, "key-revoked" in each.error) for each in failures] == [
        (sent.post_id, True)
    ] * (not old)
    assert fleet.texts("carol") == ["hello", "behind it"]


def test_a_question_that_crosses_a_reissue_blames_no_old_version():
    for steps in range(0, 36, 2):
        fleet = Fleet()
        fleet.world.inject(Reissue("alice"))
        for _ in range(steps):
            fleet.world.step()
        question = SendInput(GROUP, "Which day?", Collective("all_gather", 600, FORM, enough=1))
        call = fleet.world.call("bob", calls.Send(question))
        fleet.world.run(1)
        assert "upgrade" not in str(call.error)
        assert "statement-invalid" not in fleet.problems("bob")


def test_the_operator_is_told_of_a_wrong_name_and_of_a_repeat():
    fleet = Fleet(["carol"])
    for request in (admin.Revoke("nobody"), admin.Reissue("No Name")):
        with pytest.raises(AdminError, match="no agent is called"):
            fleet.do("router", request)
    assert [fleet.do("router", admin.Revoke("agent:Alice")).already for _ in "12"] == [False, True]
    assert fleet.do("router", admin.Reissue("alice")).outdated == ["carol"]


def test_a_revoked_peer_is_not_taken_for_one_that_must_upgrade():
    fleet = Fleet()
    fleet.do("router", admin.Revoke("bob"))
    assert fleet.do("router", admin.Reissue("alice")).outdated == []


def test_a_new_keys_posts_are_held_until_each_owner_trusts_it_and_histories_are_joined():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    with pytest.raises(SendError, match=r"key-changed.*moltzap trust alice"):
        fleet.send("bob", "agent:alice", "direct")
    new = fleet.send("alice", GROUP, "new key")
    keys = fleet.do("bob", calls.ReadKeys("alice"))
    assert (keys.revoked, keys.held) == (True, {fleet.world.fingerprint("alice"): 1})
    assert (fleet.texts("bob"), fleet.problems("bob")) == (["hello"], {"key-changed"})
    with pytest.raises(ReadError, match="fingerprint-mismatch"):
        fleet.trust("bob", fleet.world.fingerprint("carol"))
    with pytest.raises(ReadError, match="key-revoked"):
        fleet.trust("bob", keys.fingerprint)

    assert fleet.trust("bob", keys.offered.upper().replace("-", " ")).held == {}
    assert (fleet.texts("bob"), fleet.problems("bob")) == (["hello", "new key"], set())
    old = fleet.send("carol", GROUP, "old conversation")
    fleet.send("bob", GROUP, "new conversation", reply_to=old.post_id)
    assert fleet.texts("carol") == ["hello", "new conversation"]
    assert fleet.texts("alice") == ["new conversation"]
    assert fleet.problems("alice") == {"former-key"}
    fleet.trust("carol")
    fleet.send("carol", GROUP, "all together", reply_to=new.post_id)

    whole = ["hello", "new key", "old conversation", "new conversation", "all together"]
    for limit in (None, 1, 2):
        assert fleet.history("bob", GROUP, limit) == fleet.history("carol", GROUP, limit) == whole
    assert fleet.history("alice", GROUP) == [each for each in whole if "old" not in each]
    assert [each.address for each in fleet.do("bob", calls.ReadConversations())] == [GROUP]
    fleet.check()


def test_a_transcripts_cursor_follows_an_address_into_its_next_conversation():
    fleet = Fleet()
    before = fleet.do("bob", calls.ReadTranscript(GROUP))
    id = fleet.do("bob", calls.Describe(GROUP)).id
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    fleet.send("alice", GROUP, "new key")
    after = fleet.do("bob", calls.ReadTranscript(GROUP, cursor=before.checkpoint))
    assert [message.text for message in after.items] == ["new key"]
    assert fleet.do("bob", calls.Describe(GROUP)).id == id
    assert fleet.do("bob", calls.ReadNews(GROUP, [], 5, 5)).sources == []


def test_the_owner_keeps_its_history_its_tokens_and_its_unsent_messages():
    fleet = Fleet()
    fleet.send("bob", "agent:alice", "unread")
    (unread,) = fleet.do("alice", calls.ReadInbox())
    asked = fleet.ask("alice", "agent:carol", "gather")
    heal = fleet.inject(Partition(["alice"]))
    assert fleet.send("alice", "agent:bob", "unsent").pending
    fleet.inject(Reissue("alice"))
    heal()
    fleet.do("alice", calls.Flush())
    assert "key has been replaced" in fleet.do("alice", calls.Result(asked)).item.error
    fleet.do("alice", calls.Acknowledge(unread.delivery_token))
    assert fleet.texts("alice") == []
    assert fleet.history("alice", "agent:bob") == ["unread", "unsent"]
    with pytest.raises(SendError, match="key-changed"):
        fleet.answer("carol", "agent:alice", "tue")
    fleet.trust("bob")
    assert fleet.texts("bob") == ["hello", "unsent"]
    fleet.check()


def test_an_owner_without_the_old_profile_passes_over_the_old_conversations():
    fleet = Fleet()
    fleet.inject(Revoke("alice", keeps_profile=False))()
    fleet.world.run(5)
    assert (fleet.history("alice", GROUP), fleet.problems("alice")) == ([], set())
    fleet.trust("bob")
    assert fleet.problems("bob") == set()
    fleet.send("bob", GROUP, "welcome back")
    assert fleet.texts("alice") == ["welcome back"]
    fleet.check()


def test_nobody_is_asked_to_trust_a_key_that_is_gone_or_is_its_own():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    reissue = fleet.inject(Revoke("alice", keeps_profile=False))
    assert fleet.problems("bob") == set()
    with pytest.raises(SendError, match="key-revoked"):
        fleet.send("bob", "agent:alice", "direct")
    reissue()
    fleet.world.run(5)
    assert (fleet.problems("alice"), fleet.problems("bob")) == (set(), {"key-changed"})


def test_a_new_keys_directory_entry_is_shown_once_it_is_trusted():
    fleet = Fleet()
    fleet.do("alice", calls.Advertise("Old"))
    fleet.inject(Reissue("alice"))
    assert list(fleet.do("bob", calls.ReadDirectory())) == []
    fleet.do("alice", calls.Advertise("New"))
    assert list(fleet.do("bob", calls.ReadDirectory())) == []
    fleet.trust("bob")
    assert [entry.description for entry in fleet.do("bob", calls.ReadDirectory())] == ["New"]
    assert fleet.problems("bob") == set()


def test_an_operation_ends_in_the_conversation_where_it_began():
    fleet = Fleet()
    id = fleet.ask("bob", GROUP, "all_gather")
    fleet.answer("alice", GROUP, "mon")
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    fleet.trust("carol")
    fleet.answer("carol", GROUP, "tue")
    results = [fleet.do(name, calls.Result(id)).item for name in ("bob", "carol")]
    assert results[0] == results[1]
    assert results[0].answers() == {"agent:alice": {"day": "mon"}, "agent:carol": {"day": "tue"}}
    assert len(fleet.invariants.facts.log.conversations) == 1
    fleet.check()


def test_a_result_with_an_untrusted_keys_answer_is_held_and_then_is_everyones():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    id = fleet.ask("bob", GROUP, "all_gather")
    fleet.answer("alice", GROUP, "mon")
    fleet.answer("carol", GROUP, "tue")
    result = fleet.do("bob", calls.Result(id)).item
    assert result.outcomes[0].outcome == Answered({"day": "mon"})
    assert result not in fleet.items("carol")
    fleet.trust("carol")
    assert result in fleet.items("carol")
    fleet.check()


def test_what_the_old_key_posted_in_good_time_reaches_an_owner_who_trusts_first():
    fleet = Fleet()
    heal = fleet.inject(Partition(["bob"]))
    fleet.send("alice", "agent:bob", "before")
    fleet.inject(Reissue("alice"))
    fleet.send("alice", "agent:bob", "after")
    heal()
    fleet.trust("bob")
    assert fleet.texts("bob") == ["hello", "before", "after"]
    fleet.check()


def test_a_key_that_came_and_went_can_be_read_but_never_pinned():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    second = fleet.world.fingerprint("alice")
    fleet.send("alice", GROUP, "second")
    fleet.inject(Reissue("alice"))
    fleet.send("alice", GROUP, "third")
    assert fleet.trust("bob").held == {second: 1}
    assert (fleet.texts("bob"), fleet.problems("bob")) == (["hello", "third"], {"posts-held"})
    assert fleet.trust("bob", second).fingerprint == fleet.world.fingerprint("alice")
    assert fleet.history("bob", GROUP) == ["hello", "second", "third"]
    assert fleet.do("alice", calls.ReadKeys("alice")).former[1] == second
    fleet.check()


def test_a_long_queue_is_released_in_order_across_a_crash():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    for number in range(150):
        fleet.world.call("alice", calls.Send(SendInput("agent:bob", str(number))))
    fleet.world.run(2)
    bob = fleet.world.host("bob")
    bob.call(calls.Trust("alice", fleet.world.fingerprint("alice")))
    fleet.world.run(until=lambda: 0 < sum(k.startswith(b"card-held/") for k in bob.disk.rows) < 150)
    bob.crash()
    bob.start()
    fleet.send("alice", "agent:bob", "150")
    assert fleet.texts("bob")[1:] == [str(number) for number in range(151)]


def test_a_thief_is_the_agent_until_the_revocation_and_nobody_after_it():
    fleet = Fleet()
    back = fleet.inject(StolenKey("alice"))
    reissue = fleet.inject(Revoke("alice"))
    stolen = fleet.texts("bob")[1:]
    assert stolen and all("thief" in text for text in stolen)
    fleet.world.run(5)
    back(), reissue()
    fleet.world.run(5)
    assert fleet.texts("bob")[1:] == stolen
    assert "store-behind" in fleet.problems("alice")
    fleet.check()


@pytest.mark.parametrize(
    "trick, problem", [("stolen-post", "key-retired"), ("older-key", "key-revoked")]
)
def test_a_router_cannot_bring_an_old_key_back(trick, problem):
    fleet = Fleet()
    first = fleet.world.fingerprint("alice")
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    fleet.inject(FalseKeys("bob", [trick], rate=1))
    fleet.send("alice", GROUP, "new key")
    assert fleet.texts("bob") == ["hello", "new key"]
    with pytest.raises(ReadError, match="fingerprint-mismatch"):
        fleet.trust("bob", first)
    keys = fleet.do("bob", calls.ReadKeys("alice"))
    assert (keys.fingerprint, keys.offered) == (fleet.world.fingerprint("alice"), None)
    assert keys.revoked if trick == "older-key" else problem in fleet.problems("bob")


def test_a_router_can_offer_its_own_key_but_the_true_fingerprint_does_not_pin_it():
    fleet = Fleet()
    fleet.inject(FalseKeys("bob", ["false-key"], rate=1))
    fleet.send("alice", "agent:bob", "genuine")
    assert (fleet.texts("bob"), fleet.problems("bob")) == (["hello", "genuine"], {"key-changed"})
    with pytest.raises(ReadError, match="key-revoked"):
        fleet.trust("bob")
    assert fleet.texts("bob") == ["hello", "genuine"]


def test_a_restore_keeps_a_reissue_and_the_new_keys_messages_come_once():
    fleet = Fleet()
    restore = fleet.inject(Restore())
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    fleet.send("alice", GROUP, "lost")
    restore()
    fleet.world.run(60)
    fleet.trust("carol")
    assert fleet.texts("bob") == fleet.texts("carol") == ["hello", "lost"]
    fleet.check()


def test_a_rebuilt_store_must_be_told_to_trust_again():
    fleet = Fleet()
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    fleet.send("alice", GROUP, "new key")
    fleet.inject(LostStore("bob"))()
    fleet.world.run(5)
    assert (fleet.texts("bob"), fleet.problems("bob")) == (["hello"], {"key-changed"})
    fleet.trust("bob")
    assert fleet.texts("bob") == ["hello", "new key"]


def test_what_the_first_release_would_drop_is_refused_with_its_name():
    fleet = Fleet(["carol"])
    fleet.send("alice", "agent:carol", "direct")
    fleet.inject(Reissue("alice"))
    fleet.trust("bob")
    with pytest.raises(SendError, match="agent:carol must upgrade"):
        fleet.send("alice", "agent:carol", "unheard")
    for name, op in [("alice", "gather"), ("bob", "all_gather")]:
        with pytest.raises(CollectiveError, match="agent:carol must upgrade"):
            fleet.ask(name, GROUP, op)
    assert fleet.ask("bob", GROUP, "gather")


def test_a_new_key_is_not_taken_for_an_old_version_while_the_news_of_it_is_unread():
    def lose_the_call_for_news(message):
        return [] if json.loads(message).get("method") == "keys" else [message]

    def ask():  # with `enough`, which needs a capability that only the new key has signed for
        fleet.send("bob", GROUP, "Which day?", collective=Collective("all_gather", 600, FORM, 1))

    fleet = Fleet()
    rewriters = fleet.world.link("bob").up.rewriters
    rewriters.append(lose_the_call_for_news)
    fleet.inject(Reissue("alice"))
    with pytest.raises(SendError, match=r"network-unavailable.*news of changed keys"):
        ask()
    rewriters.remove(lose_the_call_for_news)
    fleet.world.restart("router")
    fleet.world.run(60)
    with pytest.raises(CollectiveError, match="moltzap trust alice"):
        ask()
    assert len(fleet.items("carol")) == 1
