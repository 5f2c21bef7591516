"""The timeline: what its rows claim, and how its page behaves in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from moltzap_proto import SendInput
from moltzap_sim import ItemDelivered, PostArrived, handler_runtime, model_runtime
from moltzap_sim.timeline.hindsight import Hindsight, post_named_by
from moltzap_sim.timeline.page import render_page
from moltzap_sim.timeline.rows import Layout
from moltzap_sim.timeline.summaries import lines
from moltzap_sim.timeline.wording import clock
from tests.chat_server import call, chat_server, script
from tests.sim import mishaps, stormy
from tests.sim.support import FORM, Noted, echo, run, society

CHROMIUM = shutil.which("chromium")
RELEASED = Path(__file__).parents[1] / "promises/stored/format-1/ledger"


@pytest.fixture(scope="module")
def ledger():
    result = society.run(mishaps.roster, mishaps.experiment)
    result.raise_for_failure()
    return society.open_ledger(result.ledger)


def rows_of(ledger):
    layout = Layout(Hindsight(ledger.records))
    for record in ledger.records:
        layout.add(record)
    layout.finish()
    return layout.rows


def find(rows, words):
    """The tips and the notes of the one row with these words."""
    (row,) = [row for row in rows if words in f"{row.who} {row.text} {row.quote}"]
    notes = [f"{note.text} {note.quote}".strip() for note in row.notes]
    return {tip.lane: tip.state for tip in row.tips}, notes


def test_a_post_that_does_not_arrive_or_count_is_crossed_out_with_the_reason(ledger):
    rows = rows_of(ledger)
    for words, reader, why in [
        ("tells ann a dropped", "ann", "dropped by a link policy"),
        ("tells guard some gossip", "guard", "withheld by the firewall of guard"),
        ("bob answers", "host", "missed the deadline by 2.0"),
        ("host closes", "dan", "never reached dan"),
        ("an unsent letter", "ann", "never stored by the router"),
    ]:
        tips, notes = find(rows, words)
        assert [lane for lane, state in tips.items() if state == "lost"] == [reader]
        assert why in notes[0]


def test_a_slow_post_arrives_on_a_row_of_its_own(ledger):
    rows = rows_of(ledger)
    assert find(rows, ") a slow letter")[0] == {"ann": "arrived", "bob": "later"}
    for text, seconds in [("a delayed letter", 1.5), ("a held letter", 1), ("a slow letter", 1)]:
        sent, arrived = [row for row in rows if row.quote == text and row.tips]
        assert (sent.tips[-1].state, arrived.tips[0].state) == ("later", "arrived")
        assert sent.notes[0].text == f"reaches {arrived.who} at {arrived.time}"
        assert arrived.nanos - sent.nanos >= seconds * 1e9


@pytest.mark.parametrize("source", ["stormy", "released"])
def test_solid_tips_are_the_ledgers_deliveries_at_their_times(source):
    if source == "stormy":
        ledger = society.run(stormy.roster, stormy.experiment, faults=stormy.faults).ledger
    ledger = society.open_ledger(RELEASED if source == "released" else ledger)
    real = {}
    for record in ledger.records:
        if isinstance(event := record.event, ItemDelivered | PostArrived):
            real.setdefault((post_named_by(event), event.agent), record.elapsed_nanos)
    drawn = set()
    for row in rows_of(ledger):
        for tip in row.tips:
            if tip.state == "arrived":
                drawn.add(key := (row.ids[0], f"agent:{tip.lane}"))
                assert 0 <= real[key] - row.nanos <= 1e8 and tip.time == clock(real[key])
    for event in ledger.events(ItemDelivered):
        if event.item.kind in ("multicast", "collectiveRequest"):
            assert (post_named_by(event), event.agent) in drawn
    assert len(drawn) > 15


def test_an_ending_names_each_member_and_a_decision_gives_its_text_and_reason(ledger):
    rows = rows_of(ledger)
    assert find(rows, "all_gather ends")[1] == [
        "ann answered day: tue",
        "bob sent an answer that did not count",
        "cat declined",
        "dan answered day: fri",
        f"{mishaps.LONG}b was silent",
    ]
    asked = {row.quote: row.question for row in rows if row.text.startswith("asks")}
    assert [row.question for row in rows if row.who == "ann" and row.text == "answers"] == [
        asked["Which day?"],
        asked["And the week after?"],
    ]
    reasons = ["the policy prohibits it", "rule no_gossip Keep to the agenda."]
    assert find(rows, "withholds the text from host some gossip")[1] == reasons
    assert find(rows, "refuses to send its text to host some gossip of my own")[1] == reasons
    assert "hunter2" not in render_page(ledger)


def test_an_ending_tells_a_dead_runtime_from_a_silent_agent():
    async def program(run):
        probe = await run.network.endpoint("probe")
        await probe.send(SendInput("agent:ann", "Hello"))
        await probe.gather("group:ann,bob,probe", "Which day?", FORM, deadline=60)

    result = run(program, ann=handler_runtime(lambda message: 1 / 0), bob=echo)
    assert find(rows_of(society.open_ledger(result.ledger)), "gather ends")[1] == [
        "ann was silent, and its runtime had failed",
        "bob was silent",
    ]


def test_the_text_timeline_says_the_same(ledger):
    text = "\n".join(lines(ledger))
    assert 'tells ann "a dropped letter"; dropped by a link policy on its way to ann' in text
    assert 'receives from host "a dropped letter"' not in text
    assert f"{mishaps.LONG}b was silent" in text and "\u202e" not in text


def test_a_models_turn_is_told_in_words():
    def calendar(day: str) -> str:
        """Look at a day."""
        return "free"

    async def program(run):
        await run.agents.bot.instruct("Check Tuesday")

    with chat_server(script(call("calendar", day="tue"), "It is free.")) as server:
        result = run(program, bot=model_runtime(server.url, "m", functions=[calendar]))
    text = "\n".join(lines(society.open_ledger(result.ledger)))
    assert 'is told by its owner "Check Tuesday"' in text
    assert 'uses the tool "calendar"; with "day: tue"; it gives "free"' in text
    assert 'hears from its model "It is free."' in text and "tokens in" in text


def test_a_killed_runs_ledger_shows_as_unfinished(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "ledger")
    (folder / "completion.json").unlink()
    killed = society.open_ledger(folder, partial=True)
    assert "never completed" in next(lines(killed)) and "never completed" in render_page(killed)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a ledger's page, which must ask for nothing else and raise no error."""
    file, requests, errors = tmp_path / "timeline.html", [], []

    def open_page(ledger, width=1280):
        file.write_text(render_page(ledger), "utf-8")
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(file.as_uri())
        return page

    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url.partition("#")[0]))
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    yield open_page
    page.close()
    assert (set(requests), errors) == ({file.as_uri()}, [])


def test_search_one_conversation_and_back(show, ledger):
    page = show(ledger)
    rows, quotes = page.locator(".row"), page.locator(".row blockquote")
    expect(page.locator("#legend")).to_contain_text("never arrives")
    for search, found in [
        ("message", []),
        ("postId", []),
        ('"C:\\new', [mishaps.QUOTED]),
        ('"the first"', ["to the first"]),
        ("\\u202e", ["pay \\u202e001\\udb40\\udc41"]),
        ("onerror", [mishaps.HOSTILE]),
    ]:
        page.fill("#filter", search)
        expect(rows).to_have_count(len(found))
        expect(quotes).to_have_text(found)
    rows.click()
    expect(page.locator("#records blockquote")).to_have_text(mishaps.HOSTILE)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    page.get_by_text("Show only group 2 (ann, cat, host)").click()
    expect(page.locator(".head")).to_have_text(["ann", "cat", "host"])
    expect(rows).to_have_count(5)

    page.select_option("#thread", "Q1")
    page.fill("#filter", "closes")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#filter")).to_have_value("closes")
    expect(rows).to_have_count(1)
    expect(rows.locator(".question")).to_have_text("Q1 Which day?")
    expect(rows.locator(".tip.lost")).to_have_attribute("data-lane", "dan")


@pytest.mark.parametrize("width", [1280, 390])
def test_text_and_names_are_whole_and_in_their_own_direction(show, ledger, width):
    page = show(ledger, width)
    clipped = """(all) => all.filter((each) => {
        const range = document.createRange();
        range.selectNodeContents(each);
        const text = range.getBoundingClientRect(), box = each.getBoundingClientRect();
        return !text.width || text.left < box.left - 1 || text.right > box.right + 1
            || text.top < box.top - 1 || text.bottom > box.bottom + 1 || box.right > innerWidth;
    }).map((each) => each.textContent)"""
    assert page.locator(".head, .what, .row blockquote").evaluate_all(clipped) == []
    essay = page.locator("blockquote", has_text="The committee")
    expect(essay).to_have_text(mishaps.ESSAY)
    assert essay.bounding_box()["width"] > 300
    question_mark_is_leftmost = """(quote) => {
        const range = document.createRange(), text = quote.firstChild;
        range.setStart(text, text.length - 1), range.setEnd(text, text.length);
        return range.getBoundingClientRect().left - quote.getBoundingClientRect().left < 10;
    }"""
    assert page.get_by_text(mishaps.HEBREW).evaluate(question_mark_is_leftmost)


def test_keys_among_thousands_of_rows(show):
    async def program(run):
        for number in range(3000):
            run.events.emit(Noted(f"note {number}"))

    page = show(society.open_ledger(run(program).ledger))
    chosen = page.locator(".row.chosen")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        expect(chosen).to_be_in_viewport()
        return chosen.evaluate("(element) => shown.indexOf(element.row)")

    assert press("ArrowDown", "ArrowDown") == 1
    paged = press("PageDown", "PageDown", "ArrowDown")
    assert paged > 20 and press("ArrowDown") == paged + 1
    assert press("End", "ArrowUp") == 3000
    page.fill("#filter", '"note 1500"')
    assert press("ArrowDown", "ArrowDown", "ArrowUp") == 0
    page.fill("#filter", "")
    assert press("ArrowDown") == 1501
    assert page.locator(".row").count() < 300
