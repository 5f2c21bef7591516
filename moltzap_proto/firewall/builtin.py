"""The rules that come with MoltZap, none of which needs a model.

Each is a function from a candidate to a finding, like an owner's own rule. Each is also a value
whose JSON is its entry in a policy file, so that files and Python state a rule in the same terms.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import ClassVar

from ..addresses import NAME_RULE, is_name, normalise_name
from ..codec import CodecError, decode, excerpt
from ..limits import MAX_CONTENT
from ..values import Candidate, DataPart, Direction, TextPart, Value
from .acknowledgements import is_acknowledgement
from .attachments import prose
from .candidates import HISTORY
from .credentials import check_variable_name, find_credential
from .loops import LoopFinder
from .policy import Finding

_JSON_MEMBER = re.compile(r'\{\s*+"[^"\n]{0,256}+"\s*+:\s*+(?:["{\[0-9-]|true|false|null)')


class BuiltIn(Value, frozen=True, tag_field="use", forbid_unknown_fields=True):
    """What the built-in rules share: a name, and the directions that they can check."""

    directions: ClassVar[tuple[Direction, ...]] = ("outgoing",)

    @property
    def id(self) -> str:
        """The rule's name in decisions, which is its `use` in a policy file."""
        return str(self.__struct_config__.tag)

    def __call__(self, candidate: Candidate) -> Finding | None:
        # Raising makes a misplaced rule a hold, where it would otherwise check nothing.
        if candidate.direction not in self.directions:
            raise ValueError(f"{self.id} is a rule for {self.directions[0]} messages only")
        return self._check(candidate)

    def _check(self, candidate: Candidate) -> Finding | None:
        raise NotImplementedError


class AllowedSenders(BuiltIn, frozen=True, tag="allowed-senders"):
    """Blocks what comes from anyone but `agents`, given as names or `agent:` addresses."""

    directions: ClassVar[tuple[Direction, ...]] = ("incoming",)
    agents: Sequence[str]

    def __post_init__(self) -> None:
        _check_list("agents", self.agents)
        for agent in self.agents:
            if not is_name(_name(agent)):
                raise ValueError(f"agents has {excerpt(agent)}, but {NAME_RULE}")

    def _check(self, candidate: Candidate) -> Finding | None:
        if _name(candidate.sender) in map(_name, (candidate.agent, *self.agents)):
            return None
        return Finding("block", "Your owner does not allow messages from this sender.", "stop")


class Acknowledgements(BuiltIn, frozen=True, tag="acknowledgements"):
    """Says that bare thanks need no reply, and refuses them to a group or in reply to thanks."""

    directions: ClassVar[tuple[Direction, ...]] = ("incoming", "outgoing")

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind != "message" or not is_acknowledgement(
            prose(candidate), _latest_first(candidate)
        ):
            return None
        if any(isinstance(part, DataPart) for part in candidate.parts):
            return None
        if candidate.direction == "incoming":
            advice = "This is only an acknowledgment. It needs no reply."
            return Finding("allow", advice, expectation="none")
        if len(candidate.participants) > 2:
            advice = "Do not send a bare acknowledgment to a group. Write only to add something."
            return Finding("revise", advice, "stop")
        earlier = _latest_first(candidate)
        if is_acknowledgement(next(earlier, ""), earlier) and (
            candidate.history[-1].sender != candidate.agent
        ):
            advice = "Do not answer an acknowledgment with another. The exchange is complete."
            return Finding("revise", advice, "stop")
        return None


class Credentials(BuiltIn, frozen=True, tag="credentials"):
    """Refuses text shaped like an API key, a token, a private key or a password."""

    def _check(self, candidate: Candidate) -> Finding | None:
        if kind := find_credential(candidate.text):
            advice = f"This seems to contain {kind}. Remove it: never send credentials."
            return Finding("revise", advice, "revise", secret=True)
        return None


class KnownSecrets(BuiltIn, frozen=True, tag="known-secrets"):
    """Refuses the profile's own secrets, and those in the variables `env` and in `files`.

    This value holds only names. An endpoint reads the secrets when it opens, and keeps them in
    memory alone.
    """

    env: Sequence[str] = ()
    files: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check_list("env", self.env)
        _check_list("files", self.files)
        for name in self.env:
            check_variable_name("each entry of env", name)

    @property
    def names_any(self) -> bool:
        """Whether the rule names anything for a driver to read."""
        return bool(self.env or self.files)

    def _check(self, candidate: Candidate) -> Finding | None:
        if self.names_any:  # a hold is better than a check that knows no secret
            raise LookupError("the secrets have not been read; use load_policy")
        return None


class PlainLanguage(BuiltIn, frozen=True, tag="plain-language"):
    """Refuses raw JSON, or one of `tool_names`, in a plain message's text."""

    tool_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check_list("toolNames", self.tool_names)
        if not all(name.strip() for name in self.tool_names):
            raise ValueError("toolNames has an empty name")

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind != "message":
            return None
        text = prose(candidate)  # `data` is where JSON belongs
        if _JSON_MEMBER.search(text) or _is_json_list(text):
            return Finding("revise", "Say this in plain language, without raw JSON.", "revise")
        # Hosts put a server's name before its tools' with two underscores.
        names = "|".join(re.escape(name.strip()) for name in self.tool_names)
        if names and re.search(rf"(?:(?<!\w)|(?<=__))(?:{names})(?!\w)", text):
            return Finding("revise", "Say what you mean without naming your tools.", "revise")
        return None


class OpenRequests(BuiltIn, frozen=True, tag="open-requests"):
    """Makes a new question wait while one of our own is open at the same address."""

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind == "question" and candidate.asking:
            advice = "Your earlier question here is still open. Wait for its result."
            return Finding("revise", advice, "wait", "wait")
        return None


class ReplyBudget(BuiltIn, frozen=True, tag="reply-budget"):
    """Makes plain messages wait once we have sent `max_messages` in `per_seconds` to an address."""

    max_messages: int
    per_seconds: int

    def __post_init__(self) -> None:
        for name, value in (("maxMessages", self.max_messages), ("perSeconds", self.per_seconds)):
            if not value >= 1:
                raise ValueError(f"{name} must be 1 or more")

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind != "message":
            return None
        window = seen = self.per_seconds * 1000
        since, me = candidate.time - window, candidate.agent
        recent = candidate.history[bisect(candidate.history, since, key=attrgetter("sent_at")) :]
        if len(recent) < min(self.max_messages, HISTORY):
            return None
        sent = len([each for each in recent if each.sender == me and not each.operation_id])
        if len(recent) >= HISTORY:
            # A busy group pushes our messages out of sight, so keep to the rate over what is left.
            seen = candidate.time - recent[0].sent_at
        if not sent or sent * window < self.max_messages * seen:
            return None
        advice = (
            f"You have used this conversation's budget of {self.max_messages} messages in"
            f" {self.per_seconds} seconds. Wait, and write again only if you have something to add."
        )
        return Finding("revise", advice, "wait", "wait")


class NoProgress(BuiltIn, frozen=True, tag="no-progress"):
    """Refuses a message that adds nothing, once the last few have brought no news either."""

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind != "message" or not LoopFinder(candidate).is_going_round():
            return None
        advice = (
            "This conversation has stopped adding anything, and needs no reply."
            " Write again only with a new fact, decision or question."
        )
        return Finding("revise", advice, "stop")


class TurnLimit(BuiltIn, frozen=True, tag="turn-limit"):
    """Ends an exchange in which we have had `max_turns` with no new figure, whatever its pace."""

    max_turns: int = 25

    def __post_init__(self) -> None:
        if not self.max_turns >= 1:
            raise ValueError("maxTurns must be 1 or more")

    def _check(self, candidate: Candidate) -> Finding | None:
        if candidate.kind != "message" or not LoopFinder(candidate).has_run_too_long(
            self.max_turns
        ):
            return None
        advice = (
            "This exchange has gone back and forth too long. Stop, and tell your owner if it is"
            " unfinished. To settle one point, ask a question with a form."
        )
        return Finding("revise", advice, "stop")


RULES = (
    AllowedSenders,
    Acknowledgements,
    Credentials,
    KnownSecrets,
    PlainLanguage,
    OpenRequests,
    ReplyBudget,
    NoProgress,
    TurnLimit,
)


def _name(agent: str) -> str:
    return normalise_name(agent).removeprefix("agent:").strip()


def _check_list(name: str, values: Sequence[str]) -> None:
    if isinstance(values, str):
        raise TypeError(f"{name} is a list of names, not one string")


def _latest_first(candidate: Candidate) -> Iterator[str]:
    """The history's texts. A question, or anything but one text, is no courtesy and comes empty."""
    for message in reversed(candidate.history):
        match message.content:
            case [TextPart(text)] if not message.operation_id:
                yield text
            case _:
                yield ""


def _is_json_list(text: str) -> bool:
    if not text.lstrip().startswith("["):
        return False
    try:
        return len(decode(text.encode(errors="replace"), MAX_CONTENT)) > 1  # "[1]" is a choice
    except CodecError:
        return False
