"""One handle for all the threads of a WSGI server: `waitress-serve --call with_wsgi:create_app`."""

from dataclasses import dataclass

from flask import Flask

from moltzap_drivers import threaded


@dataclass
class Quote:
    price: int


def create_app() -> Flask:
    """A server that forks must call this in each worker, since no handle survives a fork."""
    web, shop = Flask(__name__), threaded.connect("shop").open()

    def prices(product: str) -> dict[str, int]:
        result = shop.gather("agent:supplier", f"Your price for {product}?", Quote, deadline=30)
        return {supplier: quote.price for supplier, quote in result.answers(Quote).items()}

    web.get("/prices/<product>")(prices)
    return web
