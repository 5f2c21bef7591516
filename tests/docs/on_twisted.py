"""alice's side of test_examples.py. Twisted's reactor runs once, so it needs its own process."""

import sys

import msgspec
import pytest
from twisted.internet import defer, reactor, task

from docs.examples.twisted_runner import open_endpoint
from moltzap_proto import ClosedError, SendError, render_content
from tests.conformance.support import FORM


async def main():
    async with open_endpoint("alice") as alice:
        with pytest.raises(SendError, match="unknown-agent"):
            await alice.multicast("agent:zed", "hi")
        with pytest.raises(TimeoutError):
            await alice.receive(timeout=0.01)
        with pytest.raises(defer.TimeoutError):
            await defer.ensureDeferred(alice.receive()).addTimeout(0.01, reactor)

        # Far more than any buffer holds, in both directions.
        texts = [f"{number} ".ljust(200_000, "x") for number in range(15)]
        await defer.gatherResults(
            [defer.ensureDeferred(alice.multicast("agent:echo", text)) for text in texts]
        )
        for text in texts:
            delivery = await alice.receive(timeout=60)
            assert render_content(delivery.item.message.content) == text
            await delivery.acknowledge()

        result = await alice.all_gather(sys.argv[1], "Which day?", FORM, deadline=60)
        print(msgspec.json.encode(result).decode())
    with pytest.raises(ClosedError):
        await alice.status()


if __name__ == "__main__":
    task.react(lambda _: main())
