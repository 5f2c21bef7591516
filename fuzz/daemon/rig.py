"""A world in which Bob runs a daemon, and other computers connect to it."""

import math

import h11

import moltzap_proto as proto
from moltzap_sim import InvariantError, World
from moltzap_sim.world.registrar import URL
from moltzap_sim.world.wire import Link

TOKEN, OWNER_TOKEN = "the-token", "the-owner-token"


def expect(what, found, due):
    if found != due:
        raise InvariantError("same-through-daemon", f"{what} gave {found!r:.300}, not {due!r:.300}")


class DaemonWorld(World):
    """Has the agents alice, carol and bob, and the computer `client`, which calls Bob's daemon."""

    def __init__(self, seed):
        super().__init__(seed)
        for name in ("alice", "carol", "bob"):
            self.add_agent(name)
        self.add_client("client", TOKEN)

    def add_client(self, name, token):
        def machine(entropy, **_):
            url = "http://127.0.0.1:1/mcp"
            return proto.McpClientMachine(url=url, token=token, entropy=entropy)

        client = self._add_host(name, machine)
        client.link = self.link_to_daemon(name)
        client.start()

    def link_to_daemon(self, name):
        return Link(self.schedule, self.random_for(f"link/{name}"), [self.host("bob")], math.inf)

    def ask(self, name, request):
        """Gives a call's value, or the class and the words of its error."""
        call = self.call(name, request)
        self.run(120, until=lambda: call.done)
        expect(f"the wait for {request!r:.100}", call.done, True)
        return (type(call.error), str(call.error)) if call.error else call.value

    def _add_host(self, name, machine):
        def daemon(**rest):
            return proto.DaemonMachine(
                token=TOKEN,
                owner_token=OWNER_TOKEN,
                name=name,
                secret=self.secrets[name],
                server_url=URL,
                router_id=self.router_id,
                **rest,
            )

        return super()._add_host(name, daemon if name == "bob" else machine)


class HttpCall:
    """One HTTP request to the daemon, from a computer of its own, run until it is answered."""

    up = True

    def __init__(self, world, method, target, headers, body):
        self.status, self.headers, self.body, self._done = None, {}, b"", False
        self._http = http = h11.Connection(h11.CLIENT)
        headers = {"content-length": str(len(body)), **headers}
        self._request = http.send(
            h11.Request(method=method, target=target, headers=[*headers.items()])
        )
        self._request += body
        self._socket = world.link_to_daemon("http").dial(self, 1)
        world.run(120, until=lambda: self._done)
        self._socket.close()

    def feed(self, event):
        if isinstance(event, proto.Connected):
            self._socket.write(self._request)
        elif isinstance(event, proto.Received):
            self._http.receive_data(event.data)
            self._read()

    def flush(self):
        """It has no machine, and so no actions."""

    flush_soon = flush

    def _read(self):
        while not self._done and (event := self._http.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Response):
                self.status, self.headers = event.status_code, dict(event.headers)
            self.body += getattr(event, "data", b"")
            self._done = isinstance(event, h11.EndOfMessage)
