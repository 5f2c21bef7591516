"""An endpoint's firewall as a whole, and the owner's calls on it."""

import msgspec

from .. import calls
from ..collectives.operations import Operations
from ..collectives.requests import Requests
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.paging import read_page
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import DECISIONS
from ..values import Decision, Page, PolicySummary
from .evaluator import RuleEvaluator
from .incoming import IncomingFilter
from .outgoing import OutgoingFilter
from .policy import Policy, Rule, rule_id


class Firewall:
    def __init__(
        self, mailbox: Mailbox, operations: Operations, requests: Requests, policy: Policy | None
    ) -> None:
        self._box = mailbox
        self._policy = policy
        self.evaluator = RuleEvaluator(mailbox, policy)
        self.outgoing = OutgoingFilter(mailbox, operations, self.evaluator, policy)
        self.incoming = IncomingFilter(
            mailbox, operations, requests, self.evaluator, self.outgoing, policy
        )

    @serves(calls.ReadPolicy)
    def summary(self, request: calls.ReadPolicy, call: HostCall) -> Steps[PolicySummary]:
        yield from ()
        policy = self._policy
        if policy is None:
            return PolicySummary("none", [], [], [])
        assessed = policy.assessed_rules("incoming") + policy.assessed_rules("outgoing")
        return PolicySummary(
            policy.mode,
            list(map(_describe, policy.incoming)),
            list(map(_describe, policy.outgoing)),
            list(dict.fromkeys(assessed)),
        )

    @serves(calls.ReadDecisions)
    def log(self, request: calls.ReadDecisions, call: HostCall) -> Steps[Page[Decision]]:
        return (yield from read_page(self._box.journal, DECISIONS, request.cursor, request.limit))[
            0
        ]


def _describe(rule: Rule) -> dict[str, object]:
    """A built-in rule as a policy file states it, and an owner's own by its id alone."""
    built_in = isinstance(rule, msgspec.Struct) and rule.__struct_config__.tag_field == "use"
    return dict(msgspec.to_builtins(rule)) if built_in else {"id": rule_id(rule)}
