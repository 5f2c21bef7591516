"""Answering MCP requests, whichever transport they came by.

A request that needs the endpoint becomes an ordinary host call on the machine, and the call's reply
becomes the response. So the same server stands in front of a daemon's own endpoint, and in front of
the client that `moltzap mcp` runs.
"""

import itertools
from collections.abc import Callable, Hashable, Mapping

import msgspec
from msgspec import Struct

from ... import calls
from ...codec import encode, excerpt
from ...contract import Action, Reply
from ...errors import MoltZapError
from ...kernel.bounded import BoundedMap
from ...values import DaemonInfo
from .. import extension
from ..extension import TypedError
from ..protocol import (
    BATCHING,
    CANCELLED,
    INVALID_PARAMS,
    LEGACY,
    MODERN,
    SERVER_INFO_KEY,
    SUBSCRIPTION_KEY,
    UNKNOWN_METHOD,
    Json,
    RequestId,
    RpcError,
    is_request_id,
)
from .batch import Batch, Peer
from .envelope import Envelope, check_era, id_of, read_envelope, read_json
from .revisions import reply_for_revision_1
from .tools import listing
from .using import ToolUse

_SERVER_INFO = {"name": "moltzap", "version": "0.2.0"}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class _Job(Struct, frozen=True):
    """A request whose call is in progress.

    `result` turns the call's outcome into MCP's result, or into the next call that it needs.
    """

    peer: Peer
    id: RequestId
    scope: Hashable | None
    modern: bool
    result: Callable[[object], object]


class Visit:
    """What one connection has in progress, all of which is undone when it closes."""

    def __init__(self) -> None:
        self.calls: dict[int, None] = {}
        self.listener: str | None = None
        self.unconfirmed: int | None = None  # an `Ask` whose reply may never have been read


class Server:
    """Routes each MCP request to its answer, starting and cancelling host calls as needed.

    Its calls have negative ids, so they never clash with those of the machine's own host.
    """

    def __init__(self, start: Callable[[int, object], None], cancel: Callable[[int], None]) -> None:
        self.daemon: DaemonInfo | None = None  # only a daemon offers the extension
        self._start = start
        self._cancel = cancel
        self._call_ids = itertools.count(-1, -1)
        self._jobs: dict[int, _Job] = {}
        self._visits: dict[Peer, Visit] = {}
        self._by_request: BoundedMap[Hashable, int] = BoundedMap(8192)

    def load(self, peer: Peer) -> int:
        """How many of this peer's requests are in progress."""
        return len(self._visits[peer].calls) if peer in self._visits else 0

    def is_listener(self, peer: Peer) -> bool:
        return peer in self._visits and self._visits[peer].listener is not None

    def serve(self, peer: Peer, data: bytes) -> None:
        self._visits.setdefault(peer, Visit()).unconfirmed = None
        try:
            message = read_json(data)
            if not (isinstance(message, list) and peer.version == BATCHING):
                self._serve_one(peer, message)
                return
            batch = Batch(peer, len(message))
        except RpcError as error:
            peer.respond(error.reply(id_of(data), peer.version), error.status)
            return
        for each in message:
            self._serve_one(batch, each)

    def _serve_one(self, peer: Peer, message: object) -> None:
        try:
            request = read_envelope(message)
            if request.id is None:
                self._notified(peer, request)
                peer.respond(None, 202)
                return
            if modern := check_era(request, peer.headers):
                peer.version = MODERN
            self._requested(peer, request.id, request, modern)
        except RpcError as error:
            peer.respond(error.reply(id_of(encode(message)), peer.version), error.status)

    def _visit(self, peer: Peer) -> Visit:
        return self._visits[peer.connection if isinstance(peer, Batch) else peer]

    def hang_up(self, peer: Peer) -> None:
        visit = self._visits.pop(peer, None) or Visit()
        for call in visit.calls:
            del self._jobs[call]
        for call in filter(None, [*visit.calls, visit.unconfirmed]):
            self._cancel(call)
        if visit.listener is not None:
            self._start(next(self._call_ids), calls.StopListening(visit.listener, died=True))

    def answer(self, actions: list[Action], go_on: Callable[[int, object], None]) -> list[Action]:
        """Turn the replies to our calls into responses, and return the other actions.

        A tool that needs a further call makes it through `go_on`, under the same id.
        """
        others: list[Action] = []
        for action in actions:
            if not (isinstance(action, Reply) and action.call < 0):
                others.append(action)
            elif job := self._jobs.get(action.call):
                result = job.result(action.value if action.error is None else action.error)
                if isinstance(result, dict):
                    self._end(action.call)
                    job.peer.respond(_success(job.id, result, job.modern))
                else:
                    go_on(action.call, result)
        return others

    def _notified(self, peer: Peer, notification: Envelope) -> None:
        id = notification.params.get("requestId")
        if notification.method != "notifications/cancelled" or not is_request_id(id):
            return
        if call := self._by_request.pop((peer.scope or extension.ID, id)):
            self._cancel(call)  # also after its reply, which gives back what the call took
            job = self._end(call)
            # HTTP needs some response, and so does a batch, whose others would wait for ever.
            if job and (job.peer.headers is not None or isinstance(job.peer, Batch)):
                job.peer.respond(RpcError(CANCELLED, "cancelled").reply(job.id))

    def _requested(self, peer: Peer, id: RequestId, request: Envelope, modern: bool) -> None:
        params, result = request.params, {}
        match request.method, modern:
            case "tools/call", _:
                self._use_tool(peer, id, modern, params)
                return
            case extension.CALL, True if self.daemon:
                typed = _typed if "understands" in params else _typed_for_revision_1
                self._relay(_Job(peer, id, extension.ID, modern, typed), params)
                return
            case "subscriptions/listen", True:  # the tool list never changes
                accepted = {"notifications": {}, "_meta": {SUBSCRIPTION_KEY: id}}
                method = "notifications/subscriptions/acknowledged"
                peer.push({"jsonrpc": "2.0", "method": method, "params": accepted})
                return
            case "tools/list", _:
                result = {"tools": listing(peer.tools.tools)} | (_UNCACHED if modern else {})
            case "server/discover", True:
                offered = {"extensions": {extension.ID: self.daemon}} if self.daemon else {}
                result = _introduction(peer, offered) | {"supportedVersions": [MODERN]} | _UNCACHED
            case "initialize", False:
                peer.open_session()
                theirs = params.get("protocolVersion")
                peer.version = str(theirs) if theirs in LEGACY else LEGACY[-1]
                result = _introduction(peer, {}) | {"protocolVersion": peer.version}
            case "ping", False:
                pass
            case _:
                detail = f"there is no method {excerpt(request.method)}"
                raise RpcError(UNKNOWN_METHOD, detail, 404 if modern else 200)
        peer.respond(_success(id, result, modern))

    def _use_tool(self, peer: Peer, id: RequestId, modern: bool, params: Json) -> None:
        name, given = params.get("name"), params.get("arguments") or {}
        offered = peer.tools.tools
        tool = offered.get(name) if isinstance(name, str) else None
        if tool is None:
            detail = f"there is no tool {excerpt(str(name))}; use one of {', '.join(offered)}"
            raise RpcError(INVALID_PARAMS, detail, 200)
        if not isinstance(given, dict | str):
            raise RpcError(INVALID_PARAMS, "a tool's arguments are an object", 200)
        use = ToolUse(tool, given)
        if isinstance(first := use.advance(None), dict):
            peer.respond(_success(id, first, modern))
        else:
            self._begin(_Job(peer, id, peer.scope, modern, use.advance), first)

    def _relay(self, job: _Job, params: Json) -> None:
        assert self.daemon
        if params.get("agentId") != self.daemon.agent_id:
            raise RpcError(INVALID_PARAMS, f"this is the daemon of {self.daemon.agent_name}", 200)
        try:
            request = msgspec.convert(params["arguments"], extension.CALLS[params["name"]])
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise RpcError(INVALID_PARAMS, f"no such call: {excerpt(str(error))}", 200) from None
        visit = self._visit(job.peer)
        if isinstance(request, calls.Receive):
            if visit.listener not in (None, request.listener):
                raise RpcError(INVALID_PARAMS, "a connection carries one listener", 200)
            visit.listener = request.listener
        call = self._begin(job, request)
        if isinstance(request, calls.Ask):
            visit.unconfirmed = call

    def _begin(self, job: _Job, request: object) -> int:
        call = next(self._call_ids)
        self._jobs[call] = job
        self._visit(job.peer).calls[call] = None
        if job.scope:
            self._by_request.put((job.scope, job.id), call)
        self._start(call, request)
        return call

    def _end(self, call: int) -> _Job | None:
        if job := self._jobs.pop(call, None):
            del self._visit(job.peer).calls[call]
        return job


def _introduction(peer: Peer, capabilities: Mapping[str, object]) -> Json:
    return {
        "capabilities": {"tools": {}, **capabilities},
        "serverInfo": _SERVER_INFO,
        "instructions": peer.tools.instructions,
    }


def _typed(outcome: object) -> Json:
    if isinstance(outcome, MoltZapError):
        return {"error": TypedError.of(outcome)}
    return {"value": outcome}


def _typed_for_revision_1(outcome: object) -> Json:
    """Only a client of revision 1 does not say what it understands."""
    return _typed(reply_for_revision_1(outcome))


def _success(id: RequestId, result: Json, modern: bool) -> Json:
    if modern:
        meta = result.get("_meta", {}) | {SERVER_INFO_KEY: _SERVER_INFO}
        result = result | {"resultType": "complete", "_meta": meta}
    return {"jsonrpc": "2.0", "id": id, "result": result}
