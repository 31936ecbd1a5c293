"""Marks on SQLite: rows in a table of steps. Only the caller's connection sees uncommitted ones."""

import asyncio
import os
import secrets
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from liteq._store import callers
from liteq._store.marks import Fate
from liteq._store.sql.tx import Row, Tx
from liteq._store.sqlite import drivers
from liteq._store.sqlite.borrowed import BorrowedSqlite


class SqliteMarks:
    """Owns the marks made on one of the application's SQLite connections."""

    def __init__(self, borrowed: BorrowedSqlite, table: str) -> None:
        self.connection = borrowed.connection
        self._borrowed = borrowed
        self._driver = borrowed._driver
        self._table = table
        self._path = ""  # Empty for a database in memory.

    def add(self, tx: Tx) -> int:
        self._path = os.fsdecode(tx.run("PRAGMA database_list")[0][2])
        mark = secrets.randbits(62)
        tx.run(f"INSERT INTO {self._table} (job, name) VALUES (?, '')", mark)
        return mark

    def fates(self, marks: Collection[int]) -> dict[int, Fate]:
        inside = self._in_transaction()
        if self._path:
            if not os.path.exists(self._path):
                return dict.fromkeys(marks, "unknown")
            with closing(self._driver.connect(self._path)) as ours:
                committed = self._find(lambda *ask: drivers.run(ours, *ask), marks)
            seen = self._find(self._ask_caller, marks) if inside else committed
        else:
            seen = self._find(self._ask_caller, marks)
            committed = None if inside else seen
            if seen is None and inside is None:
                return dict.fromkeys(marks, "unknown")

        def fate(mark: int) -> Fate:
            if committed and mark in committed:
                return "committed"
            return "open" if seen is None or mark in seen else "rolled back"

        return {mark: fate(mark) for mark in marks}

    def _in_transaction(self) -> bool | None:
        """None if the connection is closed."""
        try:
            return bool(self.connection.in_transaction)
        except (self._driver.error, ValueError):  # aiosqlite raises the second.
            return None

    def _find(self, run: Any, marks: Collection[int]) -> set[int] | None:
        """None if there is no answer now, as for a lock or on another thread's connection."""
        try:
            rows = run(f"SELECT job FROM {self._table} WHERE job IN (?*)", [*marks])
        except (self._driver.error, ValueError) as error:
            return set() if "no such table" in str(error) else None
        return {row[0] for row in rows}

    def _ask_caller(self, sql: str, *params: object) -> list[Row]:
        if not callers.is_a(self.connection, "aiosqlite", "Connection"):
            return self._borrowed._execute(sql, *params)
        # aiosqlite answers on any loop, and this thread's may be the one that waits here.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, self._borrowed._aexecute(sql, *params)).result()
