"""From whatever a caller passes as `connection=` to the driver's own connection.

Libraries are recognised by name, so that none of them is imported.
"""

import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

from liteq._errors import ConfigError, NoTransaction, StoreError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from anyio import Lock

T = TypeVar("T")

_connection_locks: "weakref.WeakKeyDictionary[Any, Lock]" = weakref.WeakKeyDictionary()


def is_a(value: object, package: str, *names: str) -> bool:
    return any(
        cls.__name__ in names and cls.__module__.partition(".")[0] == package
        for cls in value.__class__.__mro__  # Not type(), which a tracing proxy would answer for.
    )


def is_asyncpg(connection: object) -> bool:
    return is_a(connection, "asyncpg", "Connection", "PoolConnectionProxy")


def is_postgres(connection: object) -> bool:
    return is_a(connection, "psycopg", "Connection", "AsyncConnection") or is_asyncpg(connection)


def is_django(connection: object) -> bool:
    return is_a(connection, "django", "ConnectionProxy", "BaseDatabaseWrapper")


def without_scope(connection: Any) -> Any:
    """The session that a SQLAlchemy scoped session stands for here. Anything else is itself."""
    is_scoped = is_a(connection, "sqlalchemy", "scoped_session", "async_scoped_session")
    return connection() if is_scoped else connection


def untraced(connection: Any) -> Any:
    """The connection inside the proxies of Datadog, New Relic or OpenTelemetry.

    They do not pass on all of a driver's interface, and its C code refuses them as arguments.
    """
    return inspect.unwrap(connection)


def without_pool_proxy(connection: Any) -> Any:
    """What stands for the connection in a weak set. asyncpg's pool makes a proxy for each loan."""
    if not is_a(connection, "asyncpg", "PoolConnectionProxy"):
        return connection
    if connection._con is None:
        raise StoreError(
            "connection= has been released to its pool. Make the call inside `pool.acquire()`."
        )
    return connection._con


def connection_lock(connection: Any) -> "Lock":
    """Tasks that share a connection take turns, or one's rollback could undo another's work."""
    from anyio import Lock

    return _connection_locks.setdefault(without_pool_proxy(connection), Lock())


def describe(connection: object) -> str:
    cls = connection.__class__
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def unwrap(connection: Any) -> Any:
    with _library_errors():
        if is_a(connection, "sqlalchemy", "Session", "scoped_session"):
            connection = connection.connection()
        if is_a(connection, "sqlalchemy", "Connection"):
            # SQLAlchemy's commit() does nothing unless it knows that a transaction has begun.
            if not connection.in_transaction():
                connection.begin()
            connection = connection.connection.driver_connection
    if is_django(connection):
        connection.validate_no_broken_transaction()
        connection.ensure_connection()
        connection = connection.connection
    # Checked last, since `run_sync` hands out a sync session on an async connection.
    if _is_async(connection):
        raise ConfigError(
            "connection= is async. Use it with an async call: aenqueue, acancel, aretry or astep."
        )
    return untraced(connection)


async def aunwrap(connection: Any) -> Any:
    if not _is_async(connection):
        raise ConfigError(
            f"connection= is a {describe(connection)}, and an async call takes an async "
            "connection of asyncpg, psycopg or aiosqlite, or an async SQLAlchemy connection or "
            "session. Take one from a pool or an engine first. With a sync one, use the sync "
            "call, such as `task.enqueue(…)`."
        )
    with _library_errors():
        if is_a(connection, "sqlalchemy", "AsyncSession", "async_scoped_session"):
            connection = await connection.connection()
        if is_a(connection, "sqlalchemy", "AsyncConnection"):
            return await _driver_in_transaction(connection)
    return untraced(connection)


async def _driver_in_transaction(connection: Any) -> Any:
    """The driver's connection under one of SQLAlchemy's, in the transaction that it will commit."""
    if not connection.in_transaction():
        await connection.begin()
    driver = untraced((await connection.get_raw_connection()).driver_connection)
    if is_asyncpg(driver):
        async with connection_lock(driver):
            # SQLAlchemy puts off asyncpg's BEGIN until a statement of its own.
            if not driver.is_in_transaction():
                await connection.exec_driver_sql("SELECT 1")
    return driver


def require_transaction(connection: Any) -> None:
    """Refuse a connection whose owner has not begun a transaction, before we would begin one."""
    connection = without_scope(connection)
    if is_django(connection):
        began = connection.in_atomic_block or not connection.get_autocommit()
    elif is_a(connection, "psycopg", "Connection", "AsyncConnection"):
        began = connection.info.transaction_status.name != "IDLE"
    elif is_asyncpg(connection):
        began = without_pool_proxy(connection).is_in_transaction()
    else:
        # SQLAlchemy has a method, and the SQLite drivers have an attribute.
        began = getattr(connection, "in_transaction", True)
    if not (began() if callable(began) else began):
        raise NoTransaction()


@contextmanager
def atomic(connection: Any) -> Iterator[Callable[[], None]]:
    """Keep an ORM in step with a savepoint. It yields an undo, which an error also triggers."""
    connection = without_scope(connection)
    if is_django(connection):
        # Only a block of Django's own clears `needs_rollback` and drops `on_commit` callbacks.
        with sys.modules["django.db.transaction"].atomic(connection.alias):
            yield lambda: connection.set_rollback(True)
    elif is_a(connection, "sqlalchemy", "Session", "AsyncSession"):
        with _watching_inserts(getattr(connection, "sync_session", connection)) as undo:
            yield undo
    else:
        yield lambda: None


@contextmanager
def _watching_inserts(session: Any) -> Iterator[Callable[[], None]]:
    """Not `begin_nested()`, whose end would call `after_commit` listeners before the commit."""
    event, inserted = sys.modules["sqlalchemy.event"], []

    def note(session: object, instance: object) -> None:
        inserted.append(instance)

    def undo() -> None:
        for instance in inserted:  # Otherwise a later `session.add` would not insert it.
            sys.modules["sqlalchemy.orm"].make_transient(instance)

    event.listen(session, "pending_to_persistent", note)
    try:
        yield undo
    except BaseException:
        undo()
        raise
    finally:
        event.remove(session, "pending_to_persistent", note)


def call_in_waiting_thread(fn: Callable[[], T]) -> "Future[T] | None":
    """Begin the call in the thread whose `async_to_sync` runs this task, if there is one.

    Django's connections belong to that thread, and so does any `atomic()` around the task.
    """
    asgiref = sys.modules.get("asgiref.sync")
    if executor := asgiref and getattr(asgiref.AsyncToSync.executors, "current", None):
        with suppress(RuntimeError):  # The task has outlived the wait.
            return cast("Future[T]", executor.submit(fn))
    return None


def flush(connection: Any) -> None:
    """Have an ORM session write what it holds back, so that a savepoint covers the right rows."""
    if is_a(connection, "sqlalchemy", "Session", "scoped_session"):
        connection.flush()


async def aflush(connection: Any) -> None:
    if is_a(connection, "sqlalchemy", "AsyncSession", "async_scoped_session"):
        await connection.flush()


def drop_unflushed(connection: Any) -> None:
    """Discard a session's pending changes, or it would write them after a savepoint's rollback."""
    names = ("Session", "scoped_session", "AsyncSession", "async_scoped_session")
    if is_a(connection, "sqlalchemy", *names):
        for instance in [*connection.new]:
            connection.expunge(instance)
        for instance in [*connection.deleted]:
            connection.add(instance)
        connection.expire_all()


def _is_async(connection: object) -> bool:
    return (
        is_a(connection, "psycopg", "AsyncConnection")
        or is_asyncpg(connection)
        or is_a(connection, "aiosqlite", "Connection")
        or is_a(connection, "sqlalchemy", "AsyncSession", "AsyncConnection", "async_scoped_session")
    )


@contextmanager
def _library_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_a(error, "sqlalchemy", "SQLAlchemyError"):
            raise StoreError(f"connection= cannot be used as it is: {error}") from error
        raise
