"""The programs in docs/examples, against a real router."""

import ast
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import msgspec
import trustme

import moltzap_drivers
import moltzap_proto
from moltzap_drivers import aio, blocking
from moltzap_drivers.daemons.control import stop_daemon
from moltzap_proto import Answered, CollectiveResult, Declined
from tests.chat_server import careless, chat_server
from tests.conformance.support import FORM, ending, outcomes, respond, text
from tests.processes import child, output_of

ROOT = Path(__file__).parents[2]
RUNNER = ROOT / "docs/examples/twisted_runner.py"


def test_agents_on_twisted_asyncio_trio_and_blocking_hold_one_result(router):
    router.register("dave", "echo")

    async def member(name, seats):
        async with aio.open_endpoint(name, home=router.home) as agent:
            return await ending(agent, (await respond(agent, {"day": "mon", "seats": seats})).id)

    alice = [sys.executable, "-m", "tests.docs.on_twisted", "group:bob,carol,dave,echo"]
    with (
        child([sys.executable, RUNNER, "echo"], router.home),
        child(alice, router.home, cwd=ROOT) as process,
        ThreadPoolExecutor() as threads,
        router.open("dave") as dave,
    ):
        bob = threads.submit(anyio.run, member, "bob", 1, backend="asyncio")
        carol = threads.submit(anyio.run, member, "carol", 2, backend="trio")
        request = dave.receive(timeout=60).item
        router.stop()  # everyone must dial again
        router.start()
        dave.answer(request, {"day": "tue"})
        result = dave.result(request.id, timeout=60).item
        printed, complaints = process.communicate(timeout=60)
        assert process.returncode == 0 and b"Traceback" not in complaints, complaints.decode()
        assert msgspec.json.decode(printed, type=CollectiveResult) == result
        assert bob.result() == carol.result() == result
    assert outcomes(result) == {
        "bob": Answered({"day": "mon", "seats": 1}),
        "carol": Answered({"day": "mon", "seats": 2}),
        "dave": Answered({"day": "tue"}),
        "echo": Declined(),
    }


def test_the_runner_speaks_tls(tmp_path, monkeypatch):
    authority, ca_file, cert = trustme.CA(), tmp_path / "ca.pem", tmp_path / "router.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))  # the example trusts what the system does
    with blocking.serve_router(tmp_path / "router.db", port=0, tls_cert=cert) as router:
        for name in ("alice", "echo"):
            blocking.register(name, router.url, home=tmp_path, ca_file=ca_file)
        with (
            child([sys.executable, RUNNER, "echo"], tmp_path),
            blocking.open_endpoint("alice", home=tmp_path) as alice,
        ):
            alice.multicast("agent:echo", "x" * 200_000)
            assert text(alice.receive(timeout=60).item) == "x" * 200_000


def test_the_runner_uses_only_public_names():
    used = set()
    for node in ast.walk(ast.parse(RUNNER.read_text())):
        match node:
            case ast.Attribute(ast.Name("proto"), name):
                used.add(f"moltzap_proto.{name}")
            case ast.Attribute(_, name):
                assert not name.startswith("_")
            case ast.ImportFrom(module, names) if module.startswith("moltzap"):
                used.update(f"{module}.{alias.name}" for alias in names)
    packages = (moltzap_proto, moltzap_drivers)
    assert used and used <= {f"{p.__name__}.{name}" for p in packages for name in p.__all__}


def test_the_lunch_example(tmp_path):
    with child([sys.executable, ROOT / "docs/examples/lunch.py"], tmp_path) as process:
        assert output_of(process).splitlines()[1:] == [
            '- agent:bob: answered {"day":"tue"}',
            "- agent:carol: declined",
        ]


def test_the_live_agent_example(router, request):
    request.addfinalizer(lambda: stop_daemon("bob", router.home))  # an app leaves it running
    with chat_server(careless) as server, router.open("alice") as alice:
        agent = [sys.executable, ROOT / "docs/examples/live_agent.py", "bob", server.url, "m"]
        with child(agent, router.home):
            alice.multicast("agent:bob", "Hello")
            assert text(alice.receive(timeout=60).item) == "Hello yourself."
            result = alice.gather("agent:bob", "Which day?", FORM, deadline=60)
    assert outcomes(result) == {"bob": Answered({"day": "tue"})}
