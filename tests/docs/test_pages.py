"""Every example on these pages runs, against a router that knows alice, bob and carol."""

import pkgutil
import re
import shlex
from pathlib import Path

import pytest

from tests.processes import MOLTZAP, child, output_of

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["../README.md", *sorted(page.name for page in DOCS.glob("*.md"))]
USUAL_URL = "ws://127.0.0.1:7411"


def blocks(page, language):
    text = (DOCS / page).read_text("utf-8")
    fenced = re.findall(r"^```(\w*).*?\n(.*?)^```", text, re.S | re.M)
    return [code for kind, code in fenced if kind == language]


EXAMPLES = {
    f"{page} {number}": code for page in PAGES for number, code in enumerate(blocks(page, "python"))
}


@pytest.mark.parametrize("example", EXAMPLES)
def test_a_python_example(example, router, monkeypatch):
    monkeypatch.chdir(router.home)
    monkeypatch.setenv("MOLTZAP_CONFIG_HOME", str(router.home))
    code = EXAMPLES[example].replace(USUAL_URL, router.url)
    exec(compile(code, example, "exec"), {"__name__": "__main__"})


def test_the_walk_through_of_the_commands(router):
    lines = "".join(blocks("commands.md", "sh")).splitlines()
    # The fixture has run the router and registered the agents.
    ask, *others = [[*MOLTZAP, *shlex.split(line)[1:]] for line in lines if "--profile" in line]
    with child(ask, router.home) as asking:
        for command in others:
            with child(command, router.home) as process:
                output_of(process)
        result, _progress = asking.communicate(timeout=90)
        assert (asking.returncode, result.decode()) == (0, blocks("commands.md", "")[0])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    source = DOCS / page
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", source.read_text("utf-8")):
        target = source.parent / path if path else source
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_python_name_on_the_typescript_page_exists():
    rows = re.findall(r"^\| `.*\| (.*) \|$", (DOCS / "typescript.md").read_text("utf-8"), re.M)
    names = re.findall(r"`(.*?)`", " ".join(rows).replace("`aio.", "`moltzap_drivers.aio."))
    assert len(names) > 50 and all(map(pkgutil.resolve_name, names))
