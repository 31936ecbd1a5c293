"""Backup and diagnosis of a SQLite file. Only SQLite opens it: a stray close would drop locks."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from liteq._errors import StoreError
from liteq._model.settings import StoreSettings
from liteq._model.stored import Wakeup
from liteq._store.diagnostics import Check
from liteq._store.sqlite import backup, compact, drivers, file, forks, listener, location, sockets

_MIB = 2**20
_LOW_SPACE = 256 * _MIB
_LONG_WAL = 128 * _MIB
_MUCH_UNUSED = 256 * _MIB


class SqliteDiagnostics:
    """What `liteq doctor`, `backup` and `compact` do with a SQLite file."""

    def __init__(self, db: file.DatabaseFile, settings: StoreSettings) -> None:
        self._db = db
        self._settings = settings

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        if not listener.SUPPORTED:
            return set()
        from liteq._store.sqlite import locks

        return {worker for worker in worker_ids if locks.is_free(self._db.path, worker)}

    def backup(self, path: str, *, overwrite: bool) -> None:
        with self._apart() as source:
            backup.back_up(source, path, overwrite=overwrite)

    def compact(self, max_pause: float) -> tuple[int, int]:
        with self._apart() as db:
            return compact.compact(db, max_pause)

    @contextmanager
    def _apart(self) -> Iterator[file.DatabaseFile]:
        """Separate connections, so that a worker in this process does not wait for its own."""
        db = file.DatabaseFile(self._db.location, self._settings)
        try:
            yield db
        finally:
            forks.discard(db)

    def check_setting(self) -> list[Check]:
        return [self._filesystem(), self._driver()]

    def check_store(self, worker_ids: Sequence[str]) -> list[Check]:
        return [self._wal(), self._unused(), self._wakeups(worker_ids)]

    def _filesystem(self) -> Check:
        name, where = "file system", self._db.location
        try:
            location.check(where)
        except StoreError as error:
            return Check(name, "fail", str(error))
        free = shutil.disk_usage(os.path.dirname(where.path)).free
        detail = f"{location.filesystem(where.path) or 'unknown type'}, {_size(free)} free"
        if free < _LOW_SPACE:
            return Check(name, "warn", detail, "Free some space: on a full disk, enqueue fails.")
        if where.any_filesystem:
            remedy = "Remove ?filesystem=any, and keep the file on a local disk."
            return Check(name, "warn", f"{detail}; network file systems are allowed", remedy)
        return Check(name, "ok", detail)

    def _driver(self) -> Check:
        driver = self._db.driver
        detail = f"{driver.name} with SQLite {driver.version}"
        if drivers.has_checkpoint_race(driver.version):
            remedy = "Upgrade SQLite to 3.51.3 or later, or give liteq a file of its own."
            return Check("driver", "warn", f"{detail}, which can rarely corrupt a WAL", remedy)
        return Check("driver", "ok", detail)

    def _wal(self) -> Check:
        path = self._db.path
        size = os.path.getsize(f"{path}-wal")
        detail = f"{_size(size)}, beside a database of {_size(os.path.getsize(path))}"
        if size > _LONG_WAL:
            remedy = "If it stays so, end the long read transaction that holds up checkpoints."
            return Check("WAL", "warn", detail, remedy)
        return Check("WAL", "ok", detail)

    def _unused(self) -> Check:
        size, free = self._db.use(self._db.reader, compact.sizes)
        detail = f"{_size(free)} of {_size(size)}"
        if free > max(_MUCH_UNUSED, size / 2):
            return Check("unused space", "warn", detail, "Give it back: `liteq compact`.")
        return Check("unused space", "ok", detail)

    def _wakeups(self, worker_ids: Sequence[str]) -> Check:
        name, path = "wakeups", self._db.path
        if self._db.location.tuning.poll_only or not listener.SUPPORTED:
            return Check(name, "ok", "by polling; a worker's death shows only after stale_after")
        folder = sockets.socket_folder(path)
        remedy = f"Let every producer and worker share {folder} and write to it."
        try:
            with closing(sockets.Receiver(path, os.urandom(7).hex())) as probe:
                sockets.Sender(path).send(Wakeup.CONTROL)
                heard = probe.drain()
        except OSError as error:
            return Check(name, "warn", f"no socket can be made in {folder}: {error}", remedy)
        if not heard:
            return Check(name, "warn", f"a test wakeup through {folder} was lost", remedy)
        if deaf := [w for w in worker_ids if not os.path.exists(f"{folder}/{w}.sock")]:
            return Check(name, "warn", f"no socket for worker {', '.join(deaf)}", remedy)
        return Check(name, "ok", f"a test wakeup arrived through {folder}")


def _size(size: int) -> str:
    return f"{size / _MIB:.1f} MiB" if size < 1024 * _MIB else f"{size / 1024 / _MIB:.1f} GiB"
