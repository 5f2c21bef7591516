"""The errors that hosts see. Each one's `str` is fit to hand to a model, and each one pickles."""

from typing import Literal, TypeAlias

from .codec import excerpt
from .values import CollectiveFailure, Feedback, Refusal

SendReason: TypeAlias = Literal[
    "invalid-address",
    "unknown-agent",
    "membership-invalid",
    "content-invalid",
    "not-registered",
    "version-mismatch",
    "persistence-failed",
    "outbox-full",
    "idempotency-conflict",
    "network-unavailable",
    "outcome-unknown",
    "key-revoked",
    "key-changed",
]
StatedOperation: TypeAlias = Literal["message", "gather", "all_gather", "answer"]


class MoltZapError(Exception):
    """Base of every error that MoltZap raises for a cause outside the calling program."""


class SendError(MoltZapError):
    """Nothing was sent, unless `reason` is `outcome-unknown`: then repeat with the same key."""

    def __init__(self, reason: SendReason, detail: str, idempotency_key: str | None = None) -> None:
        super().__init__(reason, detail, idempotency_key)
        self.reason = reason
        self.detail = detail
        self.idempotency_key = idempotency_key

    def __str__(self) -> str:
        return f"send failed: {self.reason}: {self.detail}"


class CollectiveError(MoltZapError):
    """A question or an answer was refused, or an operation failed. `id` names it, if it has one."""

    def __init__(self, id: str | None, failure: CollectiveFailure) -> None:
        super().__init__(id, failure)
        self.id = id
        self.failure = failure

    def __str__(self) -> str:
        failure = self.failure
        causes = [f"{entry.member} ({entry.reason})" for entry in failure.members or ()]
        causes += [
            f"{excerpt(entry.field)} is {entry.reason}"
            + (f" ({entry.detail})" if entry.detail else "")
            for entry in failure.fields or ()
        ]
        if failure.detail:
            causes.append(failure.detail)
        return (
            f"{_FAILURES[failure.kind]}: {'; '.join(causes)}" if causes else _FAILURES[failure.kind]
        )


_FAILURES = {
    "members-unreachable": "send failed: these members cannot be asked",
    "schema-invalid": "send failed: invalid form",
    "answer-invalid": "reply failed: the answer does not fit the form",
    "request-none": "reply failed: no such request is open at this address",
    "request-ambiguous": "reply failed: several requests are open, so name one by its id",
    "request-answered": "reply failed: the request already has your answer, and it cannot change",
    "request-expired": "reply failed: the request is no longer open",
    "deadline-passed": "send failed: the deadline passed before it could be sent",
    "operation-failed": "the operation failed",
}


class FirewallSendError(MoltZapError):
    """This agent's own firewall refused a send, and nothing was sent."""

    def __init__(self, check_id: str, refusal: Refusal, feedback: list[Feedback]) -> None:
        super().__init__(check_id, refusal, feedback)
        self.check_id = check_id
        self.refusal = refusal
        self.feedback = feedback

    def __str__(self) -> str:
        advice = dict.fromkeys(
            f"{entry.text} (next: {entry.next_action})" for entry in self.feedback
        )
        return f"send refused by your owner's firewall ({self.refusal}): {' '.join(advice)}"


class MessageTextError(MoltZapError):
    """A message text states an operation wrongly, or is not well-formed Unicode."""

    def __init__(self, operation: StatedOperation, detail: str) -> None:
        super().__init__(operation, detail)
        self.operation = operation
        self.detail = detail

    def __str__(self) -> str:
        action = "reply" if self.operation == "answer" else "send"
        return f"{action} failed: invalid {self.operation}: {self.detail}"


class ReasonedError(MoltZapError):
    """An error with a `reason` for programs and a `detail` for people."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class ListenError(ReasonedError):
    """Another handle is the endpoint's listener (`already-listening`)."""


class DeliveryAcknowledgeError(ReasonedError):
    """The token is not one that this endpoint gave out (`unknown-token`)."""


class ReadError(ReasonedError):
    """A read named something wrong: `invalid-address`, `invalid-cursor`, `unknown-operation`.

    `not-erased` says that what was forgotten could not be wiped from the store's files.
    """


class ServiceRpcError(ReasonedError):
    """The router refused a call, or the link cannot be used. `reason` says which."""


class NotConnectedError(ServiceRpcError):
    """The router is out of reach, or the link to it has stopped for good."""


class RpcTimeoutError(ServiceRpcError, TimeoutError):
    """The router did not reply in time."""

    __init__ = ReasonedError.__init__


class StoreError(ReasonedError):
    """A store is `busy`, `damaged`, `full`, `unavailable`, of a `newer-format` or `wrong-store`."""


class ClosedError(MoltZapError):
    """The endpoint or router has been closed."""


class WaitTimeoutError(MoltZapError, TimeoutError):
    """A wait ran past its `timeout`. Catch it as `TimeoutError`."""


class MisuseError(MoltZapError, TypeError):
    """The host made a call that this machine does not take. Catch it as `TypeError`."""


class ModelError(MoltZapError):
    """A model could not be reached, refused the request, or answered in an unknown shape.

    `status` is the HTTP status of a refusal.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class TokenBudgetError(MoltZapError):
    """The tokens that the owner allowed are spent, so the model is not called again."""


class ServiceConfigError(MoltZapError):
    """A profile, a name, a server URL or a listening address is missing or wrong."""
