"""A whole agent: `python supplier.py`, or `moltzap run supplier.py --profile NAME`."""

from dataclasses import dataclass

from moltzap_drivers import AgentApp, CollectiveRequest, Message


@dataclass
class Quote:
    price: int


app = AgentApp()


@app.on_message
async def chat(message: Message) -> str | None:
    return f"You said: {message.text}"  # None stays silent


@app.on_request(Quote)
async def quote(request: CollectiveRequest) -> Quote | None:
    return Quote(price=120) if "steel" in request.question else None  # None declines


if __name__ == "__main__":
    app.main("supplier")
