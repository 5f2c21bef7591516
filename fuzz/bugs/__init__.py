"""Bugs that someone could really write, which prove that the fuzzers can see them.

There is a module for each subject. It lists its `BUGS`, and names the `FUZZER` that has to catch
them: one of those in `fuzz.fuzzers`. Add a module, and it is hunted.
"""

import pkgutil
from importlib import import_module

from ..planting import Bug

_SUBJECTS = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]

BUGS: dict[str, Bug] = {bug.name: bug for subject in _SUBJECTS for bug in subject.BUGS}
FUZZER_OF: dict[str, str] = {
    bug.name: subject.FUZZER for subject in _SUBJECTS for bug in subject.BUGS
}
