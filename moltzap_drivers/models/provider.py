"""The function that judges a policy's text rules."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from moltzap_proto import (
    Candidate,
    ChatProvider,
    DecisionProvider,
    Judgment,
    ModelError,
    Policy,
    PolicyLoader,
    ServiceConfigError,
    TextRule,
    judgment_request,
    read_judgments,
)

from .chat import ChatModel

_TIMEOUT = 15.0  # the core has stopped waiting by then; this ends the worker thread too


def provider_following(loader: PolicyLoader) -> DecisionProvider:
    """The provider of whichever policy is in force when it is called."""
    provider_for(loader.policy)  # what the first one lacks stops start-up

    def judge(candidate: Candidate, rules: Sequence[TextRule]) -> Mapping[str, Judgment]:
        if provider := provider_for(loader.policy):
            return provider(candidate, rules)
        raise ModelError("the policy no longer has a provider")

    return judge


def provider_for(policy: Policy | None, *, timeout: float = _TIMEOUT) -> DecisionProvider | None:
    """The policy's own callable, or for a `ChatProvider` a blocking one that raises on failure."""
    provider = policy.provider if policy else None
    if not isinstance(provider, ChatProvider):
        return provider
    if find_spec("httpx") is None:
        raise ServiceConfigError("the policy's provider needs httpx: install the `model` extra")
    key = None
    if (name := provider.api_key_env) and not (key := os.environ.get(name, "").strip()):
        raise ServiceConfigError(f"the policy's provider needs its API key in the variable {name}")
    # The core limits the checks under way, and repeats later one that these few retries lose.
    model = ChatModel(
        provider.base_url,
        provider.model,
        api_key=key,
        timeout=timeout,
        max_retries=2,
        max_concurrent_calls=64,
    )
    model._options |= (provider.options or {}) | dict.fromkeys(provider.drop_options)

    def judge(candidate: Candidate, rules: Sequence[TextRule]) -> dict[str, Judgment]:
        try:
            return read_judgments(model.chat(**judgment_request(candidate, rules)), rules)
        except ModelError as error:
            # Only the opening words are ours. A server's may repeat text that is being withheld.
            raise ModelError(re.split(r":| \(", str(error))[0]) from None

    return judge
