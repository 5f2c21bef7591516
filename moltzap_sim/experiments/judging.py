"""Calls a policy's provider inside a run, as an `external` call, so that its judgments replay."""

import asyncio
import hashlib
from collections.abc import Callable

import msgspec

from moltzap_drivers.external import ExternalError, external
from moltzap_drivers.models.provider import provider_for
from moltzap_proto import Assess, Assessed, Policy

from .actors import Actor
from .identity import fingerprint


class Judge:
    """Answers one endpoint's requests for a judgment.

    It outlives its agent's crashes, as a request that is already with a provider would.
    """

    def __init__(
        self, loop: asyncio.AbstractEventLoop, actor: Actor, policy: Policy, replaying: bool
    ) -> None:
        self._loop = loop
        self._actor = actor
        self._provider = None if replaying else provider_for(policy)  # it may need a key
        self._who = fingerprint(policy.provider) if not callable(policy.provider) else None

    def assess(self, action: Assess, answer: Callable[[Assessed], None]) -> None:
        self._actor.start(self._loop, self._ask(action, answer))

    async def _ask(self, action: Assess, answer: Callable[[Assessed], None]) -> None:
        def judge() -> object:
            assert self._provider
            return msgspec.to_builtins(dict(self._provider(action.candidate, action.rules)))

        # The request decides what `reuse=` may take, so it leaves out the time, which any delay
        # changes. The history is in the ledger already, so its digest is enough.
        candidate = msgspec.structs.replace(action.candidate, history=[], time=0)
        said = [(message.sender, message.content) for message in action.candidate.history]
        history = hashlib.sha256(msgspec.json.encode(said)).hexdigest()
        request = msgspec.to_builtins(
            {"candidate": candidate, "rules": action.rules, "history": history, "by": self._who}
        )
        try:
            answer(Assessed(action.id, await external("firewall", judge, request=request)))
        except ExternalError as error:
            answer(Assessed(action.id, error=str(error)))
