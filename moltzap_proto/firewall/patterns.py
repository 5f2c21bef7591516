"""Regular expressions that are compiled when they are first used.

The built-in rules have large ones. Compiling them all would be a good part of the time that it
takes to import the core, and an agent without a policy uses none.
"""

import re
from typing import Any, cast


class _Uncompiled:
    """Passes each use on to the compiled pattern."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)  # so that the next use does not come here
        return found


def compile_later(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """A stand-in for what `re.compile` gives, with all the same methods."""
    return cast(re.Pattern[str], _Uncompiled(pattern, flags))
