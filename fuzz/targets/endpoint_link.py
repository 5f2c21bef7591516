"""What a router sends an endpoint. The first byte picks HTTP, frames, or messages a line each."""

import moltzap_proto as proto
from moltzap_proto.link import messages
from moltzap_sim.world.frames import frame

from ._bench import (
    CHALLENGE,
    DIRECT,
    GATHER,
    MESSAGE,
    NOW,
    Bench,
    alice,
    feed,
    sealed,
    show_everything,
)


def run(data: bytes) -> Bench:
    stage, data = data[0] % 4 if data else 0, data[1:]
    bench = alice(stage)
    if stage > 2:  # so that there are calls to reply to
        bench.handle(proto.Call(1, proto.calls.Send(proto.SendInput("agent:bob", "hello"))))
        bench.handle(proto.Call(2, proto.calls.ReadAgents()))
    (bench.receive_messages if stage > 1 else bench.receive)(data)
    bench.wait()
    bench.wait()
    show_everything(bench)
    return bench


def samples() -> list[bytes]:
    challenge = messages.notification("challenge", CHALLENGE)
    records = feed(DIRECT, [sealed("bob", DIRECT, body).encoded for body in (MESSAGE, GATHER)])
    cards = messages.reply(2, messages.Cards([DIRECT[1].encoded]))
    return [
        b"\0HTTP/1.1 101 \r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: AAAA\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
        b"\0HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno",
        b"\1" + frame(challenge, from_agent=False) + b"\x89\x00\x88\x04\x0f\xa1no",
        b"\2" + messages.reply(1, messages.Time(NOW)),
        b"\2" + messages.error_reply(1, messages.Refusal("feed-mismatch", "no such record")),
        b"\3" + records,
        b"\3" + cards + b"\n" + messages.reply(3, messages.AgentNames(["bob"], True)),
    ]
