"""Saying where a JSON document is wrong.

Whoever wrote a form, often a model, should be able to mend it in one go. So every fault is gathered
with its path into one message, which is bounded because it may go into a prompt.
"""

import re
from typing import TypeAlias

from ..codec import excerpt

Path: TypeAlias = tuple[str | int, ...]

_MAX_DETAIL = 4000
_MAX_KEY = 64
_PLAIN_KEY = re.compile(rf"[A-Za-z0-9_$-]{{1,{_MAX_KEY}}}")


class FormFaults:
    """The faults found so far, each a path with its remedy. It is true once there is any."""

    def __init__(self) -> None:
        self._found: list[tuple[Path, str]] = []

    def __len__(self) -> int:
        return len(self._found)

    def add(self, path: Path, remedy: str) -> None:
        """Note a fault. The empty path is the whole document."""
        self._found.append((path, remedy))

    def describe(self) -> str:
        """One line, in which paths that share a remedy are listed together."""
        paths_by_remedy: dict[str, list[str]] = {}
        length = shown = 0
        for path, remedy in self._found:
            name = ".".join(map(_format_step, path)) or "the top level"
            length += len(name) + 2 + (0 if remedy in paths_by_remedy else len(remedy) + 2)
            if length > _MAX_DETAIL:
                break
            paths_by_remedy.setdefault(remedy, []).append(name)
            shown += 1
        clauses = [f"{', '.join(paths)}: {remedy}" for remedy, paths in paths_by_remedy.items()]
        if shown < len(self):
            clauses.append(f"and {len(self) - shown:,} more")
        return "; ".join(clauses)


def format_path(path: Path) -> str:
    """A place in an answer, such as `lines[2].price`. A top-level field is just its name."""
    inner = (
        f".{step}"
        if isinstance(step, str) and _PLAIN_KEY.fullmatch(step)
        else f"[{step if isinstance(step, int) else excerpt(str(step), _MAX_KEY)}]"
        for step in path[1:]
    )
    return "".join([*map(str, path[:1]), *inner])


def _format_step(step: str | int) -> str:
    key = str(step)
    return key if _PLAIN_KEY.fullmatch(key) else excerpt(key, _MAX_KEY)
