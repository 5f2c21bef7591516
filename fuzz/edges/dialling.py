"""Stories of the first bytes of a link: where an agent dials, proxies, and the bare link."""

from base64 import b64encode

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_sim.world.registrar import URL


class _Dial:
    """A registration's machine, fed by hand. No byte of it leaves this process."""

    def __init__(self, scene, url, proxy=None):
        self._machine = proto.RegistrationMachine(entropy=scene.random.randbytes, proxy=proxy)
        (self.connect,) = self.feed(proto.Call(1, calls.Register("alice", bytes(32), url)))

    def feed(self, event):
        self._machine.handle(event, 0)
        return self._machine.take_actions()

    def connected(self):
        (write,) = self.feed(proto.Connected(self.connect.connection))
        return write.data


def a_url_says_where_to_dial(scene):
    random = scene.random
    for scheme, tls in ("ws", False), ("http", False), ("wss", True), ("https", True):
        host, port = random.choice(["Router.test", "[::1]"]), random.choice([None, 81])
        prefix, end = random.choice(["", "/zap"]), random.choice(["", "/", "/ws", "/ws/"])
        url = f"{scheme}://{host}{f':{port}' if port else ''}{prefix}{end}"
        dial = _Dial(scene, url)
        found = dial.connect.host, dial.connect.port, dial.connect.tls, dial.connected().split()[1]
        due = host.lower().strip("[]"), port or (443 if tls else 80), tls, f"{prefix}/ws".encode()
        scene.expect(url, found, due)
    for url in "ftp://a.test", "ws://", "ws://a.test:", "ws://me@a.test", "ws://a.test?b", "a.test":
        try:
            scene.expect(url, _Dial(scene, url).connect, "a refusal")
        except proto.ServiceConfigError:
            continue


def a_proxy_opens_a_tunnel_before_anything_else_is_said(scene):
    opened = b"HTTP/1.1 200 OK\r\n\r\n"
    replies = [opened, b"HTTP/1.1 100 Continue\r\n\r\n" + opened, opened + b"private"]
    replies += [b"HTTP/1.1 %d private\r\nContent-Length: 0\r\n\r\n" % code for code in (403, 407)]
    for reply in replies:
        tls = scene.random.random() < 0.5
        dial = _Dial(scene, f"ws{'s' * tls}://router.test:81", "me:priv%61te@proxy.test:82")
        id, request = dial.connect.connection, dial.connected()
        scene.expect("the dial", dial.connect, proto.Connect(id, "proxy.test", 82, False))
        scene.expect("the request", request.split()[:2], [b"CONNECT", b"router.test:81"])
        scene.expect("whether it logs in", b64encode(b"me:private") in request, True)
        scene.expect("what follows half a reply", dial.feed(proto.Received(id, reply[:9])), [])
        actions = dial.feed(proto.Received(id, reply[9:]))
        if not reply.endswith(opened):
            errors = [str(each.error) for each in actions if isinstance(each, proto.Reply)]
            scene.expect(f"the errors for {reply}", ["private" in e for e in errors], [False])
        elif tls:
            scene.expect("the next step", actions, [proto.StartTls(id, "router.test")])
        else:
            said = actions[0].data
            scene.expect("the next bytes", (said[:7], b"Proxy" in said), (b"GET /ws", False))


def a_bare_link_gives_the_feed_as_it_is(scene):
    world = scene.world
    scene.say("alice", "agent:bob", "a")
    world.host("bob").crash()
    who = {"name": "bob", "secret": world.secrets["bob"], "router_id": world.router_id}
    world.guest(
        "bare", lambda entropy, **_: proto.LinkMachine(server_url=URL, entropy=entropy, **who)
    ).start()
    scene.expect("a call before the dial", scene.do("bare", calls.Rpc("sync", {})), "not-connected")
    scene.expect("the dial", scene.do("bare", calls.Dial()), None)
    crossed = world.call("bare", calls.NextNotification())
    scene.finish(crossed)
    world.cancel(crossed)
    scene.say("alice", "agent:bob", "b")
    feeds = [scene.do("bare", calls.NextNotification()).params for _ in range(2)]
    scene.expect("where each batch begins", [feed["after"] for feed in feeds], [0, 1])
    scene.expect("a call", scene.do("bare", calls.Rpc("agents", {}))["names"][0], "alice")
    scene.expect("a wrong one", scene.do("bare", calls.Rpc("publish", {})), "unknown-method")
    scene.expect(
        "whether it has ended", bool(scene.refusal("bare", calls.NextNotification())), True
    )


STORIES = [
    a_url_says_where_to_dial,
    a_proxy_opens_a_tunnel_before_anything_else_is_said,
    a_bare_link_gives_the_feed_as_it_is,
]
