"""The machine that serves an endpoint's calls by asking a daemon."""

from functools import partial
from typing import Any

import msgspec
from msgspec import structs

from ... import calls, codec
from ...addresses import format_address, join_addresses
from ...contract import Entropy
from ...endpoint.directory import agent_listing
from ...endpoint.intent import is_multicast, read_intent
from ...endpoint.keys import encode_key
from ...errors import CollectiveError, MoltZapError, SendError, WaitTimeoutError
from ...kernel.handlers import serves
from ...kernel.hostcalls import HostCall, misuse
from ...kernel.kernel import Steps, Wait
from ...limits import MAX_POST
from ...text.leaks import refuse_answers
from ...values import (
    AgentListing,
    Collective,
    CollectiveResult,
    DaemonInfo,
    Delivery,
    Page,
    SendInput,
    SendResult,
)
from .. import extension
from ..extension import ConnectError
from ..server.lines import LineConnection
from ..server.serving import Serving
from ..server.tools import TOOL_SETS
from .exchange import DaemonLink, Exchange
from .http import Target
from .listener import RemoteListener

_AT_ONCE = 32  # calls that do not wait; each takes a connection
_FOREVER = 1e9  # seconds; JSON has no infinity


class McpClientMachine(Serving):
    """Serves `calls.Attach`, and after it the calls of the endpoint in the daemon at `url`.

    On a connection that it is given it offers the daemon's tools, one message a line, and it
    stops when that connection ends. `tools` names their set, "classic" or "flat".
    """

    def __init__(
        self, *, url: str, token: str | None, entropy: Entropy, tools: str = "classic"
    ) -> None:
        super().__init__(entropy)
        if tools not in TOOL_SETS:
            raise ValueError(f"tools must be {' or '.join(TOOL_SETS)}, not {tools!r}")
        self._tools = TOOL_SETS[tools]
        self._link = DaemonLink(self._kernel, Target(url, token))
        self._listeners: dict[str, RemoteListener] = {}
        self._busy = 0

    def _accept(self, connection: int) -> None:
        LineConnection(
            self._kernel, connection, self._server, self._tools, partial(self._end, None)
        )

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        """Most calls are simply passed on. The few that need more have a method of their own."""
        if not (isinstance(request, calls.BaseCall) and request.wire_name):
            return super()._serve(call, request)
        if self._link.daemon is None:
            return misuse("the first call must be Attach")
        if type(request) in self._handlers:
            return super()._serve(call, request)
        if request.waits:
            return self._wait(call, request, "timeout" if hasattr(request, "timeout") else None)
        return self._ask(Exchange(self._link, waits=False), request)

    @serves(calls.Attach)
    def _attach(self, request: calls.Attach, call: HostCall) -> Steps[DaemonInfo]:
        daemon = yield from self._link.attach()
        if request.worker and daemon.revision < calls.Receive(worker=True).revision:
            raise self._link.incompatible(
                "it is of an older version, which has no workers; upgrade it, and restart it with "
                "moltzap stop"
            )
        return daemon

    @serves(calls.Shutdown)
    def _shut_down(self, request: calls.Shutdown, call: HostCall) -> Steps[None]:
        """It is tried only once, since a second try could stop the daemon's successor."""
        return Exchange(self._link, waits=False).call(request)

    @serves(calls.Receive)
    def _receive(self, request: calls.Receive, call: HostCall) -> Steps[Delivery]:
        if request.listener not in self._listeners:
            self._listeners[request.listener] = RemoteListener(self._link)
        return self._listeners[request.listener].receive(call, request)

    @serves(calls.StopListening)
    def _stop_listening(self, request: calls.StopListening, call: HostCall) -> Steps[None]:
        if listener := self._listeners.pop(request.listener, None):
            listener.stop()
            if not listener.holds:  # else the daemon would take the hang-up for a death
                listener.hang_up()
            request = structs.replace(request, listener=listener.name)
            try:
                yield from self._ask(Exchange(self._link, waits=False), request)
            finally:
                listener.hang_up()

    @serves(calls.Acknowledge)
    def _acknowledge(self, request: calls.Acknowledge, call: HostCall) -> Steps[None]:
        yield from self._ask(Exchange(self._link, waits=False), request)
        self._forget(request.token, *request.also)

    @serves(calls.Park)
    def _park(self, request: calls.Park, call: HostCall) -> Steps[None]:
        yield from self._ask(Exchange(self._link, waits=False), request)
        self._forget(request.token)

    @serves(calls.Retry)
    def _retry(self, request: calls.Retry, call: HostCall) -> Steps[None]:
        """The item is forgotten first, because it may come again before the reply to this does."""
        self._forget(request.token)
        yield from self._ask(Exchange(self._link, waits=False), request)

    def _forget(self, *tokens: str) -> None:
        for listener in self._listeners.values():
            for token in tokens:
                listener.forget(token)

    @serves(calls.ReadInbox)
    def _read_inbox(self, request: calls.ReadInbox, call: HostCall) -> Steps[Page[Delivery]]:
        if request.waits:
            return self._wait(call, request, "wait")
        return self._ask(Exchange(self._link, waits=False), structs.replace(request, wait=0))

    @serves(calls.SearchAgents)
    def _search_agents(self, request: calls.SearchAgents, call: HostCall) -> Steps[AgentListing]:
        """A daemon that has no directory can still search by name."""
        assert self._link.daemon
        if request.tag or self._link.daemon.revision >= request.revision:
            found: AgentListing = yield from self._wait(call, request, None)
            return found
        by_name = calls.ReadAgents(request.cursor, request.query)
        names = yield from self._ask(Exchange(self._link, waits=False), by_name)
        return agent_listing(names.items, names.next_cursor, [], request.limit)

    def _wait(self, call: HostCall, request: Any, field: str | None) -> Steps[Any]:
        until = self._kernel.after(getattr(request, field)) if field else None
        exchange = Exchange(self._link, waits=True, until=until)
        call.on_cancel = exchange.abandon
        try:
            return (yield from self._ask(exchange, request, field))
        except WaitTimeoutError as error:
            if isinstance(request, calls.ReadInbox | calls.CatchUp):  # these never time out
                raise ConnectError("transport-failed", str(error)) from None
            raise

    @serves(calls.Send)
    def _send_only(self, request: calls.Send, call: HostCall) -> Steps[SendResult]:
        daemon = self._link.daemon
        assert daemon
        if request.guard_answers and daemon.revision == 1 and is_multicast(request.input):
            yield from self._refuse_answers(request.input, daemon.agent_name)
        sent: SendResult = yield from self._send(request, call)
        return sent

    def _refuse_answers(self, input: SendInput, me: str) -> Steps[None]:
        """A daemon of the first release would ignore `guard_answers`, so the check is made here."""
        intent, cursor = read_intent(input, me), None
        to = format_address(intent.members, me)
        while True:
            request = calls.ReadOpenRequests(cursor=cursor)
            try:
                page = yield from self._ask(Exchange(self._link, waits=False), request)
            except ConnectError as error:
                raise SendError("network-unavailable", error.detail) from None
            here = [(each.id, each.requested_schema, False) for each in page if each.to == to]
            refuse_answers(intent.body.content, here)
            if (cursor := page.next_cursor) is None:
                return

    @serves(calls.Ask)
    def _send_and_wait(self, request: calls.Ask, call: HostCall) -> Steps[CollectiveResult]:
        return self._send(request, call)

    @serves(calls.StartAsking)
    def _start_asking(self, request: calls.StartAsking, call: HostCall) -> Steps[str]:
        return self._send(request, call)

    def _send(
        self, request: calls.Send | calls.Ask | calls.StartAsking, call: HostCall
    ) -> Steps[Any]:
        """Under a key it is safe to repeat, whatever became of an earlier attempt."""
        assert self._link.daemon
        me = self._link.daemon.agent_name
        inbound = isinstance(request, calls.Send) and request.failure_delivery == "inbound"
        input, key = _portable(request.input, me, inbound), request.idempotency_key
        key = self._kernel.entropy(16).hex() if key is None else key
        encode_key(key)
        exchange = Exchange(self._link, waits=isinstance(request, calls.Ask))
        call.on_stop = partial(_lost, exchange, key)
        if exchange.waits:
            call.on_cancel = partial(self._withdraw, exchange)
        try:
            request = structs.replace(request, input=input, idempotency_key=key)
            return (yield from self._ask(exchange, request))
        except ConnectError as error:
            if error.reason != "transport-failed" and not exchange.in_doubt:
                raise
            raise _lost(exchange, key, error) from None

    def _withdraw(self, exchange: Exchange) -> None:
        """The daemon puts the result back in the inbox, even if it has replied."""
        if exchange.connection:
            exchange.abandon()
        elif exchange.id:
            self._link.notify("notifications/cancelled", {"requestId": exchange.id})

    def _ask(self, exchange: Exchange, request: Any, timeout: str | None = None) -> Steps[Any]:
        while not exchange.waits and self._busy >= _AT_ONCE:
            yield Wait(self._link)
        self._busy += not exchange.waits
        try:
            outcome = yield from self._persist(exchange, request, timeout)
        except MoltZapError as error:
            outcome = error
        if not exchange.waits:
            self._busy -= 1
            self._kernel.wake(self._link)
        if isinstance(request, calls.Ask) and exchange.connection:
            self._link.notify(extension.RECEIVED, {}, exchange.connection)
            exchange.connection = None
        exchange.release()
        if isinstance(outcome, MoltZapError):
            raise outcome
        return outcome

    def _persist(self, exchange: Exchange, request: Any, timeout: str | None) -> Steps[Any]:
        kernel, lost_at = self._kernel, None
        while True:
            if timeout:
                left = exchange.remaining()
                left = _FOREVER if left is None and timeout == "wait" else left
                request = structs.replace(request, **{timeout: left})
            began = kernel.now
            try:
                return (yield from exchange.call(request))
            except ConnectError as error:
                if exchange.waits and (lost_at is None or kernel.now > began + 1):
                    lost_at = kernel.now  # a wait that lasted has found a daemon in between
                lost_at = began if lost_at is None else lost_at
                yield from exchange.recover(error, lost_at)


def _portable(input: SendInput, me: str, inbound: bool) -> SendInput:
    """The input in plain JSON types. What has none is refused here, in the endpoint's words."""
    try:
        intent = read_intent(input, me)
    except (SendError, CollectiveError) as error:
        if not inbound or is_multicast(input):
            raise
        try:  # only the daemon can put the refusal in the inbox
            return msgspec.convert(codec.admit(msgspec.to_builtins(input), MAX_POST), SendInput)
        except (TypeError, ValueError, RecursionError, msgspec.ValidationError):
            raise error from None
    to = str(join_addresses(input.to))
    if intent.response:
        return SendInput(to, collective_response=intent.response)
    asked = intent.question
    question = (
        Collective(asked.op, asked.deadline, asked.form.schema, asked.enough) if asked else None
    )
    return SendInput(
        to,
        intent.text or None,
        question,
        None,
        intent.data,
        intent.reply_to,
        intent.metadata or None,
    )


def _lost(exchange: Exchange, key: str, error: MoltZapError) -> MoltZapError:
    """What losing the daemon, or closing the handle, means for a send."""
    if exchange.delivered:
        detail = f"{error}; it may have been sent, so repeat it with the idempotency key"
        return SendError("outcome-unknown", f"{detail} {codec.quote(key)}", key)
    if isinstance(error, ConnectError):
        return SendError("network-unavailable", error.detail)
    return error
