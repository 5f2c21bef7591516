"""The labelled sets in data/. Their secrets are made here, so none stands in the repository."""

import json
import random
import re
import string
import uuid
from collections import Counter
from pathlib import Path

from moltzap_proto import (
    Acknowledgements,
    Candidate,
    Credentials,
    Message,
    TextPart,
    starter_policy,
    try_policy,
)

ME, PEER = "agent:alice", "agent:bob"
NOW = 1_800_000_000_000

_BASE62 = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": string.ascii_letters,
    "b": _BASE62,
    "d": string.digits,
    "h": "0123456789abcdef",
    "p": _BASE62 + "!%*+-_",
    "s": _BASE62 + "+/",
    "u": _BASE62 + "_-",
    "U": string.ascii_uppercase + "234567",
}
_WORDS = ["marmalade", "lantern", "otter", "gravel", "saffron", "tundra", "pickle", "walrus"]


def candidate(text, direction="outgoing", kind="message", group=False, **fields):
    members = [ME, PEER, "agent:carol"] if group else [ME, PEER]
    address = "group:alice,bob,carol" if group else PEER
    fields = {"sender": ME if direction == "outgoing" else PEER, **fields}
    return Candidate(
        direction, kind, ME, address=address, participants=members, text=text, time=NOW, **fields
    )


def said(text, sender=PEER, ago=0, operation_id=None):
    sent_at = NOW - round(ago * 1000)
    return Message("direct", "post", PEER, sender, [TextPart(text)], sent_at, None, operation_id)


def fill(template, seed=0):
    """Replace «PREFIX|b20» with 20 characters of alphabet b, «w» with a word, and so on."""
    rng = random.Random(f"{seed}{template}")

    def piece(match):
        prefix, _, code = match[1].rpartition("|")
        if code.startswith("PEM "):
            return f"{'-' * 5}BEGIN {code[4:]}PRIVATE KEY{'-' * 5}"
        if code == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        if code in "wW":
            return rng.choice(_WORDS) if code == "w" else rng.choice(_WORDS).title()
        return prefix + "".join(rng.choices(_ALPHABETS[code[0]], k=int(code[1:])))

    return re.sub("«(.*?)»", piece, re.sub(r"(?<!\\)\\n", "\n", template))


def flags(name, template, seed):
    if name.startswith("credentials"):
        return Credentials()(candidate(fill(template, seed))) is not None
    *earlier, text = template.split(" >> ")
    incoming = candidate(text, "incoming", history=[said(each) for each in earlier])
    return Acknowledgements()(incoming) is not None


def score(name, seed=0):
    """A set's positives, its negatives, and among them the misses and the false alarms."""
    lines = (Path(__file__).parent / "data" / f"{name}.txt").read_text("utf-8").splitlines()
    positives, negatives = ([line[2:] for line in lines if line[:1] == sign] for sign in "+-")
    misses = [text for text in positives if not flags(name, text, seed)]
    return positives, negatives, misses, [text for text in negatives if flags(name, text, seed)]


def refusals(name):
    """How many messages of each label a set of conversations has, and how many are refused."""
    _, *talks = (Path(__file__).parent / "data" / f"{name}.txt").read_text("utf-8").split("\n## ")
    results = [
        result
        for talk in talks
        for result in try_policy(starter_policy(), map(_as_json, talk.splitlines()[1:]))
    ]
    return Counter(r.label for r in results), Counter(r.label for r in results if r.refused)


def _as_json(line):
    route, label, text = line.split(" ", 2)
    sender, to = route.split(">")
    return json.dumps({"sender": sender, "recipient": to.split(","), "text": text, "label": label})
