"""What is particular to asyncpg. The tests beside this one run on it too."""

import asyncio
from contextlib import closing

import asyncpg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import create_async_engine

import liteq
from liteq._store.borrowed import Command
from tests.support.callers import ASYNCPG, open_caller
from tests.support.helpers import postgres_only
from tests.support.postgres import PgBouncer, find_pgbouncer

pytestmark = [pytest.mark.anyio, postgres_only]


@pytest.mark.parametrize("kind", ASYNCPG)
async def test_portable_sql_means_what_it_does_on_psycopg(app, dsn, echo, kind):
    echo.using(priority=1).enqueue()

    def ask(tx):
        return [
            tx.run("SELECT ?, ?, ?, ?, ?, ?, ? + ?", 1, 2**40, 0.5, True, "é", None, 1, 2),
            tx.run("SELECT priority FROM liteq_jobs WHERE priority < ?", 1.25),
            tx.run("SELECT count(*) FROM liteq_jobs WHERE priority IN (?*)", (1, 2**40)),
            tx.run("SELECT id FROM liteq_jobs WHERE id IN (?*) OR task IN (?*)", [], []),
            tx.run("SELECT substr(task, ?, ?) FROM liteq_jobs LIMIT ?", 2, 2, 5),
            tx.run("SELECT CASE WHEN ? THEN ? ELSE ? END", False, 1, 2),
            tx.run("SELECT value FROM TEXTS(?)", ["a", None]),
            tx.run("SELECT value FROM NUMBERS(?)", [3]),
            tx.run_each("SELECT ? AS a, ? AS b", [("x", 1), ("y", 2)]),
        ]

    database = app._core.store.database
    async with open_caller(app, dsn, kind) as caller:
        assert await database.arun(Command(ask), caller.connection) == database.write(ask)


async def test_each_loan_from_a_pool_is_its_own(app, dsn, echo):
    async with asyncpg.create_pool(dsn, min_size=1, max_size=1) as pool:
        for _ in range(2):
            async with pool.acquire() as connection, connection.transaction():
                await echo.using(connection=connection).aenqueue()
        with pytest.raises(liteq.StoreError, match="released to its pool"):
            await echo.using(connection=connection).aenqueue()
        with pytest.raises(liteq.ConfigError, match=r"asyncpg\.Pool.*Take one from a pool"):
            await echo.using(connection=pool).aenqueue()
    assert app.counts()["ready"] == 2


async def test_outside_a_transaction_a_batch_commits_by_itself_or_not_at_all(app, dsn, echo):
    async with open_caller(app, dsn, "async asyncpg") as caller:
        with pytest.raises(liteq.JobNotFound):
            await caller.enqueue_many([echo.prepare(), echo.using(after=999).prepare()])
        await caller.enqueue_many(echo.prepare("x" * n * 100) for n in range(250))
        assert (app.counts()["ready"], caller.connection.is_in_transaction()) == (250, False)
        ours = "SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'liteq[_]'"
        assert await caller.connection.fetchval(ours) == 0


async def test_sqlalchemy_keeps_its_isolation_level(app, dsn, echo):
    engine = create_async_engine(dsn.replace("postgresql://", "postgresql+asyncpg://"))
    async with engine.execution_options(isolation_level="REPEATABLE READ").connect() as connection:
        await echo.using(connection=connection).aenqueue()
        level = await connection.scalar(sqlalchemy.text("SHOW transaction_isolation"))
    assert (level, app.counts()["ready"]) == ("repeatable read", 0)
    async with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        await echo.using(connection=connection).aenqueue()
        assert app.counts()["ready"] == 1
    await engine.dispose()


async def test_errors_are_liteqs(app, dsn, echo, postgres_admin):
    async with open_caller(app, postgres_admin, "async asyncpg") as elsewhere:
        with pytest.raises(liteq.ConfigError, match="store's own database"):
            await elsewhere.enqueue(echo)
    async with open_caller(app, dsn, "async asyncpg") as caller:
        with pytest.raises(liteq.ConfigError, match="aenqueue"):
            echo.using(connection=caller.connection).enqueue()
        async with open_caller(app, dsn, "psycopg") as holder:
            await holder.enqueue(echo, unique_key="k")
            await caller.execute("SET LOCAL lock_timeout = 10")
            with pytest.raises(liteq.StoreUnavailable, match="held a lock") as caught:
                await caller.enqueue(echo, unique_key="k")
        assert isinstance(caught.value.__cause__, asyncpg.LockNotAvailableError)
        with pytest.raises(liteq.StoreError, match="transaction is aborted"):
            await caller.enqueue(echo)
    with pytest.raises(liteq.StoreUnavailable, match="closed"):
        await echo.using(connection=caller.connection).aenqueue()


@pytest.mark.skipif(not find_pgbouncer(), reason="Needs PgBouncer: `apt install pgbouncer`.")
async def test_through_pgbouncer(app, dsn):
    async def enqueue(pool):
        async with pool.acquire() as connection:
            first = await task.using(connection=connection).aenqueue()
            async with connection.transaction():
                await task.using(connection=connection, after=first).aenqueue()

    with PgBouncer(dsn) as pooler, closing(liteq.App(pooler.dsn)) as pooled:
        task = pooled.ref("any")
        sizes = {"min_size": 3, "max_size": 3, "statement_cache_size": 0}
        async with asyncpg.create_pool(pooler.dsn, **sizes) as pool:
            await asyncio.gather(*(enqueue(pool) for _ in range(6)))
    assert sum(app.counts().values()) == 12
