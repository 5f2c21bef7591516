"""Running a policy's rules on candidates, and asking a provider about its text rules."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from ..contract import Assess, Assessed, Report
from ..kernel.kernel import Steps
from ..mailbox.mailbox import Mailbox
from ..values import Candidate, Decision, Problem, Refusal, Ruling, TextRule, Uncertainty, Verdict
from .decisions import Decisions, decide
from .policy import Finding, Judgment, Policy, Rule, rule_id

ASSESS_TIMEOUT = 15.0
UNAVAILABLE = "One of your owner's checks could not be made."
_REFUSALS: dict[Verdict, Refusal] = {
    "block": "prohibited",
    "hold": "unresolved-evidence",
    "revise": "norm-violation",
}


def _unavailable(rule: str) -> Ruling:
    return Ruling(rule, "hold", UNAVAILABLE, "check-unavailable")


class RuleEvaluator:
    def __init__(self, mailbox: Mailbox, policy: Policy | None) -> None:
        self.decisions = Decisions(mailbox.journal)
        self._box = mailbox
        self._policy = policy
        self._ids = itertools.count(1)
        self._asked: dict[int, Assessed | None] = {}

    def evaluate(self, candidates: Mapping[str, Candidate]) -> Steps[list[Decision]]:
        """Decide on candidates, by check id, side by side. Returns in the step that stores them."""
        box, policy = self._box, self._policy
        rulings: dict[str, list[Ruling]] = {}
        asked: dict[str, tuple[int, list[TextRule]]] = {}
        for id, candidate in candidates.items():
            if policy is None:  # it was there when this came in, and must not be skipped
                rulings[id] = [_unavailable("missing-policy")]
                continue
            rulings[id], private = self._run(policy.code_rules(candidate.direction), candidate)
            if (
                not private
                and candidate.text
                and (rules := policy.assessed_rules(candidate.direction))
            ):
                asked[id] = self._ask(candidate, rules), rules
        until = box.kernel.now + ASSESS_TIMEOUT
        for id, (number, rules) in asked.items():
            yield from box.kernel.until(partial(self._asked.get, number), (self, number), until)
            rulings[id] += self._read(self._asked.pop(number), rules)
        if asked:
            box.journal.sync()  # a provider may judge differently a second time
        enforcing = policy is None or policy.mode == "enforcement"
        made = [decide(id, candidates[id], found, enforcing) for id, found in rulings.items()]
        for decision in made:
            yield from self.decisions.add(decision)
            box.notify("decided", decision)
        return made

    def on_assessed(self, event: Assessed) -> None:
        if event.id in self._asked:
            self._asked[event.id] = event
            self._box.kernel.wake((self, event.id))

    def _run(self, rules: Sequence[Rule], candidate: Candidate) -> tuple[list[Ruling], bool]:
        """The rulings, and whether the provider is to be left out of it."""
        rulings, private = [], False
        for rule in rules:
            try:
                found = rule(candidate)
                if found is None:
                    continue
                found = _checked(found)
            except Exception as error:  # its message may quote the candidate
                self._report(f"the rule {rule_id(rule)} failed with {type(error).__name__}")
                rulings.append(_unavailable(rule_id(rule)))
                continue
            private |= found.secret or found.outcome == "block"
            rulings.append(
                Ruling(
                    rule_id(rule),
                    found.outcome,
                    found.instruction,
                    _REFUSALS.get(found.outcome),
                    found.next_action,
                    found.expectation,
                )
            )
        return rulings, private

    def _ask(self, candidate: Candidate, rules: list[TextRule]) -> int:
        number = next(self._ids)
        self._asked[number] = None
        self._box.kernel.emit(Assess(number, candidate, rules))
        return number

    def _read(self, reply: Assessed | None, rules: list[TextRule]) -> list[Ruling]:
        if reply is None or reply.error:
            cause = reply.error if reply else f"no reply in {ASSESS_TIMEOUT:g} s"
            self._report(f"the provider failed: {cause}")
            return [_unavailable(rule.id) for rule in rules]
        rulings = [self._rule_on(rule, _judgment(reply.judgments, rule)) for rule in rules]
        return [ruling for ruling in rulings if ruling]

    def _rule_on(self, rule: TextRule, judgment: Judgment | None) -> Ruling | None:
        assert self._policy
        words, safety = rule.guidance or rule.text, rule.kind == "safety"
        if judgment is None:
            self._report(f"the provider gave no valid judgment on {rule.id}")
            return _unavailable(rule.id)
        if judgment.probability < self._policy.minimum_probability:
            outcome: Verdict = "hold" if safety else "allow"
            doubt = Uncertainty(judgment.choice, judgment.probability)
            return Ruling(rule.id, outcome, words, _REFUSALS.get(outcome), uncertain=doubt)
        if judgment.choice != "violates":
            return None
        outcome = "block" if safety else "revise"
        return Ruling(rule.id, outcome, words, _REFUSALS[outcome])

    def _report(self, detail: str) -> None:
        """For the owner's log only, and not for `status`: a provider's error may quote a peer."""
        self._box.kernel.emit(Report(Problem("check-unavailable", detail)))


def _checked(found: object) -> Finding:
    """msgspec does not check a constructor's arguments, and the finding has to be stored."""
    if not isinstance(found, Finding):
        raise TypeError("a rule returns a Finding or None")
    return msgspec.json.decode(msgspec.json.encode(found), type=Finding)


def _judgment(judgments: object, rule: TextRule) -> Judgment | None:
    if not isinstance(judgments, Mapping):
        return None
    try:
        judgment = msgspec.convert(msgspec.to_builtins(judgments.get(rule.id)), Judgment)
    except (msgspec.ValidationError, TypeError, ValueError, RecursionError):
        return None
    return judgment if 0 <= judgment.probability <= 1 else None
