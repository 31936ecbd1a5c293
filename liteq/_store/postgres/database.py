import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from time import monotonic
from typing import Concatenate, ParamSpec, TypeVar

import psycopg
from psycopg.errors import (
    DeadlockDetected,
    LockNotAvailable,
    ReadOnlySqlTransaction,
    UniqueViolation,
)
from psycopg.pq import TransactionStatus

from liteq._errors import StoreError
from liteq._model.job import ClaimResult, Inserted, Outcome
from liteq._model.settings import StoreSettings
from liteq._model.stored import NO_WAKEUP, NewJob, Wakeup
from liteq._store import schema
from liteq._store.borrowed import Borrowed
from liteq._store.contact import Contact
from liteq._store.database import Database, Listener
from liteq._store.lanes import ClaimRequest
from liteq._store.postgres import address, borrowed, claim, listener, migrate, pool, stalled, steps
from liteq._store.postgres.connection import Connection
from liteq._store.postgres.diagnostics import PostgresDiagnostics, scan
from liteq._store.postgres.dialect import BEGIN, CLOCK, Dialect, PostgresTx
from liteq._store.sql import advance, finish, insert, meta
from liteq._store.sql.steps import Save
from liteq._store.sql.tx import Row
from liteq._store.wakeups import Throttle
from liteq._util.threads import off_loop

P = ParamSpec("P")
T = TypeVar("T")

_TRIES_AFTER_A_CLASH = 5
# How long a process that freezes inside a transaction keeps its locks. A worker's transactions
# take the locks that limits and schedules need, and run none of the application's code.
_IDLE_LIMIT, _WORKERS_IDLE_LIMIT = 30.0, 5.0


def _begin(settings: dict[str, str]) -> bytes:
    local = "".join(f"SET LOCAL {name} = {value}; " for name, value in settings.items())
    return f"{BEGIN}; {local}SELECT {CLOCK}, pg_backend_pid()".encode()


class PostgresDatabase(Database):
    """Owns a pool of connections to one Postgres store, and the throttle on its wakeups."""

    grace = 1.4  # A session can drop while its worker lives, and the worker must say so.
    one_writer = False

    def __init__(self, settings: StoreSettings, *, for_worker: bool = False) -> None:
        super().__init__(settings)
        where = address.parse(settings.dsn)
        self._dialect = Dialect(settings.schema)
        self.name = where.name + (f" (schema {settings.schema})" if settings.schema else "")
        self._notifies = not where.tuning.poll_only
        self._throttle = Throttle(listener.WINDOW)
        idle = _WORKERS_IDLE_LIMIT if for_worker else _IDLE_LIMIT
        self._pool = pool.Pool(where, settings.pool_size, pooler=settings.pooler, idle_limit=idle)
        self._marked = Dialect(settings.schema, stalled.mark(idle))
        self._stalled = stalled.StalledSessions()
        self._verified = False
        self._for_callers: borrowed.StoreInfo | None = None
        # Behind a pooler, our settings last only as long as a transaction.
        self._begin_pooled = _begin(self._pool.settings)
        self._begin_brief = _begin(self._pool.settings | {"lock_timeout": self._pool.brief_wait})
        self._begin = _begin({"lock_timeout": self._pool.settings["lock_timeout"]})
        weakref.finalize(self, self._pool.close)

    def read(self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        """Each statement commits by itself, so this also serves writes of a single statement."""
        if not self._verified:
            self.verify()
        return self._run(lambda tx: fn(tx, *args, **kw), atomic=False)

    def write(
        self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs
    ) -> T:
        if not self._verified:
            self.verify()
        return self._run(lambda tx: fn(tx, *args, **kw), atomic=True)

    def scan(self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        return self.write(scan, lambda tx: fn(tx, *args, **kw))

    def _unless_locked(
        self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs
    ) -> T | None:
        """Run a single statement, but give None rather than wait long for a lock.

        A worker must not stall on a job that a caller's open transaction is cancelling, and this
        costs the usual statement nothing.
        """
        if not self._verified:
            self.verify()
        return self._run(lambda tx: fn(tx, *args, **kw), atomic=False, if_locked=lambda: None)

    def write_alone(self, fn: Callable[[PostgresTx], T]) -> T:
        return self.read(fn)

    def write_unless_locked(
        self, fn: Callable[Concatenate[PostgresTx, P], T], *args: P.args, **kw: P.kwargs
    ) -> T | None:
        if not self._verified:
            self.verify()
        return self._run(lambda tx: fn(tx, *args, **kw), atomic=True, if_locked=lambda: None)

    def _run(
        self,
        fn: Callable[[PostgresTx], T],
        *,
        atomic: bool,
        if_locked: Callable[[], T] | None = None,
    ) -> T:
        try:
            tries = 0
            while True:
                try:
                    return self._try(fn, atomic, patient=atomic and not if_locked)
                except (DeadlockDetected, UniqueViolation):
                    if (tries := tries + 1) > _TRIES_AFTER_A_CLASH:
                        raise
                except ReadOnlySqlTransaction:  # Nothing was written, and the primary has moved.
                    if not self._pool.follows_primary or (tries := tries + 1) > 1:
                        raise
                    self._pool.close()
                except LockNotAvailable:
                    if if_locked:
                        return if_locked()
                    if atomic:
                        raise
                    atomic = True  # Only a transaction waits for the whole of lock_timeout.
        except psycopg.Error as error:
            if pool.spoils_the_pool(error):
                self._pool.close()
            raise pool.translate(error, self.name) from error

    def _try(self, fn: Callable[[PostgresTx], T], atomic: bool, *, patient: bool) -> T:
        connection, generation = self._pool.take()
        cursor, atomic = connection.raw, atomic or connection.pooled
        begin = self._begin_pooled if connection.pooled else self._begin
        if not patient:
            begin = self._begin_brief
        try:
            now = None
            if atomic:
                cursor.execute(begin, prepare=False)
                while cursor.nextset():
                    pass
                [(now, connection.server_pid)] = cursor.fetchall()
            result = fn(PostgresTx(cursor, self._marked, self.clock_offset, now))
            if atomic:
                connection.commit()
            return result
        finally:
            status = connection.pgconn.transaction_status
            try:
                if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                    with suppress(psycopg.Error):
                        connection.rollback()
            finally:
                self._pool.give_back(connection, generation)

    def enqueue(self, jobs: Sequence[NewJob]) -> Inserted:
        began = monotonic()
        # Transactions that notify commit one at a time, so a busy producer leaves most of it out.
        wakeup = self._throttle.owed() if self._notifies else NO_WAKEUP
        if all(j.simple for j in jobs) and sum(len(j.payload) for j in jobs) < claim.LARGEST_BATCH:
            inserted = Inserted(self.read(claim.insert, jobs, self._dialect.channel, wakeup))
        else:
            inserted, wakeup = self.write(insert.insert, jobs), NO_WAKEUP
        if wakeup:
            self._throttle.sent(wakeup, began)
        else:
            self.wake(Wakeup.WORK)
        return inserted

    def borrow(self, connection: object) -> Borrowed:
        store = self._for_callers or self._identify()
        return borrowed.BorrowedPostgres(connection, store, self.clock_offset)

    async def aborrow(self, connection: object) -> Borrowed:
        store = self._for_callers or await off_loop(self._identify)
        return borrowed.BorrowedPostgres(connection, store, self.clock_offset)

    def _identify(self) -> borrowed.StoreInfo:
        [identity] = self._query(borrowed.IDENTITY)
        self._for_callers = borrowed.StoreInfo(self.name, self._dialect, self._notifies, identity)
        return self._for_callers

    def _query(self, sql: str, *params: object) -> list[Row]:
        return self.read(lambda tx: tx.run(sql, *params))

    def finish_and_claim(self, outcomes: Sequence[Outcome], request: ClaimRequest) -> ClaimResult:
        results = sum([len(outcome.result) for outcome in outcomes if outcome.result])
        usual = results <= claim.LARGEST_BATCH and all(o.result_only for o in outcomes)
        usual = usual and not request.advance
        found = self._unless_locked(claim.finish_and_claim, outcomes, request) if usual else None
        if found is None:
            return self.write(self._finish_any_and_claim, outcomes, request)
        result, rest = found
        if rest:
            result.refused, result.dead_ids, result.postponed = self.write(self._finish, rest)
            result.due_in = 0.0
        return result

    def _finish_any_and_claim(
        self, tx: PostgresTx, outcomes: Sequence[Outcome], request: ClaimRequest
    ) -> ClaimResult:
        held = finish.held_up(tx, outcomes)
        successes: list[Outcome] = []
        others: list[Outcome] = []
        size = 0
        for outcome in outcomes:
            size += len(outcome.result or "")
            quick = outcome.result_only and outcome.id not in held and size <= claim.LARGEST_BATCH
            (successes if quick else others).append(outcome)
        refused, dead_ids, postponed = self._finish(tx, others, held)
        first = ClaimRequest(request.filter, 0) if request.advance else request
        result, rest = claim.finish_and_claim(tx, successes, first)
        if rest:
            refused += finish.finish(tx, rest, self.settings.keep)[0]
            result.due_in = 0.0
        if request.advance:
            tx.read_clock()
            _, readied = advance.advance(tx, self.settings.keep, {})
            result = claim.finish_and_claim(tx, (), request)[0]
            result.readied = readied
        result.refused, result.dead_ids, result.postponed = refused, dead_ids, postponed
        return result

    def _finish(
        self, tx: PostgresTx, outcomes: Sequence[Outcome], held: set[int] | None = None
    ) -> tuple[list[int], list[int], tuple[Outcome, ...]]:
        held = finish.held_up(tx, outcomes) if held is None else held
        postponed = tuple(outcome for outcome in outcomes if outcome.id in held)
        for outcome in postponed:
            outcome.result_only = False  # The fast statement would wait for the lock on every try.
        free = [outcome for outcome in outcomes if outcome.id not in held]
        return *finish.finish(tx, free, self.settings.keep), postponed

    def save_steps(self, saves: Sequence[Save]) -> bool:
        return self._unless_locked(steps.save, saves) == len(saves)

    def listen(self, worker_id: str, waker: int) -> Listener:
        if not self._verified:
            self.verify()  # The first connection tells whether there is a pooler.
        pooled = self._pool.pooler
        self.contact = self.contact or Contact()
        try:
            return listener.SessionListener(
                self._pool,
                self.read,
                self.contact,
                self._dialect.channel if self._notifies and not pooled else None,
                worker_id,
                waker,
            )
        except psycopg.Error as error:
            raise pool.translate(error, self.name) from error

    def serving_since(self) -> float:
        since: float = self._query(f"SELECT {listener.SERVING_SINCE}")[0][0]
        return since

    def end_stalled_sessions(self, stale_after: float) -> None:
        if monotonic() >= self._stalled.look_at:
            with suppress(StoreError):  # A server may keep its sessions from view.
                self.read(self._stalled.look, stale_after)

    def wake(self, wakeup: Wakeup) -> None:
        if not self._notifies or (wakeup is Wakeup.WORK and not (wakeup := self._throttle.owed())):
            self._throttle.skipped()
            return
        began = monotonic()
        with suppress(StoreError):
            notify = "SELECT pg_notify(?, ?)"
            self._query(notify, self._dialect.channel, str(wakeup.value))
            self._throttle.sent(wakeup, began)

    def dedicated(self) -> Database:
        twin = PostgresDatabase(self.settings, for_worker=True)
        twin.clock_offset = self.clock_offset
        return twin

    def diagnostics(self) -> PostgresDiagnostics:
        def listen() -> Connection | None:
            return self._pool.connect() if self._notifies and not self._pool.pooler else None

        return PostgresDiagnostics(self._query, listen)

    def verify(self) -> None:
        if meta.AWAITING in self.meta():
            raise pool.unfinished_move(self.name)
        self._verified = True

    def meta(self) -> dict[str, str]:
        found = self._run(lambda tx: migrate.read_meta(tx, self._dialect), atomic=False)
        if self.settings.migrate and schema.version_of(found, self.name) < schema.VERSION:
            self.migrate()
            found = self._run(meta.read, atomic=False)
        schema.require_current(found, self.name)
        return found

    def administer(self, fn: Callable[[PostgresTx], T]) -> T:
        """Run `fn` once, in a transaction that may be slow, on a store that may not be in use."""
        try:
            with closing(self._pool.connect()) as connection:
                connection.timeout = None
                connection.execute(self._begin_pooled, prepare=False)
                connection.execute("SET LOCAL statement_timeout = 0")
                result = fn(PostgresTx(connection.raw, self._dialect, self.clock_offset, None))
                connection.commit()
                return result
        except psycopg.Error as error:
            raise pool.translate(error, self.name) from error

    def migrate(self) -> list[int]:
        return self.administer(lambda tx: migrate.migrate(tx, self._dialect, self.name))

    def migration_sql(self, since: int = 0) -> list[str]:
        return migrate.statements(self._dialect, since)

    def close(self) -> None:
        self._verified, self._for_callers = False, None
        self._pool.close()
