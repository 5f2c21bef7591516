"""Putting a bug into the running core, and taking it out again. No file is changed."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from types import CodeType, FunctionType

from msgspec import Struct


class Bug(Struct, frozen=True):
    """In the function that `where` names, the code `right` becomes `wrong`.

    `where` is a module of the core and a function in it, as in `mailbox.outbox:Outbox.add`, or a
    tuple of those if the bug takes several. `right` must occur exactly once in each. It is matched
    against `ast.unparse` of the function without its docstring, so layout and comments are free to
    change, and so is everything outside that function.

    A bug that needs a rare situation names the swarm's `theme` that brings it about.
    """

    name: str
    where: str | tuple[str, ...]
    right: str
    wrong: str
    theme: str | None = None


class MovedError(Exception):
    """The code that a bug is planted in is no longer there: update it in `fuzz/bugs/`."""


@contextmanager
def planted(bug: Bug) -> Iterator[None]:
    """Swaps code objects, so the bug also reaches whoever has imported a function by name."""
    places = [bug.where] if isinstance(bug.where, str) else bug.where
    edits = [_edit(bug, place) for place in places]
    swaps = [(function, function.__code__, code) for function, code in edits]
    for function, _, code in swaps:
        function.__code__ = code
    try:
        yield
    finally:
        for function, code, _ in swaps:
            function.__code__ = code


def _edit(bug: Bug, place: str) -> tuple[FunctionType, CodeType]:
    """The function at `place`, and its code with the bug in it."""
    module, _, path = place.partition(":")
    try:
        function = reduce(getattr, path.split("."), import_module(f"moltzap_proto.{module}"))
    except (ImportError, AttributeError):
        raise MovedError(f"the bug {bug.name} needs {place}, which is gone") from None
    function = getattr(function, "fget", function)  # a property
    function = getattr(function, "__func__", function)  # a class method
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    if ast.get_docstring(definition):
        del definition.body[0]
    source = ast.unparse(definition)
    if (found := source.count(bug.right)) != 1:
        raise MovedError(
            f"the bug {bug.name} needs `{bug.right}` once in {place}, not {found} times"
        )
    compiled = compile(source.replace(bug.right, bug.wrong), f"<{bug.name}>", "exec")
    codes = (each for each in compiled.co_consts if isinstance(each, CodeType))
    return function, next(code for code in codes if code.co_name == function.__name__)
