"""Carrying a SQLite store to Postgres.

The target is fenced, then the source, and then one transaction copies every row and opens the
target. So wherever it is interrupted, at most one store takes jobs, and a second run completes it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from liteq._errors import ConfigError, SchemaError, StoreError
from liteq._model.inbox import read_priority, read_time
from liteq._store.database import Database
from liteq._store.move import source, target
from liteq._store.postgres.database import PostgresDatabase
from liteq._store.postgres.dialect import TABLES, PostgresTx
from liteq._store.sql import aliases, key_functions, meta
from liteq._store.sql.tx import Row
from liteq._store.sqlite.database import SqliteDatabase

_JSON = ("payload", "body", "extras", "result", "errors", "progress", "args", "kwargs")


@dataclass
class Report:
    rows: dict[str, int] = field(default_factory=dict)
    recovered: list[int] = field(default_factory=list)  # Jobs that dead workers had left running.
    damaged: int = 0  # Values that Postgres could not hold as they were.
    copied: bool = False  # False if an earlier run had done it.


class Move:
    """Owns one move from a SQLite file to a Postgres store: first `fence`, then `copy`."""

    def __init__(self, old: Database, new: Database) -> None:
        if not isinstance(old, SqliteDatabase) or not isinstance(new, PostgresDatabase):
            raise ConfigError(
                f"Cannot move from {old.name} to {new.name}. Give a SQLite file first and "
                "a postgresql:// DSN second."
            )
        self._old, self._new = old, new
        self.report = Report()

    def fence(self) -> None:
        """Check both stores, and stop all writing to them. A refusal leaves them as they were."""
        old, new = self._old, self._new
        ours, theirs = old.meta(), new.meta()
        self._check(ours, theirs)
        if not _holds(theirs, ours.get(meta.MOVE_ID)):
            new.administer(lambda tx: target.fence(tx, new.name, old.name))
            where = (old.name, TABLES, new.name, theirs["store_id"])
            try:
                self.report.recovered = old.write(source.fence, *where, old.settings.keep)
            except StoreError:
                with suppress(StoreError):
                    if meta.MOVE_ID not in old.meta():
                        new.administer(target.unfence)
                raise
        self.report.rows = old.read(source.count, TABLES)

    def copy(self, advance: Callable[[int], None]) -> None:
        """`advance` is told how many more rows have been sent."""
        self._new.administer(partial(self._copy, advance))

    def _check(self, ours: dict[str, str], theirs: dict[str, str]) -> None:
        old, new = self._old.name, self._new.name
        if ours["version"] != theirs["version"]:
            raise SchemaError(
                f"{old} has schema version {ours['version']} and {new} has "
                f"{theirs['version']}. Run the newer liteq's `liteq migrate` on both."
            )
        if ours.get(meta.MOVED_TO_ID, theirs["store_id"]) != theirs["store_id"]:
            raise StoreError(
                f"The jobs of {old} have moved to {ours[meta.MOVED_TO]} already. To move them "
                f"elsewhere too, first run `liteq move --unfence {old}`."
            )
        if meta.MOVE_ID not in ours and theirs.get(meta.AWAITING, old) != old:
            raise StoreError(
                f"{new} awaits the jobs of {theirs[meta.AWAITING]}. Finish that move, or give "
                "it up with `liteq move --unfence` on both of its stores."
            )

    def _copy(self, advance: Callable[[int], None], tx: PostgresTx) -> None:
        move_id = self._old.meta().get(meta.MOVE_ID)
        was_fenced = target.unfence(tx)
        if not was_fenced and _holds(meta.read(tx), move_id):
            return
        if not was_fenced or move_id is None:
            raise self._fence_lifted()
        for table in TABLES:
            self._copy_table(tx, table, advance)
        if self._old.meta().get(meta.MOVE_ID) != move_id:
            raise self._fence_lifted()
        aliases.remember(tx, self._old.read(aliases.remembered))
        for name, value in self._old.read(key_functions.noted).items():
            meta.put(tx, name, value)
        target.finish(tx, move_id, self._old.read(source.last_ids, TABLES))
        self.report.copied = True

    def _copy_table(self, tx: PostgresTx, table: str, advance: Callable[[int], None]) -> None:
        columns = target.columns(tx, table)
        if is_inbox := table == "liteq_inbox":
            columns |= {"priority": "text", "run_at": "text"}

        def take(rows: list[Row]) -> None:
            rows = [self._decode(row, columns) for row in rows]
            if is_inbox:
                rows = [self._inbox_row(dict(zip(columns, row, strict=True))) for row in rows]
            target.load(tx, table, columns, rows)
            advance(len(rows))

        database = self._old._db
        database.use(database.reader, source.read, table, columns, take)

    def _decode(self, row: Row, columns: dict[str, str]) -> Row:
        pairs = zip(columns, row, strict=True)
        return tuple([self._text(name, v) if type(v) is bytes else v for name, v in pairs])

    def _inbox_row(self, row: dict[str, Any]) -> Row:
        """A bad priority or time is moved into `args`, so that the row still becomes a dead job."""
        for column, read in (("priority", read_priority), ("run_at", read_time)):
            try:
                row[column] = read(written := row[column])
            except ConfigError:
                self.report.damaged += 1
                row[column], row["args"] = None, f"{column} was {written!r}; {row['args'] or ''}"
        return tuple(row.values())

    def _text(self, column: str, stored: bytes) -> str:
        if b"\0" not in stored:
            try:
                return stored.decode()
            except UnicodeDecodeError:
                pass
        self.report.damaged += 1
        escaped = stored.decode(errors="backslashreplace").replace("\0", "\\x00")
        # Escaping alone could make it valid JSON, and its job would run with altered arguments.
        return f"damaged: {escaped}" if column in _JSON else escaped

    def _fence_lifted(self) -> StoreError:
        return StoreError(
            f"A fence was lifted during the move from {self._old.name}, so nothing was copied. "
            "Run `liteq move` again."
        )


def unfence(store: Database) -> bool:
    """Open a move's source, or its unfinished target, for use. False if it had no fence."""
    if isinstance(store, PostgresDatabase):
        return store.administer(target.unfence)
    return store.write(source.unfence)


def _holds(target_meta: dict[str, str], move_id: str | None) -> bool:
    return move_id is not None and target_meta.get(meta.RECEIVED) == move_id
