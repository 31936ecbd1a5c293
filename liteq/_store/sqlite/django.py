"""A SQLite store that works on the application's connection, and so in its transaction."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Concatenate, ParamSpec, TypeVar, cast

from msgspec.structs import replace

from liteq._errors import ConfigError, StoreUnavailable
from liteq._model.job import Inserted
from liteq._model.settings import StoreSettings
from liteq._model.stored import NewJob
from liteq._store import calls, django
from liteq._store.borrowed import Borrowed, Command
from liteq._store.database import Database
from liteq._store.sql.tx import Tx
from liteq._store.sqlite import drivers, location
from liteq._store.sqlite.borrowed import BorrowedSqlite
from liteq._store.sqlite.database import SqliteDatabase
from liteq._store.sqlite.drivers import SqliteTx

P = ParamSpec("P")
T = TypeVar("T")


class DjangoSqlite(SqliteDatabase):
    """Uses Django's connection where this thread has one open, and else liteq's own.

    `path` is None for a database in memory, for which `borrow` must always give a connection.
    """

    def __init__(self, path: str | None, settings: StoreSettings, borrow: django.Borrow) -> None:
        dsn = location.url(path or "in-memory", "driver=sqlite3")
        super().__init__(replace(settings, dsn=dsn, migrate=False))
        self._django_connection = borrow
        self._in_memory = path is None
        if self._in_memory:
            self.name, self._sender = "the in-memory database", None

    def read(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        with self._errors():
            if (connection := self._django_connection()) is None:
                return super().read(fn, *args, **kw)
            return fn(SqliteTx(connection, self._now()), *args, **kw)

    def browse(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        if self._django_connection() is not None:
            return self.read(fn, *args, **kw)
        with self._errors():
            return super().browse(fn, *args, **kw)

    def write(self, fn: Callable[Concatenate[SqliteTx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        if (connection := self._django_connection()) is None:
            with self._errors():
                return super().write(fn, *args, **kw)
        return self.borrow(connection).run(Command(lambda tx: fn(cast(SqliteTx, tx), *args, **kw)))

    def enqueue(self, jobs: Sequence[NewJob]) -> Inserted:
        if (connection := self._django_connection()) is None:
            with self._errors():
                return super().enqueue(jobs)
        return self.run(calls.enqueue(jobs), connection)

    def run(self, command: Command[T], connection: object = None) -> T:
        return super().run(command, self._django_connection() if connection is None else connection)

    def borrow(self, connection: object) -> Borrowed:
        if isinstance(connection, sqlite3.Connection) and connection is self._django_connection():
            return _DjangosConnection(connection, self)
        return super().borrow(connection)

    def dedicated(self) -> Database:
        """It never borrows, though a log handler, say, may use the ORM on the worker's thread."""
        return DjangoSqlite(None if self._in_memory else self.name, self.settings, lambda: None)

    def verify(self) -> None:
        if self._in_memory:
            raise ConfigError(
                "A worker cannot share an in-memory database. In a test, run the jobs with "
                'liteq.contrib.django.testing.Sandbox, or add "TEST": {"NAME": "test.sqlite3"} to '
                "the entry in DATABASES and use a TransactionTestCase."
            )
        with self._errors():
            super().verify()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with django.naming_djangos_command(self.name):
                yield
        except sqlite3.Error as error:
            if "no such table" in str(error):
                raise django.not_migrated(self.name) from error
            contended = self._db.driver.code(error) in (drivers.BUSY, drivers.LOCKED)
            if contended and self._in_memory:
                raise StoreUnavailable(
                    "liteq's async calls use another thread, and the test's transaction has locked "
                    "the in-memory database. Open a liteq.contrib.django.testing.Sandbox."
                ) from error
            if contended:
                raise StoreUnavailable(
                    f'{self.name} is locked by another transaction. Give it "OPTIONS": '
                    '{"transaction_mode": "IMMEDIATE", "timeout": 20} in DATABASES.'
                ) from error
            raise self._db.translate(error) from error


class _DjangosConnection(BorrowedSqlite):
    """A borrowed connection whose errors are reported as the store's own."""

    def __init__(self, connection: object, store: DjangoSqlite) -> None:
        super().__init__(connection, store, store._now)
        self._store = store

    def _errors(self) -> AbstractContextManager[None]:
        return self._store._errors()
