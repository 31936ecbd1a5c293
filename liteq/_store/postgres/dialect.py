"""Portable SQL as Postgres takes it."""

import functools
import itertools
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psycopg

from liteq._errors import ConfigError
from liteq._store.schema import statements, tables
from liteq._store.sql.tx import Row

# Due times and liveness go by the server's clock, because hosts' clocks differ.
CLOCK = "date_part('epoch', clock_timestamp())"

BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"

MIGRATIONS = Path(__file__).parent / "migrations"

# All but liteq_meta, which describes the store itself.
TABLES = tuple(name for name in tables(statements(MIGRATIONS, 0)) if name != "liteq_meta")

_TYPES: dict[type, str] = {str: "text", int: "bigint", float: "float8"}


class Dialect:
    """Owns one schema's names for tables, locks and the channel, and translates SQL to them."""

    def __init__(self, schema: str | None, prefix: str = "") -> None:
        if schema is not None and not re.fullmatch(r"[\w -]{1,63}", schema, re.ASCII):
            raise ConfigError(
                f"schema={schema!r} cannot be used. Give up to 63 letters, digits, _ and -."
            )
        self.schema = schema
        self._prefix = prefix
        self._key = zlib.crc32(f"liteq {schema or 'public'}".encode()) >> 1
        self.channel = f"liteq_{self._key}"
        self.translate = functools.lru_cache(maxsize=512)(self._translate)

    def _translate(self, sql: str) -> bytes:
        numbers = itertools.count(1)
        sql = re.sub(r"BYTES\((\w+)\)", r"\1", sql).replace("IN (?*)", "= ANY(?)")
        sql = re.sub(r"ISO_TIME\((\w+)\)", r"to_json(\1) #>> '{}'", sql)
        sql = sql.replace("TEXTS(?)", "unnest(?::text[]) AS list (value)")
        sql = sql.replace("NUMBERS(?)", "unnest(?::bigint[]) WITH ORDINALITY AS list (value, key)")
        sql = re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
        return (self._prefix + self.qualify(sql)).encode()

    def qualify(self, sql: str) -> str:
        """Names are spelt out, because a pooler does not keep a search_path."""
        if self.schema is None:
            return sql
        sql = re.sub(r"(DROP INDEX|FUNCTION) (?=liteq_)", rf'\1 "{self.schema}".', sql)
        return re.sub(rf"\b(liteq_meta|{'|'.join(TABLES)})\b", rf'"{self.schema}".\1', sql)

    def lock(self, topic: str, *, wait: bool = True) -> str:
        function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
        return f"SELECT {function}({self._key}, {zlib.crc32(topic.encode()) >> 1})"


@functools.lru_cache(maxsize=128)
def _for_each(sql: str, types: tuple[type, ...]) -> str:
    """A query that runs `sql` for each row of a JSON array, and numbers what it finds."""
    names = iter(range(len(types)))
    fields = ", ".join(f"(value ->> {n})::{_TYPES[kind]} AS p{n}" for n, kind in enumerate(types))
    # OFFSET 0 keeps each subquery whole, so that its own index and order are used.
    return f"""SELECT given.n, found.* FROM (
        SELECT n - 1 AS n, {fields}
        FROM jsonb_array_elements(?::jsonb) WITH ORDINALITY AS list (value, n) OFFSET 0
    ) AS given, LATERAL (
        SELECT * FROM ({re.sub("[?]", lambda _: f"given.p{next(names)}", sql)}) AS each OFFSET 0
    ) AS found"""


def bind(params: Sequence[object]) -> list[object]:
    return [list(param) if isinstance(param, tuple) else param for param in params]


class Bigints(str):
    """A bigint[] written as a literal, such as {1,2,3}."""


class BigintsDumper(psycopg.adapt.Dumper):
    oid = psycopg.postgres.types["int8"].array_oid

    def dump(self, obj: Bigints) -> bytes:
        return obj.encode()


def _quickly(param: object) -> object:
    """psycopg takes a microsecond for each item of a list, and far less for a literal."""
    if not isinstance(param, list | tuple):
        return param
    if param and type(param[0]) is int and min(param) >= -(2**63) and max(param) < 2**63:
        return Bigints(f"{{{','.join(map(str, param))}}}")
    return list(param)


class PostgresTx:
    """Runs portable SQL on one cursor, with the server's time as `now`."""

    def __init__(
        self, cursor: psycopg.RawCursor[Row], dialect: Dialect, offset: float, now: float | None
    ) -> None:
        self._cursor = cursor
        self._dialect = dialect
        self.offset = offset
        self._now = now

    @property
    def now(self) -> float:
        if self._now is None:
            self._now = self.run(f"SELECT {CLOCK}")[0][0]
        return self._now + self.offset

    def read_clock(self) -> None:
        """Bring `now` past the times that earlier statements have taken from the server."""
        self._now = None

    def run(self, sql: str, *params: object) -> list[Row]:
        cursor = self._cursor.execute(self._dialect.translate(sql), list(map(_quickly, params)))
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def run_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) == 1:
            self.run(sql, *rows[0])
        elif rows:
            self._cursor.executemany(self._dialect.translate(sql), rows)

    def run_each(self, sql: str, rows: Sequence[Row]) -> list[list[Row]]:
        found: list[list[Row]] = [[] for _ in rows]
        if rows:
            query = _for_each(sql, tuple(map(type, rows[0])))
            for row in self.run(query, msgspec.json.encode(rows).decode()):
                found[row[0]].append(row[1:])
        return found

    def run_script(self, sql: str) -> None:
        self._cursor.execute(sql.encode(), prepare=False)

    def copy(self, sql: str, rows: Sequence[Row]) -> None:
        with self._cursor.copy(self._dialect.translate(sql)) as copy:
            for row in rows:
                copy.write_row(row)

    def serialize(self, topic: str) -> None:
        self.run(self._dialect.lock(topic))

    def try_serialize(self, topic: str) -> bool:
        return bool(self.run(self._dialect.lock(topic, wait=False))[0][0])
