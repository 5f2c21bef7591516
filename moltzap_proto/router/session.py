"""One agent's connection to the router: the proof of its key, and then its calls."""

from collections.abc import Callable
from typing import Any, ClassVar

from .. import codec
from ..contract import Load, Loaded, Report
from ..errors import StoreError
from ..kernel.kernel import Steps
from ..limits import KIB, MAX_MESSAGE, MIB
from ..link import messages, websocket
from ..link.handshake import ServerSocket
from ..link.messages import VERSIONS, Challenge, Empty, Envelope, Refusal
from ..link.websocket import CloseInfo
from ..posts.identity import Card, Fault
from ..values import Problem
from .feed import Feed
from .hub import Hub
from .log import FEEDS, POSITIONS, Advanced, feed_key, read
from .sequencer import Submission

HANDSHAKE_TIMEOUT = 10.0
_STRANGER_MESSAGE = 4 * KIB
_CALL_WEIGHT = KIB  # so that many tiny calls fill the backlog too
_MAX_BACKLOG = MIB
_MAX_UNDRAINED = 2 * MIB
_ORDINARY_ENDS = (websocket.NORMAL, websocket.GOING_AWAY, websocket.ABNORMAL, 1005)

Respond = Callable[[object], None]


class Session:
    def __init__(self, hub: Hub, connection: int) -> None:
        self._hub = hub
        self._kernel = kernel = hub.kernel
        self.socket = ServerSocket(kernel, self, hub.heartbeat, connection)
        self.socket.message_limit = _STRANGER_MESSAGE
        self.serial = 0
        self.feed: Feed | None = None
        self._card: Card | None = None
        self._challenge: Challenge | None = None
        self._backlog = 0
        self._timer = kernel.timers.set(kernel.now + HANDSHAKE_TIMEOUT, self._on_late_proof)

    @property
    def open(self) -> bool:
        return self.socket.state is websocket.State.OPEN

    def on_open(self) -> None:
        self._kernel.spawn(self._issue_challenge())  # as a task, it waits for the store to open

    def on_message(self, data: bytes) -> None:
        weight = len(data) + _CALL_WEIGHT
        self._add_backlog(weight)
        self._kernel.spawn(self._serve(data, weight))

    def on_drained(self) -> None:
        self._add_backlog(0)
        if self.feed:
            self.feed.pump()

    def on_close(self, info: CloseInfo) -> None:
        self._kernel.timers.cancel(self._timer)
        if self._card:
            self._hub.leave(self._card.name, self)
        if info.code not in _ORDINARY_ENDS:
            who = self._card.name if self._card else "a stranger"
            problem = Problem("connection-closed", f"{who}: {info.reason}")
            self._kernel.emit(Report(problem))

    def on_store_failed(self, error: StoreError) -> None:
        if self.open:
            self._kernel.emit(Report(Problem("store-failed", str(error))))
            reason = f"the router's store failed: {error.reason}"
            self.socket.close(websocket.FAILED, reason, linger=True)

    def _on_late_proof(self) -> None:
        self.socket.close(websocket.REFUSED, f"no proof of a key in {HANDSHAKE_TIMEOUT:g} s")

    def _add_backlog(self, change: int) -> None:
        self._backlog += change
        if self.open:
            self.socket.pause(
                self._backlog > _MAX_BACKLOG or self.socket.undrained > _MAX_UNDRAINED
            )

    def _issue_challenge(self) -> Steps[None]:
        yield from ()
        self.serial = self._hub.next_serial()
        self._challenge = Challenge(self._hub.router_id, self._kernel.entropy(32), list(VERSIONS))
        self.socket.send(messages.notification("challenge", self._challenge))

    def _serve(self, data: bytes, weight: int) -> Steps[None]:
        if not self.open:
            return
        id = None

        def respond(result: object) -> None:
            assert id is not None
            self.socket.send(messages.reply(id, result))
            self._add_backlog(-weight)

        try:
            envelope = _decode_call(data)
            id = envelope.id
            yield from self._call(envelope, respond)
        except StoreError as error:
            self.on_store_failed(error)
        except Refusal as refusal:
            # Calls sent behind a refused one must not overtake it, so the connection ends.
            self.socket.send(messages.error_reply(id, refusal))
            self.socket.close(websocket.REFUSED, f"{refusal.reason}: {refusal.detail}", linger=True)

    def _call(self, envelope: Envelope, respond: Respond) -> Steps[None]:
        methods = self._AGENT_METHODS if self._card else self._STRANGER_METHODS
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
            yield from method(self, params, respond)
        except Fault as fault:
            raise Refusal(fault.kind, fault.detail) from None

    def _check_proof(self, card: Card, version: int, proof: bytes) -> None:
        assert self._challenge
        if version not in VERSIONS:
            raise Refusal("version-mismatch", f"the router speaks versions {list(VERSIONS)}")
        if not card.signed(self._challenge.statement(card.name), proof):
            raise Refusal("not-registered", f"the proof is not by the key of {card.name}")

    def _register(self, params: messages.Registration, respond: Respond) -> Steps[None]:
        card = Card.checked(params.card)
        self._check_proof(card, params.version, params.proof)
        if not (yield from self._hub.directory.claim(card)):
            raise Refusal("name-taken", f"{card.name} belongs to another key; choose another name")
        respond(Empty())

    def _hello(self, params: messages.Hello, respond: Respond) -> Steps[None]:
        name = params.name
        card = (yield from self._hub.directory.cards([name])).get(name)
        if card is None:
            raise Refusal("not-registered", "the router does not know this name; register again")
        self._check_proof(card, params.version, params.proof)
        entry_key = feed_key(name, params.position)
        # Storage answers come in order, so no append can fall between this read and the join.
        loaded: Loaded = yield Load([entry_key, POSITIONS.prefix + name.encode()])
        found = dict(loaded.rows)
        entry = FEEDS.decode(found[entry_key]) if entry_key in found else None
        if params.position and (entry is None or entry.hash != params.hash):
            raise Refusal(
                "feed-mismatch",
                f"the router's feed does not hold this agent's record {params.position}; "
                "was the router restored from an old backup?",
            )
        if not self.open:
            return
        self._hub.join(name, self)
        self._kernel.timers.cancel(self._timer)
        self._card, self.socket.message_limit = card, MAX_MESSAGE
        respond(messages.Time(self._hub.sequencer.time()))
        self.feed = Feed(self._kernel, self.socket, name, params.position)
        self.feed.extend(read(found, POSITIONS, name.encode(), 0))

    def _append(self, params: messages.Append, respond: Respond) -> Steps[None]:
        assert self._card
        posts = []
        for encoded in params.posts:
            posts.append((yield from self._hub.directory.check(encoded, self._card)))
        self._hub.sequencer.submit(Submission(self, lambda _: respond(Empty()), posts))

    def _sync(self, params: Empty, respond: Respond) -> Steps[None]:
        yield from ()
        assert self._card and self.feed
        name, feed = self._card.name, self.feed

        def promised(advanced: Advanced) -> None:
            feed.after(advanced.positions[name], lambda: respond(messages.Time(advanced.time)))

        self._hub.sequencer.submit(Submission(self, promised, syncing=name))

    def _lookup(self, params: messages.Names, respond: Respond) -> Steps[None]:
        cards = yield from self._hub.directory.cards(params.names)
        respond(messages.Cards([card.encoded for card in cards.values()]))

    def _agents(self, params: messages.ListAgents, respond: Respond) -> Steps[None]:
        respond((yield from self._hub.directory.names(params.after)))

    _STRANGER_METHODS: ClassVar[dict[str, tuple[type[Any], Any]]] = {
        "register": (messages.Registration, _register),
        "hello": (messages.Hello, _hello),
    }
    _AGENT_METHODS: ClassVar[dict[str, tuple[type[Any], Any]]] = {
        "append": (messages.Append, _append),
        "sync": (Empty, _sync),
        "lookup": (messages.Names, _lookup),
        "agents": (messages.ListAgents, _agents),
    }


def _decode_call(data: bytes) -> Envelope:
    try:
        envelope = messages.decode_envelope(data)
    except codec.CodecError as error:
        raise Refusal("invalid-request", str(error)) from None
    if envelope.id is None or envelope.method is None:
        raise Refusal("invalid-request", "a call needs an id and a method")
    return envelope
