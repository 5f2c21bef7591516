"""What every call has in common, and the four kinds of call that the others derive from."""

import math
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from ..argument_types import check_types

R = TypeVar("R")


class BaseCall(Struct, Generic[R], frozen=True):
    """Base of every call. `R` is the type of its reply.

    Making a call checks the types of its arguments, so that a host's slip raises in the host's own
    code and never inside a machine.
    """

    # The name under which a daemon takes this call from anyone who has its token, or None if it
    # does not. Clients of other versions use the name, so it never changes.
    wire_name: ClassVar[str | None] = None
    # The first revision of the daemon's extension that has this call.
    since: ClassVar[int] = 1
    # Arguments that the endpoint checks itself, because it refuses them with a `SendError`.
    checked_later: ClassVar[tuple[str, ...]] = ()
    # Whether a host makes this call on its way out, so that it must run even in a cancelled task.
    cleans_up: ClassVar[bool] = False
    # Whether its reply depends on the mail, so that a new connection must fetch that first.
    reads_mail: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_types(self, self.checked_later)
        self._check()

    def _check(self) -> None:
        """Raise `ValueError` for an argument that has the right type and a wrong value."""

    @property
    def revision(self) -> int:
        """The revision that a daemon needs for this call, with these arguments.

        An older daemon would ignore an argument that it does not know, so a call that gains one
        overrides this.
        """
        return self.since

    @property
    def waits(self) -> bool:
        """Whether the reply may rightly take any length of time."""
        return False


class WaitingCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that wait for up to `timeout` seconds, or for ever."""

    timeout: float | None = None

    def _check(self) -> None:
        if self.timeout is not None and math.isnan(self.timeout):
            raise ValueError("timeout must be a number of seconds or None")

    @property
    def waits(self) -> bool:
        return True


class PagedCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that read up to `limit` entries, from where an earlier page ended."""

    cursor: str | None = None
    limit: int | None = None

    def _check(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise ValueError("limit must be at least 1")


class OwnerCall(BaseCall[R], frozen=True, kw_only=True):
    """Base of the calls that an agent's owner may make and its model may not.

    Only a daemon asks for `owner_token`: whoever runs an endpoint in its own process owns it.
    """

    owner_token: str | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(…)"
