"""Working out the policy in force from its files, at start-up and whenever they change.

The core reads no file. A `PolicyLoader` lists the `sources` that it depends on, and its driver
says what is in them. One file can name others, so that goes round until nothing more is wanted.
"""

import re
from collections.abc import Sequence

from msgspec import structs

from ..contract import Found, PolicySource
from ..errors import ServiceConfigError
from .builtin import KnownSecrets
from .known_secrets import (
    SHORTEST,
    SecretFinder,
    secrets_in_file,
    secrets_in_value,
    with_secrets,
)
from .policy import ChatProvider, Policy
from .policy_file import PolicyFile, combine, parse_file

_MAX_FILES = 32  # that make up one policy
_MAX_SECRETS = 1000  # for one rule, since each is looked for in every message
_USUAL_NAMES = ("policy.toml", "policy.json")
# Editors change the case of a name, and add .txt or a second extension where the first is hidden.
_SAVED_NAME = re.compile(r"policy(?:\.(?:toml|json)){1,2}(?:\.txt)?", re.I)
_FORMAT = re.compile(r"\.(toml|json)(?:\.txt)?$", re.I)
_MEANT_AS_POLICY = re.compile(r"polic(?:y|ies)\b(?!.*(?:~|\.bak|\.old|\.orig|\.tmp.*)$)", re.I)


class _Unread(Exception):
    """The work cannot go on until the driver has read one more source."""


class PolicyLoader:
    """Keeps the latest good policy of one endpoint, and says what is wrong with a newer one.

    `given` is a policy or a file's path. Without it the policy is looked for in `folder`, which is
    the profile's. `secrets` are the profile's own, for `known-secrets`.
    """

    def __init__(
        self, given: Policy | str | None, folder: str | None = None, secrets: Sequence[str] = ()
    ) -> None:
        self.policy: Policy | None = None
        self.files: list[str] = []  # those that `policy` was made from, its own first
        self.error: str | None = None  # why the files as they are now give no policy
        self.warning: str | None = None  # names the files that look like a policy and are not used
        self.sources: list[PolicySource] = []
        self._given = given
        self._folder = folder
        self._secrets = [secret.encode() for secret in secrets]
        self._found: dict[PolicySource, Found] | None = (
            None  # None until a round has been completed
        )

    def update(self, found: Sequence[Found]) -> bool:
        """Take what is in each of `sources`. True if there are more of them now, to read again."""
        by_source = dict(zip(self.sources, found, strict=True))
        if by_source == self._found:
            return False
        reading = _Reading(by_source)
        try:
            policy = self._load(reading)
            if reading.unset_key and self._found is not None:  # at start-up the driver says so
                raise ServiceConfigError(
                    f"the policy's provider needs its API key in the variable {reading.unset_key}"
                )
        except _Unread:
            self.sources = list(dict.fromkeys([*self.sources, *reading.used]))
            return True
        except ServiceConfigError as error:
            self.error = str(error)
        else:
            self.policy, self.files, self.error = policy, list(reading.files), None
        self.sources = list(reading.used)
        self._found = {source: reading.found[source] for source in self.sources}
        return False

    def inputs(
        self,
    ) -> tuple[Policy | str | None, str | None, list[str], dict[PolicySource, Found]]:
        """Its three arguments, and what it last found: enough to make another loader like it."""
        secrets = [secret.decode() for secret in self._secrets]
        return self._given, self._folder, secrets, dict(self._found or {})

    def _load(self, reading: "_Reading") -> Policy | None:
        if isinstance(self._given, Policy):
            return reading.add_secrets(self._given, self._secrets)
        listing = reading.read(PolicySource("folder", self._folder)).data if self._folder else None
        names = sorted((listing or b"").decode(errors="replace").split("\0"))
        path = self._given or self._choose(names)
        if path is None and self.policy:  # an editor may delete a file in order to save it
            raise ServiceConfigError(f"{self.files[0]} is gone; restart to run with no policy")
        try:
            return None if path is None else reading.policy_at(path, self._secrets)
        finally:
            used = {re.split(r"[/\\]", each)[-1] for each in reading.names}
            ignored = [name for name in names if _MEANT_AS_POLICY.match(name) and name not in used]
            self.warning = self._not_in_force(ignored, path) if ignored else None

    def _choose(self, names: list[str]) -> str | None:
        """The usual names come first, so that a stray copy never stops an endpoint."""
        usual = [name for name in _USUAL_NAMES if name in names]
        saved = usual or [name for name in names if _SAVED_NAME.fullmatch(name)]
        if len(saved) > 1:
            raise ServiceConfigError(f"{self._folder} has both {saved[0]} and {saved[1]}; keep one")
        return f"{self._folder}/{saved[0]}" if saved else None

    def _not_in_force(self, names: list[str], path: str | None) -> str:
        remedy = f"the policy is {path}" if path else "name it policy.toml or policy.json"
        return f"{', '.join(names)} in {self._folder} is not in force: {remedy}"


class _Reading:
    """One attempt to make a policy from what the driver has found so far."""

    def __init__(self, found: dict[PolicySource, Found]) -> None:
        self.found = found
        self.used: dict[PolicySource, None] = {}  # in the order in which they were needed
        self.files: dict[str, None] = {}  # the real paths of the policy files
        self.names: list[str] = []  # the same files, as they were named
        self.unset_key: str | None = None  # the provider's variable, if it is empty
        self._parsed: list[PolicyFile] = []

    def read(self, source: PolicySource) -> Found:
        self.used[source] = None
        if source not in self.found:
            raise _Unread
        return self.found[source]

    def policy_at(self, path: str, secrets: list[bytes]) -> Policy:
        self._include(PolicySource("file", path), ())
        try:
            return self.add_secrets(combine(self._parsed), secrets)
        except ServiceConfigError as error:
            raise ServiceConfigError(f"{path}: {error}") from None

    def add_secrets(self, policy: Policy, secrets: list[bytes]) -> Policy:
        """Read what `known-secrets` names. The provider's key is one more secret."""
        provider = policy.provider
        if isinstance(provider, ChatProvider) and (name := provider.api_key_env):
            key = (self.read(PolicySource("variable", name)).data or b"").strip()
            self.unset_key = None if key else name
            secrets = [*secrets, key] if len(key) >= 16 else secrets  # not a local server's "dummy"
        rules = tuple(
            self._finder(rule) if isinstance(rule, KnownSecrets) and rule.names_any else rule
            for rule in policy.outgoing
        )
        policy = structs.replace(policy, outgoing=rules)
        return with_secrets(policy, secrets) if secrets else policy

    def _include(self, source: PolicySource, includers: tuple[str, ...]) -> None:
        """Parse a file and those that it includes, which come before it."""
        self.names.append(source.name)
        if not (format := _FORMAT.search(source.name)):
            raise ServiceConfigError(
                f"{source.name}: a policy file's name must end in .toml or .json"
            )
        path, data = self._file(source)
        if path in includers:
            raise ServiceConfigError(f"{path} includes itself; remove one include of the circle")
        if path in self.files:
            return
        if len(self.files) == _MAX_FILES:
            raise ServiceConfigError(f"a policy's limit is {_MAX_FILES} files")
        self.files[path] = None
        shown = path if includers else source.name
        try:
            text = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
            file = parse_file(text, "toml" if format[1].lower() == "toml" else "json")
            for name in file.include:
                self._include(PolicySource("file", name, path), (*includers, path))
        except UnicodeDecodeError:
            raise ServiceConfigError(f"{shown} is not UTF-8; save it as UTF-8") from None
        except ServiceConfigError as error:
            raise ServiceConfigError(f"{shown}: {error}") from None
        self._parsed.append(self._anchored(file, path))

    def _anchored(self, file: PolicyFile, path: str) -> PolicyFile:
        """The file with its secrets' paths made whole, since each is relative to its own file."""
        rules = list(file.outgoing)
        for index, rule in enumerate(rules):
            if isinstance(rule, KnownSecrets):
                paths = tuple(
                    self.read(PolicySource("file", name, path)).path for name in rule.files
                )
                rules[index] = KnownSecrets(rule.env, paths)
        return structs.replace(file, outgoing=rules)

    def _finder(self, rule: KnownSecrets) -> SecretFinder:
        """A name that gives no secret is an error: the owner believes that it is guarded."""
        secrets: list[bytes] = []
        for name in rule.env:
            value = self.read(PolicySource("variable", name)).data or b""
            if not (found := secrets_in_value(value.decode(errors="surrogateescape"))):
                fault = f"has under {SHORTEST} characters" if value.strip() else "is not set"
                raise ServiceConfigError(f"known-secrets names the variable {name}, which {fault}")
            secrets += found
        for name in rule.files:
            path, data = self._file(PolicySource("file", str(name)))
            if data.startswith((b"\xff\xfe", b"\xfe\xff")):
                raise ServiceConfigError(f"{path} is not UTF-8; save it as UTF-8")
            if not (found := secrets_in_file(data)):
                raise ServiceConfigError(
                    f"known-secrets finds no secret of {SHORTEST} characters or more in {path}"
                )
            secrets += found
        if len(secrets) > _MAX_SECRETS:
            raise ServiceConfigError(f"known-secrets takes at most {_MAX_SECRETS:,} secrets")
        return SecretFinder(rule, secrets)

    def _file(self, source: PolicySource) -> tuple[str, bytes]:
        found = self.read(source)
        if found.data is None:
            raise ServiceConfigError(f"cannot read {found.path}: {found.error}")
        if len(found.data) > PolicySource.LIMIT:
            raise ServiceConfigError(f"{found.path}: a policy's limit is 1 MiB for each file")
        return found.path, found.data
