"""Turning what rules and providers say into rulings, trusting neither to be well formed.

Nothing here waits or stores, so an endpoint and a trial of a policy on a transcript share it.
"""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from ..values import Candidate, Refusal, Ruling, TextRule, Uncertainty, Verdict
from .builtin import BuiltIn
from .policy import Finding, Judgment, Policy, rule_id

UNAVAILABLE = "One of your owner's checks could not be made."
_REFUSALS: dict[Verdict, Refusal] = {
    "block": "prohibited",
    "hold": "unresolved-evidence",
    "revise": "norm-violation",
}


def unavailable(rule: str) -> Ruling:
    """The ruling of a rule that could not be applied. It holds, so the firewall fails closed."""
    return Ruling(rule, "hold", UNAVAILABLE, "check-unavailable")


def run_code_rules(
    policy: Policy, candidate: Candidate, report: Callable[[str], object]
) -> tuple[list[Ruling], list[TextRule]]:
    """The code rules' rulings, and the text rules that the provider is still to judge."""
    rulings, private = [], False
    for rule in policy.code_rules(candidate.direction):
        try:
            found = rule(candidate)
            if found is None:
                continue
            found = found if isinstance(rule, BuiltIn) else _checked(found)
        except Exception as error:  # its message may quote the candidate
            report(f"the rule {rule_id(rule)} failed with {type(error).__name__}")
            rulings.append(unavailable(rule_id(rule)))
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
                secret=found.secret,
            )
        )
    judged = candidate.text and not private
    return rulings, policy.assessed_rules(candidate.direction) if judged else []


def read_judgment(judgments: object, rule: TextRule) -> Judgment | None:
    """What a provider's reply says about one rule, or None if that is no valid judgment."""
    if not isinstance(judgments, Mapping):
        return None
    try:
        judgment = msgspec.convert(msgspec.to_builtins(judgments.get(rule.id)), Judgment)
    except (msgspec.ValidationError, TypeError, ValueError, RecursionError):
        return None
    return judgment if 0 <= judgment.probability <= 1 else None


def apply_judgments(policy: Policy, rules: Sequence[TextRule], judgments: object) -> list[Ruling]:
    """The text rules' rulings. One that has no valid judgment is unavailable."""
    rulings = [_rule_on(policy, rule, read_judgment(judgments, rule)) for rule in rules]
    return [ruling for ruling in rulings if ruling]


def _rule_on(policy: Policy, rule: TextRule, judgment: Judgment | None) -> Ruling | None:
    words, safety = rule.guidance or rule.text, rule.kind == "safety"
    if judgment is None:
        return unavailable(rule.id)
    if judgment.probability < policy.minimum_probability:
        outcome: Verdict = "hold" if safety else "allow"
        doubt = Uncertainty(judgment.choice, judgment.probability)
        return Ruling(rule.id, outcome, words, _REFUSALS.get(outcome), uncertain=doubt)
    if judgment.choice != "violates":
        return None
    outcome = "block" if safety else "revise"
    return Ruling(rule.id, outcome, words, _REFUSALS[outcome])


def _checked(found: object) -> Finding:
    """msgspec does not check a constructor's arguments, and the finding has to be stored."""
    if not isinstance(found, Finding):
        raise TypeError("a rule returns a Finding or None")
    return msgspec.json.decode(msgspec.json.encode(found), type=Finding)
