"""An `AgentApp` on every endpoint that can be awaited. `tests/apps` has its details."""

import pytest

from moltzap_drivers import AgentApp
from tests.conformance.support import FORM, SOON, agents, outcomes, take, text


async def test_an_app_replies_asks_retries_and_stops(net):
    if not net.overlaps:
        pytest.skip("an app needs an endpoint that can be awaited")
    bobs, alices = AgentApp(concurrency=1, backoff=0.01), AgentApp()

    @bobs.on_message
    def chat(message):
        if bobs.delivery.attempt == 1:
            raise OSError("not yet")
        result = bobs.blocking_endpoint.gather(message.sender, "Which day?", FORM, deadline=SOON)
        bobs.stop()
        return outcomes(result)["alice"].content["day"]

    @alices.on_request(FORM)
    async def ask_back(request):  # bob's only handler is waiting for this one
        result = await alices.endpoint.gather(request.sender, "And you?", FORM, deadline=SOON)
        return outcomes(result)["bob"].content

    bobs.on_request(lambda request: {"day": "tue"})
    heard = []

    @alices.on_message
    async def finish(message):
        alices.stop()
        await net.sleep(0.01)
        heard.append(message.text)

    async with agents(net, "alice", "bob") as (alice, bob):
        await alice.multicast("agent:bob", "Shall we meet?")
        await net.together(alices.serve(alice), bobs.serve(bob))
        assert heard == ["tue"]
        assert not await alice.inbox() and not await bob.inbox()


async def test_a_cancelled_app_hands_its_items_back_uncounted(net):
    if not net.overlaps:
        pytest.skip("an app needs an endpoint that can be awaited")
    app, attempts = AgentApp(), []

    @app.on_message
    async def slow(message):
        attempts.append(app.delivery.attempt)
        await net.sleep(SOON)

    async with agents(net, "alice", "bob") as (alice, bob):
        await alice.multicast("agent:bob", "hello")
        await bob.inbox(wait=SOON)
        while len(attempts) < 2:
            await net.cancel_after(0.15, app.serve(bob))
        assert attempts == [1, 1]
        assert text(await take(bob)) == "hello"
