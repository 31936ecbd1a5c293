"""Text that is not UTF-8. SQLite stores it, but a driver then fails every read that meets it."""

from liteq._errors import StoreError
from liteq._store.sql.tx import Tx, column

_TABLES = ("liteq_jobs", "liteq_dead_jobs", "liteq_nudges")
# These are read as bytes, and their damage is their job's own failure.
_BODIES = ("payload", "extras", "errors", "result")


class Undecodable(StoreError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} holds text that is not UTF-8. Check what else writes to it.")


def is_undecodable(error: Exception) -> bool:
    return isinstance(error, UnicodeDecodeError) or str(error).startswith("Could not decode to")


def escape_stray_bytes(tx: Tx) -> None:
    for table in _TABLES:
        for name in column(tx.run("SELECT name FROM pragma_table_info(?)", table)):
            if name not in _BODIES:
                _escape(tx, table, name)


def _escape(tx: Tx, table: str, name: str) -> None:
    beyond_ascii = f"""typeof("{name}") = 'text' AND "{name}" GLOB '*[^ -~]*'"""
    rows = tx.run(f'SELECT id, CAST("{name}" AS BLOB) FROM {table} WHERE {beyond_ascii}')
    tx.run_many(
        f'UPDATE OR IGNORE {table} SET "{name}" = ? WHERE id = ?',
        [
            (text, row)
            for row, stored in rows
            if (text := stored.decode(errors="backslashreplace")).encode() != stored
        ],
    )
