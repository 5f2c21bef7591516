"""Bugs that let text past the firewall, or hold back what it has admitted."""

from ..planting import Bug

FUZZER = "firewall"

BUGS = [
    Bug(
        "form-unchecked",
        "firewall.withheld:post_candidate",
        "None if entry.expired else request.requested_schema",
        "None",
    ),
    Bug("field-names-unchecked", "firewall.candidates:_lines", "f'{name}: '", "''"),
    Bug(
        "answer-not-replaced",
        "firewall.incoming:IncomingFilter._censor_outcomes",
        "MemberOutcome(entry.member, _withheld(decision))",
        "entry",
    ),
    Bug(
        "result-of-withheld-request",
        "firewall.incoming:IncomingFilter._settle_end",
        "if request and request.stops",
        "if False",
    ),
    Bug(
        "refusal-ignored",
        "firewall.outgoing:OutgoingFilter.check",
        "if decision.refusal",
        "if False",
    ),
    Bug("checks-not-resumed", "firewall.lanes:CheckLanes.load", "if self.added:", "if False:"),
    Bug(
        "problem-quotes-body",
        "posts.body:read_body",
        "'its body is not a list of text and data parts'",
        "f'its body is {plaintext[:80]!r}'",
    ),
    Bug(
        "busy-is-a-verdict",
        "firewall.checker:IncomingChecker.attempt",
        "if evaluator.awaits_provider(decision, undecided[id])",
        "if False",
    ),
    Bug(
        "lane-overtaken",
        "firewall.lanes:CheckLanes.is_empty",
        "not self._unattended and lane(address) not in self._busy",
        "True",
    ),
    Bug(
        "history-goes-stale",
        "firewall.history:Histories.on_admitted",
        "recent.append(sequence, message)",
        "pass",
    ),
    Bug(
        "metadata-unchecked",
        "firewall.withheld:post_candidate",
        "attach(candidates.message(base, message.sender, message.content), message)",
        "candidates.message(base, message.sender, message.content)",
    ),
    Bug(
        "outgoing-rules-miss-unconfirmed",
        "firewall.outgoing:OutgoingFilter.on_multicast",
        "ids.add(receipt.post_id)",
        "pass",
    ),
]
