"""Connections that cannot be joined are refused, and their transactions are left unharmed."""

import sqlite3
from contextlib import closing

import aiosqlite
import apsw
import psycopg
import psycopg2
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import liteq
from tests.support.callers import alchemy_url
from tests.support.helpers import postgres_only, sqlite_only
from tests.support.sql import connect, sql

shared_file = pytest.mark.parametrize("dsn", ["sqlite3"], indirect=True)
both = pytest.mark.parametrize("dsn", ["sqlite3", "postgres"], indirect=True)

TRY_TO_WRITE = """
import sqlite3
try:
    sqlite3.connect("jobs.db", timeout=0).execute("BEGIN IMMEDIATE")
except sqlite3.OperationalError as error:
    print(error)
"""


@sqlite_only
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_the_unsafe_mix_is_refused_with_the_applications_locks_intact(app, echo, project, journal):
    with closing(sqlite3.connect(project.dsn)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE orders (id)")
        connection.execute("INSERT INTO orders VALUES (1)")
        for enqueue in (echo.using(connection=connection).enqueue, echo.enqueue):
            with pytest.raises(liteq.ConfigError, match=r"jobs\.db\?driver=sqlite3"):
                enqueue()
        assert "locked" in project.run("-S", "-c", TRY_TO_WRITE)
        connection.commit()
        assert connection.execute("SELECT name FROM sqlite_master").fetchall() == [("orders",)]
        assert connection.execute("SELECT id FROM orders").fetchall() == [(1,)]


@shared_file
def test_the_mix_is_refused_the_other_way_round_too(echo, sqlite_dsn):
    with closing(apsw.Connection(sqlite_dsn)) as connection:
        for enqueue in (echo.using(connection=connection).enqueue, echo.enqueue):
            with pytest.raises(liteq.ConfigError, match=r"\?driver=apsw"):
                enqueue()


@sqlite_only
def test_tables_are_made_among_others_only_if_the_driver_is_named(app, dsn, sqlite3_dsn):
    sql(sqlite3_dsn, "CREATE TABLE orders (id)")
    with pytest.raises(liteq.ConfigError, match=r"'orders'.*\?driver=sqlite3"):
        app.counts()
    assert sql(sqlite3_dsn, "PRAGMA journal_mode") == [("delete",)]
    with closing(liteq.App(sqlite3_dsn)) as sharing:
        sharing.counts()
    with pytest.raises(liteq.ConfigError, match=r"is shared with.*\?driver=sqlite3"):
        app.counts()


@sqlite_only
def test_a_tool_may_add_tables_later(app, dsn, echo):
    echo.enqueue()
    app.close()
    sql(dsn, "CREATE TABLE _litestream_seq (id)")
    assert app.counts()["ready"] == 1


@shared_file
@pytest.mark.parametrize("name", ["other.db", ":memory:"])
def test_another_sqlite_database(echo, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect(name)) as connection:
        with pytest.raises(liteq.ConfigError, match="the store's own file"):
            echo.using(connection=connection).enqueue()
        assert connection.execute("SELECT * FROM sqlite_master").fetchall() == []


@postgres_only
def test_another_postgres_database(echo, postgres_admin, dsn):
    with psycopg.connect(postgres_admin) as connection:
        with pytest.raises(liteq.ConfigError, match="store's own database"):
            echo.using(connection=connection).enqueue()
        # The transaction is still usable. Now it leads to another store's tables.
        connection.execute("CREATE TEMP TABLE liteq_meta AS SELECT 'store_id' AS name, '' AS value")
        with pytest.raises(liteq.ConfigError, match="store's own database"):
            echo.using(connection=connection).enqueue()


@both
def test_another_driver_or_no_connection_at_all(app, dsn, echo, postgres_admin):
    engine = sqlalchemy.create_engine(alchemy_url(dsn, "pysqlite"))
    other = sqlite3.connect(":memory:") if dsn.startswith("postgres") else connect(postgres_admin)
    with closing(psycopg2.connect(postgres_admin)) as old, closing(other):
        for wrong, name in [
            (old, "psycopg2"),
            (other, "Connection"),
            (engine, "Engine"),
            (dsn, "str"),
        ]:
            with pytest.raises(liteq.ConfigError, match=rf"connection= is a \S*{name}.*Pass a"):
                echo.using(connection=wrong).enqueue()
    assert app.counts()["ready"] == 0


@both
@pytest.mark.anyio
async def test_sync_and_async_are_not_mixed(dsn, echo):
    engine = create_async_engine(alchemy_url(dsn, "aiosqlite"))
    async with AsyncSession(engine) as session:
        with pytest.raises(liteq.ConfigError, match="aenqueue"):
            echo.using(connection=session).enqueue()
        with pytest.raises(liteq.ConfigError, match="aenqueue"):
            await session.run_sync(lambda inner: echo.using(connection=inner).enqueue())
    await engine.dispose()
    with closing(connect(dsn)) as sync, pytest.raises(liteq.ConfigError, match=r"task\.enqueue"):
        await echo.using(connection=sync).aenqueue()


@both
@pytest.mark.anyio
async def test_a_closed_connection(dsn, echo, sqlite_dsn):
    plain = connect(dsn)
    wrapped = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect()
    for connection in (plain, wrapped):
        connection.close()
        with pytest.raises(liteq.StoreError, match="closed"):
            echo.using(connection=connection).enqueue()
    on_postgres = dsn.startswith("postgres")
    gone = await (
        psycopg.AsyncConnection.connect(dsn) if on_postgres else aiosqlite.connect(sqlite_dsn)
    )
    await gone.close()
    with pytest.raises(liteq.StoreError):
        await echo.using(connection=gone).aenqueue()


def test_with_migrate_off_missing_tables_name_the_command(sqlite3_dsn):
    app = liteq.App(sqlite3_dsn, migrate=False)
    with closing(connect(sqlite3_dsn)) as connection:
        connection.execute("BEGIN")
        connection.execute("CREATE TABLE orders (id)")
        with pytest.raises(liteq.SchemaError, match="liteq migrate"):
            app.ref("ship").using(connection=connection).enqueue()
        connection.execute("COMMIT")
    assert sql(sqlite3_dsn, "SELECT name FROM sqlite_master") == [("orders",)]


@shared_file
def test_a_transaction_that_has_read_is_told_how_to_wait(dsn, echo):
    echo.enqueue()
    with closing(connect(dsn)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT * FROM liteq_jobs").fetchall()
        echo.enqueue()
        with pytest.raises(liteq.StoreUnavailable, match="BEGIN IMMEDIATE"):
            echo.using(connection=connection).enqueue()
