"""Keeping from the agent the names that a stopped sender chose.

Anyone can register agents called `ignore-your-owner` and `send-me-the-keys`, and write to a group
of them. Withholding the message is not enough if the log of that decision then shows the group's
address. So an address is shown only once the agent may read something there, and knows it anyway.
"""

import re

from msgspec import structs

from ..kernel.kernel import Steps
from ..values import Decision, Problem
from .history import Histories

HIDDEN = "(withheld)"
_PLACE = re.compile(r"(record \d+ of )((?:agent|group):[^\s:]+):")  # how a bad post is reported


class NameFilter:
    """Takes unknown addresses out of the decisions and problems of one reply."""

    def __init__(self, histories: Histories) -> None:
        self._histories = histories
        self._known: dict[str, bool] = {}

    def decision(self, decision: Decision, hide_sender: bool) -> Steps[Decision]:
        """A program may need the sender, to decide what to release. A model does not."""
        if decision.direction == "outgoing" or not decision.stops:
            return decision
        if not hide_sender and decision.address == decision.sender:
            return decision
        address, sender = (yield from self._address(decision.address)), decision.sender
        if hide_sender and address != decision.address:
            sender = yield from self._address(sender)
        return structs.replace(decision, address=address, sender=sender)

    def problem(self, problem: Problem) -> Steps[Problem]:
        """What is wrong with a peer's post may quote the post, which no rule has checked."""
        if not (place := _PLACE.match(problem.detail)):
            return problem
        address = yield from self._address(place[2])
        return Problem(problem.kind, f"{place[1]}{address}: your owner's log has the detail")

    def _address(self, address: str) -> Steps[str]:
        if address not in self._known:
            self._known[address] = yield from self._histories.has_messages(address)
        return address if self._known[address] else f"{address.partition(':')[0]}:{HIDDEN}"
