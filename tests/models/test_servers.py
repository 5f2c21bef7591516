"""The chat client, against servers that refuse, stall and differ as real ones do."""

import json
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from moltzap_drivers import ChatModel, CommandModel, ModelError
from moltzap_drivers.models.provider import provider_for
from moltzap_proto import parse_policy
from moltzap_proto.models.servers import ServerRefusal
from tests.chat_server import HANG_UP, Response, chat_server, script
from tests.firewall.labelled import candidate

HELLO = [{"role": "user", "content": "Hello"}]
AT_ONCE = {"Retry-After": "0"}


def refusal(status, message, headers=AT_ONCE):
    return Response(status, {"error": {"message": message, "type": "noise"}}, headers)


def test_a_busy_server_is_tried_again_but_not_for_ever():
    with chat_server(script(refusal(429, "slow down"), refusal(503, "loading"), "Hi")) as server:
        assert ChatModel(server.url, "m").chat(HELLO) == "Hi"
        server.model = lambda _: refusal(500, "broken")
        with pytest.raises(ModelError, match='HTTP 500: "broken"'):
            ChatModel(server.url, "m", max_retries=2).chat(HELLO)
        assert len(server.requests) == 6
        server.model = lambda _: refusal(429, "tomorrow", {"Retry-After": "86400"})
        with pytest.raises(ModelError, match=r"tomorrow.*86400 s"):
            ChatModel(server.url, "m").chat(HELLO)


def test_a_dropped_connection_is_tried_again_but_a_refused_one_is_not(caplog):
    caplog.set_level("INFO", "moltzap")
    with chat_server(script(HANG_UP, "Hi", HANG_UP)) as server:
        assert ChatModel(server.url, "m").chat(HELLO) == "Hi"
        with pytest.raises(ModelError, match="server hung up"):
            ChatModel(server.url, "m", max_retries=0).chat(HELLO)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"cannot reach the model.*check its base URL"):
            ChatModel(f"http://127.0.0.1:{deaf.getsockname()[1]}", "m").chat(HELLO)
    assert caplog.text.count("trying again") == 1


@pytest.mark.parametrize(
    ("status", "header", "pause"),
    [(429, "7", 7), (503, "Thu, 01 Jan 1970 00:01:00 GMT", 50), (502, "soon", 2), (400, "7", None)],
)
def test_the_pause_is_the_one_that_the_server_asks_for(status, header, pause):
    assert ServerRefusal(status, {"retry-after": header}, "").pause(2, now=10) == pause


@pytest.mark.parametrize("status", [200, 401])
def test_the_servers_words_are_shown_without_the_key(status):
    with chat_server(script(refusal(status, "Wrong key: sk/secret"))) as server:
        with pytest.raises(ModelError, match=r'"Wrong key: …"$'):
            ChatModel(server.url, "m", api_key="sk/secret").chat(HELLO)
        assert len(server.requests) == 1


def test_a_gateways_429_inside_a_200_is_tried_again():
    busy = Response(200, {"error": {"code": 429, "message": "busy"}}, AT_ONCE)
    with chat_server(script(busy, "Hi")) as server:
        assert ChatModel(server.url, "m").chat(HELLO) == "Hi"


def test_models_on_one_server_share_the_limit_on_calls():
    inside, counts = set(), []

    def slow(messages):
        inside.add(threading.get_ident())
        time.sleep(0.02)
        counts.append(len(inside))
        inside.remove(threading.get_ident())

    with chat_server(slow) as server, ThreadPoolExecutor(8) as pool:
        models = [ChatModel(server.url, "m", max_concurrent_calls=2) for _ in range(8)]
        list(pool.map(lambda model: model.chat(HELLO), models))
    assert len(counts) == 8 and max(counts) <= 2


def test_only_an_option_of_ours_is_given_up():
    unsupported = refusal(400, "Unsupported value: 'temperature'")
    with chat_server(script(unsupported, "Hi", unsupported)) as server:
        assert ChatModel(server.url, "m").chat(HELLO, temperature=0) == "Hi"
        with pytest.raises(ModelError, match="Unsupported value"):
            ChatModel(server.url, "m", temperature=1).chat(HELLO)
    assert [body.get("temperature") for *_, body in server.requests] == [0, None, 1]


def test_a_policy_sets_and_drops_its_providers_options():
    judged = json.dumps({"rule": {"choice": "complies", "probability": 1}})
    parts = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": judged}]
    with chat_server(script(refusal(429, "busy"), parts)) as server:
        provider = {"baseUrl": server.url, "model": "m", "options": {"seed": 7}}
        rules = [{"id": "rule", "kind": "norm", "text": "Be kind."}]
        text = {"provider": provider | {"dropOptions": ["temperature"]}, "rules": rules}
        policy = parse_policy({"format": "moltzap.message-policy/v1", "text": text})
        assert provider_for(policy)(candidate("Hi"), policy.text_rules)["rule"].choice == "complies"
    body = server.requests[-1][2]
    assert body["seed"] == 7 and "temperature" not in body


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "all_proxy"])
def test_a_loopback_model_is_never_reached_through_a_proxy(monkeypatch, variable):
    with chat_server(script("Hi")) as server, chat_server(script("Proxied")) as proxy:
        for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1"))
        assert ChatModel(server.url, "m").chat(HELLO) == "Hi"
    assert not proxy.requests


@pytest.mark.parametrize(
    ("code", "timeout", "error"),
    [
        ("import sys; sys.exit('Log in first')", 60, "status 1: Log in first"),
        ("import os, time; os.fork(); time.sleep(600)", 0.3, "took over 0.3 s"),
        ("while True: print('y' * 9999)", 60, "over the limit"),
    ],
)
def test_a_command_that_goes_wrong_says_how(code, timeout, error):
    model = CommandModel([sys.executable, "-S", "-c", code], timeout=timeout)
    with pytest.raises(ModelError, match=error):
        model.complete(model.request(HELLO))


def test_a_command_gets_no_shell():
    model = CommandModel("echo '$HOME' ; *")
    assert model.complete(model.request(HELLO))["choices"][0]["message"]["content"] == "$HOME ; *\n"
