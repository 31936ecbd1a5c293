"""Every kind of connection that `connection=` takes, behind one async face."""

import inspect
import json
import sqlite3
from contextlib import asynccontextmanager, closing

import aiosqlite
import apsw
import asyncpg
import psycopg
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import liteq
from liteq._store.sqlite import location

_ALCHEMY = ["connection", "session", "async connection", "async session"]
_ALCHEMY_ON_ASYNCPG = ["async connection on asyncpg", "async session on asyncpg"]
_PLAIN_ASYNCPG = ["async asyncpg", "async asyncpg from a pool"]
ASYNCPG = [*_PLAIN_ASYNCPG, *_ALCHEMY_ON_ASYNCPG]
KINDS = [
    ("sqlite", "apsw"),
    *(("sqlite3", kind) for kind in ["sqlite3", "async aiosqlite", *_ALCHEMY]),
    *(("postgres", kind) for kind in ["psycopg", "async psycopg", *_ALCHEMY, *ASYNCPG]),
]


async def _result(value):
    return await value if inspect.isawaitable(value) else value


class Caller:
    def __init__(self, app, connection, kind):
        self.app, self.connection, self.kind = app, connection, kind
        self._prefix = "a" if kind.startswith("async") else ""

    async def _leave_autocommit(self):
        if self.kind == "apsw" and not self.connection.in_transaction:
            self.connection.execute("BEGIN")
        if self.kind in _PLAIN_ASYNCPG and not self.connection.is_in_transaction():
            await self.connection.execute("BEGIN")

    async def execute(self, statement):
        await self._leave_autocommit()
        if self.kind in _ALCHEMY + _ALCHEMY_ON_ASYNCPG:
            statement = sqlalchemy.text(statement)
        await _result(self.connection.execute(statement))

    async def end(self, how):
        if self.kind in ("apsw", *_PLAIN_ASYNCPG):
            await _result(self.connection.execute(how))
        else:
            await _result(getattr(self.connection, how)())

    async def enqueue(self, task, *args, **options):
        await self._leave_autocommit()
        joined = task.using(connection=self.connection, **options)
        return await _result(getattr(joined, f"{self._prefix}enqueue")(*args))

    async def begin(self):
        await self.execute("DELETE FROM orders WHERE FALSE")

    async def call(self, target, method, *args, **options):
        """Call the method, or its async twin if the connection is async."""
        return await _result(getattr(target, f"{self._prefix}{method}")(*args, **options))

    async def step(self, name, statement, value=None):
        """A step that runs the statement. Then `value` is returned or, if callable, called."""

        def end():
            return value() if callable(value) else value

        def write():
            wrap = sqlalchemy.text if self.kind in _ALCHEMY else str
            self.connection.execute(wrap(statement))
            return end()

        async def awrite():
            await self.execute(statement)
            return end()

        joined = liteq.current_job().using(connection=self.connection)
        return await self.call(joined, "step", name, awrite if self._prefix else write)

    async def enqueue_many(self, jobs):
        method = getattr(self.app, f"{self._prefix}enqueue_many")
        return await _result(method(jobs, connection=self.connection))


def _odd_row(cursor, row):
    return {"row": row}


class _OddRecord(asyncpg.Record):
    def __iter__(self):
        return iter(self.keys())


async def _decode_json(connection):
    await connection.set_type_codec(
        "jsonb", encoder=json.dumps, decoder=json.loads, schema="pg_catalog"
    )


@asynccontextmanager
async def _open(dsn, kind):
    """The drivers' own connections get rows and text of an unusual shape."""
    on_postgres = dsn.startswith("postgres")
    path = None if on_postgres else location.parse(dsn).path
    if kind in ("apsw", "sqlite3"):
        with closing(apsw.Connection(path) if kind == "apsw" else sqlite3.connect(path)) as plain:
            plain.execute("PRAGMA busy_timeout = 30000").fetchall()
            if kind == "apsw":
                plain.row_trace = _odd_row
            else:
                plain.row_factory, plain.text_factory = _odd_row, bytes
            yield plain
    elif kind == "async aiosqlite":
        async with aiosqlite.connect(path, timeout=30) as connection:
            connection.row_factory = _odd_row
            yield connection
    elif kind == "psycopg":
        odd = {"row_factory": dict_row, "cursor_factory": psycopg.ClientCursor}
        with closing(psycopg.connect(dsn, **odd)) as connection:
            yield connection
    elif kind == "async psycopg":
        async with await psycopg.AsyncConnection.connect(dsn, row_factory=dict_row) as connection:
            yield connection
    elif kind == "async asyncpg":
        connection = await asyncpg.connect(dsn, record_class=_OddRecord)
        try:
            yield connection
        finally:
            await connection.close()
    elif kind == "async asyncpg from a pool":
        making = asyncpg.create_pool(dsn, min_size=1, max_size=1, init=_decode_json)
        async with making as pool, pool.acquire() as connection:
            yield connection
    elif kind.startswith("async"):
        url = alchemy_url(dsn, "aiosqlite")
        engine = create_async_engine(url.replace("psycopg", "asyncpg") if kind in ASYNCPG else url)
        try:
            async with AsyncSession(engine) if "session" in kind else engine.connect() as either:
                yield either
        finally:
            await engine.dispose()
    else:
        engine = sqlalchemy.create_engine(alchemy_url(dsn, "pysqlite"))
        try:
            with Session(engine) if "session" in kind else engine.connect() as either:
                yield either
        finally:
            engine.dispose()


def alchemy_url(dsn, sqlite_driver):
    if dsn.startswith("postgres"):
        return f"postgresql+psycopg://{dsn.partition('://')[2]}"
    return f"sqlite+{sqlite_driver}:///{location.parse(dsn).path}?timeout=30"


@asynccontextmanager
async def open_caller(app, dsn, kind):
    async with _open(dsn, kind) as connection:
        yield Caller(app, connection, kind)
