"""Each recipe in docs/examples/recipes, with its real framework and a scripted model."""

import json
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from moltzap_drivers import Declined
from tests.chat_server import chat_server
from tests.conformance.support import outcomes, text
from tests.processes import child, output_of

RECIPES = Path(__file__).parents[3] / "docs/examples/recipes"
SLOW = 90  # a framework can take long to import on a busy machine


@dataclass
class Quote:
    price: int


@pytest.fixture
def run(frameworks, network):
    """Runs a command of the frameworks' environment, in the recipes' folder."""

    @contextmanager
    def start(program, *arguments):
        command = [frameworks / program, *arguments]
        with child(command, network.home, cwd=RECIPES, start_new_session=True) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # a server's own children too

    return start


@pytest.fixture
def supplier(run, network):
    network.register("supplier")
    with run("python", "supplier.py") as process:
        wait_for(process, "serving agent:supplier")
        yield process


def wait_for(process, pattern):
    seen = []
    for line in process.stderr:
        seen.append(line.decode())
        if found := re.search(pattern, seen[-1]):
            return found
    pytest.fail("".join(seen))


def reply(endpoint):
    delivery = endpoint.receive(timeout=SLOW)
    delivery.acknowledge()
    return text(delivery.item)


def test_the_supplier(supplier, network):
    (buyer,) = network.agents("buyer")
    buyer.multicast("agent:supplier", "Hello")
    assert reply(buyer) == "You said: Hello"
    result = buyer.gather("agent:supplier", "Any wood?", Quote, deadline=SLOW)
    assert outcomes(result) == {"supplier": Declined()}
    supplier.send_signal(signal.SIGINT)
    assert supplier.wait(SLOW) == 0


def test_fastapi_with_two_workers(run, network):
    network.register("shop")
    buyers = network.agents("alice", "bob", "carol")
    with run("uvicorn", "with_fastapi:api", "--workers", "2", "--port", "0") as server:
        url = wait_for(server, r"http://127\.0\.0\.1:\d+")[0]
        for _ in range(2):
            wait_for(server, "startup complete")
        httpx.post(f"{url}/tell/alice?text=Open", trust_env=False, timeout=SLOW).raise_for_status()
        assert reply(buyers[0]) == "Open"
        for number in range(10):
            for buyer in buyers:
                buyer.multicast("agent:shop", str(number))
        replies = [[reply(buyer).split() for _ in range(10)] for buyer in buyers]
        server.terminate()
        assert b"Traceback" not in server.communicate(timeout=SLOW)[1]
    assert all([words[-1] for words in each] == list("0123456789") for each in replies)
    assert len({words[1] for each in replies for words in each}) == 2
    assert not any(buyer.inbox() for buyer in buyers)


def test_a_threaded_wsgi_application(run, network, supplier):
    network.register("shop")
    options = ["--listen=127.0.0.1:0", "--threads=16", "--call"]
    with run("waitress-serve", *options, "with_wsgi:create_app") as server:
        url = wait_for(server, r"http://127\.0\.0\.1:\d+")[0]

        def ask(product):
            return httpx.get(f"{url}/prices/{product}", trust_env=False, timeout=SLOW).json()

        with ThreadPoolExecutor(16) as threads:
            answers = list(threads.map(ask, ["steel", "wood"] * 8))
    assert answers == [{"agent:supplier": 120}, {}] * 8


def test_a_notebook(run, network, supplier, monkeypatch, frameworks):
    network.register("shop")
    notebook = Path(shutil.copy(RECIPES / "with_notebook.ipynb", network.home))
    monkeypatch.setenv("PATH", f"{frameworks}{os.pathsep}{os.environ['PATH']}")
    with run("jupyter-execute", "--inplace", notebook) as process:
        assert process.wait(SLOW) == 0, process.stderr.read().decode()
    (output,) = json.loads(notebook.read_text())["cells"][2]["outputs"]
    assert "'agent:supplier': Quote(price=120)" in "".join(output["data"]["text/plain"])


def test_a_cron_script(run, network):
    network.register("shop")
    (buyer,) = network.agents("buyer")
    for batch in (["one", "two"], [], ["three"]):
        for said in batch:
            buyer.multicast("agent:shop", said)
        with run("python", "with_cron.py") as process:
            assert output_of(process) == ""
        assert [reply(buyer) for _ in batch] == [f"Booked: {said}" for said in batch]
    assert buyer.catch_up() and not buyer.inbox()


def test_pytest_asyncio(run):
    options = ["-c", os.devnull, "--rootdir", ".", "-p", "no:cacheprovider"]
    options += ["-o", "asyncio_default_fixture_loop_scope=function"]
    with run("pytest", *options, "with_pytest.py") as process:
        assert "1 passed" in output_of(process)


def test_one_trace_across_two_agents(run, network):
    network.register("shop", "supplier")
    with run("python", "with_opentelemetry.py") as supplier:
        with run("python", "with_opentelemetry.py", "shop") as shop:
            asking = json.loads(output_of(shop))
        supplier.terminate()
        answering = json.loads(supplier.communicate(timeout=SLOW)[0])
    assert (asking["name"], answering["name"]) == ("ask for quotes", "quote")
    assert answering["context"]["trace_id"] == asking["context"]["trace_id"]
    assert answering["parent_id"] == asking["context"]["span_id"]
    assert asking["attributes"] == {"quotes": 1}


@pytest.mark.parametrize("recipe", ["with_pydantic_ai.py", "with_langgraph.py"])
def test_a_frameworks_agent_answers_a_typed_gather(run, network, monkeypatch, recipe):
    network.register("supplier")
    (buyer,) = network.agents("buyer")

    def model(messages):
        return json.dumps({"price": 120 * int(re.search(r"\d+", messages[-1]["content"])[0])})

    with chat_server(model) as server:
        settings = {"MODEL": "scripted", "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"}
        for name, value in (settings | {"NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        with run("moltzap", "run", recipe, "--profile", "supplier") as process:
            wait_for(process, "serving")
            result = buyer.gather("agent:supplier", "3 tonnes?", Quote, deadline=SLOW)
    assert result.answers(Quote) == {"agent:supplier": Quote(360)}
