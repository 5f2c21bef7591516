"""What `moltzap send` can put beside a text."""

import json

import pytest

from tests.cli.test_commands import BOB
from tests.conformance.support import FORM

pytestmark = pytest.mark.usefixtures("router")


def test_data_a_reply_and_metadata_are_sent_and_printed_quoted(moltzap):
    (first,) = moltzap("send", "agent:bob", "Hello", "--json").values
    options = ["--data", "-", "--reply-to", first["postId"], "--metadata", "note=a=b\nc"]
    assert moltzap(
        "send", "agent:bob", *options, "--json", stdin=b'\xef\xbb\xbf{"n": 1}\r\n'
    ).values
    for arguments, cause in [
        ([], "text, or --data"),
        (["--data", "{n: 1}"], "--data is not valid JSON"),
        (["--data", "null"], "--data is null"),
        (["-", "--data", "-"], "only one of"),
        (["Hi", "--metadata", "note"], "NAME=VALUE"),
        (['{"action": "decline"}', "--data", "1"], "only a message has data"),
    ]:
        assert cause in moltzap("send", "agent:bob", *arguments).error
    assert moltzap("history", "agent:alice", *BOB).out.splitlines()[3:] == [
        'Data: {"n":1}',
        f'In reply to: "{first["postId"]}"',
        r'Metadata: {"note":"a=b\nc"}',
    ]


def test_an_answer_in_text_or_data_is_not_sent_as_chat(moltzap):
    asking = {"gather": "Day?", "deadline": 60, "requestedSchema": FORM}
    assert moltzap("send", "agent:alice", json.dumps(asking), "--json", *BOB).values
    for arguments in (['I say {"day": "tue"}'], ["--data", '{"day": "tue"}']):
        assert "not sent as chat" in moltzap("send", "agent:bob", *arguments).error
    assert moltzap("send", "agent:bob", "--data", '{"n": 1}', "--json").values
