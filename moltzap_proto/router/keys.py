"""Revoking and reissuing keys: the operator's calls, an owner's claim, and the log for agents."""

from ..addresses import is_name, normalise_name
from ..admin.base import AdminError
from ..admin.keys import Reissue, Reissued, Revoke, Revoked
from ..codec import excerpt
from ..contract import Committed, Load, Loaded, Scan, Transact
from ..kernel.handlers import serves
from ..kernel.hostcalls import HostCall
from ..kernel.kernel import Steps
from ..kernel.tables import END, number
from ..limits import DAY, MAX_PAGE
from ..link.keys import KEY_REVOKED, MAX_CHANGES, KeyLogPage, ReadKeyLog
from ..link.messages import Refusal
from ..posts.hashing import format_id
from ..posts.identity import Card
from ..posts.statement import Statement
from ..schema.keys import KEY_LOG, KEY_LOG_END, REVOKED, ReissueCode
from ..schema.router import MEMBERS
from .key_log import ClaimName, KeepCode, RevokeName, hash_code
from .state import RouterState

CODE_LASTS = 3 * DAY * 1000
_CONVERSATIONS_AT_ONCE = 256


class KeyOffice:
    """Serves the operator's `Revoke` and `Reissue`."""

    def __init__(self, router: RouterState) -> None:
        self._router = router

    @serves(Revoke)
    def revoke(self, request: Revoke, call: HostCall) -> Steps[Revoked]:
        router, name = self._router, _read_name(request.name)
        committed: Committed = yield Transact(RevokeName(name, router.clock.time()), True)
        if committed.result is None:
            raise _unknown(name)
        card, news = committed.result
        if news:
            router.monitor.report("key-revoked", f"{name}: {card.fingerprint}")
        yield from spread_change(router, name)
        return Revoked(name, card.fingerprint, already=not news)

    @serves(Reissue)
    def reissue(self, request: Reissue, call: HostCall) -> Steps[Reissued]:
        router, name = self._router, _read_name(request.name)
        outdated = yield from self._outdated_peers(name)
        code = format_id("rei", router.kernel.entropy(18))
        expires_at = router.clock.time() + CODE_LASTS
        keeping = KeepCode(name, ReissueCode(hash_code(code), expires_at))
        committed: Committed = yield Transact(keeping, True)
        if committed.result is None:
            raise _unknown(name)
        return Reissued(name, code, expires_at, committed.result, outdated)

    def _outdated_peers(self, name: str) -> Steps[list[str]]:
        """The name's peers who cannot trust a new key, since they run the first release.

        No table lists an agent's conversations, so this reads them all, between other work.
        """
        peers: set[str] = set()
        start, stop = MEMBERS.prefix, MEMBERS.prefix + END
        while rows := (yield Scan(start, stop, _CONVERSATIONS_AT_ONCE, MAX_PAGE)).rows:
            for _, data in rows:
                if name in (names := {Card.stored(card).name for card in MEMBERS.decode(data)}):
                    peers |= names - {name}
            start = rows[-1][0] + b"\0"
            yield from self._router.kernel.sleep(0)
        registry, outdated = self._router.registry, []
        for peer in sorted(peers):
            if not (yield from registry.capabilities([peer])):
                # A revocation deletes the capabilities too, and no upgrade would help that peer.
                keys = yield from registry.keys_of([peer])
                if peer in keys and keys[peer][1].since is None:
                    outdated.append(peer)
        return outdated


def claim_name(
    router: RouterState, card: Card, code: str, capabilities: Statement | None
) -> Steps[None]:
    """Give a name to the card of whoever has its reissue code, or raise a `Refusal`."""
    claim = ClaimName(card, hash_code(code), capabilities, router.clock.time())
    committed: Committed = yield Transact(claim, True)
    if committed.result == "key-revoked":
        raise revoked_refusal(card.name, version=2)
    if committed.result == "reissue-invalid":
        detail = (
            f"this is not the reissue code of {card.name}, or it has been used or has expired; "
            "ask the router's operator for a new one"
        )
        raise Refusal("reissue-invalid", detail)
    router.monitor.report("key-reissued", f"{card.name}: {card.fingerprint}")
    yield from spread_change(router, card.name)


def revoked_refusal(name: str, version: int) -> Refusal:
    """An agent of the first release is given a reason at which it stops dialling."""
    detail = (
        f"this key of {name} has been revoked; get a reissue code from the router's operator, and "
        f"run: moltzap register {name} --reissue CODE"
    )
    return Refusal(KEY_REVOKED if version >= 2 else "not-registered", detail)


def read_key_log(params: ReadKeyLog) -> Steps[KeyLogPage]:
    """The changes after an agent's place. A restored store may lack that, and begins again."""
    key = KEY_LOG.prefix + number(params.after)
    loaded: Loaded = yield Load([key])
    anew = bool(params.after) and [KEY_LOG.decode(data).hash for _, data in loaded.rows] != [
        params.hash
    ]
    start = KEY_LOG.prefix if anew else key + b"\0"
    loaded = yield Scan(start, KEY_LOG.prefix + END, MAX_CHANGES + 1, MAX_PAGE)
    changes = [KEY_LOG.decode(data).change for _, data in loaded.rows]
    return KeyLogPage(changes[:MAX_CHANGES], anew, more=len(changes) > MAX_CHANGES)


def spread_change(router: RouterState, name: str) -> Steps[None]:
    """End the key's connection here, and tell the other agents. Other routers follow the store."""
    loaded: Loaded = yield Load([KEY_LOG_END.prefix, REVOKED.prefix + name.encode()])
    router.follow_keys(dict(loaded.rows), list(router.online))


def _read_name(text: str) -> str:
    name = normalise_name(text).removeprefix("agent:")
    if not is_name(name):
        raise _unknown(name)
    return name


def _unknown(name: str) -> AdminError:
    detail = f"no agent is called {excerpt(name)}; list them with: moltzap admin agents"
    return AdminError("unknown-agent", detail)
