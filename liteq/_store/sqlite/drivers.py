"""apsw and the standard library's sqlite3, behind one interface.

They are separate copies of SQLite, which cannot see each other's locks inside one process. So a
file that the application opens with sqlite3 must be opened by liteq with sqlite3 too.
"""

import functools
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from liteq._errors import ConfigError
from liteq._store import callers
from liteq._store.sql.tx import Row

log = logging.getLogger("liteq")

# Primary result codes.
BUSY, LOCKED, READONLY, IOERR, CORRUPT, FULL, CANTOPEN, PROTOCOL = 5, 6, 8, 10, 11, 13, 14, 15
NOTADB = 26

# An apsw.Connection or a sqlite3.Connection. Both have execute, executemany and in_transaction.
Connection = Any


@dataclass(frozen=True)
class Driver:
    name: str
    version: str
    error: type[Exception]
    connect: Callable[[str], Connection]
    code: Callable[[Any], int]
    total_changes: Callable[[Connection], int]
    insert: Callable[[Connection, str, Sequence[object]], int]  # Returns the new row's id.


@functools.cache
def load(name: str) -> Driver:
    return _stdlib() if name == "sqlite3" else _apsw()


def has_checkpoint_race(version: str) -> bool:
    _, minor, patch = map(int, version.split(".")[:3])
    return minor < 52 and patch < {44: 6, 50: 7, 51: 3}.get(minor, 100)


def _apsw() -> Driver:
    import apsw

    def connect(path: str) -> apsw.Connection:
        connection = apsw.Connection(path, statementcachesize=200)
        # Otherwise SQLite plans by the values that are bound, and so compiles a claim on every run.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        return connection

    def insert(connection: apsw.Connection, sql: str, params: Any) -> int:
        connection.execute(sql, params)
        return connection.last_insert_rowid()

    return Driver(
        "apsw",
        apsw.sqlite_lib_version(),
        apsw.Error,
        connect=connect,
        code=lambda error: getattr(error, "result", 0),
        total_changes=apsw.Connection.total_changes,
        insert=insert,
    )


def _stdlib() -> Driver:
    import sqlite3

    if sqlite3.sqlite_version_info < (3, 35):
        raise ConfigError(
            f"Python's sqlite3 uses SQLite {sqlite3.sqlite_version}, and ?driver=sqlite3 needs "
            "3.35 or later. Upgrade it, or give liteq a file of its own."
        )
    if has_checkpoint_race(sqlite3.sqlite_version):
        log.warning(
            "Python's sqlite3 uses SQLite %s, which has a rare race that can corrupt a WAL "
            "database. Upgrade it to 3.51.3 or later, or give liteq a file of its own.",
            sqlite3.sqlite_version,
        )

    def connect(path: str) -> Connection:
        made = sqlite3.connect(
            path, timeout=0, isolation_level=None, check_same_thread=False, cached_statements=200
        )
        return callers.untraced(made)

    return Driver(
        "sqlite3",
        sqlite3.sqlite_version,
        sqlite3.Error,
        connect=connect,
        code=lambda error: getattr(error, "sqlite_errorcode", 0) & 0xFF,
        total_changes=lambda connection: connection.total_changes,
        insert=lambda connection, sql, params: connection.execute(sql, params).lastrowid,
    )


@functools.lru_cache(maxsize=512)
def translate(sql: str) -> str:
    """Portable SQL as SQLite's. With one writer at a time, row locks are not needed."""
    sql = re.sub(r" FOR (NO KEY UPDATE|UPDATE|KEY SHARE|SHARE)( SKIP LOCKED)?", "", sql)
    sql = re.sub(r"(?:BYTES|ISO_TIME)\((\w+)\)", r"CAST(\1 AS BLOB)", sql)
    sql = sql.replace("TEXTS(?)", "json_each(?)").replace("NUMBERS(?)", "json_each(?)")
    return sql.replace("IN (?*)", "IN (SELECT value FROM json_each(?))")


def bind(params: Sequence[object]) -> list[object]:
    return [msgspec.json.encode(p).decode() if isinstance(p, list | tuple) else p for p in params]


def run(connection: Connection, sql: str, *params: object) -> list[Row]:
    """Run portable SQL to its end. A cursor left half read would keep its locks."""
    rows: list[Row] = connection.execute(translate(sql), bind(params)).fetchall()
    return rows


class SqliteTx:
    """Runs portable SQL on one of liteq's own connections."""

    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now

    def run(self, sql: str, *params: object) -> list[Row]:
        return run(self.connection, sql, *params)

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.connection.executemany(translate(sql), rows)

    def run_each(self, sql: str, rows: Sequence[Row]) -> list[list[Row]]:
        execute, sql = self.connection.cursor().execute, translate(sql)
        return [execute(sql, row).fetchall() for row in rows]

    def serialize(self, topic: str) -> None:
        """The write lock has done so already."""

    def try_serialize(self, topic: str) -> bool:
        return True
