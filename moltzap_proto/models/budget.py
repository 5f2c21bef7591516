"""Counts the tokens that model calls cost, and stops them at the owner's limit."""

from msgspec import Struct

from ..codec import encode
from ..errors import TokenBudgetError
from .completions import Completion

_BYTES_PER_TOKEN = 4


class Usage(Struct, frozen=True):
    """The tokens of one call. They are `estimated` from its size if the server gave no count."""

    prompt_tokens: int
    completion_tokens: int
    estimated: bool = False

    @property
    def total(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def usage_of(request: object, response: object, completion: Completion) -> Usage:
    if completion.prompt_tokens is not None and completion.completion_tokens is not None:
        return Usage(completion.prompt_tokens, completion.completion_tokens)
    sent, received = (len(encode(each)) // _BYTES_PER_TOKEN for each in (request, response))
    return Usage(sent, received, estimated=True)


class TokenBudget:
    """A call's cost is known only afterwards, so the calls under way may pass the `limit`."""

    def __init__(self, limit: int | None) -> None:
        if limit is not None and not (isinstance(limit, int) and limit >= 0):
            raise ValueError(f"token_budget must be a whole number from 0 up, not {limit!r}")
        self.limit = limit
        self.spent = 0

    def spend(self, usage: Usage) -> None:
        self.spent += usage.total

    def check(self) -> None:
        """Raise `TokenBudgetError` if there may be no further call."""
        if self.limit is not None and self.spent >= self.limit:
            raise TokenBudgetError(
                f"the token budget of {self.limit:,} is spent ({self.spent:,} used); "
                "give a larger one to go on"
            )
