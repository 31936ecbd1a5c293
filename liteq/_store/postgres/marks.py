"""Marks on Postgres: the ids of subtransactions, whose fate any session can ask for."""

import weakref
from collections.abc import Collection
from typing import Any

import psycopg

from liteq._store import callers
from liteq._store.marks import Fate
from liteq._store.sql.tx import Tx


class PostgresMarks:
    """Owns the marks made on one of the application's Postgres connections."""

    def __init__(self, connection: Any) -> None:
        self._connection = weakref.ref(connection)
        self._address = _address_of(connection)

    @property
    def connection(self) -> Any:
        return self._connection()

    def add(self, tx: Tx) -> int:
        # Only a row shows a subtransaction's id, and only its low 32 bits.
        tx.run("CREATE TEMPORARY TABLE IF NOT EXISTS liteq_sandbox_marks ()")
        [(low, top)] = tx.run(
            """INSERT INTO liteq_sandbox_marks DEFAULT VALUES
            RETURNING xmin::text::bigint, pg_current_xact_id()::text::bigint"""
        )
        return int(top + (low - top) % 2**32)

    def fates(self, marks: Collection[int]) -> dict[int, Fate]:
        # The server takes a moment to notice that a connection has been closed.
        running: Fate = "rolled back" if self._closed() else "open"
        known: dict[str, Fate] = {"committed": "committed", "aborted": "rolled back"}
        ask = "SELECT id, pg_xact_status(id::text::xid8) FROM unnest(%s::bigint[]) AS id"
        try:
            # It is not kept, as it would keep a test's database from being dropped.
            with psycopg.connect(**self._address, autocommit=True) as ours:
                rows = ours.execute(ask, [[*marks]]).fetchall()
        except psycopg.Error:
            return dict.fromkeys(marks, "unknown")
        return {mark: known.get(status, running) for mark, status in rows}

    def _closed(self) -> bool:
        if (connection := self.connection) is None:
            return True
        return bool(connection.is_closed() if callers.is_asyncpg(connection) else connection.closed)


def _address_of(connection: Any) -> dict[str, Any]:
    if not callers.is_asyncpg(connection):
        return {**connection.info.get_parameters(), "password": connection.info.password}
    address, params = connection._addr, connection._params  # asyncpg has no public form of these.
    host, port = address.rsplit("/.s.PGSQL.", 1) if isinstance(address, str) else address
    login = {"user": params.user, "password": params.password, "dbname": params.database}
    return {"host": host, "port": port, **login}
