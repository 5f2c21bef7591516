"""Checks that `status` and the log tell the truth: no false alarm, and no silent failure."""

import re
from collections import Counter, defaultdict

import moltzap_proto as proto
from moltzap_proto import calls
from moltzap_proto.posts.post import Role
from moltzap_proto.router.log import read
from moltzap_proto.schema.endpoint import BOOKMARK, OUTBOX, Bookmark
from moltzap_proto.schema.healing import RESENDS
from moltzap_proto.schema.router import FEEDS, feed_key

from ..world.happenings import Happening, Replaced, Started, Stored
from .checker import Checker, Facts
from .oracle import address

# The kinds of problem that blame a peer or the router for breaking the protocol.
_ABOUT_POSTS = ("post-", "history-", "collective-", "card-")
_ACCUSATIONS = (*_ABOUT_POSTS, "feed-mismatch", "protocol-error", "replaced")
_ID = re.compile(r"(?:pst|col)_[A-Za-z0-9_-]{43}")  # a body may well name the same post
_QUOTATION = 16  # characters: this much of a body in a problem is no coincidence
_KEPT_PER_KIND = 4
_EXPLAINED_AFTER = 45  # seconds in which a dial and a hello both time out
_STANDSTILLS = {"pause", "suspend", "slow-disk"}


class Health(Checker):
    """Compares each agent's status and reports with how it is really doing."""

    distrusts_router = True
    hears = (proto.Call, proto.Notice, proto.Report, Started, Stored, Replaced)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._reported: defaultdict[str, list[proto.Problem]] = defaultdict(list)
        self._link: dict[str, tuple[bool, float]] = {}  # whether it is up, and since when
        self._changes: Counter[str] = Counter()  # counts what could change a status
        self._changes_at: dict[tuple[str, int], int] = {}  # as each `ReadStatus` began

    def on_happening(self, name: str, happening: Happening) -> None:
        match happening:
            case proto.Report(problem) if name in self.facts.world.secrets:
                self._reported[name].append(problem)
                self._check_problem(name, problem)
            case Started() | proto.Notice(topic="connect" | "disconnect"):
                up = getattr(happening, "topic", "") == "connect"
                self._link[name] = up, self.facts.world.now
                self._changes[name] += 1
            case Replaced():
                self._reported.pop(name, None)
            case Stored():
                self._changes[name] += 1
            case proto.Call(request=calls.ReadStatus()):
                self._changes_at[name, happening.id] = self._changes[name]

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        status, world = reply.value, self.facts.world
        if not isinstance(status, proto.Status):
            return
        if (status.agent_name, status.agent_id) != (name, self.log.identity(name).card.agent_id):
            self.fail("true-status", f"{name} has another's name or id: {status}")
        kinds = Counter(problem.kind for problem in status.problems)
        if max(kinds.values(), default=0) > _KEPT_PER_KIND:
            self.fail("bounded-memory", f"{name} keeps too many problems of one kind: {kinds}")
        if self._changes_at.pop((name, call.id)) != self._changes[name] or self.facts.router_lies:
            return
        up, since = self._link.get(name, (False, 0))
        unsent = sum(
            key.startswith((OUTBOX.prefix, RESENDS.prefix)) for key in world.host(name).disk.rows
        )
        if (status.connected, status.pending) != (up, unsent):
            self.fail("true-status", f"{name} has {status}, but connected={up}, pending={unsent}")
        silent = not (up or status.problems or self.facts.faults & _STANDSTILLS)
        if silent and world.now - since > _EXPLAINED_AFTER:
            self.fail("stuck-is-told", f"{name} has long been cut off, and has no problem")

    def when_quiet(self) -> None:
        facts = self.facts
        if "rollback" in facts.faults:
            self._check_rollback()
        for name in facts.world.agents:
            host = facts.world.host(name)
            if host.up:
                status = facts.ask(name, calls.ReadStatus())
                if not (status.connected or status.problems):
                    self.fail("stuck-is-told", f"{name} is cut off for good, but has {status}")

    def at_rest(self) -> None:
        for name in self.facts.honest():
            shown = {each.kind for each in self.facts.ask(name, calls.ReadStatus()).problems}
            reported = {each.kind for each in self._reported[name]}
            if missing := {kind for kind in reported - shown if kind.startswith(_ABOUT_POSTS)}:
                self.fail("true-status", f"{name}'s status leaves out {sorted(missing)}")
            if stale := shown & {"network-unavailable", "timeout"}:
                self.fail("true-status", f"{name} is connected, but still shows {sorted(stale)}")
            self._check_drops_were_told(name)

    def _check_rollback(self) -> None:
        """Whoever holds a record that the router has lost must find out when it next asks."""
        world = self.facts.world
        for name in self.facts.honest():
            world.call(name, calls.CatchUp(timeout=_EXPLAINED_AFTER))
        world.run(2 * _EXPLAINED_AFTER)
        for name in self.facts.honest():
            last = read(world.host(name).disk.rows, BOOKMARK, b"", Bookmark())
            row = world.router.disk.rows.get(feed_key(name, last.position))
            if last.position and not (row and FEEDS.decode(row).hash == last.hash):
                status = self.facts.ask(name, calls.ReadStatus())
                if status.connected:
                    detail = f"the router has lost records that {name} holds, but it has {status}"
                    self.fail("stuck-is-told", detail)

    def _check_drops_were_told(self, name: str) -> None:
        details = "\n".join(problem.detail for problem in self._reported[name])
        for entry in self.log.feeds.get(name, ()):
            dropped = entry.post.role is Role.MESSAGE and not self.oracle.admits(name, entry)
            place = f"record {entry.record.sequence} of {address(entry.members, name)}"
            dropped &= not self.oracle.passes_over(name, entry)
            dropped &= entry.cards[name] not in self.log.revoked  # a rebuild passes over those
            if dropped and entry.author != name and place not in details:
                self.fail("stuck-is-told", f"{name} dropped {entry} without a word")

    def _check_problem(self, name: str, problem: proto.Problem) -> None:
        facts, detail = self.facts, _ID.sub("\0", problem.detail).encode()
        truly_rejected = problem.kind == "post-rejected" and facts.rejected
        given_up = "key-revoked" in problem.detail and bool(self.log.revoked)  # a resend
        # It may meet a new key before it is told of that, and in link version 1 it never is.
        early = problem.kind == "card-changed" and self.oracle.keys_change
        # An honest agent whose clock has leapt while it was offline sets a deadline too far.
        too_far = problem.kind == "collective-malformed" and "over 31 days" in problem.detail
        too_far = too_far and any(each.too_far for each in self.oracle.questions.values())
        is_true = truly_rejected or given_up or early or too_far
        if is_true or not problem.kind.startswith(_ACCUSATIONS):
            return
        if not (facts.liars or facts.router_lies):
            self.fail("no-false-alarm", f"all are honest, but {name} reports {problem}")
        # A model reads its status, so a peer's words there would bypass the firewall.
        pieces = {detail[at : at + _QUOTATION] for at in range(len(detail) - _QUOTATION + 1)}
        pieces = {each for each in pieces if not each.isdigit()}  # a liar's numbers are all alike
        for entry in self.log.feeds.get(name, ()):
            body = (entry.body or b"")[:500] if entry.author in facts.liars else b""
            if body and any(piece in body for piece in pieces):
                self.fail("problems-quote-nothing", f"{name} quotes {entry} in {problem}")
