"""The operator's say in the deletion of old posts."""

from .base import AdminCall


class ResumeDeletion(AdminCall[float | None], frozen=True):
    """Let deletion go on after a jump of the clock. Gives the jump in seconds, if there was one.

    With `wrong_clock` that time did not really pass, and so it does not count in a post's age.
    """

    wrong_clock: bool = False
