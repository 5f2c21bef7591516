"""The app behind `moltzap run --webhook`, against a real HTTP server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest
import standardwebhooks

from moltzap_drivers import AgentApp, Answered, Declined, ServiceConfigError
from moltzap_drivers.apps.webhook import Webhook
from moltzap_drivers.testing import LocalNetwork
from tests.conformance.support import FORM, SOON, outcomes, question, take, text

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
RESPONSES = {
    "chat": (200, b'\xef\xbb\xbf{"reply": "Hello."}\r\n'),
    "order": (200, b'{"reply": {"number": 17}}'),
    "plain": (200, b"OK"),
    "empty": (204, b""),
    "moved": (307, b""),
    "down": (503, b'{"reply": "never sent"}'),
    "cut": (200, b'{"reply": "never'),
    "huge": (200, b" " * (3 << 20)),
    "Answer?": (200, b'{"reply": {"day": "mon"}}'),
    "Decline?": (200, b'{"reply": null}'),
    "Later?": (202, b""),
}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        event = standardwebhooks.Webhook(SECRET).verify(body, dict(self.headers))
        item = event["data"]["item"]
        said = item.get("question") or item["message"]["content"][0]["text"]
        self.server.seen.append((self.path, said, self.headers["webhook-id"]))
        status, response = RESPONSES[said]
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, *arguments):
        pass


@contextmanager
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_a_2xx_acknowledges_and_may_reply_and_all_else_is_parked(tmp_path, monkeypatch):
    async def main(network, server):
        app = AgentApp(attempts=2, backoff=0)
        Webhook(f"{server.url}/hook", SECRET, SOON).attach_to(app)
        async with (
            network.async_agents("alice", "bob") as (alice, bob),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(app.serve, bob)
            for said in ("plain", "empty", "moved", "down", "cut", "huge", "chat"):
                await alice.multicast("agent:bob", said)
            assert text(await take(alice)) == "Hello."
            await alice.multicast("agent:bob", "order")
            assert (await take(alice)).message.data == {"number": 17}
            await alice.send(question("agent:bob", asks="Later?"))
            for asks, outcome in [("Answer?", Answered({"day": "mon"})), ("Decline?", Declined())]:
                result = await alice.gather("agent:bob", asks, FORM, deadline=SOON)
                assert outcomes(result) == {"bob": outcome}
            app.stop()
            assert [each.question for each in await bob.open_requests()] == ["Later?"]
            return {text(each.item): each.parked for each in await bob.parked()}

    with LocalNetwork(tmp_path) as network, service() as server, service() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        for name in ("NO_PROXY", "no_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        parked = anyio.run(main, network, server)
    assert list(parked) == ["moved", "down", "cut", "huge"]
    assert "redirects are not followed" in parked["moved"] and "HTTP 503" in parked["down"]
    assert {path for path, _, _ in server.seen} == {"/hook"} and not proxy.seen
    first, second = [id for _, said, id in server.seen if said == "down"]
    assert first == second and json.dumps(server.seen).count('"plain"') == 1


@pytest.mark.parametrize(
    ("url", "secret", "cause"),
    [
        ("127.0.0.1/hook", SECRET, "URL"),
        ("http://", SECRET, "URL"),
        ("http://127.0.0.1/", "", "MOLTZAP_WEBHOOK_SECRET"),
        ("http://127.0.0.1/", "my secret!", "base64"),
    ],
)
def test_a_wrong_url_or_secret_is_refused_at_once(url, secret, cause):
    with pytest.raises(ServiceConfigError, match=cause):
        Webhook(url, secret, 1)
