"""Backing up a router's store and restoring it, on SQLite and on PostgreSQL."""

import os
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from msgspec import Struct

from moltzap_proto import StoreError
from moltzap_proto.admin.base import AdminError
from moltzap_proto.router.restoring import Kept, Summary, keep_from, restore_store, summarise

from ..assembly.router import open_postgres
from ..stores.base import Store, rows_of
from ..stores.files import make_private_folder
from .file import BackupError, Contents, Progress, explaining, read_backup, write_backup
from .replacing import OldStore, draft_store
from .snapshot import snapshot

_WENT_BACK = "a store that has gone back lacks its latest revocations"


class Restored(Struct, frozen=True):
    """The `backup` that was restored, what was kept of the old store, and where that lies now."""

    backup: Summary
    kept: Kept | None
    set_aside: Path | None = None


def back_up_router(place: str, file: Path, progress: Progress) -> Summary:
    """Write what the store at a path or a URL holds at one moment. Its routers go on meanwhile."""
    with explaining(f"back up to {file}"), ExitStack() as stack:
        if "://" in place:
            database = stack.enter_context(closing(open_postgres(place)))
            summary = _summary(database, database.name)
            rows = stack.enter_context(closing(database.snapshot()))
        elif os.path.isfile(place):
            copy = stack.enter_context(snapshot(Path(place), beside=file))
            summary, rows = _summary(copy, place), rows_of(copy)
        else:
            raise BackupError(f"there is no router's store at {place}; name it with --store")
        write_backup(file, f"the router {summary.router_id}", Contents(rows), progress)
    return summary


def restore_router(
    place: str, file: Path | None, progress: Progress, *, revocations_lost: bool
) -> Restored:
    """Replace a store with a backup, and mark it. Without a `file` the store is its own backup."""
    if file is None and not revocations_lost:
        raise _not_without_consent(_WENT_BACK)
    with explaining("restore"):
        restore = _restore_database if "://" in place else _restore_file
        return restore(place, file, progress, revocations_lost)


def _restore_file(
    place: str, file: Path | None, progress: Progress, revocations_lost: bool
) -> Restored:
    if file and os.path.exists(file) and os.path.exists(place) and file.samefile(place):
        raise BackupError(f"{file} is the store itself; move the backup elsewhere, or name another")
    with ExitStack() as stack:
        try:
            old = stack.enter_context(closing(OldStore(Path(place))))
        except StoreError as error:
            if error.reason == "busy":
                raise BackupError(f"{place} is in use; stop its router, and try again") from None
            raise
        if file:
            make_private_folder(old.path.parent)  # as on a new computer
            rows = stack.enter_context(read_backup(file, old.path, progress)).rows
        elif old.store:
            rows = rows_of(old.store)
        else:
            raise BackupError(f"{old.trouble}; name a backup to restore")
        draft = stack.enter_context(draft_store(rows, beside=old.path))
        backup = _summary(draft, str(file or place))
        found = _keep(old.store, place, backup) if old.store else old.trouble
        kept = _mark(draft, found if file else _WENT_BACK, revocations_lost)
        return Restored(backup, kept, old.replace_with(draft))


def _restore_database(
    url: str, file: Path | None, progress: Progress, revocations_lost: bool
) -> Restored:
    scratch = Path(tempfile.gettempdir(), "moltzap-restore")
    with closing(open_postgres(url)) as database, ExitStack() as stack:
        if file:
            rows = stack.enter_context(read_backup(file, scratch, progress)).rows
        else:
            rows = stack.enter_context(closing(database.snapshot()))
        draft = stack.enter_context(draft_store(rows, beside=scratch))
        backup = _summary(draft, str(file or database.name))
        with database.replacing() as replace:  # so no key is revoked between reading and replacing
            found = _keep(database, database.name, backup, can_set_aside=False)
            kept = _mark(draft, found if file else _WENT_BACK, revocations_lost)
            replace(rows_of(draft))
    return Restored(backup, kept)


def _summary(store: Store, name: str) -> Summary:
    try:
        return summarise(partial(rows_of, store))
    except AdminError:
        raise BackupError(f"{name} is empty: no router has run on it; name another") from None
    except StoreError as error:
        if error.reason != "wrong-store":
            raise
        detail = f"{name} is an agent's, not a router's; use moltzap backup or moltzap restore"
        raise BackupError(detail) from None


def _keep(old: Store, name: str, backup: Summary, *, can_set_aside: bool = True) -> Kept | str:
    """What must outlast the old store, or else why it cannot be had."""
    try:
        kept = keep_from(partial(rows_of, old))
    except AdminError:
        return f"{name} is empty"
    except StoreError as error:
        if error.reason == "wrong-store":
            raise BackupError(f"{name} is an agent's store; check --store") from None
        if error.reason != "damaged":
            raise
        return f"{name} is damaged"
    if kept.summary.router_id != backup.router_id and kept.summary.agents and not can_set_aside:
        raise BackupError(f"{name} holds another router, with agents; name an empty database")
    return f"{name} {unfit}" if (unfit := kept.why_unfit(backup)) else kept


def _mark(draft: Store, kept: Kept | str, revocations_lost: bool) -> Kept | None:
    if isinstance(kept, str) and not revocations_lost:
        raise _not_without_consent(kept)
    usable = None if isinstance(kept, str) else kept
    now = int(time.time() * 1000)
    draft.write(restore_store(partial(rows_of, draft), usable, now, os.urandom))
    return usable


def _not_without_consent(cause: str) -> BackupError:
    return BackupError(
        f"{cause}, so keys that were revoked since the backup would work again; to go on, add "
        "--revocations-lost, and then revoke them anew"
    )
