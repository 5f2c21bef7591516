"""One trace across two agents. Run it twice: as it is for the supplier, and then with `shop`."""

import sys
from dataclasses import dataclass

from opentelemetry import propagate
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from moltzap_drivers import AgentApp, CollectiveRequest, blocking

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
tracer = provider.get_tracer("quotes")
app = AgentApp()


@dataclass
class Quote:
    price: int


@app.on_request(Quote)
async def quote(request: CollectiveRequest) -> Quote:
    with tracer.start_as_current_span("quote", propagate.extract(request.metadata)):
        return Quote(price=120)


def ask() -> None:
    with (
        blocking.open_endpoint("shop") as shop,
        tracer.start_as_current_span("ask for quotes") as span,
    ):
        trace: dict[str, str] = {}
        propagate.inject(trace)
        result = shop.gather("agent:supplier", "Your price?", Quote, deadline=60, metadata=trace)
        span.set_attribute("quotes", len(result.answers(Quote)))


if sys.argv[1:] == ["shop"]:
    ask()
else:
    app.main("supplier")
