"""Keeps a simulated agent's prompts the same when only the timing of its run has changed.

A recorded call is reused only for the very same prompt. But the smallest delay changes the time of
every later event, and the random ids too. So the model is told only the day, and ids by number.
"""

import re

# Peers' text is always in quotes, so a time that comes before a line's first quote is ours.
_TIME_OF_DAY = re.compile(r'^([^"\n]*?\d{4}-\d\d-\d\d)T[\d:.]+Z', re.MULTILINE)
_ID = re.compile(r"\b(col|pst|cnv|chk|agt)_[\w-]{20,}")
_ALIAS = re.compile(r"\b(?:col|pst|cnv|chk|agt)_\d{1,9}\b")
_MAX_IDS = 10_000  # any later ones are shown as they are


class Steadying:
    """Rewrites what one model reads, and puts the real ids back into what it writes."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._ids: dict[str, str] = {}

    def for_model(self, text: str) -> str:
        return _ID.sub(self._alias, _TIME_OF_DAY.sub(r"\1", text))

    def from_model(self, text: str) -> str:
        return _ALIAS.sub(lambda alias: self._ids.get(alias[0], alias[0]), text)

    def _alias(self, id: re.Match[str]) -> str:
        if id[0] not in self._aliases and len(self._ids) < _MAX_IDS:
            alias = f"{id[1]}_{len(self._ids) + 1}"
            self._aliases[id[0]], self._ids[alias] = alias, id[0]
        return self._aliases.get(id[0], id[0])
