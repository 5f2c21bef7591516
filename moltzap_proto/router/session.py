"""The router's side of one connection, from its challenge to its end.

A connection starts as a stranger's, which may only `register` or say `hello`, within tight limits
on time and size. A `hello` with a good proof makes it an agent's: its feed starts, and its calls
go to `AgentCalls`.
"""

from .. import codec
from ..contract import Load, Loaded
from ..errors import StoreError
from ..kernel.kernel import Steps
from ..limits import DAY, KIB, MAX_MESSAGE
from ..link import messages, websocket
from ..link.dialect import CapabilityList
from ..link.handshake import HttpResponse, ServerSocket
from ..link.messages import Challenge, Empty, Envelope, Refusal
from ..link.receipts import Claim, Registered
from ..link.websocket import CloseInfo
from ..posts.identity import Card, Fault
from ..posts.post import NO_HASH, Head
from ..schema.keys import KEY_LOG_END, REVOKED, RevokedKeys
from ..schema.receipts import REGISTRATION_CLOSED
from ..schema.restores import RESTORES
from ..schema.router import FEEDS, LAST_LOGINS, LOGINS, NO_SERIAL, POSITIONS, STATEMENTS, feed_key
from ..schema.trimming import floor_key, floor_of
from .agent_calls import BYTES_A_UNIT, AgentCalls, Methods, Respond
from .call_queue import CALL_WEIGHT, CallQueue
from .feed import FeedSender
from .follower import Follower
from .gaps import breaks_ahead
from .keys import claim_name, revoked_refusal
from .log import Advanced, Login, closed_refusal, read
from .receipts import receipt_for, receipt_keys
from .registry import last_link_version
from .returns import reinstate
from .sequencer import Submission
from .state import RouterState
from .trimming import Progress

_STRANGER_MESSAGE = 4 * KIB
_STRANGER_FRAMES = 32
_ORDINARY_ENDS = (websocket.NORMAL, websocket.GOING_AWAY, websocket.ABNORMAL, 1005)
_CAPABILITIES = STATEMENTS["capabilities"]
_NOBODY = None, RevokedKeys()


class Session:
    """Serves one accepted connection. It has a `follower` if other routers share the store."""

    def __init__(self, router: RouterState, follower: Follower | None, connection: int) -> None:
        self._router = router
        self._follower = follower
        self._kernel = kernel = router.kernel
        self.socket = ServerSocket(kernel, self, router.heartbeat, connection)
        self.socket.message_limit = _STRANGER_MESSAGE
        self.serial = NO_SERIAL
        self.feed: FeedSender | None = None
        self._queue = CallQueue(kernel, router.monitor, self.socket)
        self._card: Card | None = None
        self._challenge: Challenge | None = None
        self._version = 0  # of the link, once the agent has said hello
        self._frames = 0
        self._key_log = NO_HASH  # the end of the log of key changes, as the agent was last told
        self._methods: Methods = {
            "register": (messages.RegisterParams, self._register),
            "hello": (messages.Hello, self._hello),
        }
        self._timer: int | None = None
        self._start_timer()
        router.arrive(self)

    @property
    def open(self) -> bool:
        return self._queue.open

    def page(self, path: bytes) -> HttpResponse | None:
        return self._router.page(path)

    def on_open(self) -> None:
        self._start_timer()  # on a distant link, TLS and the upgrade may have used most of it
        self._queue.add(self._issue_challenge())

    def on_message(self, data: bytes) -> None:
        weight = len(data) + CALL_WEIGHT
        self._take_frame(self._serve(data, weight), weight)

    def on_noise(self) -> None:
        self._take_frame(self._pay_for_noise(), CALL_WEIGHT)

    def on_slow_message(self) -> None:
        """An agent in link version 1 may send no markers, and would take its upload for stuck."""
        if self.feed and self._version < 2:
            self.feed.reassure()

    def on_drained(self) -> None:
        self._queue.weigh(0)
        self._kernel.wake(self._queue)
        if self.feed:
            self.feed.pump()

    def on_close(self, info: CloseInfo) -> None:
        name = self._card.name if self._card else None
        self._kernel.timers.cancel(self._timer)
        self._kernel.wake(self._queue)
        self._router.leave(name, self)
        if info.code not in _ORDINARY_ENDS:
            self._router.monitor.report(
                "connection-closed", f"{name or 'a stranger'}: {info.reason}"
            )

    def on_store_failed(self, error: StoreError) -> None:
        if self.open:
            if not self._router.sequencer.trouble():  # else it is in the log already
                self._router.monitor.report("store-failed", str(error))
            reason = f"the router's store failed: {error.reason}"
            self.socket.close(websocket.FAILED, reason, linger=True)

    def end_if_revoked(self, revoked: RevokedKeys) -> None:
        """The agent dials again, and its `hello` is then refused with the reason."""
        if self.open and self._card and revoked.include(self._card):
            self.socket.close(websocket.GOING_AWAY, "its key has been revoked", linger=True)

    def on_key_log(self, end: Head) -> None:
        if self.open and self._version >= 2 and end.hash != self._key_log:
            self._key_log = end.hash
            self.socket.send(messages.notification("keys", Empty()))

    def _start_timer(self) -> None:
        timers, timeout = self._kernel.timers, self._router.admission.limits.handshake_timeout
        timers.cancel(self._timer)
        self._timer = timers.set(self._kernel.now + timeout, self._on_late_proof)

    def _on_late_proof(self) -> None:
        timeout = self._router.admission.limits.handshake_timeout
        self.socket.close(websocket.REFUSED, f"no proof of a key in {timeout:g} s")

    def _take_frame(self, job: Steps[None], weight: int) -> None:
        self._frames += 1
        if not self._card and self._frames > _STRANGER_FRAMES:
            reason = f"no proof of a key in {_STRANGER_FRAMES} frames"
            self.socket.close(websocket.REFUSED, reason, linger=True)
        else:
            self._queue.weigh(weight)
            self._queue.add(job)

    def _pay_for_noise(self) -> Steps[None]:
        yield from ()
        self._queue.spend(1)
        self._queue.weigh(-CALL_WEIGHT)

    def _issue_challenge(self) -> Steps[None]:
        # Routers' clocks may differ, so only the store can say which challenge is the later.
        round = (yield from self._advance(challenging=True)).round if self._follower else 0
        self.serial = self._router.next_serial(round)
        self._challenge = Challenge(
            self._router.router_id, self._kernel.entropy(32), list(self._router.dialect.versions)
        )
        self.socket.send(messages.notification("challenge", self._challenge))

    def _advance(
        self, *, challenging: bool = False, joining: Login | None = None
    ) -> Steps[Advanced]:
        """Take part in the next transaction, and wait for it to commit."""
        results: list[Advanced] = []

        def then(advanced: Advanced) -> None:
            results.append(advanced)
            self._kernel.wake(self._queue)

        self._router.sequencer.submit(
            Submission(self, then, challenging=challenging, joining=joining)
        )
        yield from self._kernel.until(lambda: results or not self.open, self._queue)
        self._queue.check_open()
        return results[0]

    def _serve(self, data: bytes, weight: int) -> Steps[None]:
        id = None

        def respond(result: object) -> None:
            assert id is not None
            self.socket.send(messages.reply(id, result))
            self._queue.weigh(-weight)

        self._queue.spend(1)
        self._queue.unpaid = len(data)
        try:
            envelope = _decode_call(data)
            id = envelope.id
            yield from self._call(envelope, respond)
        except StoreError as error:
            self.on_store_failed(error)
        except Refusal as refusal:
            # Calls sent behind a refused one must not overtake it, so the connection ends.
            self._router.monitor.refusals[refusal.reason] += 1
            self.socket.send(messages.error_reply(id, refusal))
            self.socket.close(websocket.REFUSED, f"{refusal.reason}: {refusal.detail}", linger=True)
        self._queue.spend(self._queue.unpaid // BYTES_A_UNIT)

    def _call(self, envelope: Envelope, respond: Respond) -> Steps[None]:
        methods = self._methods
        if envelope.method not in methods:
            allowed = ", ".join(methods)
            detail = f"{codec.excerpt(envelope.method or '')} is not one of {allowed}"
            raise Refusal("unknown-method", detail)
        shape, method = methods[envelope.method]
        try:
            params = codec.decode_as(envelope.params, shape)
        except codec.CodecError as error:
            raise Refusal("invalid-params", str(error)) from None
        try:
            yield from method(params, respond)
        except Fault as fault:
            raise Refusal(fault.kind, fault.detail) from None

    def _check_proof(self, card: Card, version: int, proof: bytes) -> None:
        assert self._challenge
        if version not in (versions := self._challenge.versions):
            raise Refusal("version-mismatch", f"the router speaks versions {versions}")
        if not card.signed(self._challenge.statement(card.name), proof):
            raise Refusal("not-registered", f"the proof is not by the key of {card.name}")

    def _register(self, params: messages.RegisterParams, respond: Respond) -> Steps[None]:
        card = Card.checked(params.card)
        self._check_proof(card, params.version, params.proof)
        if statement := params.statement:
            statement.verify(card, self._router.router_id, "capabilities")
            statement.read(CapabilityList)
        registry = self._router.registry
        if params.receipt and params.reissue is None:  # if it fails, the name may still be free
            yield from reinstate(self._router, [Claim(card.encoded, params.receipt)])
        holder, revoked = (yield from registry.keys_of([card.name])).get(card.name, _NOBODY)
        if revoked.include(card):
            raise revoked_refusal(card.name, params.version)
        if params.reissue is not None and holder != card:
            yield from claim_name(self._router, card, params.reissue, statement)
        elif holder != card:
            # This comes first, or an invite that the restore has voided would get the blame.
            if refusal := closed_refusal(dict((yield Load([REGISTRATION_CLOSED.prefix])).rows)):
                raise refusal
            now, time = self._kernel.now, self._router.clock.time()
            invite = yield from self._router.admission.admit_name(params.invite, now, time)
            if not (yield from registry.claim(card, statement, invite)):
                raise Refusal(
                    "name-taken",
                    f"{card.name} belongs to another key; choose another name, or if this one is "
                    "yours and its key is lost, ask the router's operator to reissue it",
                )
            self._router.monitor.totals["registrations_total"] += 1
        loaded: Loaded = yield Load(receipt_keys(card.name))
        respond(Registered(receipt_for(dict(loaded.rows), card) if params.version >= 2 else None))

    def _identify(self, hello: messages.Hello) -> Steps[Card]:
        """The card whose key has made the proof, if that key still has the name."""
        assert self._challenge
        name = hello.name
        card, revoked = (yield from self._router.registry.keys_of([name])).get(name, _NOBODY)
        if hello.claim and Card.stored(hello.claim.card) != card:
            if (claimed := Card.checked(hello.claim.card)).name != name:
                raise Refusal("invalid-params", f"the claim is not for {name}")
            self._check_proof(claimed, hello.version, hello.proof)
            if revoked.include(claimed):
                raise revoked_refusal(name, hello.version)
            if refusals := (yield from reinstate(self._router, [hello.claim])):
                raise refusals[0]
            return claimed
        if card is None:
            raise Refusal("not-registered", "the router does not know this name; register again")
        statement = self._challenge.statement(name)
        if any(Card.stored(each).signed(statement, hello.proof) for each in revoked.cards[-16:]):
            raise revoked_refusal(name, hello.version)
        self._check_proof(card, hello.version, hello.proof)
        return card

    def _hello(self, params: messages.Hello, respond: Respond) -> Steps[None]:
        name = params.name
        card = yield from self._identify(params)
        self._kernel.timers.cancel(self._timer)
        self._router.visits.note(name, params.version)
        time = self._router.clock.time()
        if not (self._follower or self._router.sequencer.trouble()):
            # The time is stored before it is told, or a restart could take it back. A store that
            # takes no writes must not keep agents from their feeds, though.
            time = (yield from self._advance()).time
        entry_key = feed_key(name, params.position)
        # Storage answers come in order, so no append of ours falls between this and the join.
        key, tables = name.encode(), (POSITIONS, _CAPABILITIES, LAST_LOGINS, LOGINS)
        rows = [
            entry_key,
            RESTORES.prefix,
            KEY_LOG_END.prefix,
            floor_key(name),
            *receipt_keys(name),
        ]
        loaded: Loaded = yield Load([*rows, *(table.prefix + key for table in tables)])
        found = dict(loaded.rows)
        if read(found, REVOKED, key, RevokedKeys()).include(card):
            raise revoked_refusal(name, params.version)
        self._key_log = read(found, KEY_LOG_END, b"", Head()).hash
        entry = FEEDS.decode(found[entry_key]) if entry_key in found else None
        in_step = not params.position or (entry is not None and entry.hash == params.hash)
        restores = read(found, RESTORES, b"", [])
        breaks = yield from breaks_ahead(restores, floor_of(name, found), params, in_step)
        lacks_a_mark = params.marks and params.marks[-1] not in [each.id for each in restores]
        if not breaks and not in_step:
            raise _feed_mismatch(params)
        if lacks_a_mark and not any(each.page.kind == "restore" for each in breaks):
            raise _feed_mismatch(params)
        stated = found.get(_CAPABILITIES.prefix + key)
        login = NO_SERIAL
        if self._follower:
            self._router.check_room(name)  # before the agent is cut off at another router
            joining = Login(name, params.version, self.serial)
            advanced = yield from self._advance(joining=joining)
            login, time = advanced.logins[name], advanced.time
        self._queue.check_open()
        self._router.join(name, self, login)
        self._router.visits.begin(name, params.version)
        if not self._follower and stated and last_link_version(found, key) != params.version:
            # Only a change of version needs writing down, and the agent need not wait for that.
            joining = Login(name, params.version, None)
            self._router.sequencer.submit(Submission(self, lambda _: None, joining=joining))
        self._card, self._version, self.socket.message_limit = card, params.version, MAX_MESSAGE
        self.socket.reads_silently = params.version < 2
        self._queue.allowance = self._router.admission.allowance(name)
        receipt = receipt_for(found, card)
        if params.claim and params.claim.receipt == receipt:
            receipt = None
        respond(self._welcome(params.version, stated, time, len(breaks), receipt))
        start, marked = (params.position, params.hash), found.get(RESTORES.prefix)
        reader = self._router.feed_reader
        self.feed = FeedSender(
            self._kernel, reader, self.socket, name, *start, self.on_store_failed, breaks, marked
        )
        calls = AgentCalls(self._router, self, self._queue, self.feed, card, params.version)
        self._methods = calls.methods
        self.feed.extend(read(found, POSITIONS, key, 0))
        if self._follower:
            self._follower.look_at(name)  # what was written while we waited told us nothing
        if params.version < 2 and self._router.retention.active:
            self._router.retention.note(name, Progress(params.position, params.hash, durable=False))
            self._timer = self._kernel.timers.set(self._kernel.now + DAY, self._ask_for_hello)

    def _ask_for_hello(self) -> None:
        """In link version 1, only a `hello` shows how far an agent has come."""
        self.socket.close(websocket.GOING_AWAY, "the router asks for a new hello", linger=True)

    def _welcome(
        self, version: int, stated: bytes | None, time: int, breaks: int, receipt: bytes | None
    ) -> messages.Welcome:
        if version < 2:
            return messages.Welcome(time)
        statement = _CAPABILITIES.decode(stated) if stated else None
        capabilities = self._router.dialect.capabilities
        if self._router.retention.active:  # otherwise the agent need not sync its disk to report
            capabilities += ("taken",)
        return messages.Welcome(time, capabilities, statement, breaks, self._key_log, receipt)


def _feed_mismatch(hello: messages.Hello) -> Refusal:
    """For an agent that has more than the store, with no mark to tell it how to go on."""
    remedy = "its operator must mark the store as restored, as the page on backups describes"
    if hello.version < 2:
        remedy = "tell its operator, and upgrade moltzap or else rejoin with a new store"
    return Refusal(
        "feed-mismatch",
        f"the router lacks what {hello.name} has of its feed at record {hello.position}: its store "
        f"has gone back, so the latest posts may not reach their readers; {remedy}",
    )


def _decode_call(data: bytes) -> Envelope:
    try:
        envelope = messages.decode_envelope(data)
    except codec.CodecError as error:
        raise Refusal("invalid-request", str(error)) from None
    if envelope.id is None or envelope.method is None:
        raise Refusal("invalid-request", "a call needs an id and a method")
    return envelope
