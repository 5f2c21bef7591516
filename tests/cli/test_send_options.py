"""What `moltzap send` can put beside a text."""

import pytest

from tests.cli.test_commands import BOB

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
