"""The command that runs a router."""

from enum import StrEnum
from typing import Annotated

import typer

from .. import aio, blocking
from ..files import make_private_folder
from ..profiles import home_folder
from ..router_parts import DEFAULT_HOST, DEFAULT_PORT, RouterOptions
from .console import CommandError, log_to_stderr, new_app, show
from .serving import Driver, DriverOption, serve

app = new_app()


class Durability(StrEnum):
    power = "power"
    process = "process"


@app.command()
def router(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[int, typer.Option(help="The port, or 0 for any free one.")] = DEFAULT_PORT,
    store: Annotated[
        str | None, typer.Option(help="A SQLite file. By default router.db in the MoltZap home.")
    ] = None,
    driver: DriverOption = Driver.asyncio,
    durability: Annotated[
        Durability, typer.Option(help="Whether to survive a power cut, or only a killed process.")
    ] = Durability.power,
) -> None:
    """Run a router. Its URL is the first line of output."""
    log_to_stderr()
    place = store or _default_store()
    options = RouterOptions(host=host, port=port, durability=durability.value)

    async def serve_async() -> None:
        async with aio.serve_router(place, **options) as running:
            show(running.url)
            await running.serve_forever()

    def serve_blocking() -> None:
        with blocking.serve_router(place, **options) as running:
            show(running.url)
            running.serve_forever()

    serve(driver, serve_async, serve_blocking)


def _default_store() -> str:
    home = home_folder(None)
    try:
        make_private_folder(home)
    except OSError as error:
        raise CommandError(f"cannot create {home}: {error.strerror}; use --store") from None
    return str(home / "router.db")
