"""What all of the operator's calls have in common."""

from typing import Any, TypeVar, get_args

from ..calls import BaseCall
from ..errors import ReasonedError

R = TypeVar("R")


class AdminCall(BaseCall[R], frozen=True):
    """Base of the operator's calls. Its arguments and its reply `R` must be plain data.

    Derive from it directly. The class's name is the call's name on the operator's channel.
    """

    @classmethod
    def reply_type(cls) -> Any:
        (base,) = vars(cls)["__orig_bases__"]
        return get_args(base)[0]


class AdminError(ReasonedError):
    """One of the operator's calls was refused, or failed."""
