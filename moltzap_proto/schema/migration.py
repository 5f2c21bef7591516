"""Opening a store: checking whose it is, and bringing an older one up to date.

A migration rewrites rows a page at a time, so that a large store needs little memory. Each page is
committed together with a note, in the store's mark, of how far the work has come. A process that is
killed at any point therefore leaves a store from which the next one carries on, and no row is
rewritten twice. The first of those commits also raises the format, so an older version refuses a
half-migrated store just as it refuses a finished one.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from ..contract import Changes, Commit, Load, Loaded, Scan, Transact
from ..errors import StoreError
from ..kernel.kernel import Steps
from ..kernel.tables import END, Table, damaged
from ..limits import MAX_PAGE

_ROWS_AT_ONCE = 512


class Resume(Struct, frozen=True):
    """Where an unfinished migration carries on: at which of its rewrites, and from which key."""

    rewrite: int = 0
    start: bytes = b""


class Mark(Struct, frozen=True, omit_defaults=True):
    """The row that says what a store is. Every version must be able to read its first fields."""

    format: int
    role: str
    owner: str
    resume: Resume | None = None  # set until the migration to `format` has finished


MARK = Table("mark", Mark, json=True)


class Rewrite(Struct, frozen=True):
    """One part of a migration: `convert` turns each row of `table`, as plain data, into its new."""

    table: Table[Any]
    convert: Callable[[Any], Any]


class Schema:
    """A kind of store. `migrations[0]` leads from format 1 to format 2, and so on.

    Stores are made in `format`, or migrated to it. `newest` is a later one that can be read too.
    """

    def __init__(
        self, role: str, *, migrations: Sequence[Sequence[Rewrite]], newest: int = 1
    ) -> None:
        self.role = role
        self.format = 1 + len(migrations)
        self.newest = max(newest, self.format)
        self._migrations = migrations

    def new_mark(self, owner: str) -> Mark:
        return Mark(self.format, self.role, owner)

    def check(self, mark: Mark) -> None:
        """Refuse a store that this version must not touch."""
        if mark.role != self.role:
            detail = f"this is the store of some {mark.role}, not of this {self.role}"
            raise StoreError("wrong-store", detail)
        if mark.format > self.newest:
            raise StoreError(
                "newer-format",
                f"the store has format {mark.format} and this version reads up to {self.newest}; "
                "upgrade moltzap",
            )
        if mark.format < 1 + bool(mark.resume):
            raise damaged(f"the store claims the format {mark.format}, which never existed")

    def migrate(self, *, shared: bool) -> Steps[None]:
        """Bring a marked store to the current format. Nothing else may read it before that.

        If it is `shared`, other processes may be migrating it too. Each page is then written only
        if the mark is still the one that it was worked out from.
        """
        while True:
            loaded: Loaded = yield Load([MARK.prefix])
            was = loaded.rows[0][1]
            mark = MARK.decode(was)
            self.check(mark)
            if mark.resume:
                try:
                    changes = yield from self._next_page(mark, mark.resume)
                except StoreError:
                    if shared and dict((yield Load([MARK.prefix])).rows) != {MARK.prefix: was}:
                        continue  # another process had rewritten those rows already
                    raise
            elif mark.format < self.format:
                begun = structs.replace(mark, format=mark.format + 1, resume=Resume())
                changes = {MARK.prefix: MARK.encode(begun)}
            else:
                return
            yield Transact(_IfUnchanged(was, changes), True) if shared else Commit(changes, True)

    def _next_page(self, mark: Mark, resume: Resume) -> Steps[dict[bytes, bytes]]:
        """The next rewritten rows, together with the mark that says that they are done."""
        rewrites = self._migrations[mark.format - 2]
        if resume.rewrite >= len(rewrites):
            return {MARK.prefix: MARK.encode(structs.replace(mark, resume=None))}
        rewrite = rewrites[resume.rewrite]
        prefix = rewrite.table.prefix
        loaded: Loaded = yield Scan(prefix + resume.start, prefix + END, _ROWS_AT_ONCE, MAX_PAGE)
        changes = {key: _rewritten(rewrite, data) for key, data in loaded.rows}
        if loaded.rows:
            resume = Resume(resume.rewrite, loaded.rows[-1][0].removeprefix(prefix) + b"\0")
        else:
            resume = Resume(resume.rewrite + 1)
        return changes | {MARK.prefix: MARK.encode(structs.replace(mark, resume=resume))}


def _rewritten(rewrite: Rewrite, data: bytes) -> bytes:
    table = rewrite.table
    try:
        return table.encode(rewrite.convert(table.decode_plain(data)))
    except (msgspec.DecodeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise damaged(f"a row of {table.name} cannot be migrated ({error!r:.80})") from None


class _IfUnchanged(Struct, frozen=True):
    """A transaction that writes `changes` only if the store's mark is still `mark`."""

    mark: bytes
    changes: Changes

    def keys(self) -> Sequence[bytes]:
        return [MARK.prefix]

    def apply(self, found: Mapping[bytes, bytes]) -> tuple[Changes, None]:
        return (self.changes if found.get(MARK.prefix) == self.mark else {}), None
