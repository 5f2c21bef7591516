"""Programs written against a release keep working, so its surface may only grow."""

import inspect
from pathlib import Path

from moltzap_drivers import aio, blocking
from tests.promises import surface


def test_the_surface_is_the_pinned_one():
    """After adding something, write the file again. No line may go, or lose a parameter."""
    pinned = Path(surface.__file__).with_suffix(".txt").read_text("utf-8")
    assert list(surface.lines()) == pinned.splitlines()


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    documented = [
        (name, bool(value.__doc__))
        for name, value in surface.public()
        if inspect.isclass(value) or inspect.isfunction(value)
    ]
    assert documented and [name for name, has in documented if not has] == []


def test_blocking_mirrors_aio():
    def lines_of(module):
        prefix = f"{module.__name__}."
        lines = [line.removeprefix(prefix) for line in surface.lines() if line.startswith(prefix)]
        return [line for line in lines if not line.startswith("HarnessEndpoint(")]

    assert lines_of(aio) == lines_of(blocking) != []
