"""Checks that an item is genuine, comes once and in order, and stays until it is acknowledged."""

from collections import defaultdict
from typing import TypeAlias

from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.posts.post import Role
from moltzap_proto.schema.endpoint import RECORDS
from moltzap_proto.schema.forgetting import TRACES

from ..router_log import Entry, rows_of
from ..world.happenings import Crashed, Happening, Replaced, Started, Stored
from .checker import Checker, Facts

Source: TypeAlias = tuple[str, str]  # what an item is, and the id that it may come only once for
Places: TypeAlias = dict[bytes, int]  # how far a series of items has come in each conversation


def source(item: proto.InboundItem) -> Source:
    if isinstance(item, proto.Multicast):
        return "message", item.message.post_id
    return "request" if isinstance(item, proto.CollectiveRequest) else "ending", item.id


class Authenticity(Checker):
    """Checks that no host gets a forged or a doubled item, even if the router lies."""

    distrusts_router = True
    hears = (proto.Notice, Started, Crashed, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._first: dict[tuple[str, Source], proto.InboundItem] = {}
        self._made: defaultdict[str, set[Source]] = defaultdict(set)
        self._seen: defaultdict[str, set[Source]] = defaultdict(set)  # since the process started

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Notice(topic="delivery", value=delivery):
                kind, id = origin = source(delivery.item)
                if origin in self._made[name]:
                    self.fail(_ONCE[kind], f"{name} got a second {kind} for {id}")
                self._made[name].add(origin)
            case Crashed() | Started():
                self._made[name] |= self._seen.pop(name, set())  # a crash can swallow a notice
                if getattr(happening, "lost", 0):
                    # The rest is made again from the feed. An ending was synced, so it is not.
                    self._made[name] = {each for each in self._made[name] if each[0] == "ending"}
            case Replaced():  # a rebuild makes every item again, and a gather may end otherwise
                self._made.pop(name, None)
                self._seen.pop(name, None)
                for key in [key for key in self._first if (key[0], key[1][0]) == (name, "ending")]:
                    del self._first[key]

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        kind, id = origin = source(item)
        self._seen[name].add(origin)
        first = self._first.get((name, origin))
        # An item that is made again may then come from another record.
        restamped = self.facts.router_lies or self.log.restores or self.oracle.missed[name]
        if first is None:
            self._first[name, origin] = item
            if not self._is_genuine(name, item):
                self.fail("not-forged", f"{name} got what nobody sent it: {item!r:.400}")
        elif first != item and not (restamped and kind != "ending"):
            self.fail(_ONCE[kind], f"{name}'s {kind} {id} was {first!r:.400} and is {item!r:.400}")

    def _is_genuine(self, name: str, item: proto.InboundItem) -> bool:
        """The router is trusted for the time, so stamps are left to `Inboxes`."""
        oracle = self.oracle
        if isinstance(item, proto.OperationFailed):
            return True
        if isinstance(item, proto.CollectiveResult):
            given = [
                (f"agent:{answer.author}", oracle.verdict(question, answer.body))
                for question in oracle.operations.get(item.id, ())
                for answer in self.log.replies(question.entry, Role.ANSWER)
            ]
            shown = [
                each for each in item.outcomes if each.outcome.kind in ("answered", "declined")
            ]
            return all((each.member, each.outcome) in given for each in shown)
        post_id = item.message.post_id if isinstance(item, proto.Multicast) else item.post_id
        entry = oracle.by_post_id.get(post_id)
        if not entry or entry not in oracle.contents or entry.author == name:
            return False
        if not oracle.can_read_any(name, entry.message_id):
            return False
        if question := oracle.questions.get(entry):
            return item == oracle.request(name, question)
        return isinstance(item, proto.Multicast) and oracle.message(name, entry) == structs.replace(
            item.message, sent_at=entry.stamp
        )


_ONCE = {"message": "exactly-once", "request": "asked-once", "ending": "one-terminal-item"}


class Inbox:
    """What is known of one agent's inbox."""

    def __init__(self) -> None:
        self.tokens: dict[Source, str] = {}
        self.former_tokens: dict[Source, str] = {}  # from before its store was lost
        self.answered: set[Source] = set()  # requests, as the log showed when its store was lost
        self.present: set[str] = set()  # seen since the last power cut
        self.released: set[Source] = set()  # the host may have acknowledged these
        self.acknowledging: set[str] = set()
        self.gone: set[str] = set()
        self.put_off: set[str] = set()  # retried or parked, so they may come again and late
        self.announced: Places = {}
        self.offered: Places = {}
        self.listener = ""
        self.taken: dict[int, str] = {}  # the tokens that this listener has got, by call
        self.certified_at: dict[bytes, int] = {}  # the router's time, by record hash


class Inboxes(Checker):
    """Checks that each inbox gets what the log owes it, in order, and keeps it long enough."""

    hears = (proto.Call, proto.Cancel, proto.Notice, Started, Crashed, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._inboxes: defaultdict[str, Inbox] = defaultdict(Inbox)
        self._asks: dict[tuple[str, int], str] = {}  # the operation that each `Ask` consumed

    def on_happening(self, name: str, happening: Happening) -> None:
        if name not in self.facts.world.secrets:
            return
        inbox = self._inboxes[name]
        match happening:
            case Stored():
                for record in rows_of(RECORDS, happening.changes):
                    inbox.certified_at[record.hash] = self.log.time()
                for trace in rows_of(TRACES, happening.changes):
                    inbox.certified_at.setdefault(trace.hash, self.log.time())
            case proto.Notice(topic="delivery"):
                self._see(name, happening.value, inbox.announced)
            case proto.Call(request=calls.Acknowledge(token=token, also=also)):
                inbox.acknowledging.update([token, *also])
            case proto.Call(request=calls.Retry(token=token) | calls.Park(token=token)):
                inbox.put_off.add(token)
            case proto.Call(request=calls.StopAsking(operation_id=id, acknowledge=True)):
                inbox.released.add(("ending", id))
            case proto.Cancel():
                inbox.offered.clear()  # what a cancelled wait took is offered again
                inbox.taken.pop(happening.id, None)
                if asked := self._asks.pop((name, happening.id), ""):
                    inbox.gone.discard(inbox.tokens.get(("ending", asked), ""))
            case Started():
                inbox.offered, inbox.taken = {}, {}
            case Crashed(lost=lost) if lost:
                for forgotten in (inbox.announced, inbox.present, inbox.gone):
                    forgotten.clear()
            case Replaced():
                self._inboxes[name] = Inbox()
                self._inboxes[name].former_tokens = inbox.former_tokens | inbox.tokens
                if self.facts.has_lost_profile(name):
                    self._inboxes[name].former_tokens = {}
                self._inboxes[name].answered = {
                    ("request", question.id)
                    for entry, question in self.oracle.questions.items()
                    if any(each.author == name for each in self.log.replies(entry, Role.ANSWER))
                }

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        inbox = self._inboxes[name]
        match call.request:
            case calls.Ask() if id := getattr(reply.error or reply.value, "id", None):
                self._asks[name, call.id] = id
                inbox.released.add(("ending", id))
            case _ if reply.error:
                pass
            case calls.Receive(holds=True):  # requests may pass, and another worker may follow
                self._see(name, reply.value, {})
            case calls.Receive():
                inbox.listener = call.request.listener
                inbox.taken[call.id] = reply.value.delivery_token
                self._see(name, reply.value, inbox.offered)
            case calls.ReadInbox():
                places: Places = {}
                for delivery in reply.value:
                    self._see(name, delivery, places)
            case calls.Acknowledge(token=token) if token in inbox.present:
                inbox.gone.add(token)
            case calls.StopListening(listener=listener) if listener == inbox.listener:
                inbox.offered, inbox.taken = {}, {}

    def at_rest(self) -> None:
        for name in self.facts.honest():
            inbox = self._inboxes[name]
            unread = [source(each.item) for each in self.facts.read_all(name, calls.ReadInbox())]
            if self.facts.ask(name, calls.ReadStatus()).unread != len(set(unread)):
                self.fail("exactly-once", f"{name}'s status does not count its {len(unread)} items")
            self._check_offered(name, unread)
            unread += [source(each.item) for each in self.facts.read_all(name, calls.ReadParked())]
            for origin, token in inbox.tokens.items():
                excused = token in inbox.acknowledging or origin in inbox.released
                # A request that a power cut took is not made again once it has expired.
                excused |= origin[0] == "request" and token not in inbox.present
                # Nor is any item, if the router has lost or deleted its record by then.
                broken = bool(self.log.restores or self.oracle.missed[name])
                excused |= origin[0] == "message" and token not in inbox.present and broken
                if not (excused or origin in unread or self._is_spared(name, origin)):
                    self.fail("kept-until-acknowledged", f"{name} has lost the {' '.join(origin)}")
            for entry in self.oracle.contents:
                due = self._due(name, entry)
                if not due or due in inbox.tokens or self._is_spared(name, due):
                    continue
                # A rebuild announces items only at its end, and the host may know them already.
                if inbox.former_tokens.get(due) not in inbox.acknowledging:
                    self.fail("exactly-once", f"{name} never got {entry}")

    def _check_offered(self, name: str, unread: list[Source]) -> None:
        inbox, waiting = self._inboxes[name], self.facts.world.host(name).calls.values()
        receives = [call.request for call in waiting if isinstance(call.request, calls.Receive)]
        if not inbox.put_off and any(not receive.holds for receive in receives):
            taken = set(inbox.taken.values())
            for kind, id in unread:
                if inbox.tokens[kind, id] not in taken:
                    self.fail("offered", f"{name}'s listener waits, and never got the {kind} {id}")

    def _is_spared(self, name: str, origin: Source) -> bool:
        """A request that has ended early is taken back, whether or not the host has seen it."""
        question = self.oracle.put_to(name, origin[1]) if origin[0] == "request" else None
        if question and question.entry.author in self.facts.liars and self._is_cut_off(question.id):
            return True  # only a liar closes it after that
        return bool(question and self.oracle.spared(name, question))

    def _is_cut_off(self, id: str) -> bool:
        """Whether a restore has come since this operation began, and may have lost its posts."""
        questions = self.oracle.operations.get(id, ())
        return any(each.entry.restores < len(self.log.restores) for each in questions)

    def _due(self, name: str, entry: Entry) -> Source | None:
        if entry.author == name or not self.oracle.admits(name, entry):
            return None
        unsure = entry.is_lost or self.log.revived or entry.author in self.facts.liars
        if self.log.restores and unsure:
            return None  # `Healing` demands the messages that must outlast that
        if entry.has_revoked_key or any(len(self.log.identities(m)) > 1 for m in entry.members):
            return None  # it may be held, so `JoinedHistories` demands it
        question = self.oracle.questions.get(entry)
        if question is None:
            return "message", entry.message_id
        if any(answer.author == name for answer in self.log.replies(entry, Role.ANSWER)):
            return None  # it has been shown, and a rebuild would not show it again
        certified_at = self._inboxes[name].certified_at.get(entry.record.hash, 0)
        may_have_expired = self.facts.clocks_wrong or certified_at + 1 >= question.terms.deadline_at
        return None if may_have_expired else ("request", question.id)

    def _see(self, name: str, delivery: proto.Delivery, places: Places) -> None:
        inbox, item, token = self._inboxes[name], delivery.item, delivery.delivery_token
        kind, id = origin = source(item)
        inbox.present.add(token)
        if {inbox.tokens.setdefault(origin, token), inbox.former_tokens.get(origin)} - {
            token,
            None,
        }:
            self.fail("same-token", f"{name} got the {kind} {id} under a second token")
        if origin in inbox.answered and name not in self.facts.liars and not self._is_cut_off(id):
            self.fail("asked-once", f"{name}'s rebuilt store offers {id}, which it had answered")
        if token in inbox.gone:
            self.fail("acknowledged-stays-gone", f"{name} was offered the {kind} {id} again")
        post_id = getattr(item, "post_id", id)
        entry = self.oracle.copy_for(name, post_id) or self.oracle.by_post_id.get(post_id)
        if entry is None or kind == "ending":
            return
        lost = (each for each in self.log.entries if each.message_id == post_id and each.is_lost)
        if not (self.oracle.admits(name, entry) or any(self.oracle.admits(name, e) for e in lost)):
            self.fail("consumed-not-delivered", f"{name} was shown {entry}")
        if self.log.restores and isinstance(item, proto.Multicast):
            return  # it has the stamp and the place of whichever of its posts came first
        if isinstance(item, proto.Multicast) and item.message.sent_at != entry.stamp:
            self.fail("equal-histories", f"{name} has another stamp for {entry}")
        if isinstance(item, proto.CollectiveRequest) and item.deadline_at < entry.stamp:
            self.fail(
                "expired-not-shown", f"{name} was shown {entry}, which came after its deadline"
            )
        if token in inbox.put_off or self.log.restores:
            return
        conversation, sequence = entry.record.conversation, entry.record.sequence
        if self.oracle.keys_change:  # one member's posts may be held while the others' pass
            conversation += entry.author.encode()
        if sequence <= places.get(conversation, 0):
            self.fail("in-order", f"{name} got {entry} after record {places[conversation]}")
        places[conversation] = sequence
