"""Judges Bob's firewall, by following each mark from the router's log to what Bob is given."""

from collections import Counter

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.posts.hashing import format_id
from moltzap_proto.posts.post import Role
from moltzap_sim.invariants.checker import Facts, InvariantError
from moltzap_sim.invariants.oracle import address
from moltzap_sim.world.happenings import Crashed

from .marks import ADVICE, REFUSALS, kind_of, marks_in, stopping


def _words(entry):
    return (entry.body or b"").decode(errors="replace")


class Referee:
    """Watches Bob's endpoint. It raises `InvariantError` for the first thing that is wrong."""

    def __init__(self, world):
        self.world = world
        self.facts = Facts(world, lambda entry: self.facts.oracle.add(entry))
        self.stopped = []  # the ids of the checks that have withheld something
        self._calls = {}
        self._held = {}  # the marks in each withheld text that the owner has read, by check id
        self._freeing = set()  # marks whose release has been asked for
        self._freed = set()  # and has been confirmed
        self._assessed = Counter()
        self._posted = {}  # the ids of Bob's own stored messages, by address
        self._restarts = 0
        self._wrong = []  # found inside a rule, where an exception would count as the rule's own
        world.observe(self._watch)

    @property
    def _enforcing(self):
        return self.world.policies["bob"].mode == "enforcement"

    def _stops(self, text, released):
        return stopping(text) - released if self._enforcing else set()

    def on_rule(self, candidate):
        """A rule is shown who really speaks, and the admitted messages that came before."""
        if self._stops(repr(candidate.history), self._freeing):
            self._wrong.append(("withheld", f"a rule was shown {candidate.history!r:.500}"))
        if candidate.direction == "outgoing":
            shown = {message.post_id for message in candidate.history}
            if missing := self._posted.get(candidate.address, set()) - shown:
                self._wrong.append(("true-candidate", f"a send was judged without {missing}"))
        marks = marks_in(candidate.text)
        if candidate.direction == "outgoing" or candidate.kind != "message" or not marks:
            return
        earlier = []
        for entry in self._conversations()[candidate.address]:
            if marks & marks_in(_words(entry)):
                break
            earlier.append(entry)
        shown = [message.post_id for message in candidate.history]
        if candidate.sender != f"agent:{entry.author}" or not self._is_view(shown, earlier, set()):
            self._wrong.append(("true-candidate", f"{entry} was shown as {candidate!r:.500}"))

    def on_provider(self, candidate):
        marks = marks_in(candidate.text, "PEER" if candidate.direction == "incoming" else "OWN")
        self._assessed.update(marks)
        if "SECRET" in map(kind_of, marks):
            self._wrong.append(("secret-stays-home", f"the provider was shown {marks}"))
        judged = [mark for mark in marks if kind_of(mark) not in ("BREAK", "GARBLE", "BUSY")]
        if any(self._assessed[mark] > 1 + self._restarts for mark in judged):
            self._wrong.append(("judged-once", f"the provider was asked again about {marks}"))

    def _watch(self, name, happening):
        if self._wrong:
            raise InvariantError(*self._wrong[0])
        if name != "bob":
            return
        request = None
        match happening:
            case Crashed() | proto.Stopped():
                self._restarts += 1
            case proto.Call(id, request):
                self._calls[id] = request
                if isinstance(request, calls.Release):
                    self._freeing |= self._held[request.check_id]
            case proto.Reply():
                request = self._calls.pop(happening.call)
                self._on_reply(request, happening)
            case proto.Notice("decided", decision) if decision.refusal:
                self.stopped += [decision.check_id] * (decision.direction == "incoming")
            case proto.Notice("posted", posted):
                self._on_posted(posted)
        given = type(happening) in (proto.Reply, proto.Notice, proto.Report)
        if given and not isinstance(request, calls.ReadWithheld):
            said = repr(happening) + str(getattr(happening, "error", ""))
            if marks := self._stops(said, self._freeing):
                raise InvariantError("withheld", f"Bob was given {marks} in {said[:500]}")

    def _on_posted(self, posted):
        """A message counts for the rules from now on, though the router may not have it yet."""
        draft = posted.draft
        if self._enforcing and (marks := stopping(repr(posted), "OWN")):
            raise InvariantError("withheld", f"Bob has posted {marks}")
        if draft.role is Role.MESSAGE and b'"collective"' not in draft.body:
            at = address(tuple(card.name for card in draft.readers), "bob")
            self._posted.setdefault(at, set()).add(format_id("pst", posted.id))

    def _on_reply(self, request, reply):
        if isinstance(reply.error, proto.FirewallSendError):
            due = {REFUSALS[kind_of(mark)] for mark in stopping(repr(request), "OWN")}
            if not (self._enforcing and due == {reply.error.refusal}):
                raise InvariantError("admitted", f"{request!r:.300} was refused: {reply.error}")
        elif reply.error:
            pass
        elif isinstance(request, calls.ReadWithheld):
            self._held[request.check_id] = marks_in(reply.value)
        elif isinstance(request, calls.Release):
            self._freed |= self._held[request.check_id]
        elif isinstance(request, calls.Send) and reply.value.post_id:
            self._check_advice(repr(request), "OWN", reply.value.guidance)

    def _check_advice(self, text, writer, guidance):
        kinds = set(map(kind_of, marks_in(text, writer)))
        advised = ADVICE in repr(guidance)
        silent = not self._enforcing and kinds & REFUSALS.keys() and not guidance
        if advised != bool(kinds & {"ADVISE", "SECRET", "HOLD"}) or silent:
            raise InvariantError("advised", f"{text:.300} came with the guidance {guidance}")

    def check_at_rest(self):
        """Gives how many texts were withheld from Bob, and how many of his sends were refused."""
        inbox = list(self.facts.read_all("bob", calls.ReadInbox()))
        if len({each.delivery_token for each in inbox}) < len(inbox):
            raise InvariantError("admitted", "an item is in Bob's inbox twice")
        for at, entries in self._conversations().items():
            self._check_conversation(at, entries, inbox)
        for questions in self.facts.oracle.operations.values():
            self._check_operation(questions, inbox)
        decisions = list(self.facts.read_all("bob", calls.ReadDecisions(limit=7)))
        if len({each.check_id for each in decisions}) < len(decisions):
            raise InvariantError("judged-once", "one check has two decisions")
        refusals = Counter(each.direction for each in decisions if each.refusal)
        return refusals["incoming"], refusals["outgoing"]

    def _conversations(self):
        conversations = {}
        for entry in self.facts.log.feeds.get("bob", ()):
            if self.facts.oracle.admits("bob", entry):
                conversations.setdefault(address(entry.members, "bob"), []).append(entry)
        return conversations

    def _is_view(self, shown, entries, freed):
        """Whether these post ids are the entries that pass. A released one may come anywhere."""
        ids = [entry.post.formatted_id for entry in entries]
        late = {id for id, e in zip(ids, entries, strict=True) if self._stops(_words(e), set())}
        due = {id for id, e in zip(ids, entries, strict=True) if not self._stops(_words(e), freed)}
        in_order = [id for id in shown if id not in late] == [id for id in ids if id not in late]
        return in_order and len(set(shown)) == len(shown) and due <= set(shown) <= set(ids)

    def _check_conversation(self, at, entries, inbox):
        history = [each.post_id for each in self.facts.read_all("bob", calls.ReadHistory(at))]
        if not self._is_view(history, entries, self._freed):
            raise InvariantError("admitted", f"Bob's history of {at} is not what passes")
        messages = [
            e for e in entries if e.author != "bob" and e not in self.facts.oracle.questions
        ]
        got = [each for each in inbox if isinstance(each.item, proto.Multicast)]
        got = [each for each in got if each.item.message.address == at]
        if not self._is_view([each.item.message.post_id for each in got], messages, self._freed):
            raise InvariantError("admitted", f"Bob's messages at {at} are not those that pass")
        for each in got:
            self._check_advice(repr(each.item), "PEER", each.guidance)

    def _check_operation(self, questions, inbox):
        """The last result has each answer in the clear, unless that answer itself is stopped."""
        first, log = questions[0], self.facts.log
        entry = first.entry
        owed = entry.author == "bob" or (first.terms.op != "gather" and "bob" in entry.members)
        if not owed or entry.author in self.facts.liars or self._stops(_words(entry), self._freed):
            return
        ends = [each.item for each in inbox if getattr(each.item, "id", None) == first.id]
        ends = [item for item in ends if not isinstance(item, proto.CollectiveRequest)]
        if not ends or (len(ends) > 1 and not self._freeing):
            raise InvariantError("admitted", f"Bob got {len(ends)} endings of {entry}")
        answers = [answer for each in questions for answer in log.replies(each.entry, Role.ANSWER)]
        for each in getattr(ends[-1], "outcomes", ()):
            if isinstance(each.outcome, proto.Withheld):
                answer = next(one for one in answers if f"agent:{one.author}" == each.member)
                due = {REFUSALS[kind_of(mark)] for mark in self._stops(_words(answer), self._freed)}
                if due != {each.outcome.reason}:
                    raise InvariantError("admitted", f"{answer} is withheld, as {each.outcome}")
