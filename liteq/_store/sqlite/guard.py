"""A second set of locks on the database, which a stray close() cannot drop. Linux only.

SQLite uses POSIX locks, and a process loses all of those on a file when it closes any descriptor
of it, as a job does that copies the folder. The next process to disconnect would then believe that
it is the last, and delete the WAL under us. Open-file-description locks belong to one descriptor,
so we hold them on the bytes by which SQLite says "I am connected".

These are the only descriptors of those files that liteq opens, and `tidy` alone may close them.
"""

import os
import struct
import sys
import threading
import zlib
from typing import NamedTuple

_SHARED_RANGE = (0x40000002, 510)
_SHM_WRITING = (120, 1)
_SHM_IN_USE = (128, 1)
# Far past the bytes that SQLite locks. Which of these a process locks tells which WAL it uses.
_WAL_MARKS = (2**40, 2**32)
_LOCK = struct.Struct("hhqqi4x")

# Also held while connections open and close, so that a scan of open files sees none half made.
# Reentrant, since garbage collection can close a database.
mutex = threading.RLock()
_guards: set["Guard"] = set()
_idle: list[int] = []  # Unlocked, but not yet safe to close.


class _Held(NamedTuple):
    start: int
    length: int
    pid: int


class Guard:
    """Owns a descriptor of each of a database's files, and the locks on them."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.descriptors: list[int] = []
        self.is_held = False
        self.database = self.shm = self.wal = -1

    def hold(self) -> None:
        """Call it only while this process has the database open in WAL mode."""
        if sys.platform != "linux" or self.is_held:
            return
        with mutex:
            _guards.add(self)
            try:
                for suffix in ("", "-shm", "-wal"):
                    self.descriptors.append(_descriptor(self.path + suffix))
                self.database, self.shm, self.wal = self.descriptors
                _set_lock(self.database, _SHARED_RANGE, held=True)
                _set_lock(self.shm, _SHM_IN_USE, held=True)
                _set_lock(self.database, (_wal_mark(self.path), 1), held=True)
                self.is_held = True
            except OSError:
                self.release()  # Not every file system has these locks. SQLite's own remain.

    def writer(self) -> int | None:
        """The process that has the write lock, if this one can see it."""
        with mutex:
            held = _lock_on(self.shm, _SHM_WRITING) if self.is_held else None
        return held.pid if held and held.pid > 0 else None

    def release(self) -> None:
        """Call it before the connections close, so that the last one can clear the WAL away."""
        with mutex:
            self.is_held = False
            for descriptor in self.descriptors:
                _set_lock(descriptor, (0, 0), held=False)
            _idle.extend(self.descriptors)
            self.descriptors = []
            _guards.discard(self)


def others_use_a_lost_wal(path: str) -> bool:
    """Is the database open somewhere with a -wal or -shm file that is not the one beside it?

    A new connection would start a second history of the database, and one of the two would be lost.
    """
    if sys.platform != "linux":
        return False
    with mutex:
        try:
            _idle.append(descriptor := _descriptor(path))
            # More than once, since the last process may close between two of these looks.
            return all(_marked(descriptor) not in (None, _wal_mark(path)) for _ in range(3))
        except OSError:
            return False


def tidy() -> None:
    """Close our spare descriptors, except where that would drop another connection's locks."""
    with mutex:
        if _idle:
            busy = _files_open_elsewhere()
            for descriptor in [d for d in _idle if _identity(d) not in busy]:
                _idle.remove(descriptor)
                os.close(descriptor)


def in_use(path: str) -> bool:
    """Does a connection in this process have the database open in WAL mode?"""
    return is_open(f"{path}-shm")


def is_open(path: str) -> bool:
    """Does anything in this process, other than a guard, have the file open?"""
    with mutex:
        return _identity(path) in _files_open_elsewhere()


def forget_after_fork() -> None:
    """The child shares its parent's descriptors, and so their locks. It must take its own."""
    global mutex
    mutex = threading.RLock()
    for descriptor in _ours():
        os.close(descriptor)
    for guard in _guards:
        guard.descriptors, guard.is_held = [], False
    _idle.clear()
    _guards.clear()


def _ours() -> list[int]:
    return [*_idle, *(d for guard in _guards for d in guard.descriptors)]


def _descriptor(name: str) -> int:
    for spare in _idle:
        if _identity(spare) == _identity(name):
            _idle.remove(spare)
            return spare
    return os.open(name, os.O_RDONLY)


def _identity(file: int | str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _files_open_elsewhere() -> set[tuple[int, int] | None]:
    try:
        descriptors = set(map(int, os.listdir("/proc/self/fd")))
    except OSError:
        return {_identity(descriptor) for descriptor in _idle} - {None}
    return {_identity(descriptor) for descriptor in descriptors.difference(_ours())} - {None}


def _wal_mark(path: str) -> int:
    files = [_identity(path + suffix) for suffix in ("-wal", "-shm")]
    # Without the device's number, which can differ between containers.
    return _WAL_MARKS[0] + zlib.crc32(repr([file and file[1] for file in files]).encode())


def _marked(descriptor: int) -> int | None:
    """The byte by which another guard says which WAL it uses, if any does."""
    held = _lock_on(descriptor, _WAL_MARKS)
    return held.start if held and held.length == 1 else None


def _lock_on(descriptor: int, span: tuple[int, int]) -> _Held | None:
    if sys.platform == "linux":
        import fcntl

        query = _LOCK.pack(fcntl.F_WRLCK, 0, *span, 0)
        kind, _, *held = _LOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, query))
        if kind != fcntl.F_UNLCK:
            return _Held(*held)
    return None


def _set_lock(descriptor: int, span: tuple[int, int], *, held: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        kind = fcntl.F_RDLCK if held else fcntl.F_UNLCK
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _LOCK.pack(kind, 0, *span, 0))
        except OSError:
            if held:
                raise
