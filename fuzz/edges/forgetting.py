"""Stories of an owner who forgets: what goes, when it goes, and what is still under way."""

from moltzap_proto import calls
from moltzap_proto.limits import DAY
from moltzap_sim import ClockSkew

from .scene import GROUP


def _history(scene, address):
    return [message.text for message in scene.read("bob", calls.ReadHistory, address)]


def _acknowledge_all(scene):
    scene.run(0.1)
    for delivery in scene.read("bob", calls.ReadInbox):
        scene.do("bob", calls.Acknowledge(delivery.delivery_token))


def forgetting_an_address_spares_the_rest(scene):
    scene.say("alice", GROUP, "elsewhere")
    scene.say("alice", "agent:bob", "a forgotten text")
    sent = scene.say("bob", "agent:alice", "a forgotten reply", "key")
    _acknowledge_all(scene)
    scene.say("alice", "agent:bob", "unread")
    id = scene.ask("alice", "agent:bob")
    scene.expect("what is kept", scene.do("bob", calls.Forget("group:alice")).kept, 2)
    scene.restart("bob", power=True)
    stored = b"".join(scene.world.host("bob").disk.rows.values())
    scene.expect("whether the store has the words", b"a forgotten" in stored, False)
    scene.expect("the group", _history(scene, GROUP), ["elsewhere"])
    scene.expect("the inbox", scene.texts("bob"), ["unread"])
    scene.expect("an answer", scene.answer("bob", "agent:alice", id), None)
    again = scene.say("bob", "agent:alice", "a forgotten reply", "key")
    scene.expect("a repeat", again.post_id, sent.post_id)
    scene.say("alice", "agent:bob", "later")
    scene.run(0.1)
    scene.expect("the history", _history(scene, "agent:alice")[-1:], ["later"])
    scene.expect("the problems", scene.problems("bob") | scene.problems("alice"), set())
    scene.expect("what verify finds", scene.do("bob", calls.Verify()).problems, [])


def a_retention_takes_only_what_is_old(scene):
    """Age goes by the router's time, so a wrong clock deletes nothing."""
    scene.say("alice", "agent:bob", "old")
    scene.run(5 * DAY)
    scene.say("alice", "agent:bob", "new")
    _acknowledge_all(scene)
    if scene.random.random() < 0.5:
        mend = scene.cut_off("bob")
        right = scene.world.inject(ClockSkew("bob", 100 * DAY))
        scene.do("bob", calls.Retain("10d"))
        right()
        mend()
    scene.do("bob", calls.Retain("10d"))
    scene.run(5 * DAY - 200)
    scene.expect("the history within 10 days", _history(scene, "agent:alice"), ["old", "new"])
    scene.run(DAY + 400)
    scene.expect("a sweep later", _history(scene, "agent:alice"), ["new"])
    scene.do("bob", calls.Retain(None))
    scene.run(20 * DAY)
    scene.expect("without a retention", _history(scene, "agent:alice"), ["new"])


STORIES = [forgetting_an_address_spares_the_rest, a_retention_takes_only_what_is_old]
