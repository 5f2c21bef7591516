"""The last step of a seed: tamper with a stored history, and see that `Verify` notices."""

from msgspec import structs

from moltzap_proto import TextPart, calls
from moltzap_proto.posts.identity import SIGNATURE_SIZE
from moltzap_proto.schema.endpoint import MESSAGES, RECORDS

from ..invariants import InvariantError
from ..invariants.checker import Facts


def tamper_and_verify(facts: Facts) -> None:
    """The changed row still decodes, so that only the checks of the history can find it."""
    world = facts.world
    random = world.random_for("audit")
    name = random.choice(facts.honest())
    host = world.host(name)
    rows = host.disk.rows
    places = [key[len(MESSAGES.prefix) :] for key in rows if key.startswith(MESSAGES.prefix)]
    if not places or facts.ask(name, calls.Verify()).problems:
        return
    place = random.choice(sorted(places))
    key, message_key = RECORDS.prefix + place, MESSAGES.prefix + place
    record, message = RECORDS.decode(rows[key]), MESSAGES.decode(rows[message_key])

    def flipped(at: int) -> bytes:
        post = bytearray(record.post)
        post[at] ^= 1
        return RECORDS.encode(structs.replace(record, post=bytes(post)))

    reworded = structs.replace(message, content=[TextPart("I never said that")])
    tamperings = {
        "a missing record": (key, None),
        "a changed signature": (key, flipped(random.randrange(SIGNATURE_SIZE))),
        "a changed post": (key, flipped(-1)),
        "a changed stamp": (key, RECORDS.encode(structs.replace(record, stamp=record.stamp + 1))),
        "a changed message": (message_key, MESSAGES.encode(reworded)),
    }
    what = random.choice(list(tamperings))
    host.crash()  # so that nothing is read from memory
    host.disk.damaged.update([tamperings[what]])
    host.start()
    if not facts.ask(name, calls.Verify()).problems:
        raise InvariantError("damage-is-found", f"{name} verifies a history with {what} as intact")
