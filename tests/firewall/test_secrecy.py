"""The quick share of the firewall's fuzzer, and proof that it sees leaks."""

import pytest

from fuzz import firewall
from fuzz.planting import Bug, planted

LEAKS = [
    Bug(
        "form-unchecked",
        "firewall.gate",
        "None if entry.expired else request.requested_schema",
        "None",
    ),
    Bug("field-names-unchecked", "firewall.candidates", "f'{name}: '", "''"),
    Bug(
        "answer-not-replaced",
        "firewall.gate",
        "MemberOutcome(entry.member, _withheld(decision))",
        "entry",
    ),
    Bug("unseen-question-shown", "firewall.gate", "if unseen and unseen.stops", "if False"),
    Bug("result-of-withheld-request", "firewall.gate", "if request and request.stops", "if False"),
    Bug("answerable-unadmitted", "collectives.requests", "request.admitted and ", ""),
    Bug("refusal-ignored", "firewall.guard", "if decision.refusal", "if False"),
    Bug("checks-not-resumed", "firewall.lanes", "if self.added:", "if False:"),
]


def test_withheld_text_reaches_the_host_by_no_route_and_a_refused_send_leaves_no_post():
    withheld, refused = firewall.run(range(25))
    assert withheld > 25 and refused > 10


@pytest.mark.parametrize("bug", LEAKS, ids=lambda bug: bug.name)
def test_the_fuzzer_finds_a_planted_leak(bug):
    with planted(bug), pytest.raises(firewall.LeakError):
        firewall.run(range(200))
