"""Counts how often a run takes the protocol's rare paths, to show what a swarm has tried."""

from collections import Counter
from collections.abc import Iterator

import moltzap_proto as proto
from moltzap_proto.collectives import all_gather
from moltzap_proto.endpoint.breaks import MISSED, RESTORED
from moltzap_proto.endpoint.trust import OWN_KEY_CHANGED
from moltzap_proto.posts.post import Role
from moltzap_proto.posts.window import WINDOW

from ..invariants.checker import Facts
from ..world.happenings import Crashed, Happening

_FAILURES = {
    all_gather.NO_CLOSE: "failed: no close",
    all_gather.EARLY_CLOSE: "failed: early close",
    all_gather.UNREADABLE_CLOSE: "failed: unreadable close",
    all_gather.UNCHECKED: "failed: unchecked seen",
    MISSED: "failed: gap",
    RESTORED: "failed: restore",
    OWN_KEY_CHANGED: "failed: own key replaced",
}

RARE_PATHS = (
    "send: pending",
    "send: late answer",
    "send: repeated",
    "send: rejected",
    *(
        f"refused: {reason}"
        for reason in (
            "invalid-address",
            "unknown-agent",
            "membership-invalid",
            "persistence-failed",
            "outcome-unknown",
            "network-unavailable",
            "idempotency-conflict",
            "members-unreachable",
            "answer-invalid",
            "request-none",
            "request-ambiguous",
            "request-answered",
            "request-expired",
            "already-listening",
            "key-revoked",
            "key-changed",
        )
    ),
    *(f"gather: {how}" for how in ("settled", "deadline", "offline", "enough", "withdrawn")),
    *(f"all_gather: {how}" for how in ("settled", "deadline", "enough", "withdrawn")),
    *(f"outcome: {kind}" for kind in ("declined", "no-answer", "form", "unreadable")),
    *_FAILURES.values(),
    "failed: deadline too far",
    "failed: refusal as an item",
    *(
        f"reported: {kind}"
        for kind in (
            "history-fork",
            "records-missed",
            "seen-unchecked",
            "post-replayed",
            "post-unverified",
            "post-malformed",
            "post-unreadable",
            "post-undecodable",
            "post-empty",
            "post-rejected",
            "collective-malformed",
            "collective-repeated",
            "card-changed",
            "key-revoked",
            "key-changed",
            "key-retired",
            "former-key",
            "feed-mismatch",
            "router-restored",
            "restore-unseen",
            "resend-waiting",
            "store-failed",
            "timeout",
        )
    ),
    "power cut: lost commits",
    "power cut: an item made again",
    "log: request expired on arrival",
    "log: answer on the deadline",
    "log: answer 1 ms late",
    "log: second answer",
    "log: answer after the close",
    "log: second close",
    "log: longer than the dedup window",
)


class Paths:
    """Observes one run, and counts the rare paths that it takes."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._counts: Counter[str] = Counter()
        self._seen: set[tuple[str, str]] = set()
        facts.world._observe_only(self._observe, proto.Reply, proto.Report, proto.Notice, Crashed)

    def counts(self) -> dict[str, int]:
        counts = self._counts + Counter(self._in_log())
        return {path: counts[path] for path in RARE_PATHS if counts[path]}

    def _observe(self, name: str, happening: Happening) -> None:
        for path in self._taken(name, happening):
            self._counts[path] += 1

    def _taken(self, name: str, happening: Happening) -> Iterator[str]:
        match happening:
            case proto.Reply(error=proto.CollectiveError() as error):
                yield f"refused: {error.failure.kind}"
            case proto.Reply(error=proto.SendError() | proto.ListenError() as error):
                yield f"refused: {error.reason}"
            case proto.Reply(value=proto.SendResult() as result):
                yield "send: pending" if result.pending else "send: late answer" * bool(result.late)
                yield "send: rejected" * bool(result.rejected)
                yield "send: repeated" * self._again(name, result.post_id or result.operation_id)
            case proto.Report():
                yield f"reported: {happening.problem.kind}"
            case proto.Notice(topic="delivery", value=delivery):
                yield "power cut: an item made again" * self._again(name, delivery.delivery_token)
                yield from self._ending(delivery.item)
            case Crashed(lost=lost) if lost:
                yield "power cut: lost commits"

    def _again(self, name: str, id: str | None) -> bool:
        again = (name, id) in self._seen
        self._seen.add((name, id or ""))
        return again

    def _ending(self, item: proto.InboundItem) -> Iterator[str]:
        if isinstance(item, proto.CollectiveResult):
            yield f"{item.op}: {item.closed_by}"
            for each in item.outcomes:
                yield f"outcome: {getattr(each.outcome, 'reason', each.outcome.kind)}"
        elif isinstance(item, proto.OperationFailed) and item.id not in self._facts.rejected:
            begun = item.id in self._facts.oracle.operations
            other = "failed: deadline too far" if begun else "failed: refusal as an item"
            yield _FAILURES.get(item.error, other)

    def _in_log(self) -> Iterator[str]:
        log, oracle = self._facts.log, self._facts.oracle
        for entries in log.conversations.values():
            yield "log: longer than the dedup window" * (len(entries) > WINDOW)
        for entry, question in oracle.questions.items():
            deadline, close = question.terms.deadline_at, oracle.close(question)
            answers = log.replies(entry, Role.ANSWER)
            yield "log: request expired on arrival" * (entry.stamp > deadline)
            yield "log: second close" * (len(log.replies(entry, Role.CLOSE)) > 1)
            yield "log: second answer" * (len({each.author for each in answers}) < len(answers))
            for answer in answers:
                yield "log: answer on the deadline" * (answer.stamp == deadline)
                yield "log: answer 1 ms late" * (answer.stamp == deadline + 1)
                if close and answer.record.sequence > close.record.sequence:
                    yield "log: answer after the close"
