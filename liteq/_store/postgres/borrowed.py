"""A caller's psycopg connection, on loan."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from liteq._errors import ConfigError
from liteq._store import callers
from liteq._store.borrowed import Borrowed, Command, Lift
from liteq._store.postgres.dialect import BEGIN, CLOCK, Dialect, PostgresTx, bind
from liteq._store.postgres.drivers import Driver, Psycopg
from liteq._store.sql.tx import Plan, Row, Run, atomically

T = TypeVar("T")

IDENTITY = "SELECT current_database(), value FROM liteq_meta WHERE name = 'store_id'"


@dataclass
class StoreInfo:
    """What a borrowed connection needs to know of the store."""

    name: str
    dialect: Dialect
    notifies: bool
    identity: Row | None = None  # The answer to IDENTITY. With None, any connection is trusted.
    checked: "weakref.WeakSet[Any]" = field(default_factory=weakref.WeakSet)


class BorrowedTx(PostgresTx):
    """Inside a caller's transaction it takes no advisory lock, which would last until the commit
    and hold up every worker for as long.
    """

    def __init__(
        self, run: Run, dialect: Dialect, offset: float, now: float | None, *, inside: bool
    ) -> None:
        self._run = run
        self._dialect = dialect
        self._inside = inside
        self._now = now
        self.offset = offset

    def run(self, sql: str, *params: object) -> list[Row]:
        return self._run(sql, *params)

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        for row in rows:
            self._run(sql, *row)

    def serialize(self, topic: str) -> None:
        if not self._inside:
            super().serialize(topic)

    def try_serialize(self, topic: str) -> bool:
        return not self._inside and super().try_serialize(topic)


class BorrowedPostgres(Borrowed):
    """Runs liteq's statements on a connection that stays the caller's."""

    def __init__(self, connection: Any, store: StoreInfo, clock_offset: float) -> None:
        super().__init__(connection)
        self._driver = _driver_of(connection, store.name)
        self._store = store
        self._clock_offset = clock_offset

    def read(self, fn: Callable[[PostgresTx], T]) -> T:
        """Run statements that each commit by themselves, outside any transaction."""
        with self._errors():
            return fn(
                BorrowedTx(
                    self._execute, self._store.dialect, self._clock_offset, None, inside=False
                )
            )

    def _execute(self, sql: str, *params: object) -> list[Row]:
        return self._driver.execute(self._store.dialect.translate(sql), bind(params))

    async def _aexecute(self, sql: str, *params: object) -> list[Row]:
        return await self._driver.aexecute(self._store.dialect.translate(sql), bind(params))

    def _prepare(self) -> Plan[None]:
        store, session = self._store, callers.without_pool_proxy(self.connection)
        if store.identity is None or session in store.checked:
            return
        # Checked first, since an error would abort the caller's transaction.
        [(has_tables,)] = yield "SELECT to_regclass('liteq_meta') IS NOT NULL", ()
        if not has_tables or (yield IDENTITY, ()) != [store.identity]:
            raise ConfigError(
                f"connection= does not lead to the tables of {store.name}. Jobs can only join a "
                "transaction in the store's own database: check its DSN and search_path."
            )
        store.checked.add(session)

    def _in_transaction(self) -> bool:
        return self._driver.in_transaction()

    def _transact(self, command: Command[T], lift: Lift, inside: bool) -> Plan[T]:
        dialect, offset = self._store.dialect, self._clock_offset

        def work() -> Plan[T]:
            now = None
            if command.wakeup:
                # Postgres delivers a notification at the commit, and drops it on a rollback.
                [(now, _)] = yield (
                    f"SELECT {CLOCK}, (SELECT pg_notify(?, ?) WHERE ?)",
                    [dialect.channel, str(command.wakeup.value), self._store.notifies],
                )
            if command.plan and now is not None:
                return (yield from command.plan(now + offset))
            result: T = yield from lift(
                lambda run: command.fn(BorrowedTx(run, dialect, offset, now, inside=inside))
            )
            return result

        if inside and not command.savepoint:
            return (yield from work())
        try:
            return (yield from atomically(work(), None if inside else BEGIN))
        except self._driver.unique_violation:
            # A unique key was taken meanwhile, which a second look will see.
            return (yield from atomically(work(), None if inside else BEGIN))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._driver.errors as error:
            raise self._driver.translate(error, self._store.name) from error


def _driver_of(connection: object, store: str) -> Driver:
    if callers.is_asyncpg(connection):
        from liteq._store.postgres.asyncpg_driver import Asyncpg

        return Asyncpg(connection)
    if callers.is_postgres(connection):
        return Psycopg(connection)
    raise ConfigError(
        f"connection= is a {callers.describe(connection)}, and the store is {store}. Pass a "
        "connection of psycopg 3 or asyncpg, or a SQLAlchemy session on one of them."
    )
