"""The commands that run a router, and that move one to PostgreSQL."""

import os
from contextlib import closing, suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from moltzap_proto import RouterMachine, calls

from .. import blocking
from ..assembly.router import DEFAULT_HOST, DEFAULT_PORT, PUBLIC_RATES, RouterOptions, open_postgres
from ..io import on_selector
from ..io.logs import log_to_stderr
from ..profiles.profile import home_folder
from ..stores.base import rows_of
from ..stores.files import make_private_folder
from ..stores.sqlite import SqliteStore
from ..tapes.file import DEFAULT_LIMIT
from .console import CommandError, new_app, show
from .serving import Driver, DriverOption, RecordLimitOption, RecordOption, serve

app = new_app()


class Durability(StrEnum):
    """The choices of `--durability`."""

    power = "power"
    process = "process"


def _option(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar)


def _rate_help(what: str, rate: str) -> str:
    return f"{what}. By default {PUBLIC_RATES.get(rate)} with --open or invites, else inf."


@app.command()
def router(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = DEFAULT_HOST,
    port: Annotated[int, typer.Option(help="The port, or 0 for any free one.")] = DEFAULT_PORT,
    store: Annotated[
        str | None,
        _option("A SQLite file or a postgresql:// URL. By default router.db in the home.", "PLACE"),
    ] = None,
    driver: DriverOption = Driver.asyncio,
    durability: Annotated[
        Durability, typer.Option(help="Whether to survive a power cut, or only a killed process.")
    ] = Durability.power,
    invite_only: Annotated[
        bool, typer.Option("--invite-only", help="Register only with a code from `admin invite`.")
    ] = False,
    invite_file: Annotated[
        str | None, _option("Like --invite-only, but this file's lines are codes too.", "FILE")
    ] = None,
    open: Annotated[bool, typer.Option("--open", help="Let anyone register.")] = False,
    tls_cert: Annotated[
        str | None, _option("Serve wss:// with this PEM certificate chain.", "FILE")
    ] = None,
    tls_key: Annotated[str | None, _option("The certificate's private key.", "FILE")] = None,
    max_connections: Annotated[
        int | None, _option("Agents connected at once. By default 10,000.", "N")
    ] = None,
    handshake_timeout: Annotated[
        float | None, _option("The time to prove a key in. By default 10.", "SECONDS")
    ] = None,
    registration_rate: Annotated[
        float | None, _option(_rate_help("New names a minute", "registration_rate"), "N")
    ] = None,
    post_rate: Annotated[
        float | None, _option(_rate_help("Each agent's posts a second", "post_rate"), "N")
    ] = None,
    retain: Annotated[
        str | None, _option("Delete a post this old, such as 30d, once all have taken it.", "TIME")
    ] = None,
    expire: Annotated[
        str | None, _option("Delete a post this old, such as 180d, in any case.", "TIME")
    ] = None,
    quota: Annotated[
        str | None, _option("What one agent's stored posts may take up, such as 500MB.", "SIZE")
    ] = None,
    min_link_version: Annotated[
        int, _option("Serve no older link version. 2 shuts out agents of version 0.1.", "N")
    ] = 1,
    record: RecordOption = None,
    record_limit: RecordLimitOption = DEFAULT_LIMIT,
) -> None:
    """Run a router. Its URL is the first line of output."""
    log_to_stderr()
    _allow_many_sockets()
    place = store or _default_store()
    options = RouterOptions(
        host=host,
        port=port,
        durability=durability.value,
        invite_file=invite_file,
        invite_only=invite_only,
        open=open,
        tls_cert=tls_cert,
        tls_key=tls_key,
        retain=retain,
        expire=expire,
        quota=quota,
        min_link_version=min_link_version,
        record=record,
        record_limit=record_limit,
    )
    if max_connections is not None:
        options["max_connections"] = max_connections
    if handshake_timeout is not None:
        options["handshake_timeout"] = handshake_timeout
    if registration_rate is not None:
        options["registration_rate"] = registration_rate
    if post_rate is not None:
        options["post_rate"] = post_rate

    async def serve_async() -> None:
        from .. import aio

        async with aio.serve_router(place, **options) as running:
            show(running.url)
            await running.serve_forever()

    def serve_blocking() -> None:
        with blocking.serve_router(place, **options) as running:
            show(running.url)
            running.serve_forever()

    serve(driver, serve_async, serve_blocking)


@app.command()
def move_router(
    file: Annotated[str, typer.Argument(help="A stopped router's SQLite file.")],
    url: Annotated[str, typer.Argument(help="The postgresql:// URL of an empty database.")],
) -> None:
    """Copy a router from SQLite to PostgreSQL. It keeps its id, so its agents carry on."""
    if "://" in file:
        raise CommandError("give the SQLite file first and the PostgreSQL URL second")
    if not os.path.exists(file):
        raise CommandError(f"there is no router's store at {file}")
    with closing(SqliteStore(file)) as source:
        with on_selector.running(RouterMachine(epoch=0, entropy=os.urandom), source) as reactor:
            reactor.call(calls.Ready())  # it refuses an agent's store, or a newer router's
        with closing(open_postgres(url)) as target:
            count = target.fill(rows_of(source))
    show(f"Copied {count:,} rows to {target.name}.")
    show(f"Start routers with --store and that URL, and never again on {file}.")


def _allow_many_sockets() -> None:
    """Raise the soft limit on descriptors. The usual 1,024 is for `select`, which we do not use."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _default_store() -> str:
    home = home_folder(None)
    try:
        make_private_folder(home)
    except OSError as error:
        raise CommandError(f"cannot create {home}: {error.strerror}; use --store") from None
    return str(home / "router.db")
