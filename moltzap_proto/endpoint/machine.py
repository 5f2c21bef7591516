"""One agent's endpoint as a runner sees it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import calls
from ..collectives.collectives import Collectives
from ..collectives.operations import Operations
from ..collectives.requests import Requests
from ..contract import Assessed, Durability, Entropy, Notice, syncs
from ..firewall.entries import EntryFilter
from ..firewall.firewall import Firewall
from ..firewall.loader import PolicyLoader
from ..firewall.policy import Policy
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.machine import Machine
from ..link.dialect import AGENT
from ..link.messages import Break, Feed
from ..link.websocket import HEARTBEAT
from ..mailbox.mailbox import Mailbox
from ..posts.identity import Identity
from ..urls import parse_url
from ..values import Notification, Verification
from .asker import Asker
from .breaks import Breaks
from .certifier import Certifier
from .deliverer import Deliverer
from .directory import Directory
from .first_look import ONE_POST, FirstLook
from .forgetter import Forgetter
from .interruption import Interruption
from .keys import IdempotencyKeys
from .overview import Overview
from .reader import Reader
from .rebuilder import Rebuilder
from .rejections import Rejections
from .resender import Resender
from .retries import Retries
from .sender import Sender
from .trust import TrustDesk
from .verifier import Verifier


class EndpointMachine(Machine):
    """A registered agent. It dials the router, keeps a store, and serves `moltzap_proto.calls`.

    `epoch` is the Unix time, in seconds, at which `now` was zero. `entropy(n)` gives n random
    bytes. `heartbeat` is the seconds of silence before a ping, or None for no pings. `proxy` is
    the URL of an HTTP proxy to dial through, for a runner that performs `StartTls`. `retain` is
    the retention to begin with, as `calls.Retain` takes it.

    `receipt` is the one that `RegistrationMachine` was given. Without it an agent gets its receipt
    when it first connects.

    With a `PolicyLoader` as `policy` it follows the policy's files, by asking for `ReadSources`.
    `former_secrets` are those that the agent had before its name was reissued, oldest first.
    """

    _dialect = AGENT  # tests and the simulator override it to stand in for other versions
    _wait_for_one_post = ONE_POST  # see `FirstLook`

    def __init__(
        self,
        *,
        name: str,
        secret: bytes,
        server_url: str,
        router_id: str,
        epoch: float,
        entropy: Entropy,
        policy: Policy | PolicyLoader | None = None,
        durability: Durability = "power",
        heartbeat: float | None = HEARTBEAT,
        proxy: str | None = None,
        retain: str | float | None = None,
        former_secrets: Sequence[bytes] = (),
        receipt: bytes | None = None,
    ) -> None:
        super().__init__(entropy)
        identity, url = Identity(name, secret, former_secrets), parse_url(server_url, proxy)
        self._box = box = Mailbox(
            self._kernel,
            identity,
            url,
            router_id,
            epoch,
            syncs(durability),
            heartbeat,
            self._dialect,
            receipt,
        )
        self._calls.hold = box.journal.after_commit
        operations, requests = Operations(box), Requests(box)
        self._firewall = firewall = Firewall(
            box, operations, requests, policy, [secret, *former_secrets]
        )
        self._collectives = Collectives(box, operations, requests, screen=firewall.incoming)
        keys = IdempotencyKeys(box)
        self._rebuilder = Rebuilder(box, self._collectives, keys)
        self._interruption = Interruption(box, self._collectives)
        breaks = Breaks(box, self._interruption)
        self._certifier = Certifier(
            box, self._collectives, firewall.incoming, self._rebuilder, breaks
        )
        self._sender = Sender(box, self._collectives, firewall.outgoing, keys)
        self._deliverer = Deliverer(box, self._collectives, self._sender)
        self._rejections = Rejections(box, self._collectives, firewall.outgoing)
        self._resender = Resender(box, self._rejections.on_rejected)
        self._resender.before_sending.append(box.receipts.reinstate)
        self._reader = Reader(box, firewall)
        self._first_look = FirstLook(
            self._kernel,
            box.uplink,
            self._fetch_mail,
            self._certifier.bookmark,
            self._wait_for_one_post,
        )
        self._serve_with(self._sender, self._deliverer, self._reader, Overview(box))
        self._serve_with(Retries(box, requests, self._deliverer))
        self._serve_with(Asker(box, self._collectives, self._deliverer, firewall.incoming))
        self._serve_with(
            Directory(box, EntryFilter(box, firewall.evaluator, firewall.watcher), self._reader)
        )
        self._serve_with(firewall, firewall.incoming)
        self._forgetter = Forgetter(box, self._collectives, firewall, retain)
        self._trust = TrustDesk(box, firewall.incoming, self._interruption)
        self._serve_with(self._forgetter, self._trust)

    @property
    def agent_id(self) -> str:
        """The id that this agent's key gives it."""
        return self._box.identity.card.agent_id

    def _start(self) -> Steps[None]:
        yield from self._box.load()
        yield from self._box.outbox.load(self._rejections.on_rejected)
        yield from self._box.conversations.load()
        yield from self._certifier.load()
        yield from self._firewall.incoming.lanes.load()
        yield from self._trust.start()
        self._collectives.start()
        self._rebuilder.start()
        yield from self._forgetter.start()
        self._kernel.spawn(self._resender.run())
        self._kernel.spawn(self._box.receipts.run())
        self._box.uplink.start(_FeedNotices(self._box, self._certifier))

    def _serve(self, call: HostCall, request: object) -> Steps[Any]:
        if self._first_look.concerns(request):
            return self._first_look.serve(request, partial(super()._serve, call))
        return super()._serve(call, request)

    @serves(calls.Verify)
    def _verify(self, request: calls.Verify, call: HostCall) -> Steps[Verification]:
        return Verifier(self._box).run()

    @serves(calls.CatchUp)
    def _catch_up(self, request: calls.CatchUp, call: HostCall) -> Steps[bool]:
        return self._first_look.look(self._kernel.after(request.timeout))

    def _fetch_mail(self, until: float | None) -> Steps[bool]:
        """Wait until all that the router holds is in the inbox, and say whether it is."""
        lanes = self._firewall.incoming.lanes
        reached = yield from self._box.uplink.catch_up(until)
        if reached:
            rebuild = self._box.rebuild
            reached = yield from self._kernel.until(lambda: not rebuild.active, rebuild, until)
        return (yield from self._kernel.until(lambda: lanes.idle, lanes, until)) and reached

    def _clock_changed(self, epoch: float) -> Steps[None]:
        yield from ()
        self._box.uplink.follow_wall_clock(epoch)

    def _refresh(self) -> float:
        return self._firewall.watcher.refresh()

    def _assessed(self, event: Assessed) -> None:
        self._firewall.evaluator.queue.on_assessed(event)

    def _stop(self) -> Steps[None]:
        yield from ()
        self._kernel.halt()
        self._box.uplink.stop()
        self._box.journal.after_commit(lambda: self._end(None))

    def _before_actions(self) -> None:
        self._box.journal.flush()

    def _hang_up(self) -> None:
        self._box.uplink.stop()


class _FeedNotices:
    """Shows observers the feed, still encrypted, on its way to being certified."""

    def __init__(self, mailbox: Mailbox, certifier: Certifier) -> None:
        self._kernel = mailbox.kernel
        self._marks = mailbox.marks
        self._certifier = certifier

    def bookmark(self) -> tuple[int, bytes]:
        return self._certifier.bookmark()

    def marks(self) -> tuple[bytes, ...]:
        return self._marks.standing

    def on_break(self, page: Break) -> None:
        self._certifier.on_break(page)

    def on_feed(self, feed: Feed) -> None:
        self._kernel.emit(Notice("raw_notification", Notification("feed", feed)))
        self._certifier.on_feed(feed)
