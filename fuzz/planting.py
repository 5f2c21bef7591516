"""Putting a bug into the running core, and taking it out again. No file is changed."""

import ast
import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from types import CodeType, FunctionType

from msgspec import Struct


class Bug(Struct, frozen=True):
    """In one module of the core, `right` becomes `wrong`.

    `right` is matched against `ast.unparse` of each function, so layout and comments are free
    to change. It must occur exactly `places` times.
    """

    name: str
    module: str
    right: str
    wrong: str
    places: int = 1


class MovedError(Exception):
    """The code that a bug is planted in is no longer there."""


@contextmanager
def planted(bug: Bug) -> Iterator[None]:
    """Swaps code objects, so the bug also reaches whoever has imported a function by name."""
    swaps = [(function, function.__code__, code) for function, code in _edits(bug)]
    for function, _, code in swaps:
        function.__code__ = code
    try:
        yield
    finally:
        for function, code, _ in swaps:
            function.__code__ = code


def _edits(bug: Bug) -> list[tuple[FunctionType, CodeType]]:
    module = importlib.import_module(f"moltzap_proto.{bug.module}")
    edits, found = [], 0
    for path, source in _functions(ast.parse(inspect.getsource(module))):
        if bug.right in source:
            found += source.count(bug.right)
            compiled = compile(source.replace(bug.right, bug.wrong), f"<{bug.name}>", "exec")
            code = next(
                each
                for each in compiled.co_consts
                if isinstance(each, CodeType) and each.co_name == path[-1]
            )
            edits.append((reduce(getattr, path, module), code))
    if found != bug.places:
        raise MovedError(
            f"the bug {bug.name} needs `{bug.right}` {bug.places} time(s) in {module.__name__}, "
            f"and it is there {found} time(s); update it in fuzz/bugs.py"
        )
    return edits


def _functions(node: ast.Module | ast.ClassDef) -> Iterator[tuple[list[str], str]]:
    for child in node.body:
        if isinstance(child, ast.FunctionDef):
            yield [child.name], ast.unparse(child)
        elif isinstance(child, ast.ClassDef):
            yield from (([child.name, *path], source) for path, source in _functions(child))
