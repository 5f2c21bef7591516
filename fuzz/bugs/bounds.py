"""Bugs that let memory grow without a bound, or make one seed run in two ways."""

from ..planting import Bug

FUZZER = "swarm"

BUGS = [
    Bug(
        "window-never-forgets",
        "posts.window:Window.extend",
        "self._post_ids.discard(",
        "(",
        theme="full-window",
    ),
    Bug(
        "feed-without-flow-control",
        "router.feed:FeedSender._has_room",
        "socket.undrained < CONGESTED",
        "True",
        theme="backlog",
    ),
    Bug(
        "jitter-from-the-os",
        "mailbox.uplink:Uplink._dial_after",
        "self._kernel.entropy(",
        "__import__('os').urandom(",
    ),
    Bug(
        "received-size-unchecked",
        "posts.body:read_body",
        "len(codec.encode(body.content)) > MAX_CONTENT",
        "False",
        theme="garbage",
    ),
]
