"""A caller's SQLite connection, on loan.

liteq's own connections take no part, since they would wait for the lock that the caller holds.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from liteq._errors import ConfigError, StoreError, StoreUnavailable
from liteq._model.stored import Wakeup
from liteq._store import callers
from liteq._store.borrowed import Borrowed, Command, Lift
from liteq._store.sql.tx import Plan, Row, Run, atomically
from liteq._store.sqlite import drivers, location, mixing, setup
from liteq._store.sqlite.file import DatabaseFile

if TYPE_CHECKING:
    from liteq._store.database import Database

T = TypeVar("T")

# It comes first, because a transaction that starts by reading cannot wait for the write lock. And
# sqlite3 begins a transaction for it exactly if it would for an INSERT of the caller's own.
EMPTY_WRITE = "DELETE FROM liteq_nudges WHERE FALSE"


class _Tx(drivers.SqliteTx):
    """Runs portable SQL inside the caller's transaction."""

    def __init__(self, run: Run, now: float) -> None:
        self._run = run
        self.now = now

    def run(self, sql: str, *params: object) -> list[Row]:
        return self._run(sql, *params)

    def run_each(self, sql: str, rows: Sequence[Row]) -> list[list[Row]]:
        return [self._run(sql, *row) for row in rows]

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        for row in rows:
            self._run(sql, *row)


class BorrowedSqlite(Borrowed):
    """A connection that is known to be the right one, with its tables in place."""

    def __init__(self, connection: Any, database: "Database", now: Callable[[], float]) -> None:
        super().__init__(connection)
        self._driver = drivers.load(driver_of(connection, database.name))
        self._database = database
        self._now = now

    def _execute(self, sql: str, *params: object) -> list[Row]:
        cursor = self.connection.cursor()
        # The caller may have asked for rows of another shape.
        if self._driver.name == "apsw":
            cursor.row_trace = lambda _, row: row
        else:
            cursor.row_factory = None
        cursor.execute(drivers.translate(sql), drivers.bind(params))
        return self._with_text(cursor, cursor.fetchall())

    async def _aexecute(self, sql: str, *params: object) -> list[Row]:
        async with self.connection.cursor() as cursor:
            cursor.row_factory = None
            await cursor.execute(drivers.translate(sql), drivers.bind(params))
            return self._with_text(cursor, list(await cursor.fetchall()))

    def _with_text(self, cursor: Any, rows: list[Row]) -> list[Row]:
        """Under `text_factory = bytes`, a job's stage would not equal its own name."""
        if not rows or getattr(self.connection, "text_factory", str) is not bytes:
            return rows
        asked_as_bytes = [column[0].endswith(" AS BLOB)") for column in cursor.description]
        return [
            tuple(
                os.fsdecode(value) if isinstance(value, bytes) and not raw else value
                for value, raw in zip(row, asked_as_bytes, strict=True)
            )
            for row in rows
        ]

    def _prepare(self) -> Plan[None]:
        yield EMPTY_WRITE, ()

    def _in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def _transact(self, command: Command[T], lift: Lift, inside: bool) -> Plan[T]:
        work = self._work(command, lift)
        result = yield from (work if command.only_inside else self._atomically(work))
        if command.wakeup:
            early = inside and Wakeup.WORK in command.wakeup
            self._database.wake(
                command.wakeup ^ Wakeup.WORK | Wakeup.UNCOMMITTED if early else command.wakeup
            )
        return result

    def _work(self, command: Command[T], lift: Lift) -> Plan[T]:
        if command.plan:
            return command.plan(self._now())
        return lift(lambda run: command.fn(_Tx(run, self._now())))

    def _atomically(self, plan: Plan[T]) -> Plan[T]:
        return atomically(plan, None if self._in_transaction() else "BEGIN IMMEDIATE")

    def _errors(self) -> AbstractContextManager[None]:
        return self._translated()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._driver.error as error:
            raise self._translate(error) from error
        except ValueError as error:
            if type(error) is not ValueError:  # aiosqlite raises the plain one when it is closed.
                raise
            raise StoreError(f"connection= cannot be used ({error}). Pass an open one.") from error

    def _translate(self, error: Exception) -> StoreError:
        return StoreError(f"connection= failed: {error}.")


class CheckedSqlite(BorrowedSqlite):
    """Any caller's connection. It must be to the store's file, and may be the first to use it."""

    def __init__(
        self, connection: Any, database: "Database", now: Callable[[], float], file: DatabaseFile
    ) -> None:
        ours, theirs = file.driver.name, driver_of(connection, file.path)
        if theirs != ours:
            raise mixing.refusal("connection=", theirs, ours, file.path)
        super().__init__(connection, database, now)
        self._file = file

    def _prepare(self) -> Plan[None]:
        file = self._file
        theirs = os.fsdecode((yield "PRAGMA database_list", ())[0][2])
        if not theirs or os.path.realpath(theirs) != file.path:
            raise ConfigError(
                f"connection= is to {theirs or 'a database in memory'}, and the store is "
                f"{file.path}. Jobs can only join a transaction on the store's own file."
            )
        file.check_in_place()
        try:
            yield EMPTY_WRITE, ()
        except file.driver.error as error:
            if "no such table" not in str(error):
                raise
            location.check(file.location)
            yield from self._atomically(self._create_tables())
            yield EMPTY_WRITE, ()

    def _create_tables(self) -> Plan[None]:
        yield "PRAGMA incremental_vacuum(1)", ()  # A harmless write that needs no table.
        yield from setup.upgrade(self._file.location, self._file.may_migrate)

    def _work(self, command: Command[T], lift: Lift) -> Plan[T]:
        yield from setup.upgrade(self._file.location, self._file.may_migrate)
        return (yield from super()._work(command, lift))

    def _translate(self, error: Exception) -> StoreError:
        if self._driver.code(error) in (drivers.BUSY, drivers.LOCKED):
            return StoreUnavailable(
                f"connection= could not get the write lock on {self._file.path}. Give it a "
                "busy timeout, and start with BEGIN IMMEDIATE: a transaction that has read cannot "
                "wait for the lock."
            )
        return self._file.translate(error)


def driver_of(connection: object, store: str) -> str:
    if callers.is_a(connection, "apsw", "Connection"):
        if getattr(connection, "is_async", False):
            raise ConfigError("connection= is an async apsw connection. Pass a sync one.")
        return "apsw"
    if any(callers.is_a(connection, name, "Connection") for name in ("sqlite3", "aiosqlite")):
        return "sqlite3"
    raise ConfigError(
        f"connection= is a {callers.describe(connection)}, and the store is {store}. "
        "Pass an apsw or sqlite3 connection to that file, or a SQLAlchemy session on it."
    )
