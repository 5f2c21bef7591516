"""The log tells what happens, and never what anybody wrote."""

import logging

import pytest

from moltzap_drivers.io.logs import log, log_held_back
from moltzap_proto import Collective, CollectiveError, SendInput
from tests.conformance.support import SOON

FORM = {"type": "object", "properties": {"SECRET_field": {"type": "string"}}}


def converse(router):
    with router.open("alice") as alice, router.open("bob") as bob:
        alice.multicast("agent:bob", "SECRET message")
        bob.receive(timeout=SOON).retry()
        bob.receive(timeout=SOON).park("SECRET reason")
        alice.send(SendInput("agent:bob", "SECRET question", Collective("gather", 60, FORM)))
        request = bob.receive(timeout=SOON).item
        with pytest.raises(CollectiveError):
            bob.answer(request, {"SECRET_field": ["SECRET mistake"]})
        bob.answer(request, {"SECRET_field": "SECRET answer"})
        alice.receive(timeout=SOON)
    return request.id


def test_info_tells_of_connections_operations_and_retries(router, caplog):
    caplog.set_level(logging.INFO, "moltzap")
    id = converse(router)
    for words in [
        "alice: connected to the router",
        f"alice: asked gather {id} of agent:bob",
        f"bob: received gather request {id} from agent:alice",
        f"alice: gather {id} ended (settled, 1 of 1 answered)",
        "goes to attempt 2",
        "bob: parked item dlv_",
    ]:
        assert caplog.text.count(words) == 1, words
    assert "post" not in caplog.text


def test_debug_adds_each_post_and_call_and_still_no_content(router, caplog):
    caplog.set_level(logging.DEBUG, "moltzap")
    converse(router)
    for words in ["agent:bob has joined", "accepted answer post pst_", "raised CollectiveError"]:
        assert words in caplog.text
    assert "SECRET" not in caplog.text


def test_lines_that_are_held_back_come_later_and_in_order(caplog):
    with log_held_back() as release:
        log.warning("first")
        assert not caplog.messages
        release()
        log.warning("second")
    assert caplog.messages == ["first", "second"]
