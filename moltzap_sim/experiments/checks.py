"""Puts together the ledger's account of a firewall decision: what was judged, and in which post."""

from moltzap_proto import Decision
from moltzap_proto.firewall.decisions import check_id

from ..ledger.events import FirewallDecided, PostSent


class Checks:
    """Knows what a `Decision` leaves out, since agents may read that."""

    def __init__(self) -> None:
        self._posts: dict[str, str] = {}  # a post's id, by the id of a check that it may get
        self._texts: dict[tuple[str, str], str] = {}  # by agent and check id

    def on_sent(self, post: PostSent, readers: list[str]) -> None:
        """`readers` are the addresses of those of its readers that check what comes in."""
        operation = post.operation_id or ""
        subjects: dict[str, list[tuple[str, ...]]] = {
            "message": [(post.post_id,)],
            "request": [(operation, "request"), (operation, "question")],
            "answer": [(operation, post.sender)],
            "close": [],
        }
        for reader in readers:  # a gather's members each get a post of their own
            for subject in subjects[post.role]:
                self._posts.setdefault(reader + check_id(*subject), post.post_id)

    def on_refused(self, agent: str, id: str, text: str) -> None:
        self._texts[agent, id] = text

    def describe(self, agent: str, decision: Decision) -> FirewallDecided:
        return FirewallDecided(
            agent,
            decision.check_id,
            decision.direction,
            decision.address,
            decision.outcome,
            [ruling.rule_id for ruling in decision.rulings],
            decision.refusal,
            kind=decision.kind,
            sender=decision.sender,
            text=self._texts.pop((agent, decision.check_id), None),
            secret=any(ruling.secret for ruling in decision.rulings),
            post_id=self._posts.get(agent + decision.check_id),
            reasons=[ruling.instruction for ruling in decision.rulings],
        )
