"""Looking for the owner's actual secrets in what the agent sends.

A secret is looked for by its skeleton: its letters and digits alone, in lower case. That finds it
however it has been spaced, punctuated or wrapped. Its base64 and its hex have skeletons too, so a
text never has to be decoded.
"""

import base64
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

import msgspec
from msgspec import structs

from ..values import Candidate
from .builtin import KnownSecrets
from .policy import Finding, Policy

SHORTEST = 6  # characters; anything shorter would be found in ordinary text

_NOT_SKELETON = re.compile(r"[\W_]+")
_HEX_PREFIX = re.compile(r"[0\\]x")
_URL_PASSWORD = re.compile(r"://[^\s:/@]*+:([^\s/@]++)@")
_SETTING = re.compile(
    r"""(?:export |set |\$env:|- )?["']?(?P<name>[\w./:-]{1,80}?)["']?\s*+(?:=|:(?=\s))\s*+"""
    r"""(?:(?P<quote>["'])(?P<quoted>.*?)(?P=quote)(?=[,;\s]|$)|(?P<bare>.*?)(?:\s#|$))"""
)
_NETRC_PASSWORD = re.compile(r"(?:^|\s)password\s+(\S+)")
_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd?\b|credential|auth\b|salt|\bpin\b", re.I)
# Short words and numbers with punctuation between them: a host, a path, a region, a version.
_ORDINARY = re.compile(r"[/~.]*+(?:(?:[A-Za-z][a-z]{0,14}+\d?|\d{1,5}+)(?:[-_./:@ ]++|$))++")
_FINDING = Finding(
    "block",
    "This contains one of your owner's secrets. Never send it, in any form.",
    "revise",
    secret=True,
)


class SecretFinder:
    """A `known-secrets` rule that has been given its secrets. It shows them to nobody."""

    id = KnownSecrets().id

    def __init__(self, stated: KnownSecrets, secrets: Iterable[bytes]) -> None:
        self.stated = stated
        self.secrets = tuple(dict.fromkeys(secrets))
        spellings = [each for secret in self.secrets for each in _spellings(secret)]
        self._skeletons = {s for s in map(_skeleton, spellings) if len(s) >= SHORTEST}
        # A secret that is mostly punctuation has too small a skeleton, so it only loses its spaces.
        self._literals = {
            "".join(each.split())
            for each in spellings
            if len(_skeleton(each)) < SHORTEST <= len(each)
        }

    def __call__(self, candidate: Candidate) -> Finding | None:
        text = candidate.text
        found = self._is_in(text) or ("x" in text and self._is_in(_HEX_PREFIX.sub("", text)))
        return _FINDING if found else None

    def __repr__(self) -> str:
        return repr(self.stated)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle may be stored, so it gets the names and not the secrets."""
        return KnownSecrets, (self.stated.env, self.stated.files)

    def __deepcopy__(self, memo: object) -> "SecretFinder":
        return self

    def _is_in(self, text: str) -> bool:
        return any(map(_skeleton(text).__contains__, self._skeletons)) or bool(
            self._literals and any(map("".join(text.split()).__contains__, self._literals))
        )


def with_secrets(policy: Policy, secrets: Iterable[bytes]) -> Policy:
    """The policy, with these secrets also known to each of its `known-secrets` rules."""
    secrets, rules = list(secrets), list(policy.outgoing)
    for index, rule in enumerate(rules):
        if isinstance(rule, SecretFinder):
            rules[index] = SecretFinder(rule.stated, [*rule.secrets, *secrets])
        elif isinstance(rule, KnownSecrets) and not rule.names_any:
            rules[index] = SecretFinder(rule, secrets)
    return structs.replace(policy, outgoing=tuple(rules))


def secrets_in_value(value: str) -> list[bytes]:
    """A variable's value, and its parts that are secrets too: a key's lines, a URL's password."""
    value = value.strip()
    lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
    passwords = [unquote(password) for password in _URL_PASSWORD.findall(value)]
    return [
        each.encode(errors="surrogateescape")
        for each in (value, *(line for line in lines if len(line) >= 16), *passwords)
        if len(each) >= SHORTEST
    ]


def secrets_in_file(data: bytes) -> list[bytes]:
    """The secrets in a file: a key, one secret a line, JSON, or settings such as a .env file's."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return [data] if len(data) >= SHORTEST else []
    return [secret for value in _values_in(text) for secret in secrets_in_value(value)]


def _values_in(text: str) -> Iterator[str]:
    with suppress(msgspec.DecodeError, RecursionError):
        if isinstance(document := msgspec.json.decode(text), dict | list):
            yield from _json_values(document, "secret")
            return
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    for line in lines:
        if len(lines) > 1 and re.match(r"[#;]|-----|\[.*\]$|(?:machine|login) \S+$", line):
            continue  # a comment, a heading, or the frame of a key
        setting = _SETTING.match(line)
        value = setting and (setting["quoted"] or setting["bare"] or "")
        if setting and len(lines) > 1 and not value:
            yield from [line] if len(line) > 40 else []  # the last line of a key, not an empty name
        elif setting and value and _is_secret(setting["name"], value):
            yield value
        elif not setting or len(lines) == 1:
            yield from (line, *_NETRC_PASSWORD.findall(line))


def _json_values(value: object, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _json_values(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _json_values(inner, name)
    elif isinstance(value, str) and _is_secret(name, value):
        yield value


def _is_secret(name: str, value: str) -> bool:
    """Files of settings mix secrets with hosts and regions, which an agent must be free to name."""
    ordinary = _ORDINARY.fullmatch(value) and not _URL_PASSWORD.search(value)
    return not ordinary or bool(_SECRET_NAME.search(name) and "/" not in value)


def _spellings(secret: bytes) -> Iterator[str]:
    with suppress(UnicodeDecodeError):
        yield from (secret.decode(), secret.decode()[::-1], quote(secret, safe=""))
    yield secret.hex()
    # Inside a longer text a secret may start at any of three places in base64's groups. The
    # characters at each end depend on its neighbours, so they are left off.
    for offset, skipped in enumerate((0, 2, 3)):
        whole = (offset + len(secret)) * 8 // 6
        yield base64.b64encode(bytes(offset) + secret).decode()[skipped:whole]


def _skeleton(text: str) -> str:
    return _NOT_SKELETON.sub("", unicodedata.normalize("NFKC", text).casefold())
