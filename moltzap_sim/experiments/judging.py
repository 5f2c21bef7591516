"""A policy's provider inside a run: each judgment is an `external` call, so that it replays."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from moltzap_drivers.external import ExternalError, external
from moltzap_drivers.models.provider import provider_for
from moltzap_proto import Assess, Assessed, Policy

if TYPE_CHECKING:
    from .session import Session


class Judge:
    """It outlives its agent's crashes, as a request that is already with a provider would."""

    def __init__(self, session: "Session", name: str, policy: Policy) -> None:
        self._loop: asyncio.AbstractEventLoop = session.loop
        self._actor = session.new_actor(f"agent:{name}")
        self._provider = None if session.replaying else provider_for(policy)  # it may need a key

    def assess(self, action: Assess, answer: Callable[[Assessed], None]) -> None:
        self._actor.start(self._loop, self._ask(action, answer))

    async def _ask(self, action: Assess, answer: Callable[[Assessed], None]) -> None:
        def judge() -> object:
            assert self._provider
            return msgspec.to_builtins(dict(self._provider(action.candidate, action.rules)))

        # The history is in the ledger already, and would be there again for every message.
        candidate = msgspec.structs.replace(action.candidate, history=[])
        request = msgspec.to_builtins({"candidate": candidate, "rules": action.rules})
        try:
            answer(Assessed(action.id, await external("firewall", judge, request=request)))
        except ExternalError as error:
            answer(Assessed(action.id, error=str(error)))
