"""Copying a database that is in use."""

import os
import tempfile
from contextlib import closing, suppress

from liteq._errors import ConfigError, StoreError
from liteq._store.sqlite.drivers import Connection, Driver, run
from liteq._store.sqlite.file import DatabaseFile


def back_up(db: DatabaseFile, path: str, *, overwrite: bool) -> None:
    """The copy appears at `path` only when it is whole."""
    _check_target(db.path, path, overwrite)
    db.ensure_open()
    folder, name = os.path.split(path)
    try:
        with tempfile.TemporaryDirectory(prefix=f".{name[:40]}-", dir=folder) as scratch:
            draft = os.path.join(scratch, "copy")
            db.use(db.reader, _copy, db.driver, draft, path)
            os.chmod(draft, os.stat(db.path).st_mode & 0o666)
            if not overwrite:
                # Takes the name, which another backup may have done while we copied.
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            os.replace(draft, path)
    except FileExistsError:
        raise _exists(path) from None
    except OSError as error:
        raise _unwritable(path, error.strerror) from error
    _sync_folder(folder)


def _check_target(database: str, path: str, overwrite: bool) -> None:
    if path in (database, f"{database}-wal", f"{database}-shm"):
        raise ConfigError(f"{path} is part of the database itself. Give another path.")
    if os.path.isdir(path):
        raise ConfigError(f"{path} is a folder. Give a file's path, such as {path}/backup.db.")
    if os.path.exists(f"{path}-wal"):
        raise ConfigError(
            f"{path}-wal exists, so {path} may be a database in use. Give another path."
        )
    if os.path.exists(path) and not overwrite:
        raise _exists(path)


def _copy(source: Connection, driver: Driver, draft: str, path: str) -> None:
    try:
        with closing(driver.connect(draft)) as copy:
            # In one step, which reads one snapshot. With several, each commit starts it over.
            if driver.name == "sqlite3":
                source.backup(copy)
            else:
                with copy.backup("main", source, "main") as backup:
                    backup.step()
            run(copy, "PRAGMA journal_mode = DELETE")  # One file, readable on a read-only disk.
    except driver.error as error:
        raise _unwritable(path, error) from error


def _sync_folder(folder: str) -> None:
    with suppress(OSError):  # Not every system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _exists(path: str) -> ConfigError:
    return ConfigError(
        f"{path} exists already. Give another path, or replace it with --overwrite "
        "(overwrite=True in Python)."
    )


def _unwritable(path: str, reason: object) -> StoreError:
    return StoreError(
        f"The backup to {path} failed: {reason}. Check that its folder exists, can be written "
        "to and has room."
    )
