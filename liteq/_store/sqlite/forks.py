"""Closing every connection for a fork.

SQLite keeps a per-process record of the locks it holds. A child inherits the record without the
locks, so even its new connections would run unprotected.
"""

import logging
import os
import threading
from typing import Protocol

from liteq._store.sqlite import guard

log = logging.getLogger("liteq")

LONGEST_WAIT = 30.0  # For a thread to finish its transaction.


class Closable(Protocol):
    """A database whose connections can be locked, closed and unlocked around a fork."""

    path: str

    def lock_connections(self, timeout: float) -> bool: ...
    def disconnect(self) -> None: ...
    def unlock_connections(self) -> None: ...


_all: set[Closable] = set()
_locked: list[Closable] = []
_forking = threading.RLock()


def watch(database: Closable) -> None:
    with _forking:
        _all.add(database)


def discard(database: Closable) -> None:
    """Garbage collection calls this at any point in any thread, so it waits for nothing."""
    if database.lock_connections(0):
        database.disconnect()
        database.unlock_connections()
    _all.discard(database)


def _before() -> None:
    _forking.acquire()
    for database in _all.copy():
        if database.lock_connections(LONGEST_WAIT):
            _locked.append(database)
            database.disconnect()


def _after() -> None:
    while _locked:
        _locked.pop().unlock_connections()
    _forking.release()


def _in_child() -> None:
    guard.forget_after_fork()
    _after()
    for path in {database.path for database in _all.copy()}:
        if guard.in_use(path):
            log.warning(
                "This process was forked with a connection to %s open, which can lose "
                "commits. Close the application's own connections before it forks.",
                path,
            )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_in_child)
