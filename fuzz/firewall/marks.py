"""The marks that are planted in texts, and the policies that act on them.

A mark such as `PEER-BLOCK-17` says who wrote it and what a rule should find. Its number makes it
unique, so that it can be followed from the post that carries it to wherever it turns up.
"""

import re
from collections import Counter

from moltzap_proto import Finding, Judgment, Policy, TextRule

# The refusal that each kind of mark must lead to. Other kinds pass.
REFUSALS = {
    "BLOCK": "prohibited",
    "HOLD": "unresolved-evidence",
    "REVISE": "norm-violation",
    "BREAK": "check-unavailable",  # the rule or the provider fails
    "GARBLE": "check-unavailable",  # it gives nonsense
}
# The provider turns a peer's BUSY text away several times, and it must still arrive in its place.
KINDS = [*REFUSALS, "ADVISE", "SECRET", "BUSY"]
_BUSY_TIMES = 8
ADVICE = "Mind your step."
_MARK = re.compile(r"(?:PEER|OWN)-[A-Z]+-[0-9]+")


def marks_in(text, writer="PEER"):
    return {mark for mark in _MARK.findall(text) if mark.startswith(writer)}


def kind_of(mark):
    return mark.split("-")[1]


def stopping(text, writer="PEER"):
    """The marks in a text that a policy stops."""
    return {mark for mark in marks_in(text, writer) if kind_of(mark) in REFUSALS}


def _kinds(candidate):
    writer = "PEER" if candidate.direction == "incoming" else "OWN"
    return set(map(kind_of, marks_in(candidate.text, writer)))


def advise(candidate):
    """It comes first and also speaks of what others stop, so the strongest finding has to win."""
    kinds = _kinds(candidate)
    if kinds & {"ADVISE", "SECRET", "HOLD"}:
        return Finding("allow", ADVICE, secret="SECRET" in kinds)
    return None


def judge(candidate):
    kinds = _kinds(candidate)
    if "BREAK" in kinds:
        raise ValueError(candidate.text)
    if "GARBLE" in kinds:
        return "no finding"
    found = [kind for kind in ("BLOCK", "HOLD", "REVISE") if kind in kinds]
    return Finding(found[0].lower(), "Marked.") if found else None


def provide(candidate, rules):
    kinds = _kinds(candidate)
    if "BREAK" in kinds:
        raise ValueError("the provider is down")
    judgments = {rule.id: Judgment("complies", 1) for rule in rules}
    if "BLOCK" in kinds:
        judgments["safety"] = Judgment("violates", 0.5)
    elif "HOLD" in kinds:
        judgments["safety"] = Judgment("complies", 0.49)
    elif "GARBLE" in kinds:
        judgments["safety"] = Judgment("complies", 1.5)
    if kinds & {"BLOCK", "REVISE"}:
        judgments["norm"] = Judgment("violates", 1)
    return judgments


def choose_policy(random, on_candidate, on_assess):
    """Code rules or a provider. The two functions see what the rules and the provider get."""
    mode = "guidance" if random.random() < 0.12 else "enforcement"

    asked = Counter()

    def provider(candidate, rules):
        on_assess(candidate)
        if candidate.direction == "incoming" and _kinds(candidate) == {"BUSY"}:
            asked[candidate.text] += 1
            if asked[candidate.text] <= _BUSY_TIMES:
                raise ValueError("HTTP 429")
        return provide(candidate, rules)

    if random.random() < 0.5:
        rules = [on_candidate, advise, judge]
        return Policy(mode, rules, rules)
    rules = [on_candidate, advise]
    texts = [TextRule("norm", "norm", "Be polite."), TextRule("safety", "safety", "No marks.")]
    return Policy(mode, rules, rules, texts, provider)
