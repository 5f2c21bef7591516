"""An endpoint's firewall as a whole, and the owner's calls on it."""

import msgspec
from msgspec import structs

from .. import calls
from ..collectives.operations import Operations
from ..collectives.requests import Requests
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.paging import read_page
from ..mailbox.mailbox import Mailbox
from ..schema.endpoint import DECISIONS
from ..values import Decision, Page, PolicyStatus, PolicySummary, Problem, Status, TextRule
from .builtin import BuiltIn, KnownSecrets
from .evaluator import RuleEvaluator
from .history import Histories
from .incoming import IncomingFilter
from .known_secrets import SecretFinder
from .loader import PolicyLoader
from .names import NameFilter
from .outgoing import OutgoingFilter
from .policy import Policy, Rule, rule_id
from .watcher import PolicyWatcher


class Firewall:
    """Puts the firewall's parts together, and tells the host of its policy, log and backlog.

    `secrets` are the agent's own, present and former, which `known-secrets` always knows.
    """

    def __init__(
        self,
        mailbox: Mailbox,
        operations: Operations,
        requests: Requests,
        policy: Policy | PolicyLoader | None,
        secrets: list[bytes],
    ) -> None:
        self._box = mailbox
        self.histories = histories = Histories(mailbox)
        self.watcher = watcher = PolicyWatcher(mailbox.kernel, policy, secrets)
        self.evaluator = evaluator = RuleEvaluator(mailbox, watcher)
        self.outgoing = OutgoingFilter(mailbox, operations, evaluator, watcher, histories)
        self.incoming = IncomingFilter(
            mailbox, operations, requests, evaluator, self.outgoing, watcher, histories
        )

    def complete_status(self, status: Status) -> Steps[Status]:
        """Add the policy and the backlog to a status, and take out what stopped senders chose."""
        policy, problems, summary = self.watcher.policy, list(status.problems), None
        if self.watcher.checks("incoming") or self.incoming.lanes.added:
            names = NameFilter(self.histories)
            for index, problem in enumerate(problems):
                problems[index] = yield from names.problem(problem)
        problems += self.watcher.problems
        unchecked = self.incoming.lanes.unchecked + self.outgoing.unchecked
        if unchecked and self.evaluator.queue.failing:
            detail = "the policy's provider is failing; its checks wait, and are tried again"
            problems.append(Problem("check-unavailable", detail))
        if policy:
            rules = [*map(rule_id, (*policy.incoming, *policy.outgoing))]
            rules = list(dict.fromkeys([*rules, *(rule.id for rule in _text_rules(policy))]))
            summary = PolicyStatus(policy.mode, rules, list(self.watcher.files))
        return structs.replace(status, problems=problems, policy=summary, unchecked=unchecked)

    @serves(calls.ReadPolicy)
    def summary(self, request: calls.ReadPolicy, call: HostCall) -> Steps[PolicySummary]:
        yield from ()
        policy = self.watcher.policy
        if policy is None:
            return PolicySummary("none", [], [], [])
        return PolicySummary(
            policy.mode,
            list(map(_describe, policy.incoming)),
            list(map(_describe, policy.outgoing)),
            _text_rules(policy),
        )

    @serves(calls.ReadDecisions)
    def log(self, request: calls.ReadDecisions, call: HostCall) -> Steps[Page[Decision]]:
        page, _ = yield from read_page(self._box.journal, DECISIONS, request.cursor, request.limit)
        if request.owner_token is not None:  # a daemon has checked it
            return page
        names, shown = NameFilter(self.histories), []
        for decision in page:
            shown.append((yield from names.decision(decision, request.hide_senders)))
        return structs.replace(page, items=shown)


def _text_rules(policy: Policy) -> list[TextRule]:
    both = policy.assessed_rules("incoming") + policy.assessed_rules("outgoing")
    return list(dict.fromkeys(both))


def _describe(rule: Rule) -> dict[str, object]:
    """A built-in rule as a policy file states it, and an owner's own by its id alone."""
    if isinstance(rule, KnownSecrets | SecretFinder):  # the agent is not told where secrets are
        return {"use": rule.id}
    return dict(msgspec.to_builtins(rule)) if isinstance(rule, BuiltIn) else {"id": rule_id(rule)}
