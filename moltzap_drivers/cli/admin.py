"""`moltzap admin`: what all of the operator's commands share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from moltzap_proto.admin.base import AdminCall

from ..assembly.admin import MakeCall, reach_file, reach_store
from ..assembly.router import open_postgres
from ..profiles.profile import home_folder
from .console import CommandError

R = TypeVar("R")

StoreOption = Annotated[
    str | None,
    typer.Option(
        metavar="PLACE",
        help="The router's SQLite file or postgresql:// URL. By default router.db in the home.",
    ),
]


def group_options(context: typer.Context, store: StoreOption = None) -> None:
    """Keep a `--store` that is given before the command's name, for `store_place`."""
    context.obj = store


def store_place(context: typer.Context, store: str | None) -> str:
    """The store that `--store` names, before the command's name or after it."""
    if "" in (store, context.obj):  # as from an unset variable, which must not mean the default
        raise CommandError("--store is empty; name the router's SQLite file or postgresql:// URL")
    if store and context.obj and store != context.obj:
        raise CommandError("--store is given twice; name one store")
    return store or context.obj or str(home_folder(None) / "router.db")


@contextmanager
def reach(place: str) -> Iterator[MakeCall]:
    """A function that makes any number of the operator's calls on the store at this place."""
    if "://" in place:
        with closing(open_postgres(place)) as store, reach_store(store) as call:
            yield call
    else:
        with reach_file(Path(place)) as call:
            yield call


def admin_call(context: typer.Context, store: str | None, request: AdminCall[R]) -> R:
    """Make one of the operator's calls, and give its reply."""
    with reach(store_place(context, store)) as call:
        reply: R = call(request)
    return reply


def format_time(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M} UTC"
