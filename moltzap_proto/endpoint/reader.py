"""The host's calls that look and wait, and change nothing."""

import re
from typing import TypeVar

from .. import calls
from ..addresses import agent_address, is_name, parse_address
from ..codec import excerpt
from ..collectives.requests import OPEN
from ..errors import ReadError, SendError, ServiceRpcError
from ..kernel.kernel import Steps, Wait
from ..kernel.tables import END, Table, number
from ..link import messages
from ..link.client import CALL_TIMEOUT
from ..mailbox import outbox
from ..mailbox.conversations import MESSAGES
from ..mailbox.inbox import DELIVERIES
from ..mailbox.mailbox import Mailbox
from ..posts.identity import conversation_id
from ..values import CollectiveRequest, Delivery, Message, Page, Problem, Status
from .listener import wait
from .sender import PATIENCE

T = TypeVar("T")

_MAX_ROWS = 10_000  # a page is full at 1 MiB long before this
_CURSOR = re.compile(r"(?:[0-9a-f]{2}){8,64}")


class Reader:
    def __init__(self, mailbox: Mailbox) -> None:
        self._box = mailbox

    def inbox(self, request: calls.ReadInbox) -> Steps[Page[Delivery]]:
        box = self._box
        until = box.kernel.after(request.wait)
        while True:
            page = yield from self._page(DELIVERIES, b"", request.cursor, request.limit)
            if (
                page.items
                or (until is not None and not box.kernel.now < until)
                or box.uplink.stopped
            ):
                return page
            yield Wait(box.inbox, until, interruptible=True)

    def open_requests(self, request: calls.ReadOpenRequests) -> Steps[Page[CollectiveRequest]]:
        unexpired = number(self._box.clock.time())
        return self._page(OPEN, b"", request.cursor, request.limit, unexpired)

    def history(self, request: calls.ReadHistory) -> Steps[Page[Message]]:
        try:
            members = parse_address(request.address, self._box.me)
        except SendError as error:
            raise ReadError(error.reason, error.detail) from None
        cards = yield from self._box.contacts.known(members)
        if len(cards) < len(members):
            return Page([])
        conversation = conversation_id(cards.values())
        return (yield from self._page(MESSAGES, conversation, request.cursor, request.limit))

    def agents(self, request: calls.ReadAgents) -> Steps[Page[str]]:
        if request.cursor is not None and not is_name(request.cursor):
            raise _bad_cursor(request.cursor)
        uplink = self._box.uplink
        until = self._box.kernel.now + (CALL_TIMEOUT if uplink.online else PATIENCE)
        params = messages.ListAgents(request.cursor or "")
        found = yield from uplink.request("agents", params, messages.Agents, until)
        names = [name for name in found.names if is_name(name)]
        return Page(list(map(agent_address, names)), names[-1] if found.more and names else None)

    def status(self) -> Steps[Status]:
        yield from ()
        box = self._box
        problems = list(box.problems.recent)
        if error := box.uplink.error:
            problems.append(Problem(error.reason, error.detail))
        agent_id = box.identity.card.agent_id
        return Status(
            agent_id, box.me, box.uplink.online, len(box.inbox), len(box.outbox), problems
        )

    def flush(self, request: calls.Flush) -> Steps[None]:
        box = self._box
        until = box.kernel.after(request.timeout)
        box.uplink.hurry(box.kernel.now + PATIENCE)
        while len(box.outbox):
            yield from wait(box, outbox.EMPTY, until, f"{len(box.outbox)} posts to be confirmed")

    def catch_up(self, request: calls.CatchUp) -> Steps[bool]:
        """Gives up as soon as a dial fails: the caller would rather go on with what is stored."""
        box, uplink = self._box, self._box.uplink
        until, earlier = box.kernel.after(request.timeout), uplink.error
        uplink.hurry(box.kernel.now)

        def decided() -> bool:
            return uplink.online or uplink.stopped or uplink.error is not earlier

        yield from box.kernel.until(decided, uplink, until)
        try:
            return uplink.online and (yield from uplink.sync(until)) >= 0
        except ServiceRpcError:
            return False

    def _page(
        self,
        table: Table[T],
        within: bytes,
        cursor: str | None,
        limit: int | None,
        least: bytes = b"",
    ) -> Steps[Page[T]]:
        """A cursor is the key of the last row given, in hexadecimal."""
        if cursor is not None:
            if not _CURSOR.fullmatch(cursor):
                raise _bad_cursor(cursor)
            least = max(least, bytes.fromhex(cursor) + b"\0")
        limit = min(limit or _MAX_ROWS, _MAX_ROWS)
        rows, more = yield from self._box.journal.scan(
            table, within + least, within + END, limit=limit + 1
        )
        more, rows = more or len(rows) > limit, rows[:limit]
        next_cursor = rows[-1][0].removeprefix(within).hex() if more else None
        return Page([row for _, row in rows], next_cursor)


def _bad_cursor(cursor: str) -> ReadError:
    return ReadError("invalid-cursor", f"{excerpt(cursor)} is not a cursor from an earlier page")
