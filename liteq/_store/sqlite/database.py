import logging
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from msgspec.structs import replace

from liteq._model.job import ClaimResult, Inserted, Outcome
from liteq._model.settings import StoreSettings
from liteq._model.stored import NewJob, Wakeup
from liteq._store import schema
from liteq._store.borrowed import Borrowed
from liteq._store.database import Database, Listener
from liteq._store.lanes import ClaimRequest
from liteq._store.sql import insert, payloads
from liteq._store.sql.steps import Save
from liteq._store.sql.tx import Tx
from liteq._store.sqlite import (
    borrowed,
    claim,
    file,
    forks,
    listener,
    location,
    repair,
    setup,
    sockets,
    steps,
)
from liteq._store.sqlite.diagnostics import SqliteDiagnostics
from liteq._store.sqlite.drivers import Connection, SqliteTx, run

log = logging.getLogger("liteq")

P = ParamSpec("P")
T = TypeVar("T")


class SqliteDatabase(Database):
    """Owns one SQLite store: its `DatabaseFile`, and the sender of its wakeups."""

    grace = 0.0  # A file lock is free only when its holder is dead.
    one_writer = True

    def __init__(self, settings: StoreSettings) -> None:
        super().__init__(settings)
        self._db = file.DatabaseFile(location.parse(settings.dsn), settings)
        self.name = self._db.path
        self._sender = sockets.Sender(self.name) if listener.SUPPORTED else None
        weakref.finalize(self, forks.discard, self._db)

    def _now(self) -> float:
        return time.time() + self.clock_offset

    def read(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        return self._use(self._db.reader, lambda c: fn(SqliteTx(c, self._now()), *args, **kw))

    def browse(self, fn: Callable[Concatenate[Tx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        return self._use(self._db.slow_reader, lambda c: fn(SqliteTx(c, self._now()), *args, **kw))

    def write(self, fn: Callable[Concatenate[SqliteTx, P], T], *args: P.args, **kw: P.kwargs) -> T:
        return cast(T, self._use(self._db.writer, self._transact, fn, args, kw))

    def write_alone(self, fn: Callable[[Tx], T]) -> T:
        return self._use(self._db.writer, lambda c: fn(SqliteTx(c, self._now())))

    def _use(self, locked: file.LockedConnection, fn: Callable[..., T], *args: Any) -> T:
        try:
            return self._db.use(locked, fn, *args)
        except repair.Undecodable as error:
            log.warning("%s Escaping the stray bytes.", error)
        self._db.use(self._db.writer, self._transact, repair.escape_stray_bytes, (), {})
        return self._db.use(locked, fn, *args)

    def _transact(self, connection: Connection, fn: Callable[..., T], args: Any, kw: Any) -> T:
        try:
            # A deferred transaction that reads first fails, instead of waiting, when it writes.
            connection.execute("BEGIN IMMEDIATE")
            result = fn(SqliteTx(connection, self._now()), *args, **kw)
            connection.execute("COMMIT")
        except BaseException:
            if connection.in_transaction:  # A full disk has rolled it back already.
                connection.execute("ROLLBACK")
            raise
        return result

    def enqueue(self, jobs: Sequence[NewJob]) -> Inserted:
        db = self._db
        if len(jobs) == 1 and jobs[0].simple and not payloads.is_long(jobs[0]):
            params = claim.insert_params(jobs[0], self._now())
            inserted = Inserted([db.use(db.writer, db.driver.insert, claim.INSERT, params)])
        elif all(job.simple for job in jobs):
            inserted = Inserted(self.write(claim.insert_many, jobs))
        else:
            inserted = self.write(insert.insert, jobs)
        self.wake(Wakeup.WORK)
        return inserted

    def borrow(self, connection: object) -> Borrowed:
        return borrowed.CheckedSqlite(connection, self, self._now, self._db)

    def shares_file(self) -> bool:
        return self._db.location.driver is not None

    def finish_and_claim(self, outcomes: Sequence[Outcome], request: ClaimRequest) -> ClaimResult:
        db = self._db
        if not (outcomes or request.expects_jobs) and (
            idle := self._use(db.reader, self._peek, request)
        ):
            return idle
        return self.write(claim.finish_and_claim, db.driver, outcomes, request, self.settings.keep)

    def _peek(self, connection: Connection, request: ClaimRequest) -> ClaimResult | None:
        """An empty result if there is nothing to claim, learnt without the write lock."""
        if request.room:
            request.lanes.refresh(claim.LaneReader(connection, self._now()), request.filter)
            if request.lanes.heads:
                return None
        return ClaimResult([], claim.due_in(connection, self._now()), [], [])

    def save_steps(self, saves: Sequence[Save]) -> bool:
        db = self._db
        return db.use(db.writer, steps.save, db.driver, saves, self._now()) == len(saves)

    def listen(self, worker_id: str, waker: int) -> Listener:
        if listener.SUPPORTED and not self._db.location.tuning.poll_only:
            try:
                return listener.SocketListener(self.name, worker_id, waker)
            except OSError as error:
                log.warning(
                    "No socket or lock beside %s (%s). This worker polls instead, and its death "
                    "would be noticed only after stale_after.",
                    *(self.name, error),
                )
        return listener.PollingListener(self._data_version, waker)

    def _data_version(self) -> int:
        version: int = self._db.use(self._db.reader, run, "PRAGMA data_version")[0][0]
        return version

    def clear_away(self, worker_id: str) -> None:
        listener.clear_away(self.name, worker_id)

    def wake(self, wakeup: Wakeup) -> None:
        """Each worker hears of it in `MainLoop._serve`, in _worker/main_loop.py."""
        if self._sender:
            self._sender.send(wakeup)

    def dedicated(self) -> Database:
        # There is one write lock anyway, and a mutex hands it over faster than retries do.
        return self

    def diagnostics(self) -> SqliteDiagnostics:
        return SqliteDiagnostics(self._db, self.settings)

    def portable_settings(self) -> StoreSettings:
        return replace(self.settings, dsn=location.url(self.name, self._db.location.query))

    def verify(self) -> None:
        meta = self._db.use(self._db.reader, setup.read_meta)
        self._db.check_in_place()
        schema.require_current(meta, self.name)

    def migrate(self) -> list[int]:
        self.close()
        self._db.may_migrate, self._db.migrated = True, []
        self.verify()
        return self._db.migrated

    def migration_sql(self, since: int = 0) -> list[str]:
        return setup.migration_sql(self._db.location, since)

    def close(self) -> None:
        self._db.close()
