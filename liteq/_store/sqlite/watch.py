"""Noticing that a database's files were deleted, replaced or overwritten while they were open.

SQLite notices none of that. It goes on committing, to files that nobody will read again.
"""

import os
import struct
import time
from enum import Enum
from typing import NamedTuple

from liteq._store.sqlite import guard

_WAL_MODE = 2
_HEADER = struct.Struct(">18xB5xII8xI8xI")
_WAL_SALT = slice(16, 24)
_INDEX_HEADER = struct.Struct("=16xI12x8s8x")  # The number of frames, and their salt.


class Harm(Enum):
    """What happened to the files. Each value continues a sentence that starts with the path."""

    REPLACED = (
        "was deleted or replaced while it was open. Restart the processes that use it, and stop "
        "them first when you restore a backup."
    )
    OVERWRITTEN = (
        "or its -wal file was overwritten, and the two do not belong together. Stop every process "
        "that uses it, delete its -wal and -shm files, and then copy a backup into its place."
    )
    DETACHED = (
        "was open when its -wal or -shm file was deleted or replaced. Stop every process that "
        "uses it, without kill -9, and then start them again. If you were restoring a backup, "
        "copy it into place again while they are stopped."
    )


class _Header(NamedTuple):
    """From the first page as it is in the file itself, where only a checkpoint should write."""

    mode: int
    changes: int
    pages: int
    schema: int
    auto_vacuum: int

    def can_follow(self, earlier: "_Header") -> bool:
        if (self.changes - earlier.changes) % 2**32 >= 2**31 or self.schema < earlier.schema:
            return False
        # A VACUUM makes the file shorter, but counts as a change of schema.
        return self.pages >= earlier.pages or self.schema > earlier.schema or self.auto_vacuum > 0


class Watch:
    """Owns what the files looked like when they were last found sound, while they stay open."""

    def __init__(self, path: str, held: guard.Guard) -> None:
        self._path, self._guard = path, held
        self._folder = os.fsencode(os.path.dirname(path))
        self._inodes = {suffix: _inode(path + suffix) for suffix in ("", "-wal", "-shm")}
        self.inode = self._inodes[""]
        self._header: _Header | None = None
        self._sound: object = None

    def unchanged(self) -> bool:
        """The quick look before each write. If it says no, `examine` decides."""
        try:
            return self._snapshot() == self._sound
        except OSError:
            return False

    def examine(self) -> Harm | None:
        """Call it under the guard's mutex, so that the connections cannot close meanwhile."""
        self._sound = None
        try:
            # Taken before the slower checks, so that `unchanged` notices whatever they miss.
            snapshot = self._snapshot()
            if self._is_gone(""):
                return Harm.REPLACED
            if self._guard.is_held and not self._header_is_sound():
                return Harm.OVERWRITTEN
            wal_is_sound = self._wal_is_sound() if self._guard.is_held else True
            if wal_is_sound is False:
                return Harm.OVERWRITTEN
        except OSError:
            # Any other trouble will meet the write too, and SQLite names it.
            return Harm.REPLACED if self._is_gone("") else None
        if self._is_gone("-wal") or self._is_gone("-shm"):
            return Harm.DETACHED
        if wal_is_sound and _is_settled(snapshot[0]):
            self._sound = snapshot
        return None

    def _snapshot(self) -> tuple[int, int, bytes, bytes]:
        # A folder's time changes when any name in it does, so one stat serves for three files.
        folder, held = os.stat(self._folder), self._guard
        if not held.is_held:
            return folder.st_ctime_ns, folder.st_ino, b"", b""
        header, wal = os.pread(held.database, _HEADER.size, 0), os.pread(held.wal, 24, 0)
        return folder.st_ctime_ns, folder.st_ino, header, wal

    def _is_gone(self, suffix: str) -> bool:
        return is_gone(self._path + suffix, self._inodes[suffix])

    def _header_is_sound(self) -> bool:
        """`liteq backup` makes files that are not in WAL mode. Other copies show by their age."""
        start = os.pread(self._guard.database, _HEADER.size, 0)
        if len(start) < _HEADER.size:
            return False
        header = _Header(*_HEADER.unpack(start))
        if header.mode != _WAL_MODE or not header.can_follow(self._header or header):
            return False
        self._header = header
        return True

    def _wal_is_sound(self) -> bool | None:
        """Is this the WAL that the index in the -shm file describes? None if it cannot be told."""
        size = _INDEX_HEADER.size
        before = os.pread(self._guard.shm, 2 * size, 0)
        salt = os.pread(self._guard.wal, 24, 0)[_WAL_SALT]
        after = os.pread(self._guard.shm, 2 * size, 0)
        # The index keeps two copies of its header, which differ while a commit is rewriting them.
        if len(before) < size or before != after or before[:size] != before[size:]:
            return None
        frames, expected = _INDEX_HEADER.unpack_from(before)
        return not frames or salt == expected


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return -1  # No file has it, so this one counts as gone.


def is_gone(path: str, inode: int) -> bool:
    try:
        return os.stat(path).st_ino != inode
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)


def _is_settled(changed_ns: int) -> bool:
    """Two changes within one tick of the file system's clock leave the same time."""
    tick = 0.05 if changed_ns % 10**9 else 2.0
    return abs(time.time() - changed_ns / 1e9) > tick
