"""What `send_message` can put beside a text."""

from moltzap_proto import calls
from tests.daemon.test_tools import Tools


def test_data_a_reply_and_metadata_reach_the_reader(board):
    use, bob = Tools(board, "http"), board.endpoint("bob")
    unset = {"data": {}, "replyTo": "", "metadata": {}}
    first = use("send_message", to=["agent:bob"], text="Hello", **unset)["structuredContent"]
    use("send_message", to="agent:bob", data={"n": 1}, replyTo=first["postId"], metadata={"a": "b"})
    assert use("send_message", to="agent:bob", text="Hi", metadata={"a": 1})["isError"]
    bob.call(calls.CatchUp())
    messages = bob.call(calls.ReadHistory("agent:alice"))
    assert [(each.text, each.data, each.reply_to, each.metadata) for each in messages] == [
        ("Hello", None, None, {}),
        ("", {"n": 1}, first["postId"], {"a": "b"}),
    ]
