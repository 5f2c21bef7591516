"""A real router and real agents for an application's tests. The `moltzap` fixture gives these."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Self

from . import aio, threaded
from .daemons.control import stop_daemon
from .profiles.policies import PolicyLike
from .profiles.profile import Profile
from .stores.memory import MemoryStore

__all__ = ["LocalNetwork"]


class LocalNetwork:
    """A router at `url`, on a background thread, and the profiles of its agents in `home`.

    Leaving its `with` block closes the agents, ends any daemon of theirs, and stops the router.
    """

    def __init__(self, home: str | os.PathLike[str]) -> None:
        self.home = Path(home)
        self.url = ""
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self.url = self._stack.enter_context(threaded.serve_router(MemoryStore(), port=0)).url
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def register(self, *names: str) -> list[Profile]:
        """Register agents without opening them, for code under test that opens them by name."""
        profiles = [threaded.register(name, self.url, home=self.home) for name in names]
        for profile in profiles:
            self._stack.callback(stop_daemon, profile, None)
        return profiles

    def agents(
        self, *names: str, policy: PolicyLike | None = None
    ) -> list[threaded.MoltZapService]:
        """Register and open agents, which run in the background until the test ends."""
        return [
            self._stack.enter_context(
                threaded.open_endpoint(profile, policy=policy, durability="process")
            )
            for profile in self.register(*names)
        ]

    @asynccontextmanager
    async def async_agents(
        self, *names: str, policy: PolicyLike | None = None
    ) -> AsyncIterator[list[aio.MoltZapService]]:
        """Register agents, and open them on the test's event loop for the length of a block."""
        async with AsyncExitStack() as stack:
            yield [
                await stack.enter_async_context(
                    aio.open_endpoint(profile, policy=policy, durability="process")
                )
                for profile in self.register(*names)
            ]
