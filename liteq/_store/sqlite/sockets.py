"""Wakeups as UNIX datagrams: a socket for each worker, in a folder that producers list."""

import hashlib
import os
import socket
import time
from contextlib import suppress

from liteq._model.stored import EVERY_WAKEUP, NO_WAKEUP, Wakeup
from liteq._store.wakeups import Throttle

WINDOW = 0.002

_LONGEST_PATH = 103  # On macOS. Linux allows 107 bytes.
_LONGEST_NAME = 20
_QUEUE_LENGTH = 10  # Linux drops what a receiver has no room for.


def side_folder(database: str) -> str:
    return f"{database}-liteq"


def socket_folder(database: str) -> str:
    beside = side_folder(database)
    if len(os.fsencode(beside)) + _LONGEST_NAME <= _LONGEST_PATH:
        return beside
    # Not TMPDIR, which can differ between the processes that must meet here.
    return f"/tmp/liteq-{hashlib.sha256(os.fsencode(database)).hexdigest()[:24]}"


def make_folder(folder: str, database: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
        share(folder, database)
    owners = (os.geteuid(), os.stat(database).st_uid)
    if folder != side_folder(database) and os.lstat(folder).st_uid not in owners:
        raise PermissionError(f"{folder} belongs to another user")


def share(path: str, database: str) -> None:
    """Open `path` to exactly those who may write to the database, whatever the umask."""
    owner = os.stat(database)
    writers = owner.st_mode & 0o222
    os.chmod(path, 0o600 | writers | writers << 1 | (writers >> 1 if os.path.isdir(path) else 0))
    with suppress(OSError):
        os.chown(path, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)


class Receiver:
    """Owns one worker's socket, and the file that names it."""

    def __init__(self, database: str, worker_id: str) -> None:
        folder = socket_folder(database)
        make_folder(folder, database)
        self.path = os.path.join(folder, f"{worker_id}.sock")
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            self.socket.setblocking(False)
            self.socket.bind(self.path)
            share(self.path, database)
        except OSError:
            self.socket.close()
            raise

    def drain(self) -> Wakeup:
        heard = 0
        for _ in range(_QUEUE_LENGTH):
            try:
                heard |= int.from_bytes(self.socket.recv(1))
            except BlockingIOError:
                return Wakeup(heard & EVERY_WAKEUP)
        return EVERY_WAKEUP  # The queue was full, so any kind of wakeup may have been lost.

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)
        self.socket.close()


class Sender:
    """Sends wakeups to every worker's socket, and leaves out those that are not needed."""

    def __init__(self, database: str) -> None:
        self._folder = socket_folder(database)
        self._throttle = Throttle(WINDOW)

    def send(self, wakeup: Wakeup) -> None:
        if wakeup is Wakeup.WORK and (wakeup := self._throttle.owed()) is NO_WAKEUP:
            self._throttle.skipped()
            return
        began = time.monotonic()
        with suppress(OSError):
            if names := [name for name in os.listdir(self._folder) if name.endswith(".sock")]:
                # A new socket each time: unread datagrams count against their sender's buffer.
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                    for name in names:
                        _send(sender, wakeup, f"{self._folder}/{name}")
        self._throttle.sent(wakeup, began)


def _send(sender: socket.socket, wakeup: Wakeup, path: str) -> None:
    # A full receiver has been woken already, and no other failure may fail an enqueue.
    with suppress(OSError):
        try:
            sender.sendto(bytes([wakeup]), socket.MSG_DONTWAIT, path)
        except ConnectionRefusedError:
            os.unlink(path)  # Its worker is dead, and names are never used twice.
