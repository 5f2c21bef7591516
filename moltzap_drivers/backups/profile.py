"""Backing up a profile and restoring it: its store, its secret and its policy."""

from contextlib import closing
from functools import partial
from pathlib import Path

from moltzap_proto import StoreError
from moltzap_proto.mailbox.restoring import catch_up_first, lacks_history

from ..profiles.policies import policy_files
from ..profiles.profile import (
    PROFILE_FILE,
    Home,
    Profile,
    holding,
    parse_profile,
    profile_folder,
    read_profile,
)
from ..stores.base import rows_of
from ..stores.files import atomically, make_private_folder
from .file import (
    BackupError,
    Contents,
    Progress,
    explaining,
    is_backup,
    read_backup,
    rows_in,
    write_backup,
)
from .replacing import OldStore, draft_store
from .snapshot import snapshot

_STORE = "store.db"


def back_up_profile(profile: Profile, file: Path, progress: Progress) -> None:
    """Write what a profile holds at one moment. Whoever is using it goes on meanwhile."""
    assert profile.folder
    folder, owner = Path(profile.folder), f"agent:{profile.name} at {profile.router_id}"

    def own_files() -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in _own_paths(folder)}

    with explaining(f"back up to {file}"):
        if not (folder / _STORE).exists():  # it has never been opened, or has lost its store
            if any(rows_in(file, owner)):
                raise BackupError(
                    f"profile {folder.name} has no store, and {file} holds one; put that back with "
                    "moltzap restore, or name another file"
                )
            write_backup(file, owner, Contents((), own_files()), progress)
            return
        with snapshot(folder / _STORE, beside=file) as copy:
            if lacks_history(partial(rows_of, copy), partial(rows_in, file, owner)):
                raise BackupError(
                    f"{file} holds history that the store of profile {folder.name} lacks; put that "
                    "back with moltzap restore, or name another file"
                )
            # The files come second, so that they have every key that the store may need.
            write_backup(file, owner, Contents(rows_of(copy), own_files()), progress)


def left_out(profile: Profile) -> list[Path]:
    """The files of a profile's policy that its backup does not hold."""
    assert profile.folder
    held = {path.resolve() for path in _own_paths(Path(profile.folder))}
    used = map(Path, policy_files(profile.policy_file, profile.folder))
    return [path for path in used if path not in held]


def _own_paths(folder: Path) -> list[Path]:
    return [path for path in (folder / PROFILE_FILE, *folder.glob("[Pp]olicy*")) if path.is_file()]


def restore_profile(
    file: Path, name: str | None, home: Home, progress: Progress
) -> tuple[Path, Path | None]:
    """Put a backup into the profile `name`, by default its agent's, and create that if need be.

    Gives the profile's folder, and where its old store is kept. A file of the profile that is
    still there stays, since it may hold a later key or a stricter policy than the backup's.
    """
    not_a_profile = f"{file} was not made by moltzap backup; a router's needs moltzap admin restore"
    if file.is_file() and not is_backup(file):
        raise BackupError(not_a_profile)
    with explaining("restore"), read_backup(file, file, progress) as contents:
        if PROFILE_FILE not in contents.files:
            raise BackupError(not_a_profile)
        saved = parse_profile(contents.files[PROFILE_FILE], f"the profile in {file}")
        folder = profile_folder(name or saved.name, home)
        _check_owner(read_profile(folder), saved, folder)
        make_private_folder(folder)
        with (
            holding(folder, shareable=False),
            closing(OldStore(folder / _STORE)) as old,
            draft_store(contents.rows, beside=old.path) as draft,
        ):
            try:
                draft.write(catch_up_first(partial(rows_of, draft)))
            except StoreError as error:
                raise BackupError(f"{file} cannot be restored: {error.detail}") from None
            set_aside = old.replace_with(draft)
            # The profile's own file comes last, so that the agent cannot run without its policy.
            for each in sorted(contents.files, key=lambda each: each == PROFILE_FILE):
                with atomically(folder / Path(each).name, replace=False) as copy:
                    copy.write_bytes(contents.files[each])
    return folder, set_aside


def replaced_stores(profile: Profile) -> list[Path]:
    """The files that restores have set aside, which hold mail that no forgetting reaches."""
    assert profile.folder
    return sorted(Path(profile.folder).glob(f"{_STORE}.replaced-*"))


def _check_owner(present: Profile | None, saved: Profile, folder: Path) -> None:
    if present and (
        present.name != saved.name or saved.secret not in (present.secret, *present.former_secrets)
    ):
        raise BackupError(
            f"profile {folder.name} has another key than the backup of {saved.name}; "
            "restore that under another name, with --profile"
        )
