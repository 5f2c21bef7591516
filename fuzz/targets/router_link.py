"""What a client sends a router. The first byte picks HTTP, frames, or messages a line each."""

import moltzap_proto as proto
from moltzap_proto.link import messages
from moltzap_proto.router.log import RegisterName
from moltzap_sim.world.frames import frame

from ._bench import AGENTS, CHALLENGE, DIRECT, GROUP, MESSAGE, NOW, Bench, sealed

_UPGRADE = (
    b"GET /ws HTTP/1.1\r\nHost: router\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)
_PROOF = AGENTS["bob"].sign(CHALLENGE.statement("bob"))
_HELLO = messages.request(1, "hello", messages.Hello(1, "bob", _PROOF))


def run(data: bytes) -> Bench:
    stage, data = data[0] % 4 if data else 0, data[1:]
    bench = Bench(proto.RouterMachine(epoch=NOW / 1000, entropy=bytes), -1)
    bench.handle(proto.Accepted(-1))
    for card in GROUP:
        bench.store.execute(proto.Transact(RegisterName(card), False))
    if stage > 0:
        bench.receive(_UPGRADE)
    if stage > 2:
        bench.receive_messages(_HELLO)
    (bench.receive_messages if stage > 1 else bench.receive)(data)
    bench.wait()
    return bench


def samples() -> list[bytes]:
    post = sealed("bob", DIRECT, MESSAGE).encoded
    registration = messages.RegisterParams(1, AGENTS["bob"].card.encoded, _PROOF)
    calls = [
        messages.request(2, "append", messages.Append([post])),
        messages.request(3, "sync", {}),
        messages.request(4, "lookup", messages.Names(["alice", "nobody"])),
        messages.request(5, "agents", messages.ListAgents("b")),
    ]
    return [
        b"\0" + _UPGRADE,
        b"\0GET /metrics HTTP/1.1\r\nHost: router\r\n\r\n",
        b"\1" + frame(_HELLO, from_agent=True) + b"\x89\x80\0\0\0\0\x88\x82\0\0\0\0\x03\xe8",
        b"\2" + _HELLO,
        b"\2" + messages.request(1, "register", registration),
        b"\3" + b"\n".join(calls),
        *(b"\3" + call for call in calls),
    ]
