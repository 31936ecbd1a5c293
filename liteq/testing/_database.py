"""A sandbox's database, which follows transactions that are in another one.

A step's record must share the fate of the step's writes, so it goes into a table that is made for
it in the caller's database. Any other command is applied here, and undone after a rollback.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from liteq._client.core import Core
from liteq._model.settings import StoreSettings
from liteq._model.stored import Wakeup
from liteq._store import callers
from liteq._store.borrowed import Borrowed, Command
from liteq._store.marks import Marks
from liteq._store.sql import steps
from liteq._store.sql.tx import Plan
from liteq._store.sqlite import changes
from liteq._store.sqlite.borrowed import BorrowedSqlite
from liteq._store.sqlite.database import SqliteDatabase
from liteq._store.sqlite.file import LockedConnection
from liteq._store.sqlite.marks import SqliteMarks
from liteq.testing import _commits, _leniency
from liteq.testing._uncommitted import Change, Uncommitted, end_of_transaction

T = TypeVar("T")

TABLE = "liteq_sandbox_steps"


class Eager(Protocol):
    def after_change(self, *, is_enqueue: bool) -> None: ...

    async def aafter_change(self, *, is_enqueue: bool) -> None: ...


class SandboxDatabase(SqliteDatabase):
    """Owns the sandbox's SQLite file and its uncommitted changes.

    `joined` gives the connection whose transaction the real store would join without connection=.
    """

    one_writer = False

    def __init__(self, path: str, core: Core, joined: Callable[[], object]) -> None:
        super().__init__(StoreSettings(path, keep=core.config.keep))
        self.uncommitted = Uncommitted(lambda rows: self.write(changes.undo, rows))
        self.eager: Eager | None = None
        self._core = core
        self._joined = joined

    def _use(self, locked: LockedConnection, fn: Callable[..., T], *args: Any) -> T:
        self.uncommitted.look()
        return super()._use(locked, fn, *args)

    def run(self, command: Command[T], connection: object = None, *, is_enqueue: bool = False) -> T:
        if command.only_inside:
            return super().run(command, connection)
        owner, marked = self._joined() if connection is None else connection, None
        if owner is not None:
            try:
                borrowed, marks = self._marks_on(callers.unwrap(owner), owner)
                marked = marks, borrowed.run(Command(marks.add))
            except Exception as error:
                _warn_of_refusal(error)
        result, committed = self._apply(command, owner, marked)
        if self.eager and committed and Wakeup.WORK in command.wakeup:
            self.eager.after_change(is_enqueue=is_enqueue)
        return result

    async def arun(
        self, command: Command[T], connection: object = None, *, is_enqueue: bool = False
    ) -> T:
        if command.only_inside:
            return await super().arun(command, connection)
        marked = None
        if connection is not None:
            try:
                borrowed, marks = self._marks_on(await callers.aunwrap(connection), connection)
                marked = marks, await borrowed.arun(Command(marks.add))
            except Exception as error:
                _warn_of_refusal(error)
        result, committed = self._apply(command, connection, marked)
        if self.eager and committed and Wakeup.WORK in command.wakeup:
            await self.eager.aafter_change(is_enqueue=is_enqueue)
        return result

    def _apply(
        self, command: Command[T], owner: object, marked: tuple[Marks, int] | None
    ) -> tuple[T, bool]:
        """The command's result, and whether it has committed."""
        if marked is None:
            return super().run(command), True
        with self.uncommitted.lock:
            result, rows = self.write(changes.record, command.fn)
            change = Change(*marked, rows, changes.jobs_in(rows), end_of_transaction(owner))
            self.uncommitted.add(change)
        self.wake(command.wakeup)
        if not self.eager:
            return result, False
        _commits.watch(owner)
        self.uncommitted.look()  # The connection may be in autocommit mode.
        return result, self.uncommitted.newly_committed

    def _marks_on(self, connection: object, owner: object) -> tuple[Borrowed, Marks]:
        if not callers.is_django(owner):
            _leniency.check_driver(self._core.config, connection)
        if not callers.is_postgres(connection):
            sqlite = _AnySqlite(connection, self, self._now)
            return sqlite, self.uncommitted.marks_on(connection, lambda: SqliteMarks(sqlite, TABLE))
        from liteq._store.postgres.marks import PostgresMarks

        # With no table for steps, as two transactions that both made it would wait for each other.
        borrowed = self._postgres(connection, for_steps=False)
        session = callers.without_pool_proxy(connection)
        return borrowed, self.uncommitted.marks_on(session, lambda: PostgresMarks(session))

    def borrow(self, connection: object) -> Borrowed:
        if callers.is_postgres(connection):
            return self._postgres(connection, for_steps=True)
        return _AnySqlite(connection, self, self._now)

    def _postgres(self, connection: object, *, for_steps: bool) -> Borrowed:
        from liteq._store.postgres import borrowed, dialect

        class AnyPostgres(borrowed.BorrowedPostgres):
            def _prepare(self) -> Plan[None]:
                try:
                    if for_steps:
                        yield from steps.create_table(TABLE)
                except self._driver.errors as error:
                    # A failed transaction takes nothing but the rollback to the step's savepoint.
                    if getattr(error, "sqlstate", None) != "25P02":
                        raise

        store = borrowed.StoreInfo("connection=", dialect.Dialect(None), notifies=False)
        return AnyPostgres(connection, store, self.clock_offset)


class _AnySqlite(BorrowedSqlite):
    """A connection to any SQLite file, in which it makes the table for steps."""

    def _prepare(self) -> Plan[None]:
        yield from steps.create_table(TABLE)
        yield from steps.write_nothing(TABLE)


def _warn_of_refusal(error: Exception) -> None:
    _leniency.warn(f"The sandbox ignores a connection that a real store would refuse. {error}")
