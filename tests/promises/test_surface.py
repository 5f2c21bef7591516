"""Programs written against a release keep working, so its surface may only grow."""

import inspect
from pathlib import Path

import pytest
import typer
from typer.main import get_command

from moltzap_drivers import aio, blocking, threaded
from tests.promises import compatibility, surface


def test_all_that_the_release_offered_is_still_there():
    pinned = surface.read(Path(surface.__file__).with_name("surface.txt"))
    assert len(pinned) == 605 and compatibility.breaks(pinned) == []


def test_all_that_version_0_2_added_is_still_there():
    pinned = surface.read(Path(surface.__file__).with_name("surface-2.txt"))
    assert "moltzap admin revoke name! --store --json" in pinned
    assert compatibility.breaks(pinned) == []


@pytest.mark.parametrize(
    "line",
    [
        "moltzap_proto.Gone",
        "moltzap_proto.codec",  # it can be reached, but is not public
        "moltzap_proto.Form.gone(content)",
        "moltzap_proto.Form.coerce",  # a property that has become a method
        "moltzap_proto.Problem(detail, kind)",
        "moltzap_drivers.aio.HarnessEndpoint.flush(*, gone=)",
        "moltzap_sim.Simulator.define(id, gone)",
        "moltzap gone",
        "moltzap send to text --gone",
        "moltzap send text to",
        "moltzap admin revoke name",  # as if the name had once been optional
        "tool gone",
        "tool flat/send to! text! gone",
        "tool send_message to gone",
    ],
)
def test_the_check_sees_what_is_gone(line):
    (found,) = compatibility.breaks([line])
    assert found.startswith(line)


@pytest.mark.parametrize(
    ("today", "compatible"),
    [
        (lambda a, b=1, *, c=1: None, True),
        (lambda a=1, b=1, new=1, c=1, *, newer=1: None, True),
        (lambda a, b=1, **options: None, True),
        (lambda a, new=1, b=1, *, c=1: None, False),
        (lambda a, b=1, *, new, c=1: None, False),
        (lambda a, b, *, c=1: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a, *, b=1, c=1: None, False),
        (lambda a, /, b=1, *, c=1: None, False),
        (lambda renamed, b=1, *, c=1: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_a_signature_may_only_gain_parameters_with_defaults(today, compatible):
    found = compatibility.signature_break("a, b=, *, c=", inspect.signature(today))
    assert (found is None) == compatible


def test_a_command_or_a_tool_may_only_gain_what_is_optional():
    def flags_break(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return compatibility.command_break("moltzap history", ["address"], get_command(app))

    assert flags_break(lambda address, new="": None) is None
    assert flags_break(lambda address, new: None) == "it now requires new"
    assert flags_break(lambda address, new=typer.Option(): None) == "it now requires --new"  # noqa: B008

    schema = {"properties": {"cursor": {}, "new": {}}}
    assert compatibility.tool_break("read_inbox", ["cursor"], schema) is None
    for name in schema["properties"]:
        found = compatibility.tool_break("read_inbox", ["cursor"], schema | {"required": [name]})
        assert found == f"it now requires {name}"


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    documented = [
        (name, bool(value.__doc__))
        for name, value in surface.public()
        if inspect.isclass(value) or inspect.isfunction(value)
    ]
    assert documented and [name for name, has in documented if not has] == []


def test_blocking_and_threaded_mirror_aio():
    def lines_of(module):
        prefix = f"{module.__name__}."
        lines = [line.removeprefix(prefix) for line in surface.lines() if line.startswith(prefix)]
        return sorted(line.replace(".aclose(", ".close(") for line in lines)

    assert lines_of(aio) == lines_of(blocking) == lines_of(threaded) != []
