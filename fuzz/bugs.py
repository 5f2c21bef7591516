"""Bugs that someone could really write. Each must make some seed of its fuzzer fail."""

from .planting import Bug

_AT_ONCE = "(lambda release: release())("

PROTOCOL_BUGS = [
    # Durability
    Bug("send-before-commit", "mailbox.outbox:Outbox.add", "self._journal.after_commit(", _AT_ONCE),
    Bug("reply-before-commit", "kernel.hostcalls:HostCalls._serve", "self.hold(", _AT_ONCE),
    Bug("send-not-synced", "mailbox.outbox:Outbox.add", "self._journal.sync()", "pass"),
    Bug(
        "result-not-synced",
        ("collectives.operations:Operations.announce", "collectives.operations:Operations._forget"),
        "self._journal.sync()",
        "pass",
    ),
    Bug("log-not-synced", "router.sequencer:Sequencer.flush", "self._syncs)", "False)"),
    Bug(
        "step-outlives-failed-commit",
        "kernel.kernel:Kernel._resume",
        "if self._halted:",
        "if False:",
    ),
    # Exactly once and in order
    Bug("router-skips-dedup", "router.log:Advance.apply", "key in found or ", ""),
    Bug(
        "window-skips-dedup",
        "mailbox.conversations:Conversations.is_replay",
        "post.id in conversation.window",
        "False",
    ),
    Bug(
        "old-replay-not-looked-up",
        "mailbox.conversations:Conversations.is_replay",
        "post.id))) is not None",
        "post.id))) == 0",
    ),
    Bug(
        "no-resend-on-reconnect",
        "mailbox.outbox:Outbox._transmit",
        "session, 0)",
        "session, self._sent)",
    ),
    Bug(
        "batch-in-wrong-order",
        "mailbox.outbox:Outbox._transmit",
        "Append(posts)",
        "Append(posts[::-1])",
    ),
    Bug(
        "key-not-remembered",
        "endpoint.keys:Keyed.remember",
        "if self._given or not (self._intent.response and self._intent.response.id):",
        "if False:",
    ),
    Bug(
        "acknowledged-item-stays",
        "mailbox.inbox:Inbox.acknowledge",
        ".delete(DELIVERIES,",
        ".get(DELIVERIES,",
    ),
    Bug(
        "cancel-consumes-item", "endpoint.deliverer:Deliverer._offer_again", "heapq.heappush(", "("
    ),
    # Collectives
    Bug(
        "gather-counts-second-answer",
        "collectives.gather:Gathers.on_answer",
        "box.journal.delete(AWAITED_ANSWERS, awaited)",
        "box",
    ),
    Bug(
        "all-gather-counts-second-answer",
        "collectives.operations:Operations.has_answer",
        ") is not None",
        ") == 0",
    ),
    Bug("deadline-1-ms-early", "collectives.gather:Gathers.on_answer", "stamp > ", "stamp >= "),
    Bug(
        "deadline-1-ms-late",
        "collectives.all_gather:AllGathers.on_answer",
        "record.stamp > ",
        "record.stamp - 1 > ",
    ),
    Bug(
        "deadline-by-own-clock",
        "collectives.deadlines:Deadlines.settle",
        "(yield from box.uplink.sync(None))",
        "box.clock.time()",
    ),
    Bug(
        "sync-overtakes-feed",
        "router.feed:FeedSender.after",
        "self._waiting.append((position,",
        "self._waiting.append((0,",
    ),
    Bug(
        "any-member-closes",
        "collectives.all_gather:AllGathers.on_close",
        "author != found[0].requester",
        "author is None",
    ),
    Bug(
        "early-close-accepted",
        "collectives.all_gather:AllGathers.on_close",
        "not settled and ",
        "False and ",
    ),
    Bug(
        "close-after-a-day-accepted",
        "collectives.all_gather:AllGathers.on_close",
        "if stamp > ",
        "if 0 > ",
    ),
    Bug(
        "hidden-answer-is-silence",
        "collectives.all_gather:AllGathers.on_close",
        " in answers.items():",
        " in [each for each in answers.items() if each[0] in close.keys]:",
    ),
    Bug(
        "answer-counts-anywhere",
        "collectives.all_gather:AllGathers._find",
        "== certified.post.conversation",
        "",
    ),
    Bug(
        "request-id-taken-twice",
        "collectives.collectives:Collectives.on_request",
        "terms.op == 'gather' and ",
        "False and ",
    ),
    Bug(
        "expired-request-shown",
        "collectives.requests:Requests.admit",
        "now <= item.deadline_at",
        "True",
    ),
    # Secrecy and authenticity
    Bug(
        "wrap-not-bound-to-cards",
        "posts.identity:Identity.wrapping_key",
        ", author.encoded, reader.encoded",
        "",
    ),
    Bug(
        "key-in-place-of-its-hash",
        ("posts.post:Post.open", "posts.post:seal"),
        "digest(_KEY, key)",
        "key",
    ),
    Bug(
        "answer-wrapped-for-all",
        "collectives.requests:Requests.post",
        "sorted((box.me, request.requester))",
        "conversation.members",
    ),
    Bug("answer-not-padded", "collectives.requests:Requests.post", "rules.pad(", "("),
    Bug(
        "signature-not-checked",
        "endpoint.certifier:Certifier._check",
        "post.verify(author)",
        "pass",
    ),
    Bug("seen-not-checked", "endpoint.certifier:Certifier._check", "not agrees", "False"),
    Bug(
        "changed-card-accepted",
        "mailbox.contacts:Contacts.pin",
        "pinned is None",
        "pinned != claimed",
    ),
    # Bounds and determinism
    Bug("window-never-forgets", "posts.window:Window.extend", "self._post_ids.discard(", "("),
    Bug(
        "feed-without-flow-control",
        "router.feed:FeedSender._has_room",
        "socket.undrained < CONGESTED",
        "True",
    ),
    Bug(
        "jitter-from-the-os",
        "mailbox.uplink:Uplink.on_lost",
        "self._kernel.entropy(",
        "__import__('os').urandom(",
    ),
]

FIREWALL_BUGS = [
    Bug(
        "form-unchecked",
        "firewall.incoming:IncomingFilter._settle_post",
        "None if entry.expired else request.requested_schema",
        "None",
    ),
    Bug("field-names-unchecked", "firewall.candidates:_lines", "f'{name}: '", "''"),
    Bug(
        "answer-not-replaced",
        "firewall.incoming:IncomingFilter._censor",
        "MemberOutcome(entry.member, _withheld(decision))",
        "entry",
    ),
    Bug(
        "unseen-question-shown",
        "firewall.incoming:IncomingFilter._censor",
        "if unseen and unseen.stops",
        "if False",
    ),
    Bug(
        "result-of-withheld-request",
        "firewall.incoming:IncomingFilter._settle_end",
        "if request and request.stops",
        "if False",
    ),
    Bug(
        "answerable-unadmitted",
        "collectives.requests:Requests._choose",
        "request.admitted and ",
        "",
    ),
    Bug(
        "refusal-ignored",
        "firewall.outgoing:OutgoingFilter.check",
        "if decision.refusal",
        "if False",
    ),
    Bug("checks-not-resumed", "firewall.lanes:Lanes.load", "if self.added:", "if False:"),
]

TURN_BUGS = [
    Bug(
        "acknowledged-before-turn",
        "presentation.presenter:Presenter.next_turn",
        "self._received = None",
        "self._received = yield calls.Acknowledge(self._received.delivery_token)",
    ),
    Bug(
        "coalesced-not-acknowledged",
        "presentation.presenter:Presenter.done",
        "tokens.popleft()",
        "tokens.clear()",
    ),
    Bug(
        "context-committed-on-peek",
        "presentation.presenter:Presenter._present",
        "turn = _compose(",
        "yield from self._checkpoints.commit(peeked); turn = _compose(",
    ),
    Bug(
        "checkpoint-one-ahead",
        "presentation.checkpoints:Checkpoints.peek",
        "] = source.length",
        "] = source.length + 1",
    ),
    Bug(
        "checkpoint-not-stored",
        "presentation.checkpoints:Checkpoints.commit",
        "if position > ",
        "if 0 > ",
    ),
]
