"""The source's side of a move: the fence, and reading the rows out."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from liteq._errors import StoreError
from liteq._model.worker import WorkerRecord
from liteq._store.sql import meta, overview, workers
from liteq._store.sql.tx import Row, Tx, column
from liteq._store.sqlite import listener
from liteq._store.sqlite.drivers import Connection, SqliteTx

_ROWS_PER_CHUNK = 2000
_BYTES_PER_CHUNK = 4 * 2**20

# SQLite lets any column hold any value, so each is read as the type that the target wants.
_READ_AS = {
    "text": "CAST({} AS BLOB)",
    "bigint": "CAST({} AS INTEGER)",
    "integer": "max(-2147483647, min(2147483647, CAST({} AS INTEGER)))",
    "double precision": "CAST({} AS REAL)",
    "boolean": "CAST({} AS INTEGER) <> 0",
}


def fence(
    tx: SqliteTx, path: str, tables: Sequence[str], target: str, target_id: str, keep: float
) -> list[int]:
    """Refuse every later write. Returns the jobs that were taken back from dead workers.

    Triggers cost nothing until they exist, and they bind processes that are already running.
    """
    if meta.MOVE_ID in meta.read(tx):
        return []
    recovered = _retire_workers(tx, path, keep)
    refusal = f"its jobs have moved to {target}. Use that DSN instead".replace("'", "''")
    for table in tables:
        for event in ("INSERT", "UPDATE", "DELETE"):
            tx.connection.execute(
                f"""CREATE TRIGGER liteq_fence_{event.lower()}_{table} BEFORE {event} ON {table}
                BEGIN SELECT RAISE(ABORT, '{refusal}'); END"""
            )
    meta.put(tx, meta.MOVE_ID, os.urandom(16).hex())
    meta.put(tx, meta.MOVED_TO, target)
    meta.put(tx, meta.MOVED_TO_ID, target_id)
    return recovered


def unfence(tx: Tx) -> bool:
    """False if there was no fence."""
    ours = "SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB 'liteq_fence_*'"
    for trigger in column(tx.run(ours)):
        tx.run(f'DROP TRIGGER "{trigger}"')
    return meta.drop(tx, meta.MOVE_ID, meta.MOVED_TO, meta.MOVED_TO_ID)


def count(tx: Tx, tables: Sequence[str]) -> dict[str, int]:
    return {table: tx.run(f"SELECT count(*) FROM {table}")[0][0] for table in tables}


def last_ids(tx: Tx, tables: Sequence[str]) -> dict[str, int]:
    """The highest id that each table has given out, that of a deleted job included."""
    counted = """SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
        WHERE t.type = 'table' AND c.name = 'id' AND c.type = 'INTEGER' AND c.pk"""
    # A dead job keeps the id that it had.
    own = set(column(tx.run(counted))).intersection(tables) - {"liteq_dead_jobs"}
    last = {table: tx.run(f"SELECT max(id) FROM {table}")[0][0] for table in own}
    last |= dict(tx.run("SELECT name, seq FROM sqlite_sequence WHERE name IN (?*)", list(own)))
    return {table: last_id for table, last_id in last.items() if last_id}


def read(
    connection: Connection,
    table: str,
    columns: Mapping[str, str],
    take: Callable[[list[Row]], None],
) -> None:
    """Pass all of a table's rows to `take`, a bounded chunk at a time. Text comes as bytes."""
    values = ", ".join(_READ_AS[kind].format(name) for name, kind in columns.items())
    cursor = connection.cursor()
    try:
        for chunk in _chunks(cursor.execute(f"SELECT {values} FROM {table}")):
            take(chunk)
    finally:
        cursor.close()


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    chunk: list[Row] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += sum(len(value) for value in row if type(value) is bytes)
        if len(chunk) == _ROWS_PER_CHUNK or size >= _BYTES_PER_CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _retire_workers(tx: Tx, path: str, keep: float) -> list[int]:
    registered = overview.workers(tx)
    if alive := [row.profile for row in registered if _is_alive(row.record, path, tx.now)]:
        names = ", ".join(f"pid {profile.pid} on {profile.host}" for profile in alive)
        raise StoreError(f"Workers are alive on {path} ({names}). Stop them, then move.")
    dead = [row.record for row in registered]
    retired = [workers.retire(tx, each.id, each.heartbeat_at, keep) for each in dead]
    return [job for jobs, _ in filter(None, retired) for job in jobs]


def _is_alive(worker: WorkerRecord, path: str, now: float) -> bool:
    if worker.locked and listener.SUPPORTED:
        from liteq._store.sqlite import locks

        # A frozen worker sends no heartbeat, yet it may wake and go on with its jobs.
        if os.path.exists(locks._path(path, worker.id)):
            return not locks.is_free(path, worker.id)
    return now - worker.heartbeat_at <= worker.stale_after
