"""The smallest experiment: moltzap-sim run docs/examples/echo.py"""

from moltzap_drivers import Message
from moltzap_sim import Run, Simulator, handler_runtime

society = Simulator.define("acme.echo/v1")
roster = society.agents(echo=handler_runtime(lambda message: message.content))


async def experiment(run: Run) -> Message:
    probe = await run.network.endpoint("probe")
    conversation = await probe.open(run.agents.echo)
    await conversation.send("hello")
    return await conversation.receive()


if __name__ == "__main__":
    result = society.run(roster, experiment, seed=7)
    result.raise_for_failure()
    print(result.exit.value.text)
