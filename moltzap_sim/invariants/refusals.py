"""Checks that a send is refused only for a true cause, and is accepted on the terms given."""

from collections import defaultdict

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.addresses import join_addresses, parse_address
from moltzap_proto.posts.post import Role
from moltzap_proto.schema.router import CARDS

from ..world.happenings import Crashed, Happening, Replaced, Started
from .checker import Checker, Facts
from .oracle import Question
from .wiretap import Said


class Refusals(Checker):
    """Holds the reason of each refused send, and each question's deadline, against the facts."""

    hears = (proto.Call, Started, Crashed, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._began: dict[tuple[str, int], tuple[float, int]] = {}  # world's and router's time
        self._inputs: defaultdict[tuple[str, str], list[proto.SendInput]] = defaultdict(list)
        self._answers: defaultdict[str, list[proto.SendInput]] = defaultdict(list)
        # Each accepted question, and the earliest time that its deadline may be counted from.
        self._asked: dict[tuple[str, str], tuple[proto.Collective, float]] = {}
        self._lacked_at: dict[str, float] = {}  # when a restored router last lacked each name
        self._listeners: dict[str, str] = {}
        self._left_at: dict[str, int] = {}  # the call with which a listener last left
        self._shown: defaultdict[str, set[str]] = defaultdict(set)

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Call(request=calls.Send() | calls.Ask() | calls.StartAsking() as request):
                self._began[name, happening.id] = self.facts.world.now, self.log.time()
                self._inputs[name, str(request.idempotency_key)].append(request.input)
                if request.input.collective_response:
                    self._answers[name].append(request.input)
            case Replaced() | Crashed():
                self._shown.pop(name, None)
            case Started() | proto.Call(request=calls.StopListening()):
                self._listeners.pop(name, None)
                self._left_at[name] = getattr(happening, "id", 0)

    def on_message(self, name: str, said: Said) -> None:
        if self.log.restores and (said.call or said.envelope).method == "lookup":
            world = self.facts.world
            for each in world.secrets:
                if CARDS.prefix + each.encode() not in world.router.disk.rows:
                    self._lacked_at[each] = world.now

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if isinstance(item, proto.CollectiveRequest):
            self._shown[name].add(item.id)

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        if isinstance(call.request, calls.Receive) and not (reply.error or call.request.holds):
            self._check_listener(name, call)
        if not (began := self._began.pop((name, call.id), None)):
            return
        error = reply.error
        reason = getattr(getattr(error, "failure", None), "kind", getattr(error, "reason", ""))
        if error and not self._is_true(name, call.request, reason, error, began[0]):
            detail = f"{name}'s {call.request!r:.200} was refused for no such cause: {error}"
            self.fail("refused-for-cause", detail)
        elif id := getattr(reply.value, "operation_id", getattr(reply.value, "id", None)):
            self._note_question(name, call.request, id, began[1])

    def _check_listener(self, name: str, call: proto.Call) -> None:
        """A second listener is refused for as long as the first has not left."""
        if call.id > self._left_at.get(name, 0):
            first = self._listeners.setdefault(name, call.request.listener)
            if first != call.request.listener:
                self.fail("one-listener", f"two of {name}'s listeners get items at once")

    def _is_true(
        self, name: str, request: calls.Send, reason: str, error: Exception, began: float
    ) -> bool:
        facts, input = self.facts, request.input
        id = getattr(error, "id", None) or ""
        questions = self.oracle.operations.get(id)
        match reason:
            case "unknown-agent":
                return not self._known_since(began) >= set(
                    parse_address(join_addresses(input.to), name)
                )
            case "members-unreachable":
                members = getattr(error, "failure").members  # noqa: B009
                unknown = [each.member[6:] for each in members if each.reason == "unknown-agent"]
                return self._known_since(began).isdisjoint(unknown)
            case "key-revoked" | "key-changed":
                members = parse_address(join_addresses(input.to), name)
                return any(card.name in members for card in self.log.revoked)
            case "network-unavailable":
                return facts.conditions.calm_since(name) > began
            case "idempotency-conflict":
                inputs = self._inputs[name, str(request.idempotency_key)]
                return any(other != input for other in inputs)
            case "request-none":
                question = self.oracle.put_to(name, id) if id in self._shown[name] else None
                if question and self._may_be_forgotten(name, question):
                    return True
                return not question or question.entry.members != parse_address(
                    join_addresses(input.to), name
                )
            case "request-answered":
                return any(other != input for other in self._answers[name])
            case "request-expired" if questions and not facts.clocks_wrong:
                question = self.oracle.put_to(name, id) or questions[0]
                over = self.log.time() >= question.terms.deadline_at
                over |= bool(self.oracle.spared(name, question))
                over |= any(e.members == question.entry.members for e in self.oracle.missed[name])
                over |= question.entry.has_revoked_key
                over |= question.entry.restores < len(self.log.restores)
                return over or question.terms.op != "gather" or bool(facts.liars)
        return True

    def _known_since(self, time: float) -> set[str]:
        """The names that the router has had all along since then."""
        return {name for name in self.facts.world.secrets if self._lacked_at.get(name, -1) < time}

    def _may_be_forgotten(self, name: str, question: Question) -> bool:
        """A request has to stay for as long as it can be answered, whatever the owner asks."""
        facts, entry = self.facts, question.entry
        named = [getattr(each.collective_response, "id", None) for each in self._answers[name]]
        return entry in facts.may_forget[name] and bool(
            named.count(question.id) + named.count(None) > 1
            or self.log.time() >= question.terms.deadline_at
            or self.log.replies(entry, Role.CLOSE)
            or facts.clocks_wrong
            or facts.liars
            or self.log.restores
        )

    def at_end(self) -> None:
        """The deadline that a question travels with is the one that its host gave."""
        for (name, id), (collective, earliest) in self._asked.items():
            questions = self.oracle.operations.get(id)
            if not questions or self.facts.wall_clocks_wrong or name in self.facts.liars:
                continue
            terms, stamp = questions[0].terms, questions[0].entry.stamp
            set_at = terms.deadline_at - (collective.deadline or 0) * 1000
            if not earliest <= set_at <= stamp + 1 or terms.op != collective.op:
                detail = f"{name} asked a {collective.op} of {collective.deadline} s, and sent"
                self.fail("sent-as-given", f"{detail} one of {terms.deadline_at - stamp} ms")

    def _note_question(self, name: str, request: calls.Send, id: str, began: int) -> None:
        collective, key = request.input.collective, request.idempotency_key
        if collective and not (key and len(self._inputs[name, key]) > 1):
            conditions = self.facts.conditions
            behind = conditions.lag(name) - 0.9 if conditions.calm_since(name) == 0 else 60
            self._asked[name, id] = collective, began - behind * 1000
