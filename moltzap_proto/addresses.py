"""Agent names, and the addresses that hosts write to name a conversation.

A conversation is just a set of members. `agent:bob` is the one between us and bob, and
`group:bob,carol` the one among us and those two. We are always included, so each member has its own
way to write the address of the same conversation.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from .codec import excerpt
from .errors import SendError, ServiceConfigError
from .limits import MAX_MEMBERS

NAME_RULE = "a name is 3 to 32 lowercase letters and digits, with single hyphens between them"
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_MAX_REMEMBERED = 1024  # characters of an address, which may hold any amount of spacing
_SHAPES = "write agent:NAME or group:NAME,NAME"


def is_name(text: str) -> bool:
    """Whether `text` is an agent's name in its canonical spelling."""
    return 3 <= len(text) <= 32 and _NAME.fullmatch(text) is not None


def check_name(name: str) -> None:
    """Refuse to be an agent under something that is no name."""
    if not is_name(name):
        raise ServiceConfigError(f"{excerpt(name)} cannot be an agent's name: {NAME_RULE}")


def normalise_name(text: str) -> str:
    """A name without the case and spacing that people add. It may still be no name."""
    text = text.strip()
    return text.lower() if text.isascii() else text  # lower() maps the Kelvin sign to "k"


def parse_address(address: str, me: str) -> tuple[str, ...]:
    """Every member of the conversation that `me` means by `address`, in ASCII order."""
    return _remembered(address, me) if len(address) <= _MAX_REMEMBERED else _parse(address, me)


def _parse(address: str, me: str) -> tuple[str, ...]:
    names = _names(address)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise SendError("membership-invalid", f"{repeated} is listed more than once")
    members = tuple(sorted({me, *names}))
    if len(members) == 1:
        raise SendError("membership-invalid", f"you are {me}; name at least one other agent")
    if len(members) > MAX_MEMBERS:
        raise _too_many()
    return members


_remembered = lru_cache(maxsize=256)(_parse)  # a host writes the same few addresses again and again


def join_addresses(to: object) -> str:
    """One address for `to`, which is an address or a list of them. A list names everyone in it."""
    if isinstance(to, str):
        return to
    listed = list(to) if isinstance(to, Collection) and not isinstance(to, bytes) else [None]
    if not all(isinstance(address, str) for address in listed):
        detail = "an address is text, such as agent:bob, or a list of such texts"
        raise SendError("invalid-address", detail)
    if not listed:
        raise SendError("invalid-address", "the list of addresses is empty")
    names = dict.fromkeys(name for address in listed for name in _names(str(address)))
    return f"{'agent' if len(names) == 1 else 'group'}:{','.join(names)}"


def format_address(members: tuple[str, ...], me: str) -> str:
    """The canonical address at which `me` reaches the conversation of `members`."""
    if len(members) == 2:
        return agent_address(members[1] if members[0] == me else members[0])
    return "group:" + ",".join(members)


def agent_address(name: str) -> str:
    """The address of one agent."""
    return "agent:" + name


def group_members(address: str) -> list[str]:
    """A group's members as `agent:` addresses, in its order. A direct address has none."""
    kind, _, listed = address.partition(":")
    if normalise_name(kind) != "group":
        return []
    return [agent_address(normalise_name(name)) for name in listed.split(",")]


def _names(address: str) -> list[str]:
    """The names in an address, in its order."""
    prefix, _, listed = address.partition(":")
    kind = normalise_name(prefix)
    if listed.count(",") >= MAX_MEMBERS:
        raise _too_many()
    names = [normalise_name(name) for name in listed.split(",")]
    if not (kind == "group" or (kind == "agent" and len(names) == 1)) or not all(
        map(is_name, names)
    ):
        raise SendError(
            "invalid-address", f"{excerpt(address)} is not an address; {_advice(address)}"
        )
    return names


def _too_many() -> SendError:
    return SendError(
        "membership-invalid", f"a group has at most {MAX_MEMBERS} members, you included"
    )


def _advice(address: str) -> str:
    """The spelling that the writer probably meant, or else the rule."""
    pieces = address.split(",", MAX_MEMBERS)
    names = [normalise_name(piece.rpartition(":")[2].strip().lstrip("@")) for piece in pieces]
    names = [name for name in names if name]
    if not names or not all(map(is_name, names)):
        return f"{_SHAPES}, where {NAME_RULE}"
    return f"did you mean {'agent' if len(names) == 1 else 'group'}:{','.join(names)}?"
