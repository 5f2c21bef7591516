"""What an owner is told when a model is refused so often that its turn ends.

The model gets each refusal in full. That may quote it or a peer, so the owner's log gets only
these fixed words: the kind of cause, and what to do about it.
"""

from collections.abc import Sequence
from enum import Enum

from ..errors import CollectiveError, FirewallSendError, MessageTextError, MisuseError, MoltZapError


class Cause(Enum):
    """Why a model was refused. Each value is what happened, and then what the owner can do."""

    CUT_OFF = "its reply was cut off", "raise its token limit, such as max_tokens"
    NOT_AN_ANSWER = "its reply was not an answer", "use a server that enforces response_format"
    MISFIT = "its answer did not fit the form", "use a stronger model, or ask for a simpler form"
    MALFORMED = "it wrote a tool call or an operation wrongly", "use a stronger model"
    REASONING = "it put its reasoning in a tool call", "turn its reasoning off"
    FIREWALL = "the firewall refused what it wrote", "see why with `moltzap firewall log`"
    IMPOSSIBLE = "it asked for what cannot be done", "check the addresses in its instructions"


def cause_of(error: MoltZapError) -> Cause:
    if isinstance(error, FirewallSendError):
        return Cause.FIREWALL
    if isinstance(error, CollectiveError) and error.failure.kind == "answer-invalid":
        return Cause.MISFIT
    if isinstance(error, CollectiveError) and error.failure.kind == "schema-invalid":
        return Cause.MALFORMED
    return (
        Cause.MALFORMED if isinstance(error, MessageTextError | MisuseError) else Cause.IMPOSSIBLE
    )


def explain_refusals(causes: Sequence[Cause], *, on_request: bool) -> str:
    """One line about a turn's refusals, which names each kind of cause once."""
    kinds = "; ".join("{} ({})".format(*cause.value) for cause in dict.fromkeys(causes))
    left = " The request stays unanswered; until its deadline you can use `moltzap answer`."
    return f"the model was refused {len(causes)} times: {kinds}.{left if on_request else ''}"
