"""The endpoints through which an experiment's program talks to the roster's agents."""

from typing import Any, Protocol, TypeAlias

from moltzap_drivers import HarnessEndpoint
from moltzap_proto import ClosedError, Message, Multicast, SendResult, calls
from moltzap_proto.addresses import format_address, parse_address

from .proxy import EndpointProxy
from .runtimes import Content, as_input


class _Addressed(Protocol):
    """Anything that stands for an agent, such as one of the roster or an endpoint."""

    address: str


Party: TypeAlias = str | _Addressed  # a name, an address, an agent of the roster or an endpoint


def name_of(party: Party) -> str:
    return (party if isinstance(party, str) else party.address).removeprefix("agent:")


class Conversation:
    """An endpoint's conversation with a fixed set of others, which it reaches at `address`."""

    def __init__(self, endpoint: "NetworkEndpoint", address: str) -> None:
        self.address = address
        self._endpoint = endpoint

    async def send(self, content: Content, *, idempotency_key: str | None = None) -> SendResult:
        """Send text, or a list of parts, as one message."""
        input = as_input(self.address, content)
        return await self._endpoint.send(input, idempotency_key=idempotency_key)

    async def receive(self, *, timeout: float | None = None) -> Message:
        """The next message here, acknowledged. Other items stay for their own readers."""
        proxy = self._endpoint._open_proxy()
        delivery = await proxy.receive(calls.Receive(timeout=timeout), self.address)
        # Waiting for this would let a cancellation lose the message.
        proxy.host.call(calls.Acknowledge(delivery.delivery_token))
        assert isinstance(delivery.item, Multicast)
        return delivery.item.message


class NetworkEndpoint(HarnessEndpoint):
    """A `HarnessEndpoint` that the program drives. While it is crashed, its calls raise."""

    def __init__(self, proxy: EndpointProxy) -> None:
        super().__init__(self._through_proxy, proxy.host.name)
        self._proxy = proxy
        self._closed = False

    async def open(self, *others: Party) -> Conversation:
        """The conversation with these agents. Nothing is sent until it is used."""
        me = name_of(self)
        members = parse_address("group:" + ",".join(map(name_of, others)), me)
        return Conversation(self, format_address(members, me))

    async def close(self) -> None:
        """Stop the endpoint cleanly. `network.endpoint` opens it again, on the same disk."""
        if not self._closed:
            self._closed = True
            await self._proxy.stop()

    def _open_proxy(self) -> EndpointProxy:
        if self._closed:
            raise ClosedError("it has been closed")
        return self._proxy

    async def _through_proxy(self, request: object) -> Any:
        return await self._open_proxy().call(request)
