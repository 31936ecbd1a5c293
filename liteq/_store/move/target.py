"""The target's side of a move. It is fenced first, and the rows and the opening commit together."""

from collections.abc import Iterable, Mapping, Sequence

from liteq._errors import StoreError
from liteq._store.postgres.dialect import TABLES, PostgresTx
from liteq._store.postgres.pool import FENCE
from liteq._store.sql import meta
from liteq._store.sql.tx import Row


def fence(tx: PostgresTx, target: str, source: str) -> None:
    """Keep everyone else's rows out, also while an interrupted move waits to be run again."""
    tx.serialize("move")
    if meta.AWAITING in meta.read(tx):
        return
    _require_empty(tx, target)  # Before the locks too, which would stall a store that is in use.
    tx.run(f"LOCK TABLE {', '.join(TABLES)}")
    _require_empty(tx, target)
    for table in TABLES:
        tx.run(f"ALTER TABLE {table} ADD CONSTRAINT {FENCE} CHECK (FALSE)")
    meta.put(tx, meta.AWAITING, source)


def unfence(tx: PostgresTx) -> bool:
    """False if there was no fence. Others stay out until the transaction ends."""
    tx.serialize("move")
    if not meta.drop(tx, meta.AWAITING):
        return False
    for table in TABLES:
        tx.run(f"ALTER TABLE {table} DROP CONSTRAINT {FENCE}")
    return True


def columns(tx: PostgresTx, table: str) -> dict[str, str]:
    """Each column's name and type."""
    return dict(
        tx.run(
            f"""SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
            WHERE attrelid = '{table}'::regclass AND attnum > 0 AND NOT attisdropped"""
        )
    )


def load(tx: PostgresTx, table: str, names: Iterable[str], rows: Sequence[Row]) -> None:
    tx.copy(f"COPY {table} ({', '.join(names)}) FROM STDIN", rows)


def finish(tx: PostgresTx, move_id: str, last_ids: Mapping[str, int]) -> None:
    for table, last in last_ids.items():
        tx.run(
            f"""SELECT setval(ids, greatest(?, pg_sequence_last_value(ids)))
            FROM CAST(pg_get_serial_sequence('{table}', 'id') AS regclass) AS ids""",
            last,
        )
    meta.put(tx, meta.RECEIVED, move_id)


def _require_empty(tx: PostgresTx, target: str) -> None:
    if used := [table for table in TABLES if tx.run(f"SELECT 1 FROM {table} LIMIT 1")]:
        raise StoreError(
            f"{target} is not empty: there are rows in {', '.join(used)}. Stop whatever uses it, "
            "and move into a new database or schema."
        )
