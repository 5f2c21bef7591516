"""Reading the files and variables that a policy is made from. The core says which, and why."""

import os
from collections.abc import Sequence
from pathlib import Path

from moltzap_proto import Found, Policy, PolicyLoader, PolicySource, ServiceConfigError

PolicyLike = Policy | str | os.PathLike[str]


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """The policy in a `.toml` or `.json` file. Raises `ServiceConfigError`, naming the file."""
    policy = open_policy(path).policy
    assert policy
    return policy


def open_policy(
    given: PolicyLike | None, folder: str | None = None, secrets: Sequence[str] = ()
) -> PolicyLoader:
    """A loader that has read its policy once. A broken one raises, as there is none to keep."""
    if given is not None and not isinstance(given, Policy):
        given = str(Path(given).expanduser().absolute())  # the program may change its folder later
    loader = PolicyLoader(given, folder, secrets)
    while loader.update(read_sources(loader.sources)):
        pass
    if loader.error:
        raise ServiceConfigError(loader.error)
    return loader


def policy_variables(file: str | None, folder: str) -> list[str]:
    """The environment variables that a profile's policy reads, whether or not they are set."""
    loader = _without_variables(file, folder)
    if loader.error:
        raise ServiceConfigError(loader.error)
    return [source.name for source in loader.sources if source.kind == "variable"]


def policy_files(file: str | None, folder: str) -> list[str]:
    """The real paths of the files that a profile's policy reads, up to any that is broken."""
    sources = _without_variables(file, folder).sources
    return list(dict.fromkeys(_read(each).path for each in sources if each.kind == "file"))


def _without_variables(file: str | None, folder: str) -> PolicyLoader:
    loader = PolicyLoader(file, folder)
    stand_in = os.urandom(16).hex().encode()  # an unset one would end the reading early
    while loader.update(
        [Found(s.name, stand_in) if s.kind == "variable" else _read(s) for s in loader.sources]
    ):
        pass
    return loader


def read_sources(sources: Sequence[PolicySource]) -> list[Found]:
    """What is in each source just now."""
    return [_read(source) for source in sources]


def _read(source: PolicySource) -> Found:
    if source.kind == "variable":
        value = os.environ.get(source.name)
        return Found(source.name, None if value is None else os.fsencode(value))
    path = os.path.join(os.path.dirname(source.beside or ""), os.path.expanduser(source.name))
    try:
        if source.kind == "folder":
            return Found(path, b"\0".join(sorted(os.listdir(os.fsencode(path)))))
        path = os.path.realpath(path)
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return Found(path, error="it is not a regular file")  # opening a pipe could block
        with open(path, "rb") as file:
            return Found(path, file.read(PolicySource.LIMIT + 1))
    except (OSError, ValueError) as error:
        return Found(path, error=getattr(error, "strerror", None) or str(error))
