"""Bugs that make a turn skip or repeat an item, or some of its context."""

from ..planting import Bug

FUZZER = "turns"

BUGS = [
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
        "turn = compose_turn(",
        "yield from self._checkpoints.commit(peeked); turn = compose_turn(",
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
    Bug(
        "turn-coalesces-past-a-request",
        "presentation.presenter:_coalesce",
        "messages = takewhile(lambda other: isinstance(other.item, Multicast), onward)",
        "messages = filter(lambda other: isinstance(other.item, Multicast),"
        " onward if isinstance(first.item, Multicast) else ())",
    ),
]
