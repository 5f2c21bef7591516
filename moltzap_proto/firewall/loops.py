"""Telling a conversation that is getting somewhere from one that is going round.

A loop is a run of messages that each say only what the messages before them have said. This
module measures that, by comparing gists, for the rules `no-progress` and `turn-limit`.
"""

import itertools
import operator
from collections.abc import Iterator
from enum import IntEnum

from ..values import Candidate, Message
from .attachments import without_metadata
from .candidates import HISTORY, text_of
from .gist import ASSENT, DENIED, Gist, gist_of

# How many messages back a word or a question counts as said. In a long conversation nearly every
# word has been used at some time, so a longer memory would take news for repetition.
_WORD_MEMORY = 32
# How many messages with figures back a figure counts as current. This is short, because going back
# to a price or a time that was offered earlier is a change.
_FIGURE_MEMORY = 2
_GREETINGS = 4  # messages at the start, which may all be greetings
# How many messages without news make a loop. Stating figures again is how each side commits to
# them, so such a message is given longer, unless its sender has said nearly all of it before.
_PATIENCE = 2
_PATIENCE_WITH_FIGURES = 4
# The shares of new stems that let a message be sent, and that make it news. One that presents
# itself as an acknowledgment needs more, since politeness has so many words.
_SHARES = (0.15, 0.3)
_SHARES_IN_ACKNOWLEDGMENT = (0.34, 0.8)
_MANY_STEMS = 12  # so many new ones are news, however much else is repeated
_LEAST_BREAK = 3_600_000  # milliseconds
_BREAK_RATIO = 10


class Novelty(IntEnum):
    """How much a message adds. `LITTLE` is enough to be sent, and too little to end a loop."""

    NOTHING = 0
    LITTLE = 1
    NEWS = 2


class LoopFinder:
    """Looks for a loop in a conversation. Messages go by position, with the candidate last."""

    def __init__(self, candidate: Candidate) -> None:
        self._candidate = candidate
        self._history = candidate.history
        self._last = len(candidate.history)
        self._gists: dict[int, Gist] = {}

    def is_going_round(self) -> bool:
        """Whether the candidate adds nothing, after several messages that brought no news."""
        last = self._last
        if last < _GREETINGS or self._novelty(last) or self._is_unprompted(last):
            return False
        patience, replied = self._patience(), False
        for position in self._remembered(last):
            ours = self._sender(position) == self._candidate.sender
            if self._novelty(position) is Novelty.NEWS:
                # Everyone else may reply to news once, however many have done so before them.
                return ours and last - position > patience
            replied |= ours
            if replied and last - position >= patience:
                return True
        return False

    def has_run_too_long(self, max_turns: int) -> bool:
        """Whether we have had `max_turns` with no new figure, or one exchange fills the history.

        A turn is a run of messages by one sender, so a report in many parts is no loop. The second
        test ends loops that count as they go, and those in groups too large for the first.
        """
        history, me = self._history, self._candidate.sender
        crowded = self._last >= HISTORY and _alternates(history[-16:]) and _alternates(history)
        if self._last < max_turns or (not crowded and self._has_new_figure(self._last)):
            return False  # the usual case, which needs no walk through the history
        turns = list(self._turns_since_break())
        ours = [position for position in turns if history[position].sender == me]
        if crowded and 0 in turns[-1:]:
            return len(ours) > 2  # whoever has hardly spoken is no part of the loop
        return len(ours) >= max_turns and not any(
            map(self._has_new_figure, range(self._last, ours[max_turns - 1] - 1, -1))
        )

    def _turns_since_break(self) -> Iterator[int]:
        """Where each turn began, latest first, back to a break or to a question with a form."""
        history, later = self._history, self._candidate.time
        for position in reversed(range(self._last)):
            message = history[position]
            if message.operation_id or (
                later - message.sent_at >= _LEAST_BREAK and self._follows_break(position + 1)
            ):
                return
            if not position or history[position - 1].sender != message.sender:
                yield position
            later = message.sent_at

    def _patience(self) -> int:
        gist = self._gist(self._last)
        unsaid = gist.stems | gist.figures
        for position in self._remembered(self._last):
            if self._sender(position) == self._candidate.sender:
                unsaid -= self._gist(position).stems | self._gist(position).figures
        return _PATIENCE_WITH_FIGURES if gist.figures and len(unsaid) > 2 else _PATIENCE

    def _novelty(self, position: int) -> Novelty:
        if position == 0 or (position < self._last and self._history[position].operation_id):
            return Novelty.NEWS
        if self._has_new_figure(position) or self._has_new_question(position):
            return Novelty.NEWS
        gist = self._gist(position)
        earlier = [each.stems for each in self._before(position)]
        fresh = gist.stems.difference(*earlier)
        if not fresh:
            return Novelty.NOTHING
        # Rewording brings a few new words among many old ones, and news is the other way round.
        share = len(fresh) / len(gist.stems)
        little, news = _SHARES_IN_ACKNOWLEDGMENT if gist.acknowledges else _SHARES
        if share >= news or len(fresh) >= _MANY_STEMS:
            return Novelty.NEWS
        # The same sentence with one word changed is about that word: a name, a place, a "not".
        if not gist.acknowledges and any(len(gist.stems ^ each) <= 2 for each in earlier):
            return Novelty.NEWS
        denied = {stem[1:] for stem in fresh if stem.startswith(DENIED)}
        reverses = denied and (denied & ASSENT or any(denied & each for each in earlier))
        return Novelty.LITTLE if share >= little or reverses else Novelty.NOTHING

    def _has_new_figure(self, position: int) -> bool:
        """Whether a message has a figure not seen before, or an old one in place of the latest."""
        figures = self._gist(position).figures
        if not figures:
            return False
        earlier = (gist.figures for gist in self._before(position) if gist.figures)
        current = list(itertools.islice(earlier, _FIGURE_MEMORY))
        changed = figures.difference(*current)
        if not (changed and current) or current[0] - figures:
            return bool(changed)
        return bool(changed.difference(*earlier))

    def _has_new_question(self, position: int) -> bool:
        """A question has been asked if one earlier question had everything that it has."""
        questions = self._gist(position).questions
        if not questions:
            return False
        asked = [each for earlier in self._before(position) for each in earlier.questions]
        unasked = any(not any(question <= each for each in asked) for question in questions)
        return unasked or self._is_unprompted(position)  # yesterday's answer may be out of date

    def _is_unprompted(self, position: int) -> bool:
        """Whether a message opens a conversation anew, as a daily report does."""
        return self._follows_break(position) or (
            self._silence(position) >= _LEAST_BREAK
            and self._sender(position) == self._sender(position - 1)
        )

    def _follows_break(self, position: int) -> bool:
        """A break is long for this conversation, so a loop that is merely slow has none."""
        return position > 1 and self._silence(position) >= max(
            _LEAST_BREAK, _BREAK_RATIO * self._silence(position - 1)
        )

    def _silence(self, position: int) -> int:
        last = position == self._last
        time = self._candidate.time if last else self._history[position].sent_at
        return time - self._history[position - 1].sent_at

    def _sender(self, position: int) -> str:
        return (self._candidate if position == self._last else self._history[position]).sender

    def _remembered(self, position: int) -> range:
        """The positions that the message at `position` is compared with, latest first."""
        return range(position - 1, max(position - _WORD_MEMORY, 0) - 1, -1)

    def _before(self, position: int) -> Iterator[Gist]:
        return map(self._gist, self._remembered(position))

    def _gist(self, position: int) -> Gist:
        if position not in self._gists:
            last = position == self._last
            text = (
                without_metadata(self._candidate)
                if last
                else text_of(self._history[position].content)
            )
            self._gists[position] = gist_of(text)
        return self._gists[position]


def _alternates(messages: list[Message]) -> bool:
    """Whether the sender changes at every other message or more."""
    senders = [message.sender for message in messages]
    return sum(map(operator.ne, senders, senders[1:])) >= len(senders) // 2
