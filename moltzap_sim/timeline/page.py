"""The HTML timeline: one page that holds a ledger's rows, and the script that draws them."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

from moltzap_proto.visible import visible_text

from ..ledger.reading import Ledger
from .hindsight import Hindsight
from .rows import Layout
from .summaries import about
from .wording import clock


def render_page(ledger: Ledger) -> str:
    """The page may load nothing, and may run only its own script."""
    past = Hindsight(ledger.records)
    layout = Layout(past)
    for record in ledger.records:
        layout.add(record)
    layout.finish()
    data = {
        "title": visible_text(ledger.manifest.definition_id),
        "about": f"{about(ledger, past)}, ends at {clock(past.end)}",
        "lanes": sorted(layout.lanes, key=lambda lane: lane == "router"),
        "threads": layout.threads,
        "rows": layout.rows,
    }
    page, style, *scripts = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("page.html", "page.css", "drawing.js", "page.js")
    )
    script = "\n".join(scripts)
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
