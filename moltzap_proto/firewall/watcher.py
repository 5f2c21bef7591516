"""Keeping the policy in force the same as the one that its owner has saved."""

from ..contract import ReadSources, Report, SourcesRead
from ..kernel.kernel import Kernel, Steps
from ..values import Direction, Problem
from .known_secrets import with_secrets
from .loader import PolicyLoader
from .policy import Policy

_FRESH_FOR = 0.1  # seconds


class PolicyWatcher:
    """Holds the policy in force. A task can wait on this object to be woken when that changes.

    A policy matters only when something happens, so there is no timer. The files are read again
    before any event that finds them stale, and an idle endpoint costs nothing.
    """

    def __init__(
        self, kernel: Kernel, policy: Policy | PolicyLoader | None, secrets: list[bytes]
    ) -> None:
        self.policy: Policy | None = None
        self.problems: list[Problem] = []
        self._kernel = kernel
        self._secrets = secrets
        self._loader = policy if isinstance(policy, PolicyLoader) else None
        self._loaded: Policy | None = None  # as it was before it was given our secret
        self._checked: set[Direction] = set()
        self._adopt(policy.policy if isinstance(policy, PolicyLoader) else policy)

    @property
    def files(self) -> list[str]:
        """The files that the policy in force was read from."""
        return self._loader.files if self._loader else []

    def checks(self, direction: Direction) -> bool:
        """Whether the policy has any rule for this direction."""
        return direction in self._checked

    def refresh(self) -> float:
        """Have the files read before the next task runs. Returns when they will be stale again."""
        if self._loader and self._loader.sources:
            self._kernel.spawn(self._reload(self._loader))
        return self._kernel.now + _FRESH_FOR

    def _reload(self, loader: PolicyLoader) -> Steps[None]:
        """This is one step, so nothing is checked under a policy that is half read."""
        wants_more = True
        while wants_more:
            read: SourcesRead = yield ReadSources(list(loader.sources))
            wants_more = loader.update(read.found)
        if loader.policy is not self._loaded:
            self._adopt(loader.policy)
            self._kernel.wake(self)
        kept = "the last good policy stays in force" if self.policy else "no policy is in force"
        problems = [Problem("policy-broken", f"{loader.error}; {kept}")] if loader.error else []
        problems += [Problem("policy-ignored", loader.warning)] if loader.warning else []
        for problem in problems:
            if problem not in self.problems:
                self._kernel.emit(Report(problem))
        self.problems = problems

    def _adopt(self, policy: Policy | None) -> None:
        self._loaded = policy
        self.policy = policy and with_secrets(policy, self._secrets)
        directions: tuple[Direction, ...] = ("incoming", "outgoing")
        self._checked = {
            each
            for each in directions
            if policy and (policy.code_rules(each) or policy.assessed_rules(each))
        }
