"""Rows of a liteq_inbox in the test's own database, as jobs of a sandbox."""

from collections.abc import Callable

from liteq._client.core import Core
from liteq._client.inbox_rows import RowReader
from liteq._model.inbox import InboxRow
from liteq._store import callers
from liteq._store.borrowed import Borrowed, Command
from liteq._store.database import Database
from liteq._store.sql import inbox
from liteq._store.sql.tx import Plan, Tx
from liteq._store.sqlite.borrowed import BorrowedSqlite
from liteq._worker.inbox import report


class SandboxInbox:
    """Takes the rows of the test's liteq_inbox, and makes jobs of them in the sandbox's store."""

    def __init__(self, core: Core, database: Database) -> None:
        self.dead_ids: list[int] = []  # Those that `on_dead` has not been told of.
        self.connection: Callable[[], object] = lambda: None  # None if there is no inbox to read.
        self._core = core
        self._database = database

    def take(self) -> None:
        if (connection := self.connection()) is None:
            return
        borrowed = self._borrow(callers.unwrap(connection))
        while rows := borrowed.run(Command(self._remove_page)):
            arrivals = list(map(RowReader(self._core).arrival, rows))
            for job_id, dead in self._database.write(inbox.make_jobs, arrivals).items():
                report(job_id, dead)
                self.dead_ids.append(job_id)

    def _remove_page(self, tx: Tx) -> list[InboxRow]:
        if rows := inbox.page(tx, list(self._core.definitions)):
            inbox.delete(tx, [row.id for row in rows])
        return rows

    def _borrow(self, connection: object) -> Borrowed:
        if not callers.is_postgres(connection):
            return _Reading(connection, self._database, lambda: 0.0)
        from liteq._store.postgres import borrowed, dialect

        names = dialect.Dialect(self._core.config.schema)
        return borrowed.BorrowedPostgres(
            connection, borrowed.StoreInfo("inbox=", names, False), 0.0
        )


class _Reading(BorrowedSqlite):
    """It takes no write lock while the inbox is empty."""

    def _prepare(self) -> Plan[None]:
        yield from ()
