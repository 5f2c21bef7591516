"""Advertising this agent in the router's directory, and searching it for others.

The directory lives at the router alone, so each of these calls needs the router, and nothing of an
entry is stored here. In particular a search pins no card: it must not fill the store with
strangers, nor settle whom a name stands for before anyone has written to it.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from .. import calls, codec
from ..addresses import agent_address, is_name
from ..errors import ReadError, SendError, ServiceRpcError
from ..firewall.entries import EntryFilter
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.paging import bad_cursor
from ..limits import MAX_QUERY, MAX_TAG, MAX_TAGS, describe_size
from ..link.client import CALL_TIMEOUT
from ..link.entries import MAX_ENTRIES, EntryBody, Listed, Matcher, Search, SearchResult
from ..link.messages import Publish, Published
from ..mailbox.mailbox import Mailbox
from ..mailbox.uplink import ROUTER_TOO_OLD
from ..posts.identity import Card, Fault
from ..posts.statement import MAX_BODY, Statement, next_version
from ..values import AgentListing, DirectoryEntry, Page
from .reader import Reader
from .sender import PATIENCE

T = TypeVar("T")

_CALLS_A_PAGE = 256  # so that a router which always says that there is more cannot keep us for ever


def agent_listing(
    addresses: list[str], cursor: str | None, entries: list[DirectoryEntry], limit: int | None
) -> AgentListing:
    """The first `limit` addresses and their entries. A cursor here is the last name given."""
    if limit and len(addresses) > limit:
        addresses = addresses[:limit]
        cursor = addresses[-1].removeprefix("agent:")
    return AgentListing(addresses, cursor, [each for each in entries if each.address in addresses])


class Directory:
    """Serves the host's calls on the directory."""

    def __init__(self, mailbox: Mailbox, filter: EntryFilter, reader: Reader) -> None:
        self._box = mailbox
        self._filter = filter
        self._reader = reader
        self._begun = self._ended = 0  # counts of the calls of `advertise`
        self._version = 0  # the highest that our entry is known to have had

    @serves(calls.Advertise)
    def advertise(self, request: calls.Advertise, call: HostCall) -> Steps[None]:
        """Calls are served one at a time, so that the last has the last word."""
        body, earlier = _read_entry(request.description, request.tags), self._begun
        self._begun += 1
        yield from self._box.kernel.until(lambda: self._ended == earlier, self)
        try:
            if body.description:
                yield from self._filter.check_own(body.description, body.tags)
            yield from self._publish(body)
        finally:
            self._ended += 1
            self._box.kernel.wake(self)

    @serves(calls.ReadDirectory)
    def read(self, request: calls.ReadDirectory, call: HostCall) -> Steps[Page[DirectoryEntry]]:
        limit = min(request.limit or MAX_ENTRIES, MAX_ENTRIES)
        return self._search(request.query or "", request.tag or "", request.cursor, limit)

    @serves(calls.SearchAgents)
    def search_agents(self, request: calls.SearchAgents, call: HostCall) -> Steps[AgentListing]:
        """Merge two listings, which share their order and their kind of cursor."""
        names: Page[str] = Page([])
        entries: Page[DirectoryEntry] = Page([])
        if not request.tag:
            by_name = calls.ReadAgents(request.cursor, request.query)
            names = yield from self._reader.agents(by_name, call)
        if request.tag or "directory" in self._box.uplink.served:  # an old router has only names
            query = request.query[:MAX_QUERY]
            entries = yield from self._search(query, request.tag, request.cursor, MAX_ENTRIES)
        # Only as far as both have come is the merged listing complete.
        cursor = min(filter(None, (names.next_cursor, entries.next_cursor)), default=None)
        addresses = sorted({*names, *(entry.address for entry in entries)})
        items = [each for each in addresses if not cursor or each <= agent_address(cursor)]
        return agent_listing(items, cursor, entries.items, request.limit)

    def _publish(self, body: EntryBody) -> Steps[None]:
        box = self._box
        # The second try is for an entry of an earlier run, whose version is ahead of our clock.
        for _ in range(2):
            self._version = next_version(self._version, box.clock.time())
            ours = Statement.sign(box.identity, box.uplink.router_id, "entry", self._version, body)
            kept = (yield from self._request("publish", Publish(ours), Published)).kept
            if kept is None or kept == ours:
                return
            with suppress(Fault):
                kept.verify(box.identity.card, box.uplink.router_id, "entry")
                self._version = max(self._version, kept.version)
        raise ServiceRpcError("protocol-error", "the router keeps an older entry in place of ours")

    def _search(
        self, query: str, tag: str, cursor: str | None, limit: int
    ) -> Steps[Page[DirectoryEntry]]:
        if cursor is not None and not is_name(cursor):
            raise bad_cursor(cursor)
        if max(len(query), len(tag)) > MAX_QUERY or not _is_unicode(query + tag):
            detail = f"a query or a tag is well-formed text of at most {MAX_QUERY} characters"
            raise ReadError("invalid-query", detail)
        matcher, after = Matcher(query, tag), cursor or ""
        entries: list[DirectoryEntry] = []
        for _ in range(_CALLS_A_PAGE):
            search = Search(after, query, tag, limit - len(entries))
            found = yield from self._request("directory", search, SearchResult)
            entries += yield from self._filter.admit(
                (yield from self._read(search, matcher, found))
            )
            if found.next is None:
                return Page(entries)
            if not (is_name(found.next) and found.next > after):
                raise ServiceRpcError("protocol-error", "the router's directory does not go on")
            after = found.next
            if len(entries) == limit:
                break
        return Page(entries, after)

    def _read(
        self, search: Search, matcher: Matcher, found: SearchResult
    ) -> Steps[list[DirectoryEntry]]:
        """The entries of one reply that are genuine, were asked for, and come in order."""
        entries, previous = [], search.after
        for listed in found.entries[: search.limit]:
            name = listed.statement.name
            try:
                if not (is_name(name) and previous < name <= (found.next or name)):
                    raise Fault("statement-invalid", "its name is out of place")
                if (yield from self._is_by_new_key(listed)):
                    continue
                body = yield from self._verify(listed)
            except Fault as fault:
                self._box.problems.report(fault.kind, f"a directory entry: {fault.detail}")
                continue
            previous = name
            if matcher.matches(name, body):
                address, tags = agent_address(name), list(body.tags)
                entries.append(DirectoryEntry(address, body.description, tags, listed.online))
        return entries

    def _is_by_new_key(self, listed: Listed) -> Steps[bool]:
        """Whether `status` tells of its card already, or may once the key log has been read."""
        contacts, name, card = self._box.contacts, listed.statement.name, Card.stored(listed.card)
        if contacts.behind and (yield from contacts.pinned(name)) not in (None, card):
            return True
        return card == (yield from contacts.offered(name))

    def _verify(self, listed: Listed) -> Steps[EntryBody]:
        """A pinned card overrules the router's. For any other agent we have only its word."""
        statement = listed.statement
        card = (yield from self._box.contacts.pinned(statement.name)) or Card.checked(listed.card)
        if card.name != statement.name:
            raise Fault("statement-invalid", f"it is not by {statement.name}")
        statement.verify(card, self._box.uplink.router_id, "entry")
        return statement.read(EntryBody)

    def _request(self, method: str, params: object, shape: type[T]) -> Steps[T]:
        uplink, until = self._box.uplink, self._patience()
        try:
            return (yield from uplink.request(method, params, shape, until, needs="directory"))
        except ServiceRpcError as error:
            if error.reason != ROUTER_TOO_OLD:
                raise
            raise ServiceRpcError("version-mismatch", error.detail) from None

    def _patience(self) -> float:
        return self._box.kernel.now + (CALL_TIMEOUT if self._box.uplink.online else PATIENCE)


def _read_entry(description: str | None, tags: Sequence[object]) -> EntryBody:
    """What the host wants to advertise, if it is within the limits."""
    if description is None and not tags:
        return EntryBody()
    if not (description and description.strip()):
        raise _invalid("an entry needs a description; None, with no tags, takes the entry back")
    words = [tag.strip() if isinstance(tag, str) else "" for tag in tags]
    if len(words) > MAX_TAGS or not all(0 < len(word) <= MAX_TAG for word in words):
        raise _invalid(f"an entry has up to {MAX_TAGS} tags, each of 1 to {MAX_TAG} characters")
    if not _is_unicode(description + "".join(words)):
        raise _invalid("the entry is not well-formed Unicode")
    body = EntryBody(str(description), tuple(dict.fromkeys(words)))
    if len(codec.encode(body)) > MAX_BODY:
        raise _invalid(f"the entry is over the limit of {describe_size(MAX_BODY)}, as JSON")
    return body


def _invalid(detail: str) -> SendError:
    return SendError("content-invalid", detail)


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeError:
        return False
    return True
