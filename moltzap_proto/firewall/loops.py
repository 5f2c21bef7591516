"""Telling a conversation that is getting somewhere from one that is going round.

A loop is a run of messages that each say only what the messages before them have said. This
module measures that, by comparing gists, for the rules `no-progress` and `turn-limit`.
"""

import itertools
from collections.abc import Iterator
from enum import IntEnum

from ..values import Candidate
from .attachments import without_metadata
from .candidates import HISTORY, text_of
from .gist import ASSENT, DENIED, DONE, Gist, gist_of

# How many messages back a word or a question counts as said. In a long conversation nearly every
# word has been used at some time, so a longer memory would take news for repetition.
_WORD_MEMORY = 32
# How many messages with figures back a figure counts as current. This is short, because going back
# to a price or a time that was offered earlier is a change.
_FIGURE_MEMORY = 2
_GREETINGS = 4  # messages at the start, which may all be greetings
# How many messages without news make a loop. A courtesy in words of its own is given longer, since
# people part that way. So is a message that states figures again, which is how each side commits to
# them, unless its sender has said it all before.
_PATIENCE = 2
_PATIENCE_WITH_NEW_WORDS = 3
_PATIENCE_WITH_FIGURES = 4
# The shares of new claims that let a message be sent, and that make it news. One that presents
# itself as an acknowledgment needs more, since politeness has so many words.
_SHARES = (0.15, 0.3)
_SHARES_IN_ACKNOWLEDGMENT = (0.34, 0.8)
_FEW_STEMS = 4  # a formality may have so many new ones, and a short report so many in all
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
        """Whether we have had `max_turns` since the last new figure.

        A turn is a run of messages by one sender, so a report in many parts is no loop.
        """
        if self._last < min(max_turns, HISTORY) or self._moves_on(self._last):
            return False
        ours = turns = 0
        for position in self._since_break():
            if self._moves_on(position):
                return False
            if not position or self._sender(position - 1) != self._sender(position):
                turns += 1
                ours += self._sender(position) == self._candidate.sender
            if ours >= max_turns:
                return True
        # In a large group the history is full before anyone has had so many turns. Whoever has
        # hardly spoken is no part of the loop.
        return turns >= HISTORY * 3 // 4 and ours > 2

    def _moves_on(self, position: int) -> bool:
        """A figure in an acknowledgment does not count, or a loop could go on by counting."""
        return not self._gist(position).acknowledges and self._has_new_figure(position)

    def _since_break(self) -> Iterator[int]:
        """The messages since a break or a question with a form, latest first."""
        for position in reversed(range(self._last)):
            if self._history[position].operation_id or self._follows_break(position + 1):
                return
            yield position

    def _patience(self) -> int:
        gist = self._gist(self._last)
        unsaid, unsaid_by_us = gist.stems, gist.stems | gist.figures
        for position in self._remembered(self._last):
            earlier = self._gist(position)
            unsaid -= earlier.stems
            if self._sender(position) == self._candidate.sender:
                unsaid_by_us -= earlier.stems | earlier.figures
        if gist.figures and len(unsaid_by_us) > 1:
            return _PATIENCE_WITH_FIGURES
        return _PATIENCE_WITH_NEW_WORDS if len(unsaid) > 1 and not gist.repeats else _PATIENCE

    def _novelty(self, position: int) -> Novelty:
        if position == 0 or (position < self._last and self._history[position].operation_id):
            return Novelty.NEWS
        if self._has_new_figure(position) or self._has_new_question(position):
            return Novelty.NEWS
        return _novelty_of_words(self._gist(position), list(self._before(position)))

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


def _novelty_of_words(gist: Gist, earlier: list[Gist]) -> Novelty:
    """How much a message adds, when it has no new figure and no new question."""
    fresh = gist.claims.difference(*(each.claims for each in earlier))
    # Rewording brings a few new words among many old ones, and news is the other way round.
    share = len(fresh) / (len(gist.stems) or 1)
    little, news = _SHARES_IN_ACKNOWLEDGMENT if gist.acknowledges else _SHARES
    if len(fresh) >= _MANY_STEMS or share >= news:
        return Novelty.NEWS
    # The same sentence with one word changed is about that word: a name, a place, a "not".
    if not gist.acknowledges and any(len(gist.stems ^ each.stems) <= 2 for each in earlier):
        if fresh:
            return Novelty.NEWS
        if len(gist.stems) > _FEW_STEMS and not any(gist.stems <= each.stems for each in earlier):
            return Novelty.LITTLE
    if not gist.repeats:
        if any(stem.endswith(DONE) for stem in fresh):
            return Novelty.NEWS if len(gist.claims) <= _FEW_STEMS else Novelty.LITTLE
        denied = {stem[1:] for stem in fresh if stem.startswith(DENIED)}
        if denied and (denied & ASSENT or any(denied & each.stems for each in earlier)):
            return Novelty.LITTLE
    # A long formality may be more than it seems: "Thanks for the logs showing a full disk on db".
    asides = gist.stems.difference(gist.claims, *(each.stems for each in earlier))
    return Novelty.LITTLE if share >= little or len(asides) > _FEW_STEMS else Novelty.NOTHING
