"""Stories of a peer whose key is revoked or replaced, and of the owner who trusts the new one."""

from moltzap_proto import calls
from moltzap_sim.world.faults.keys import Reissue, Revoke

from .scene import GROUP


def nothing_is_sealed_for_a_revoked_key(scene):
    scene.meet()
    id = scene.ask("bob", "agent:alice")
    away = scene.random.random() < 0.5
    if away:
        scene.world.host("alice").crash()
    scene.world.inject(Revoke("bob"))
    scene.run(1)
    scene.restart("alice") if away else scene.may_restart("alice", power=True)
    scene.run(1)
    scene.expect("a direct message", scene.say("alice", "agent:bob", "a"), "key-revoked")
    scene.expect("a question", scene.ask("alice", GROUP), "members-unreachable")
    scene.expect("whether an answer is refused", bool(scene.answer("alice", "agent:bob", id)), True)
    scene.say("alice", GROUP, "to the rest")
    scene.expect("what the rest got", scene.texts("carol"), ["to the rest"])
    keys = scene.do("alice", calls.ReadKeys("bob"))
    scene.expect("whether it is shown as revoked", keys.revoked, True)
    scene.expect(
        "trusting it", scene.do("alice", calls.Trust("bob", keys.fingerprint)), "key-revoked"
    )
    scene.expect("its own problems", "key-revoked" in scene.problems("bob"), True)


def a_new_key_is_held_until_its_fingerprint_is_given(scene):
    scene.meet()
    scene.say("bob", "agent:alice", "old")
    for texts in ["one", "two"], ["three"]:
        before = scene.texts("alice")
        scene.world.inject(Reissue("bob"))
        scene.run(1)
        for text in texts:
            scene.say("bob", "agent:alice", text)
        scene.may_restart("alice", power=True)
        new = scene.world.fingerprint("bob")
        wrong = scene.do("alice", calls.Trust("bob", new[:-1]))
        scene.expect("most of the fingerprint", wrong, "fingerprint-mismatch")
        scene.expect("a send", scene.say("alice", "agent:bob", "a"), "key-changed")
        scene.expect("what is offered meanwhile", scene.texts("alice"), before)
        scene.expect(
            "what is held", scene.do("alice", calls.ReadKeys("bob")).held, {new: len(texts)}
        )
        scene.expect("the problems", "key-changed" in scene.problems("alice"), True)
        scene.do("alice", calls.Trust("bob", new.upper()))
        scene.may_restart("alice", power=True)
        scene.expect("what is offered then", scene.texts("alice"), before + texts)
        scene.expect("the problems then", "key-changed" in scene.problems("alice"), False)
    scene.say("alice", "agent:bob", "reply")
    scene.expect("the reply", scene.texts("bob"), ["reply"])
    for name in "alice", "bob":
        address = "agent:bob" if name == "alice" else "agent:alice"
        history = [each.text for each in scene.read(name, calls.ReadHistory, address, limit=2)]
        scene.expect(f"{name}'s history", history, ["old", "one", "two", "three", "reply"])
        scene.expect(f"{name}'s addresses", len(scene.read(name, calls.ReadConversations)), 2)
        scene.expect("what verify finds", scene.do(name, calls.Verify()).problems, [])


def a_change_of_keys_leaves_nothing_waiting_in_silence(scene):
    scene.meet()
    scene.ask("bob", "agent:alice", deadline=9000)
    mend = scene.cut_off("bob")
    scene.say("bob", "agent:carol", "unsent")
    scene.world.inject(Reissue("bob"))
    scene.run(1)
    mend()
    scene.run(31)
    scene.expect("its open question", scene.endings("bob"), ["failed"])
    scene.do("carol", calls.Trust("bob", scene.world.fingerprint("bob")))
    scene.expect("what had not left its outbox", scene.texts("carol"), ["unsent"])


STORIES = [
    nothing_is_sealed_for_a_revoked_key,
    a_new_key_is_held_until_its_fingerprint_is_given,
    a_change_of_keys_leaves_nothing_waiting_in_silence,
]
