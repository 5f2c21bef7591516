"""Our MCP extension, which carries `moltzap_proto.calls` for programs and is hidden from models."""

from typing import Any, get_type_hints

import msgspec

from .. import calls
from ..errors import MoltZapError, ReasonedError
from ..values import (
    CollectiveRequest,
    CollectiveResult,
    ConversationMeta,
    Decision,
    Delivery,
    Message,
    News,
    Page,
    PolicySummary,
    SendResult,
    Status,
    Transcript,
    Value,
    Verification,
    Waiting,
)
from ..values import DaemonInfo as DaemonInfo  # old pickles look for it here

ID = "xyz.moltzap/endpoint"
VERSION = 1
CALL = "moltzap/call"
RECEIVED = "notifications/moltzap/received"
ERROR_KEY = "xyz.moltzap/error"

# Whoever holds the daemon's token can make exactly these calls. Beside each is its reply.
REPLIES: dict[type[Any], Any] = {
    calls.Acknowledge: None,
    calls.Ask: CollectiveResult,
    calls.CatchUp: bool,
    calls.Describe: ConversationMeta,
    calls.Flush: None,
    calls.ReadAgents: Page[str],
    calls.ReadConversations: Page[ConversationMeta],
    calls.ReadDecisions: Page[Decision],
    calls.ReadHistory: Page[Message],
    calls.ReadInbox: Page[Delivery],
    calls.ReadNews: News,
    calls.ReadOpenRequests: Page[CollectiveRequest],
    calls.ReadPolicy: PolicySummary,
    calls.ReadStatus: Status,
    calls.ReadTranscript: Transcript,
    calls.ReadWaiting: Waiting,
    calls.ReadWithheld: str,  # which needs the owner's token as well, as Release does
    calls.Receive: Delivery,
    calls.Release: Decision,
    calls.Resolve: str,
    calls.Result: Delivery,
    calls.Send: SendResult,
    calls.Shutdown: None,
    calls.StopListening: None,
    calls.Verify: Verification,
}
CALLS = {kind.__name__: kind for kind in REPLIES}


class ConnectError(ReasonedError):
    """A daemon cannot be used.

    `reason` is `transport-failed`, `unauthorized`, `decode-failed` or `incompatible-daemon`.
    """


class TypedError(Value, frozen=True):
    """An error as data: its class's name, and its constructor's arguments by name."""

    type: str
    message: str
    args: dict[str, Any]

    @classmethod
    def of(cls, error: MoltZapError) -> "TypedError":
        names = _parameters(type(error))
        return cls(type(error).__name__, str(error), dict(zip(names, error.args, strict=False)))

    def rebuild(self) -> MoltZapError:
        """An error that this version does not know still keeps its words."""
        kind = _find(MoltZapError, self.type) or MoltZapError
        try:
            args = [msgspec.convert(self.args[n], shape) for n, shape in _parameters(kind).items()]
        except (KeyError, msgspec.ValidationError):
            return MoltZapError(self.message)
        return kind(*args)


def _parameters(kind: type[MoltZapError]) -> dict[str, Any]:
    if not hasattr(kind.__init__, "__annotations__"):  # it is the built-in one
        return {"message": str}
    hints = get_type_hints(kind.__init__)
    return {name: shape for name, shape in hints.items() if name != "return"}


def _find(kind: type[MoltZapError], name: str) -> type[MoltZapError] | None:
    if kind.__name__ == name and kind.__module__.startswith("moltzap_proto."):
        return kind
    return next(filter(None, (_find(child, name) for child in kind.__subclasses__())), None)
