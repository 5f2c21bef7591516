"""Checks that only a post which the router lacks is rejected, and that its author hears of it."""

import moltzap_proto as proto
from moltzap_proto.collectives import rules
from moltzap_proto.posts.body import decode_body
from moltzap_proto.posts.post import Post, Role, parse_post
from moltzap_proto.posts.resend import find_original
from moltzap_proto.schema.router import RECORDS

from ..world.happenings import Happening
from .checker import Checker, Facts


class Rejections(Checker):
    """Follows each post that a router rejects. The other checkers leave those posts to this one."""

    hears = (proto.Notice,)

    def __init__(self, facts: Facts) -> None:
        super().__init__(facts)
        self._posts: dict[bytes, tuple[Post, str | None]] = {}  # each with its operation's id
        self._ended: set[tuple[str, str]] = set()

    def on_happening(self, name: str, happening: Happening) -> None:
        if type(happening) is not proto.Notice or happening.topic != "rejected":
            return
        post = parse_post(happening.value)
        if post.author in self.facts.liars or self._is_resend(post):
            return
        if post.id in self.log.by_id:
            gone = RECORDS.prefix + post.id not in self.facts.world.router.disk.rows
            if gone and "deletion" in self.facts.faults and self.facts.liars:
                return  # a liar has sent another's post again, and the router has deleted that
            self.fail("held-not-rejected", f"the router rejected {self.log.by_id[post.id]}")
        operation = self._operation_of(post)
        self._posts[post.id] = post, operation
        self.facts.rejected.add(post.formatted_id)
        if operation:
            self.facts.rejected.add(operation)

    def on_reply(self, name: str, call: proto.Call, reply: proto.Reply) -> None:
        result = reply.value
        if not (isinstance(result, proto.SendResult) and result.rejected):
            return
        if (result.post_id or result.operation_id) not in self.facts.rejected or result.pending:
            self.fail("rejection-is-told", f"{name} got {result}, which the router never said")

    def on_item(self, name: str, item: proto.InboundItem) -> None:
        if not isinstance(item, proto.CollectiveResult | proto.OperationFailed):
            return
        first = (name, item.id) not in self._ended
        self._ended.add((name, item.id))
        rejected = [post for post, operation in self._posts.values() if operation == item.id]
        if first and rejected and rejected[0].author == name and len(rejected[0].wraps) == 2:
            self._judge_gather(name, item, {member for post in rejected for member in post.wraps})

    def at_rest(self) -> None:
        for post, operation in self._posts.values():
            told = {(post.author, post.formatted_id), (post.author, operation)} & self._ended
            excused = post.author in self.facts.liars | self.facts.rebuilt
            # Telling a gather's member that it has ended is a courtesy, and no send of the host's.
            excused |= post.role is Role.CLOSE and operation not in self.oracle.operations
            if not (told or excused or post.formatted_id in self.oracle.by_post_id):
                self.fail("rejection-is-told", f"{post.author} never heard of {post.formatted_id}")

    def _judge_gather(
        self, name: str, item: proto.CollectiveResult | proto.OperationFailed, unasked: set[str]
    ) -> None:
        """The members whose requests the router took must fare as they would have anyway."""
        questions = [
            question
            for question in self.oracle.operations.get(item.id, [])
            if not unasked >= set(question.entry.members)
        ]
        if (name, item.id) in self.facts.interrupted:
            fits = True
        elif name in self.facts.rebuilt:
            fits = True  # the rejection is not in the log, so it was lost with the store
        elif isinstance(item, proto.OperationFailed):
            fits = not questions or any(question.too_far for question in questions)
        elif item.closed_by in ("settled", "deadline"):
            due = self.oracle.gather_ending(questions, len(questions)).outcomes if questions else {}
            others = {each.member.removeprefix("agent:"): each.outcome for each in item.outcomes}
            others = {member: got for member, got in others.items() if member not in unasked}
            fits = all(
                got == due.get(member, proto.NoAnswer() if item.closed_by == "deadline" else None)
                for member, got in others.items()
            )
        else:
            fits = True  # it was cut short for another reason, and may lack any answer
        if not fits:
            self.fail("rejection-stays-put", f"{name} got {item!r:.900}; only {unasked} lacked it")

    def _is_resend(self, post: Post) -> bool:
        """A message that is sent again outlasts any rejection, so `Healing` still demands it."""
        if post.role is not Role.MESSAGE:
            return False
        author = self.log.signer(post)
        return find_original(post, post.open(post.unwrap(author, author.card))) is not None

    def _operation_of(self, post: Post) -> str | None:
        """The operation that this post would have begun or closed."""
        if post.role is not Role.MESSAGE:
            return rules.all_gather_id(post.request) if post.role is Role.CLOSE else None
        author = self.log.signer(post)
        terms = decode_body(post.open(post.unwrap(author, author.card)))[1]
        if terms and terms.nonce:
            return rules.gather_id(author.card, terms.nonce)
        return rules.all_gather_id(post.id) if terms else None
