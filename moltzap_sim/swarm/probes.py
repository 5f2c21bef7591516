"""The side calls that a swarm's hosts make: reads, short waits, and blunders.

The invariants judge the reads and the waits. A blunder has one right outcome, which stands here.
"""

from random import Random
from typing import Any

from msgspec import structs

import moltzap_proto as proto
from moltzap_proto import Collective, CollectiveResponse, SendInput, calls
from moltzap_proto.limits import DAY, KIB

from ..invariants import InvariantError
from ..world.host import PendingCall

_FORM = {"type": "object", "properties": {"yes": {"type": "boolean"}}}
_NO_OPERATION = "col_" + "A" * 43
# Why a faultless call may fail. The invariants check that the cause is a true one.
_TROUBLES = (
    "persistence-failed",
    "outcome-unknown",
    "network-unavailable",
    "unknown-agent",  # a restored router may lack a name for a while
    "version-mismatch",
    "operation-failed",
    "members-unreachable",
    "deadline-passed",
    "outbox-full",
    "key-revoked",
    "key-changed",
)


def a_read(random: Random, peer: str) -> object:
    """A call that changes nothing."""
    limit, seconds = random.choice([None, 1, 3]), random.choice([0, 0.3, 7])
    return random.choice(
        [
            calls.ReadStatus(),
            calls.ReadStatus(),
            calls.ReadHistory(f"agent:{peer}", limit=limit),
            calls.ReadInbox(seconds, limit=limit),
            calls.ReadOpenRequests(limit=limit),
            calls.Flush(timeout=seconds),
            calls.CatchUp(timeout=seconds),
            calls.Result(_NO_OPERATION, timeout=seconds),
        ]
    )


def a_blunder(random: Random, me: str, peer: str, token: str) -> tuple[object, str]:
    """A call that is just past some rule, and the reason that it must be refused with."""
    to = f"agent:{peer}"

    def send(text: Any = "a blunder", *rest: Any, to: str = to, key: Any = None) -> calls.Send:
        return calls.Send(SendInput(to, text, *rest), key)

    def ask(deadline: Any, form: Any = _FORM, op: Any = "gather") -> calls.Send:
        return send("a blunder?", Collective(op, deadline, form))

    def answer(action: Any, content: Any) -> calls.Send:
        return send(None, None, CollectiveResponse(action, content, _NO_OPERATION))

    forged = token[:-1] + ("1" if token.endswith("0") else "0")
    crowd = "group:" + ",".join(f"one-of-{number}" for number in range(256))
    blunders: dict[str, list[object]] = {
        "content-invalid": [
            *map(send, ["", None, "\ud800", "x" * (256 * KIB - 26), "é" * 128 * KIB]),
            *map(ask, [0, 30 * DAY + 1, 1.5, True, None]),
            *(send(key=key) for key in ("", "k" * 257)),
            answer("decline", {}),
            answer("accept", None),
            answer("accept", {"yes": float("nan")}),
            answer("accept", {"yes": "x" * 32 * KIB}),
        ],
        "invalid-address": [
            *(send(to=to) for to in (peer, "agent:", f"{to},{me}", "group:ab", "agent:a--b")),
            calls.ReadHistory(peer),
        ],
        "membership-invalid": [
            *(send(to=to) for to in (f"agent:{me}", f"group:{peer},{peer.upper()}", crowd)),
            ask(5, op="all_gather"),
        ],
        "schema-invalid": [ask(5, {"type": "array"}), ask(5, {**_FORM, "required": ["no"]})],
        "unknown-agent": [send(to=f"group:{peer},nobody"), calls.Resolve("nobody")],
        "request-none": [answer("decline", None)],
        "unknown-token": [calls.Acknowledge(each) for each in (forged, token[:-1], "é")],
        "invalid-cursor": [calls.ReadInbox(cursor="xyz"), calls.ReadAgents("No Name")],
        "unknown-operation": [calls.Result("col_short")],
    }
    return random.choice([(call, reason) for reason, some in blunders.items() for call in some])


def vary(random: Random, input: SendInput, text: str, peers: list[str]) -> SendInput:
    """The same send with one thing changed, which makes it another as far as its key goes."""
    changes: list[dict[str, Any]] = [{"text": text}, {"metadata": {"again": "yes"}}]
    if asked := input.collective:
        deadline = 2 if asked.deadline == 1 else 1
        changes.append({"collective": structs.replace(asked, deadline=deadline)})
        changes.append({"collective": structs.replace(asked, requested_schema=_FORM)})
    elif others := [peer for peer in peers if peer not in str(input.to)]:
        changes.append({"to": f"agent:{others[0]}"})
    return structs.replace(input, **random.choice(changes))


def check_outcome(call: PendingCall, refusal: str | None) -> None:
    """Demand this refusal, or none, unless the call met a fault or was given up."""
    error = call.error
    reason = getattr(getattr(error, "failure", None), "kind", getattr(error, "reason", None))
    struck = isinstance(error, proto.ClosedError | proto.StoreError | proto.ServiceRpcError)
    if call.done and reason != refusal and not struck and reason not in _TROUBLES:
        what = f"{call.name}'s {call.request!r:.200} gave {error or call.value!r:.200}"
        raise InvariantError("refused-for-cause", f"{what}, and {refusal or 'success'} was due")
