"""Keeping the application's Django and SQLAlchemy connections from being shared by a fork.

Two processes on one socket read each other's answers. Neither library is imported here unless the
application has imported it. The store's own connections are handled in `_store`.
"""

import functools
import gc
import logging
import os
import sys
from typing import Any

log = logging.getLogger("liteq.worker")

# What belongs to the parent. Some drivers end the session when their object is freed.
_inherited: list[object] = []


def close_before_forking(*, warn: bool = True) -> None:
    """For a process that only forks workers. Each of those connects for itself, on first use."""
    for connection in _django_connections():
        connection.close()
    for pools in _django_pools():
        while pools:
            pools.popitem()[1].close()
    for engine in _engines():
        if warn and engine.pool.checkedout():
            log.warning(
                "A connection to %r is checked out as the workers are forked, and they would all "
                "share it. Close the Session or Connection that the application opens at import.",
                engine.url,
            )
        engine.dispose(close=not engine.dialect.is_async)  # Closing those needs their loop.


@functools.cache
def watch_forks() -> None:
    """From here on, a fork of this process leaves the open connections to its parent."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leave_to_parent)


def _leave_to_parent() -> None:
    # A new SQLite connection would be no safer than the old one, and may be to another database.
    for connection in _django_connections():
        if connection.vendor != "sqlite":
            _inherited.append(connection.connection)
            connection.connection = None
            del sys.modules["django.db"].connections[connection.alias]  # With its atomic() state.
    for pools in _django_pools():
        _inherited.extend(pools.values())
        pools.clear()
    for engine in _engines():
        if engine.dialect.name != "sqlite":
            _inherited.append(engine.pool)
            engine.dispose(close=False)


def _django_connections() -> list[Any]:
    """This thread's. A fork has no other thread."""
    if _django_wrapper() is None or not sys.modules["django.conf"].settings.configured:
        return []
    return list(sys.modules["django.db"].connections.all(initialized_only=True))


def _django_pools() -> list[dict[str, Any]]:
    """A pool belongs to the backend's class, and `close_all` only returns connections to it."""
    backends = base.__subclasses__() if (base := _django_wrapper()) else []
    return [cls._connection_pools for cls in backends if hasattr(cls, "_connection_pools")]


def _django_wrapper() -> Any:
    return getattr(sys.modules.get("django.db.backends.base.base"), "BaseDatabaseWrapper", None)


def _engines() -> list[Any]:
    """Those with an ordinary pool. Other pools keep no connection, or a database in memory."""
    engine = getattr(sys.modules.get("sqlalchemy.engine"), "Engine", None)
    if engine is None:
        return []
    pool = sys.modules["sqlalchemy.pool"].QueuePool
    # SQLAlchemy keeps no list of its engines, but each of them refers to its class.
    found = [thing for thing in gc.get_referrers(engine) if type(thing) is engine]
    return [thing for thing in found if isinstance(getattr(thing, "pool", None), pool)]
