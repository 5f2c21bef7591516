"""What a model is reminded of: its latest turns in each conversation."""

from typing import Any, TypeAlias

from ..codec import quote

Chat: TypeAlias = list[dict[str, Any]]

_CONVERSATIONS = 256
_MESSAGES = 40  # of each conversation
_CHARACTERS = 60_000


class Memory:
    """Keeps whole turns, since servers refuse a tool's result that has lost its call."""

    def __init__(self) -> None:
        self._turns: dict[str, list[Chat]] = {}  # the conversation that was last active is last

    def recall(self, address: str) -> Chat:
        return [message for turn in self._turns.get(address, ()) for message in turn]

    def shorten(self, address: str) -> bool:
        """Forget the older half of a conversation. False if there was nothing to forget."""
        turns = self._turns.get(address, [])
        count = (len(turns) + 1) // 2
        del turns[:count]
        return count > 0

    def keep(self, address: str, turn: Chat) -> None:
        turns = self._turns[address] = [*self._turns.pop(address, ()), turn]
        while sum(map(len, turns)) > _MESSAGES or len(quote(turns)) > _CHARACTERS:
            del turns[0]
        if len(self._turns) > _CONVERSATIONS:
            del self._turns[next(iter(self._turns))]
