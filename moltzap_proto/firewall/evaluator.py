"""Deciding on candidates: running the code rules, asking the provider, and storing the outcome."""

from collections.abc import Container, Mapping

from msgspec import structs

from ..contract import Report
from ..kernel.kernel import Steps
from ..mailbox.mailbox import Mailbox
from ..values import Candidate, Decision, Problem, Ruling, TextRule
from .decisions import Decisions, decide
from .policy import ChatProvider, Policy
from .prompt import MAX_TEXT, TOO_LONG
from .provider_queue import TIMEOUT, Assessment, ProviderQueue
from .rulings import apply_judgments, run_code_rules, unavailable
from .watcher import PolicyWatcher

_QUICK_RETRIES = (1.0, 2.0)  # the pauses before them, in seconds
_TRIAL_TEXT = "Hello."


class RuleEvaluator:
    """Applies the policy in force, for both directions."""

    def __init__(self, mailbox: Mailbox, watcher: PolicyWatcher) -> None:
        self.decisions = Decisions(mailbox.journal)
        self.queue = ProviderQueue(mailbox.kernel)
        # Only the simulator asks for these, for its ledger. No host is shown refused text.
        self.announces_refused_text = False
        self._box = mailbox
        self._watcher = watcher

    def evaluate(
        self, candidates: Mapping[str, Candidate], repeated: Container[str] = ()
    ) -> Steps[list[Decision]]:
        """Decide on candidates, by check id, side by side. Returns in the step that stores them.

        The checks in `repeated` have been tried before, and their decisions are replaced.
        """
        box, policy = self._box, self._watcher.policy
        rulings: dict[str, list[Ruling]] = {}
        asked: dict[str, list[TextRule]] = {}
        for id, candidate in candidates.items():
            if policy is None:  # there was one when this came in, so it must not pass unchecked
                rulings[id] = [unavailable("missing-policy")]
                continue
            rulings[id], rules = run_code_rules(policy, candidate, self._report)
            if rules and _is_too_long(policy, candidate):
                self._report(f"the provider was not asked: {TOO_LONG}")
                rulings[id] += [unavailable(rule.id) for rule in rules]
            elif rules:
                asked[id] = rules
        if policy and asked:
            pauses = () if repeated else _QUICK_RETRIES
            for id, assessment in (yield from self._assess(candidates, asked, pauses)).items():
                rulings[id] += apply_judgments(policy, asked[id], assessment.judgments)
            box.journal.sync()  # a provider may judge differently a second time
        enforcing = policy is None or policy.mode == "enforcement"
        made = []
        for id, found in rulings.items():
            decision = decide(id, candidates[id], found, enforcing)
            earlier = (yield from self.decisions.find(id)) if id in repeated else None
            if earlier and not _replaces(decision, earlier):
                made.append(earlier)
                continue
            yield from (self.decisions.replace if earlier else self.decisions.add)(decision)
            secret = any(ruling.secret for ruling in found)
            if self.announces_refused_text and decision.refusal and not secret:
                box.notify("refused", (id, candidates[id].text))
            box.notify("decided", decision)
            made.append(decision)
        return made

    def awaits_provider(self, decision: Decision, candidate: Candidate) -> bool:
        """Whether a text is held only because the provider has failed, so that it may yet pass."""
        policy = self._watcher.policy
        if not (policy and decision.stops and decision.refusal == "check-unavailable"):
            return False
        ids = [rule.id for rule in policy.assessed_rules(decision.direction)]
        return not _is_too_long(policy, candidate) and any(
            ruling.refusal == "check-unavailable" and ruling.rule_id in ids
            for ruling in decision.rulings
        )

    def provider_works(self, like: Candidate) -> Steps[bool]:
        """Whether the provider can judge a harmless text, which shows where a failure lies."""
        policy = self._watcher.policy
        if not (policy and policy.provider):
            return False
        trial = structs.replace(
            like, kind="message", text=_TRIAL_TEXT, history=[], form=None, content=None
        )
        assessment = self.queue.submit(trial, policy.assessed_rules(like.direction))
        yield from self.queue.wait_for(assessment)
        return not assessment.error

    def _assess(
        self,
        candidates: Mapping[str, Candidate],
        asked: Mapping[str, list[TextRule]],
        pauses: tuple[float, ...],
    ) -> Steps[dict[str, Assessment]]:
        """Ask the provider, and again after a quick failure. A caller may be waiting for this."""
        kernel, failed = self._box.kernel, list(asked)
        latest: dict[str, Assessment] = {}
        for pause in (*pauses, None):
            latest |= {id: self.queue.submit(candidates[id], asked[id]) for id in failed}
            for id in failed:
                yield from self.queue.wait_for(latest[id])
            failed = [id for id in failed if _failed_quickly(latest[id], kernel.now)]
            if not failed or pause is None:
                break
            yield from kernel.sleep(pause)
        for error in dict.fromkeys(each.error for each in latest.values() if each.error):
            self._report(f"the provider failed: {error}")
        return latest

    def _report(self, detail: str) -> None:
        """For the owner's log only, and not for `status`: a provider's error may quote a peer."""
        self._box.kernel.emit(Report(Problem("check-unavailable", detail)))


def _replaces(decision: Decision, earlier: Decision) -> bool:
    """The owner's release stands, also if it came while the provider was being asked again."""
    changed = (decision.rulings, decision.refusal) != (earlier.rulings, earlier.refusal)
    return changed and not earlier.released


def _failed_quickly(assessment: Assessment, now: float) -> bool:
    sent_at = assessment.sent_at
    return bool(assessment.error) and sent_at is not None and now < sent_at + TIMEOUT


def _is_too_long(policy: Policy, candidate: Candidate) -> bool:
    return isinstance(policy.provider, ChatProvider) and len(candidate.text) > MAX_TEXT
