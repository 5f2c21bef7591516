"""The HTML timeline, in Chromium."""

import runpy
import shutil
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from moltzap_sim.timeline.page import render_page
from tests.sim.support import Noted, chat, echo, run, society

CHROMIUM = shutil.which("chromium")
EXAMPLES = Path(__file__).parents[2] / "docs/examples"
HOSTILE = '</script><img src="x.png" onerror="window.ran=1"><!-- $data &amp;'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture
def show(tmp_path):
    """Opens a ledger's page, which must ask for nothing else and raise no error."""
    file, requests, errors = tmp_path / "timeline.html", [], []

    def open_page(ledger):
        file.write_text(render_page(ledger), "utf-8")
        page.goto(file.as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", errors.append)
        yield open_page
        browser.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def example(name):
    module = runpy.run_path(str(EXAMPLES / name))
    result = module["society"].run(
        module["roster"], module["experiment"], faults=module.get("faults", ())
    )
    return module["society"].open_ledger(result.ledger)


def test_lanes_arrows_spans_marks_details_and_the_filter(show):
    page = show(example("meeting.py"))
    expect(page.locator(".head")).to_have_count(8)
    for drawn in (".arrow", ".span[data-kind=collectives]", ".span[data-kind=faults]"):
        assert page.locator(drawn).count()
    page.get_by_text("all_gather ends").click()
    expect(page.locator("#records")).to_contain_text('"kind": "no-answer"')
    page.fill("#filter", "partition")
    expect(page.locator(".row")).to_have_count(2)
    expect(page.locator(".head")).to_have_text(["cleo"])

    page = show(example("polite_bots.py"))
    assert page.locator("g[data-kind=firewall] .mark").count()


def test_agents_text_stays_text_among_ten_thousand_records(show):
    async def program(run):
        for number in range(10_000):
            run.events.emit(Noted(f"note {number}"))
        conversation = await chat(run)
        await conversation.send(HOSTILE)
        await conversation.receive()

    page = show(society.open_ledger(run(program, {"metadata": {HOSTILE: 1}}, echo=echo).ledger))
    assert page.locator(".row").count() < 100
    page.evaluate("scroller.scrollTop = 1e9")
    row = page.locator(".row", has_text="tells echo")
    expect(row).to_contain_text(msgspec.json.encode(HOSTILE).decode())
    row.click()
    expect(page.locator("blockquote")).to_have_text(HOSTILE)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    page.fill("#filter", '"note 5000"')
    expect(page.locator(".row")).to_have_count(1)
