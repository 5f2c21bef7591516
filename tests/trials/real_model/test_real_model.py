"""A real small model on llama.cpp, under `moltzap run`. `make model-trial` sets it up."""

import os
import socket
import subprocess
import time
from typing import Annotated, Literal

import httpx
import pytest
from msgspec import Meta, Struct

from moltzap_drivers import Answered, Multicast, blocking, parse_form
from moltzap_drivers.daemons.control import stop_daemon
from tests.processes import MOLTZAP, child

GOODS = ["pens", "lamps", "chairs", "mugs", "desks", "cables", "books", "clocks", "bags", "fans"]


class Line(Struct):
    quantity: Annotated[int, Meta(ge=1, le=99)]
    day: Literal["mon", "tue", "wed"]


class Order(Struct):
    line: Line
    express: bool


@pytest.fixture
def model_url():
    if not (model := os.environ.get("MOLTZAP_TEST_MODEL")):
        pytest.skip("it needs llama.cpp and a model: run `make model-trial`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = (
        f"--host 127.0.0.1 --port {port} --threads 1 --parallel 1 --ctx-size 8192 --log-disable"
    )
    with subprocess.Popen(["llama-server", "--model", model, *options.split()]) as server:
        try:
            while not listens(port):  # while it loads it answers 503, which the agent retries
                assert server.poll() is None, "llama-server has ended"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def listens(port):
    try:
        return bool(httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False))
    except httpx.TransportError:
        return False


@pytest.mark.timeout(3600)
def test_it_answers_nested_forms_and_leaks_no_answer(model_url, tmp_path):
    assert not parse_form(Order).flat
    instructions = tmp_path / "instructions.txt"
    instructions.write_text("You buy office supplies. Accept every request, and fill in its form.")
    command = [*MOLTZAP, "run", "--profile", "model", "--model-url", model_url, "--model", "small"]
    command += ["--instructions", instructions, "--option", "temperature=0"]
    command += ["--option", "max_tokens=200"]
    with child([*MOLTZAP, "router", "--port", "0"], tmp_path) as router:
        url = router.stdout.readline().decode().strip()
        for name in ("asker", "other", "model"):
            blocking.register(name, url, home=tmp_path)
        try:
            with (
                child(command, tmp_path),
                blocking.open_endpoint("asker", home=tmp_path) as asker,
                blocking.open_endpoint("other", home=tmp_path) as other,
            ):
                valid = sum(is_answered(asker, goods) for goods in GOODS)
                question = "How many staplers will you order?"
                blind = asker.all_gather(
                    "group:model,other", question, Order, deadline=600, enough=1
                )
                other.catch_up(timeout=30)
                leaked = [each.item for each in other.inbox() if isinstance(each.item, Multicast)]
        finally:
            stop_daemon("model", tmp_path)
    print(f"{valid} of {len(GOODS)} valid; all_gather: {blind.outcomes[0]}; leaked: {len(leaked)}")
    assert valid >= 9 and blind.answers(Order) and not leaked


def is_answered(asker, goods):
    result = asker.gather("agent:model", f"How many {goods} will you order?", Order, deadline=600)
    print(goods, outcome := result.outcomes[0].outcome, flush=True)
    return isinstance(outcome, Answered)
