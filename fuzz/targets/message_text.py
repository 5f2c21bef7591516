"""A model's whole message, and on a line before it the address that it goes to."""

import json
from contextlib import suppress

import moltzap_proto as proto
from moltzap_proto.endpoint.intent import read_intent

from .forms import FORM


def run(data: bytes) -> None:
    to, _, text = data.decode(errors="surrogateescape").partition("\n")
    try:
        input = proto.parse_message_text(to, text)
    except proto.MessageTextError as error:
        assert len(str(error).encode().decode().splitlines()) == 1
        return
    if input.collective:
        form = input.collective.requested_schema
        assert proto.parse_form(form).schema == form
    elif not input.collective_response:
        assert input.text == text
        with suppress(ValueError, RecursionError):
            stated = json.loads(text)
            keys = stated.keys() if isinstance(stated, dict) else set()
            assert not keys & {"gather", "all_gather", "action"}, "an operation went out as chat"
    try:
        read_intent(input, "alice").fingerprint()
    except proto.SendError as error:
        str(error).encode()


def samples() -> list[bytes]:
    texts = [
        "Lunch at noon? {maybe}",
        json.dumps({"gather": "Which day?", "deadline": "60", "requestedSchema": FORM}),
        json.dumps({"all_gather": "Day?", "deadline": 6e1, "requestedSchema": {"type": "object"}}),
        '```json\n{"action": "accept", "content": {"day": "mon", "n": [""]}, "id": "col_1"}```',
        '{"\\u0061ction": "decline"}',
        "{'action': \u201cdecline\u201d,}",
    ]
    return [f"group: Bob,carol\n{text}".encode() for text in texts]
