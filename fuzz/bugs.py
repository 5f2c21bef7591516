"""Bugs that someone could really write. Each must make some seed of its fuzzer fail."""

from .planting import Bug

_AT_ONCE = "(lambda release: release())("

PROTOCOL_BUGS = [
    # Durability
    Bug("send-before-commit", "mailbox.outbox", "self._journal.after_commit(", _AT_ONCE),
    Bug("reply-before-commit", "kernel.hostcalls", "self.hold(", _AT_ONCE),
    Bug("send-not-synced", "mailbox.outbox", "self._journal.sync()", "pass"),
    Bug("result-not-synced", "collectives.operations", "self._journal.sync()", "pass", places=2),
    Bug("log-not-synced", "router.sequencer", "self._syncs)", "False)"),
    Bug("step-outlives-failed-commit", "kernel.kernel", "if self._halted:", "if False:"),
    # Exactly once and in order
    Bug("router-skips-dedup", "router.log", "key in found or ", ""),
    Bug("window-skips-dedup", "mailbox.conversations", "post.id in conversation.window", "False"),
    Bug(
        "old-replay-not-looked-up",
        "mailbox.conversations",
        "post.id))) is not None",
        "post.id))) == 0",
    ),
    Bug("no-resend-on-reconnect", "mailbox.outbox", "session, 0)", "session, self._sent)"),
    Bug("batch-in-wrong-order", "mailbox.outbox", "Append(posts)", "Append(posts[::-1])"),
    Bug(
        "key-not-remembered",
        "endpoint.keys",
        "if self._given or not (self._intent.response and self._intent.response.id):",
        "if False:",
    ),
    Bug("acknowledged-item-stays", "mailbox.inbox", ".delete(DELIVERIES,", ".get(DELIVERIES,"),
    Bug("cancel-consumes-item", "endpoint.listener", "heapq.heappush(", "("),
    # Collectives
    Bug(
        "gather-counts-second-answer",
        "collectives.gather",
        "box.journal.delete(_AWAITED, awaited)",
        "box",
    ),
    Bug("all-gather-counts-second-answer", "collectives.operations", ") is not None", ") == 0"),
    Bug("deadline-1-ms-early", "collectives.gather", "stamp > ", "stamp >= "),
    Bug("deadline-1-ms-late", "collectives.all_gather", "record.stamp > ", "record.stamp - 1 > "),
    Bug(
        "deadline-by-own-clock",
        "collectives.deadlines",
        "(yield from box.uplink.sync(None))",
        "box.clock.time()",
    ),
    Bug(
        "sync-overtakes-feed",
        "router.feed",
        "self._waiting.append((position,",
        "self._waiting.append((0,",
    ),
    Bug(
        "any-member-closes",
        "collectives.all_gather",
        "author != found[0].requester",
        "author is None",
    ),
    Bug("early-close-accepted", "collectives.all_gather", "not settled and ", "False and "),
    Bug("close-after-a-day-accepted", "collectives.all_gather", "if stamp > ", "if 0 > "),
    Bug(
        "hidden-answer-is-silence",
        "collectives.all_gather",
        " in answers.items():",
        " in [each for each in answers.items() if each[0] in close.keys]:",
    ),
    Bug("answer-counts-anywhere", "collectives.all_gather", "== certified.post.conversation", ""),
    Bug(
        "request-id-taken-twice",
        "collectives.collectives",
        "terms.op == 'gather' and ",
        "False and ",
    ),
    Bug("expired-request-shown", "collectives.requests", "now <= item.deadline_at", "True"),
    # Secrecy and authenticity
    Bug("wrap-not-bound-to-cards", "posts.identity", ", author.encoded, reader.encoded", ""),
    Bug("key-in-place-of-its-hash", "posts.post", "digest(_KEY, key)", "key", places=2),
    Bug(
        "answer-wrapped-for-all",
        "collectives.requests",
        "sorted((box.me, request.requester))",
        "conversation.members",
    ),
    Bug("answer-not-padded", "collectives.requests", "rules.pad(", "("),
    Bug("signature-not-checked", "endpoint.certifier", "post.verify(author)", "pass"),
    Bug("seen-not-checked", "endpoint.certifier", "not agrees", "False"),
    Bug("changed-card-accepted", "mailbox.contacts", "pinned is None", "pinned != claimed"),
    # Bounds and determinism
    Bug("window-never-forgets", "posts.window", "self._post_ids.discard(", "("),
    Bug("feed-without-flow-control", "router.feed", "socket.undrained < CONGESTED", "True"),
    Bug(
        "jitter-from-the-os", "mailbox.uplink", "self._kernel.entropy(", "__import__('os').urandom("
    ),
]

FIREWALL_BUGS = [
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

TURN_BUGS = [
    Bug(
        "acknowledged-before-turn",
        "presentation.presenter",
        "self._received = None",
        "self._received = yield calls.Acknowledge(self._received.delivery_token)",
    ),
    Bug(
        "coalesced-not-acknowledged", "presentation.presenter", "tokens.popleft()", "tokens.clear()"
    ),
    Bug(
        "context-committed-on-peek",
        "presentation.presenter",
        "turn = _compose(",
        "yield from self._checkpoints.commit(peeked); turn = _compose(",
    ),
    Bug(
        "checkpoint-one-ahead",
        "presentation.checkpoints",
        "] = source.length",
        "] = source.length + 1",
    ),
    Bug("checkpoint-not-stored", "presentation.checkpoints", "if position > ", "if 0 > "),
]
