"""The operator's call that reopens registration, which a restore closes."""

from .base import AdminCall


class Reopen(AdminCall[bool], frozen=True):
    """Let new names be registered again. The reply says whether registration was closed."""
