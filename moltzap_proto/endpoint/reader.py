"""The host's calls that look and wait, and change nothing."""

from typing import TypeVar

from .. import calls
from ..addresses import agent_address, is_name, normalise_name, parse_address
from ..codec import excerpt
from ..errors import ReadError, SendError
from ..firewall.firewall import Firewall
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps, Wait
from ..kernel.paging import bad_cursor, read_page
from ..kernel.tables import Table, number
from ..link import messages
from ..link.client import CALL_TIMEOUT
from ..mailbox import outbox
from ..mailbox.joined import read_transcript
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import DELIVERIES, OPEN_REQUESTS
from ..values import CollectiveRequest, Delivery, Message, Page, Problem, Status, Transcript
from .deliverer import wait
from .sender import PATIENCE

T = TypeVar("T")


class Reader:
    """Serves the calls that read the inbox, the history and the status."""

    def __init__(self, mailbox: Mailbox, firewall: Firewall) -> None:
        self._box = mailbox
        self._firewall = firewall

    @serves(calls.ReadInbox)
    def inbox(self, request: calls.ReadInbox, call: HostCall) -> Steps[Page[Delivery]]:
        box = self._box
        until = box.kernel.after(request.wait)
        while True:
            page = yield from self._page(DELIVERIES, request.cursor, request.limit)
            if page.items or (until is not None and not box.kernel.now < until):
                return page
            box.uplink.check()  # nothing will come, and an empty page would not say so
            yield Wait(box.inbox, until, interruptible=True)

    @serves(calls.ReadOpenRequests)
    def open_requests(
        self, request: calls.ReadOpenRequests, call: HostCall
    ) -> Steps[Page[CollectiveRequest]]:
        unexpired = number(self._box.clock.time())
        return self._page(OPEN_REQUESTS, request.cursor, request.limit, unexpired)

    @serves(calls.ReadHistory)
    def history(self, request: calls.ReadHistory, call: HostCall) -> Steps[Page[Message]]:
        found = yield from self._messages(request)
        return Page(found.items, found.next_cursor)

    @serves(calls.ReadTranscript)
    def transcript(self, request: calls.ReadTranscript, call: HostCall) -> Steps[Transcript]:
        return self._messages(request)

    def _messages(self, request: calls.ReadHistory | calls.ReadTranscript) -> Steps[Transcript]:
        members = read_address(request.address, self._box.me)
        ids = yield from self._box.conversations.at(members)
        return (yield from read_transcript(self._box.journal, ids, request.cursor, request.limit))

    @serves(calls.ReadAgents)
    def agents(self, request: calls.ReadAgents, call: HostCall) -> Steps[Page[str]]:
        cursor, query = request.cursor, normalise_name(request.query)
        if cursor is not None and not is_name(cursor):
            raise bad_cursor(cursor)
        uplink, until = self._box.uplink, self._patience()
        while True:
            params = messages.ListAgents(cursor or "")
            found = yield from uplink.request("agents", params, messages.AgentNames, until)
            names = [name for name in found.names if is_name(name)]
            cursor = names[-1] if found.more and names else None
            matching = [address for address in map(agent_address, names) if query in address]
            if matching or cursor is None:
                return Page(matching, cursor)

    @serves(calls.Resolve)
    def resolve(self, request: calls.Resolve, call: HostCall) -> Steps[str]:
        name = normalise_name(request.name).removeprefix("agent:")
        if is_name(name):
            cards = yield from self._box.contacts.resolve((name,), self._patience())
            if name in cards:
                return cards[name].agent_id
        raise ReadError("unknown-agent", f"the router knows no agent called {excerpt(name)}")

    @serves(calls.ReadStatus)
    def status(self, request: calls.ReadStatus, call: HostCall) -> Steps[Status]:
        box = self._box
        problems = [*box.problems.recent, *(yield from box.contacts.awaiting_trust())]
        # A new agent's first round trip is a rebuild too, but is news only if it holds mail back.
        if box.rebuild.state and (box.rebuild.state.posts or len(box.inbox)):
            detail = "the store is being filled from the router's log; nothing is offered or sent"
            problems.append(Problem("rebuilding", f"{detail} until that has caught up"))
        if error := box.uplink.error or (box.uplink.append_error if len(box.outbox) else None):
            problems.append(Problem(error.reason, error.detail))
        agent_id = box.identity.card.agent_id
        status = Status(
            agent_id,
            box.me,
            box.uplink.online,
            len(box.inbox),
            len(box.outbox),
            problems,
            box.inbox.parked,
        )
        return (yield from self._firewall.complete_status(status))

    @serves(calls.Flush)
    def flush(self, request: calls.Flush, call: HostCall) -> Steps[None]:
        box = self._box
        until = box.kernel.after(request.timeout)
        box.uplink.hurry(box.kernel.now + PATIENCE)
        while len(box.outbox):
            what = f"{len(box.outbox)} posts to be confirmed"
            if error := box.uplink.error or box.uplink.append_error:
                what += f": {error.detail}"
            yield from wait(box, outbox.EMPTY, until, what)

    def _patience(self) -> float:
        return self._box.kernel.now + (CALL_TIMEOUT if self._box.uplink.online else PATIENCE)

    def _page(
        self, table: Table[T], cursor: str | None, limit: int | None, least: bytes = b""
    ) -> Steps[Page[T]]:
        page, _ = yield from read_page(self._box.journal, table, cursor, limit, least=least)
        # What a rebuild has found so far may yet turn out to have been dealt with.
        return Page([]) if self._box.rebuild.active else page


def read_address(address: str, me: str) -> tuple[str, ...]:
    try:
        return parse_address(address, me)
    except SendError as error:
        raise ReadError(error.reason, error.detail) from None
