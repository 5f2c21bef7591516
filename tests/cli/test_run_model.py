"""`ModelApp` and `moltzap run` with a model, on a real router."""

import shlex
import sys

import anyio
import pytest

from moltzap_drivers import Answered, ChatModel, ModelApp, ModelError, aio
from moltzap_drivers.daemons.control import stop_daemon
from tests.chat_server import Response, call, careless, chat_server, script
from tests.conformance.support import SOON, text
from tests.processes import MOLTZAP, child
from tests.sim.support import FORM

ECHO_LAST_LINE = "import sys; print(sys.stdin.read().splitlines()[-3].rpartition(': ')[2])"


def test_one_command_puts_a_model_or_a_program_on_the_network(router):
    instructions = router.home / "instructions.txt"
    instructions.write_bytes("\ufeffBe brief.\r\nBe kind.\r\n".encode())
    opening = script(call("send", to="agent:alice", text="I am here."))

    def model(messages):
        return (opening if "owner tells you" in messages[1]["content"] else careless)(messages)

    run = [*MOLTZAP, "run", "--profile", "bob"]
    options = ["--instructions", instructions, "--task", "Greet alice.", "--option", "seed=7"]
    try:
        with chat_server(model) as server, router.open("alice") as alice:
            with child([*run, "--model-url", server.url, "--model", "m", *options], router.home):
                assert text(alice.receive(timeout=60).item) == "I am here."
                result = alice.gather("agent:bob", "Which day?", FORM, deadline=60)
            assert result.outcomes[0].outcome == Answered({"day": "tue"})
            program = shlex.join([sys.executable, "-S", "-c", ECHO_LAST_LINE])
            with child([*run, "--exec", program], router.home):
                alice.multicast("agent:bob", "Hello")
                assert text(alice.receive(timeout=60).item) == '"Hello"'
    finally:
        stop_daemon("bob", router.home)
    body = server.requests[0][2]
    assert body["seed"] == 7 and "\n\nBe brief.\nBe kind.\n\n" in body["messages"][0]["content"]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_outage_is_outlasted_and_a_wrong_key_ends_the_app(router, backend, caplog):
    def weather() -> str:
        return "Fine"

    async def serve(url):
        app = ModelApp(ChatModel(url, "m", max_retries=0), functions=[weather], backoff=0)
        async with aio.open_endpoint("bob", home=router.home) as bob:
            with pytest.raises(ModelError, match="Wrong key"):
                await app.serve(bob)
            return [type(each.item).__name__ for each in await bob.inbox()]

    replies = Response(500, "down"), call("weather"), "Fine.", Response(401, {"error": "Wrong key"})
    with chat_server(script(*replies)) as server, router.open("alice") as alice:
        alice.multicast("agent:bob", "Weather?")
        with alice.gathering("agent:bob", "Which day?", FORM, deadline=60):
            assert anyio.run(serve, server.url, backend=backend) == ["CollectiveRequest"]
        assert text(alice.receive(timeout=SOON).item) == "Fine."
    (told,) = [each for each in caplog.messages if "attempt 1" in each or "HTTP 500" in each]
    assert "HTTP 500" in told and "trying again" in told and "\n" not in told


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model-url http://127.0.0.1:1/v1", "needs --model NAME"),
        ("--model-url 127.0.0.1 --model m", "--model-url must be an http"),
        ("--model-url http://127.0.0.1:1 --model m --option hot", "like temperature=0.2"),
        ("--exec no-such-program", "there is no program"),
        ("--exec echo --instructions no-such-file", "cannot read no-such-file"),
        ("--webhook http://127.0.0.1:1 --task Hello", "need --model-url or --exec"),
    ],
)
def test_a_mistake_in_the_options_is_one_line(moltzap, arguments, cause):
    assert cause in moltzap("run", *arguments.split()).error
