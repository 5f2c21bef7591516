"""Checks that a send either fails having sent nothing, or is logged once, as given, in order."""

from collections import Counter
from typing import TypeAlias

from msgspec import Struct

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.addresses import join_addresses, parse_address
from moltzap_proto.codec import admit
from moltzap_proto.instances import to_content
from moltzap_proto.limits import MAX_ANSWER
from moltzap_proto.posts.post import Role, post_id
from moltzap_proto.schema.endpoint import ENDINGS

from ..router_log import Entry, rows_of
from ..world.happenings import Happening, Replaced, Stored
from .checker import Checker, Facts

Wording: TypeAlias = tuple[str, str]  # author and text
_KEY_LIFE = 6.9 * 86_400  # a little short of the 7 days, which are counted on an estimated clock


class Accepted(Struct, frozen=True):
    """A send that its endpoint has accepted, with the result that the host got."""

    name: str
    request: calls.Send
    result: proto.SendResult


class Attempt:
    """All calls with one idempotency key, or one call without. It may post once."""

    def __init__(self, began: float) -> None:
        self.began = began
        self.result: proto.SendResult | None = None


class Sending(Checker):
    """Matches the hosts' sends and their results with the posts in the router's log."""

    hears = (proto.Call, proto.Notice, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._keys: dict[tuple[str, str], Attempt] = {}
        self._open: dict[tuple[str, int], Attempt] = {}
        self._unrefused: dict[Wording, Counter[Attempt]] = {}
        self._logged: dict[Wording, set[str]] = {}  # ids of posts, or of their operations
        self._unlogged: list[Accepted] = []
        self._turns: dict[bytes, int] = {}
        self._last_turn: dict[tuple[str, tuple[str, ...]], int] = {}
        self._failed: set[str] = set()
        self._lost: set[tuple[str | None, str | None]] = set()

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is proto.Notice and happening.topic == "posted":
            self._turns[happening.value.id] = len(self._turns)
        elif type(happening) is proto.Notice and happening.topic == "rejected":
            # Later posts pass it. If its author missed the rejection, it may yet be taken.
            self._turns[post_id(happening.value)] = -1
        elif type(happening) is Stored:  # a new store keeps quiet about its items for a while
            for ending in rows_of(ENDINGS, happening.changes):
                self.on_item(name, ending.item)
            if name in self.facts.rebuilt:
                self._forget_deleted(name)
        elif type(happening) is Replaced:  # what had not left the outbox is lost with the store
            self.at_end()
            self._lost.update(_ids(each.result) for each in self._unlogged if each.name == name)
            self._unlogged = [each for each in self._unlogged if each.name != name]
        elif type(happening) is proto.Call and isinstance(
            happening.request, calls.Send | calls.Ask | calls.StartAsking
        ):
            key, now = happening.request.idempotency_key, self._time(name)
            attempt = self._keys.get((name, str(key))) if key else None
            if attempt is None or now - attempt.began > _KEY_LIFE:
                attempt = Attempt(now)
                if key:
                    self._keys[name, str(key)] = attempt
            self._open[name, happening.id] = attempt
            wording = name, str(happening.request.input.text or "")
            self._unrefused.setdefault(wording, Counter())[attempt] += 1

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        attempt, error = self._open.pop((name, call.id), None), reply.error
        if attempt is None:
            return
        if isinstance(error, proto.SendError) and error.reason == "outcome-unknown":
            self._keys[name, str(error.idempotency_key)] = attempt
        elif _is_refusal(error) if error else self._came_as_refusal(call.request, reply.value):
            wording = name, str(call.request.input.text or "")
            self._unrefused[wording] -= Counter([attempt])
            self._check_count(wording)
        elif isinstance(reply.value, proto.SendResult):
            self._accept(attempt, Accepted(name, call.request, reply.value))

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.OperationFailed):
            self._failed.add(item.id)

    def on_entry(self, entry: Entry) -> None:
        if entry.author in self.facts.liars:
            return
        if (turn := self._turns.get(entry.post.id, -1)) >= 0:
            # After a restore or a new key, a conversation that has to wait lets the others pass.
            may_pass = self.log.restores or self.oracle.keys_change
            line = entry.author, entry.members if may_pass else ()
            if turn < self._last_turn.get(line, 0):
                self.fail("author-order", f"{entry} was overtaken by a later post of its author")
            self._last_turn[line] = turn
        if entry.post.role is not Role.MESSAGE:
            earlier = self.log.replies(entry.request, entry.post.role)[:-1] if entry.request else ()
            if any(other.author == entry.author for other in earlier):
                self.fail("sent-once", f"{entry} is its second {entry.post.role.name.lower()}")
        elif entry not in self.oracle.contents:
            self.fail("sent-as-given", f"{entry} cannot be read")
        else:
            question, wording = self.oracle.questions.get(entry), (entry.author, self._text(entry))
            self._logged.setdefault(wording, set()).add(
                question.id if question else entry.message_id
            )
            self._check_count(wording)

    def at_end(self) -> None:
        self._unlogged = [each for each in self._unlogged if not self._is_logged(each)]

    def at_rest(self) -> None:
        for each in self._unlogged:
            if each.name not in self.facts.liars:
                self.fail(
                    "accepted-is-sent", f"{each.name} got {each.result}, but it is not in the log"
                )

    def _forget_deleted(self, name: str) -> None:
        """A rebuilt store cannot know the key of a send that the router has deleted."""
        for entry in self.oracle.missed[name]:
            if entry.author == name and entry in self.oracle.contents:
                question = self.oracle.questions.get(entry)
                id = question.id if question else None
                self._lost.update([(entry.message_id, id), (None, id)])
                self._logged.get((name, self._text(entry)), set()).discard(id or entry.message_id)

    def _came_as_refusal(self, request: object, result: object) -> bool:
        id = getattr(result, "operation_id", None)
        inbound = getattr(request, "failure_delivery", "") == "inbound"
        return (
            inbound
            and id in self._failed
            and id not in self.oracle.operations
            and not any(id == each for _, each in self.facts.interrupted)
        )

    def _accept(self, attempt: Attempt, accepted: Accepted) -> None:
        result = accepted.result
        if (
            attempt.result is None
            or _ids(attempt.result) in self._lost
            or self._forgot(accepted.name)
            or (attempt.result.rejected and accepted.name in self.facts.rebuilt)
        ):
            attempt.result = result  # if both reach the log after all, `_check_count` sees it
        if _ids(first := attempt.result) != _ids(result):
            self.fail("sent-once", f"one key gave {accepted.name} {first} and then {result}")
        if not self._is_logged(accepted):
            self._unlogged.append(accepted)
            if not result.pending:
                self.fail(
                    "accepted-is-sent", f"{accepted.name} got {result} before the router had it"
                )

    def _is_logged(self, accepted: Accepted) -> bool:
        """Also compares what is in the log with what the host gave."""
        name, input, result = accepted.name, accepted.request.input, accepted.result
        if (result.post_id or result.operation_id) in self.facts.rejected:
            return True  # as far as it has to be
        if (name, result.operation_id) in self.facts.interrupted:
            return True
        members = parse_address(join_addresses(input.to), name)
        if result.post_id is None:
            asked = self.oracle.operations.get(result.operation_id or "", [])
            entries = [question.entry for question in asked]
            places = [tuple(sorted((name, other))) for other in members if other != name]
        else:
            entry = self.oracle.by_post_id.get(result.post_id)
            entries, places = [entry] if entry else [], [members]
        if len(entries) < len(places):
            # A gather that was half sent when its store was lost has failed, and keeps its key.
            rebuilt = bool(entries) and name in self.facts.rebuilt
            return rebuilt and result.operation_id in self._failed
        if sorted(entry.members for entry in entries) != places or not all(
            self._says(entry, input, result) for entry in entries
        ):
            self.fail("sent-as-given", f"{entries[0]} is not what {name} sent and got {result} for")
        return True

    def _says(self, entry: Entry, input: proto.SendInput, result: proto.SendResult) -> bool:
        response = input.collective_response
        if response is None:
            if entry not in self.oracle.contents:
                return False
            message = self.oracle.message(entry.author, entry)
            return (message.text, message.data, message.reply_to, message.metadata) == (
                input.text or "",
                to_content(input.data),
                getattr(input.reply_to, "post_id", input.reply_to),
                input.metadata or {},
            )
        question = self.oracle.questions.get(entry.request) if entry.request else None
        if question is None or response.id not in (None, question.id):
            return False
        late = entry.stamp > question.terms.deadline_at
        if not result.pending and bool(result.late) != late:
            self.fail(
                "late-is-told", f"{entry} is {'late' if late else 'on time'}, but got {result}"
            )
        said = self.oracle.verdict(question, entry.body)
        if response.content is None:
            return said == proto.Declined()
        content = admit(to_content(response.content), MAX_ANSWER)
        return said == proto.Answered(question.form.coerce(content))

    def _check_count(self, wording: Wording) -> None:
        logged, allowed = len(self._logged.get(wording, ())), len(self._unrefused.get(wording, ()))
        if logged > allowed and not self._forgot(wording[0]):
            name, text = wording
            detail = f"{name} posted {text[:60]!r} {logged} times, for {allowed} sends not refused"
            self.fail("sent-once", detail)

    def _forgot(self, name: str) -> bool:
        """Nobody remembers a send that both its author's store and the router's have lost."""
        if self.facts.has_lost_profile(name):
            return True  # nor one that only a lost key could read
        return name in self.facts.rebuilt and bool(self.log.restores)

    def _text(self, entry: Entry) -> str:
        return self.oracle.message(entry.author, entry).text

    def _time(self, name: str) -> float:
        """Seconds by which a key may have aged, as either clock may have leapt."""
        world = self.facts.world
        ahead = world.host(name).clock.read() - world.now
        return self.log.time() / 1000 + ahead


def _ids(result: proto.SendResult) -> tuple[str | None, str | None]:
    return result.post_id, result.operation_id


def _is_refusal(error: proto.MoltZapError) -> bool:
    """An `Ask` can also fail after it has been sent."""
    if isinstance(error, proto.CollectiveError):
        return error.failure.kind != "operation-failed"
    return not isinstance(error, proto.ClosedError | proto.StoreError | proto.ServiceRpcError)
