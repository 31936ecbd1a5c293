"""A file lock for each worker, which the system frees the moment that the worker dies.

These are `flock` locks. POSIX locks would be invisible to a second worker in the same process,
and would be dropped by a job that copies the folder.
"""

import fcntl
import os
import threading
from contextlib import suppress

from liteq._store.sqlite.sockets import make_folder, share, side_folder

_mutex = threading.Lock()
_held: set[int] = set()


def _path(database: str, worker_id: str) -> str:
    return os.path.join(side_folder(database), f"{worker_id}.lock")


class LifeLock:
    """Owns one worker's lock file. Whoever finds it unlocked knows that the worker is dead."""

    def __init__(self, database: str, worker_id: str) -> None:
        self.path = _path(database, worker_id)
        self._database = database
        self._descriptor = self._take()

    def renew(self) -> None:
        """Take a new lock, because the file of the old one was deleted."""
        old, self._descriptor = self._descriptor, self._take()
        _release(old)

    def close(self, *, keep_file: bool = False) -> None:
        if not keep_file:
            with suppress(OSError):
                os.unlink(self.path)
        _release(self._descriptor)

    def _take(self) -> int:
        make_folder(side_folder(self._database), self._database)
        # Locked under another name first, so that no peer can find it free.
        draft = f"{self.path}.new"
        with _mutex:
            descriptor = os.open(draft, os.O_CREAT | os.O_RDWR, 0o600)
            _held.add(descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            share(draft, self._database)
            os.rename(draft, self.path)
        except OSError:
            _release(descriptor)
            raise
        return descriptor


def _release(descriptor: int) -> None:
    with _mutex:
        _held.discard(descriptor)
        os.close(descriptor)


def is_free(database: str, worker_id: str) -> bool:
    """False also when the file is missing, since that proves nothing."""
    try:
        with open(_path(database, worker_id), "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def remove_if_free(database: str, worker_id: str) -> None:
    if is_free(database, worker_id):
        with suppress(OSError):
            os.unlink(_path(database, worker_id))


def _drop_in_child() -> None:
    """A job's forked child would otherwise keep its dead worker looking alive."""
    for descriptor in _held:
        os.close(descriptor)
    _held.clear()
    _mutex.release()


os.register_at_fork(
    before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_drop_in_child
)
