"""Policies from files."""

import os
from pathlib import Path

from moltzap_proto import Policy, ServiceConfigError, parse_policy

PolicyLike = Policy | str | os.PathLike[str]

_MAX_READ = 2**20 + 1  # enough for the core to see that a file is over its limit


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """The policy in a `.toml` or `.json` file. Raises `ServiceConfigError`, naming the file."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in (".json", ".toml"):
        raise ServiceConfigError(f"{path}: a policy file's name must end in .toml or .json")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse_policy(file.read(_MAX_READ), "toml" if suffix == ".toml" else "json")
    except OSError as error:
        raise ServiceConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ServiceConfigError(f"{path} is not UTF-8; save it as UTF-8") from None
    except ServiceConfigError as error:
        raise ServiceConfigError(f"{path}: {error}") from None
