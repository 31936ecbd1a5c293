"""A worker's socket and lock, or polling and heartbeats alone where those cannot be had."""

import logging
import os
import selectors
import socket
from collections.abc import Callable, Sequence
from time import monotonic

from liteq._errors import StoreError
from liteq._model.stored import NO_WAKEUP, Wakeup
from liteq._store.sqlite import sockets
from liteq._store.wakeups import FollowUpLooks

log = logging.getLogger("liteq")

SUPPORTED = hasattr(socket, "AF_UNIX") and os.name == "posix"
if SUPPORTED:
    from liteq._store.sqlite import locks


def clear_away(database: str, worker_id: str) -> None:
    """Remove a dead worker's lock file. The next wakeup removes its socket."""
    if SUPPORTED:
        locks.remove_if_free(database, worker_id)


class SocketListener:
    """Owns the socket on which a worker is woken, and the lock that shows it alive."""

    locked = True

    def __init__(self, database: str, worker_id: str, waker: int) -> None:
        self._database, self._worker_id = database, worker_id
        self._lock = locks.LifeLock(database, worker_id)
        try:
            self._receiver = sockets.Receiver(database, worker_id)
        except OSError:
            self._lock.close()
            raise
        self._follow_ups = FollowUpLooks(sockets.WINDOW)
        self._selector = selectors.PollSelector()
        self._selector.register(waker, selectors.EVENT_READ)
        self._selector.register(self._receiver.socket, selectors.EVENT_READ, True)

    def wait(self, timeout: float) -> Wakeup:
        heard = NO_WAKEUP
        for key, _ in self._selector.select(self._follow_ups.shorten(timeout)):
            if key.data:
                heard = self._receiver.drain()
        return self._follow_ups.add_to(heard)

    def reconnect(self) -> bool:
        try:
            if not os.path.exists(self._lock.path):
                self._lock.renew()
            if not os.path.exists(self._receiver.path):
                fresh = sockets.Receiver(self._database, self._worker_id)
                self._selector.unregister(self._receiver.socket)
                self._receiver.socket.close()
                self._receiver = fresh
                self._selector.register(self._receiver.socket, selectors.EVENT_READ, True)
                self._follow_ups = FollowUpLooks(sockets.WINDOW)
        except OSError as error:
            log.warning("Could not restore this worker's socket and lock: %s", error)
        return True  # A missing file is not taken for a free lock.

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        return {peer for peer in worker_ids if locks.is_free(self._database, peer)}

    def close(self, *, registered: bool = False) -> None:
        self._selector.close()
        self._receiver.close()
        self._lock.close(keep_file=registered)


class PollingListener:
    """Takes any commit by anyone as a wakeup."""

    locked = False
    _EVERY = 0.05

    def __init__(self, data_version: Callable[[], int], waker: int) -> None:
        self._data_version = data_version
        self._seen: int | None = None
        self._next_look = 0.0
        self._selector = selectors.DefaultSelector()
        self._selector.register(waker, selectors.EVENT_READ)

    def wait(self, timeout: float) -> Wakeup:
        self._selector.select(min(timeout, self._next_look - monotonic()))
        if monotonic() < self._next_look:
            return NO_WAKEUP
        self._next_look = monotonic() + self._EVERY
        try:
            before, self._seen = self._seen, self._data_version()
        except StoreError:
            return NO_WAKEUP  # The worker's next real call reports it.
        return NO_WAKEUP if before == self._seen else Wakeup.WORK | Wakeup.CONTROL

    def reconnect(self) -> bool:
        return True

    def unlocked(self, worker_ids: Sequence[str]) -> set[str]:
        return set()

    def close(self, *, registered: bool = False) -> None:
        self._selector.close()
