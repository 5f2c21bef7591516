"""A script that opens an endpoint and reads at once sees the mail that was waiting."""

from tests.conformance.support import text


async def test_the_first_read_sees_the_mail_that_was_waiting(net):
    await net.register("alice", "bob")
    async with net.open("alice") as alice:
        await alice.multicast("agent:bob", "An order")
    async with net.open("bob") as bob:
        assert [text(delivery.item) for delivery in await bob.inbox()] == ["An order"]
