"""One target for each parser of outside bytes.

A target is a module with `run(data)`, which raises only if the parser is at fault, and
`samples()`, which gives valid inputs to start from. Add a module, and it is fuzzed.
"""

import importlib
import pkgutil
from types import ModuleType

NAMES = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
