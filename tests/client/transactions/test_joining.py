"""A job that is enqueued in the application's transaction runs after its commit, or never."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import aiosqlite
import anyio
import psycopg
import pytest

import liteq
from tests.support.callers import ASYNCPG, KINDS, open_caller
from tests.support.helpers import every_driver, postgres_only, wait_for
from tests.support.sql import connect, sql

pytestmark = pytest.mark.anyio

shared_file = pytest.mark.parametrize("dsn", ["sqlite3"], indirect=True)
async_drivers = pytest.mark.parametrize(
    ("dsn", "kind"),
    [
        ("sqlite3", "async aiosqlite"),
        ("postgres", "async psycopg"),
        *(("postgres", k) for k in ASYNCPG[:3]),
    ],
    indirect=["dsn"],
)


def total(app):
    return sum(app.counts().values())


@pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])
async def test_jobs_of_every_kind_share_the_fate_of_the_transaction(app, dsn, kind, echo, orders):
    async def place(order):
        first = await caller.enqueue(echo, "first")  # Before the caller has begun anything.
        await caller.execute(f"INSERT INTO orders VALUES ({order})")
        unique, twin = [await caller.enqueue(echo, "unique", unique_key="k") for _ in "12"]
        assert (twin.id, twin.duplicate, unique.duplicate) == (unique.id, True, False)
        with pytest.raises(liteq.JobNotFound):
            await caller.enqueue_many([echo.prepare(), echo.using(after=10**9).prepare()])
        return [
            first,
            unique,
            await caller.enqueue(echo, "delayed", delay=0.02),
            await caller.enqueue(echo, "child", after=first),
            *await caller.enqueue_many(echo.prepare(n) for n in range(3)),
        ]

    with liteq.Worker(app, poll_interval=3600):
        async with open_caller(app, dsn, kind) as caller:
            await place(1)
            await caller.end("rollback")
            jobs = await place(2)
            await anyio.sleep(0.05)  # A slow commit, which the wake-ups arrive well before.
            assert (total(app), orders()) == (0, [])
            await caller.end("commit")
        assert [job.result(15) for job in jobs] == ["first", "unique", "delayed", "child", 0, 1, 2]
    assert (total(app), orders()) == (7, [2])


@every_driver
def test_a_slow_commit_wakes_an_idle_worker(app, dsn, echo):
    with liteq.Worker(app, poll_interval=3600), closing(connect(dsn)) as connection:
        for options in ({}, {"delay": 0.15}):
            echo.enqueue().result(15)
            connection.execute("BEGIN")
            job = echo.using(connection=connection, **options).enqueue("late")
            time.sleep(0.1)  # The wake-up has come and gone.
            connection.execute("COMMIT")
            assert job.result(15) == "late"


@every_driver
def test_outside_a_transaction_a_batch_commits_by_itself_or_not_at_all(app, dsn, echo):
    with closing(connect(dsn)) as connection:
        with pytest.raises(liteq.JobNotFound):
            app.enqueue_many([echo.using(after=999).prepare()], connection=connection)
        app.enqueue_many([echo.prepare(), echo.prepare()], connection=connection)
        assert total(app) == 2


@shared_file
def test_a_batch_that_fails_halfway_undoes_only_itself(app, dsn, echo, orders):
    with closing(connect(dsn)) as connection:
        connection.execute(
            """CREATE TEMP TRIGGER fussy BEFORE INSERT ON liteq_jobs WHEN new.priority = 9
            BEGIN SELECT RAISE(ABORT, 'not that one'); END"""
        )
        connection.execute("BEGIN")
        connection.execute("INSERT INTO orders VALUES (1)")
        batch = [echo.prepare(), echo.using(priority=9, unique_key="k").prepare()]
        with pytest.raises(liteq.StoreError, match="not that one"):
            app.enqueue_many(batch, connection=connection)
        connection.execute("COMMIT")
    assert (total(app), orders()) == (0, [1])


@async_drivers
async def test_tasks_that_share_a_connection_do_not_undo_each_other(app, dsn, kind, echo):
    app.counts()
    async with open_caller(app, dsn, kind) as caller:
        batches = [
            [echo.prepare(), echo.using(after=999 if n % 2 else []).prepare()] for n in range(6)
        ]
        results = await asyncio.gather(*map(caller.enqueue_many, batches), return_exceptions=True)
        await caller.end("commit")
    assert [type(result) for result in results] == [list, liteq.JobNotFound] * 3
    assert total(app) == 6


@shared_file
async def test_a_cancelled_enqueue_leaves_no_transaction_open(app, echo, sqlite_dsn):
    app.counts()
    async with aiosqlite.connect(sqlite_dsn, isolation_level=None) as connection:
        loop = asyncio.get_running_loop()

        def cancel_at_begin(statement):
            if statement.startswith("BEGIN"):
                loop.call_soon_threadsafe(scope.cancel)

        await connection.set_trace_callback(cancel_at_begin)
        with anyio.CancelScope() as scope:
            await echo.using(connection=connection).aenqueue()
        assert (scope.cancelled_caught, connection.in_transaction, total(app)) == (True, False, 0)


@postgres_only
@pytest.mark.parametrize("kind", ["async psycopg", "async asyncpg", "async session on asyncpg"])
@pytest.mark.parametrize("by", ["anyio", "asyncio"])
async def test_a_cancelled_wait_for_a_key_leaves_the_connection_usable(app, dsn, echo, kind, by):
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"

    async def enqueue():
        with scope:
            await caller.enqueue(echo, unique_key="k")

    with psycopg.connect(dsn) as holder:
        echo.using(unique_key="k", connection=holder).enqueue()
        async with open_caller(app, dsn, kind) as caller:
            scope, task = anyio.CancelScope(), asyncio.create_task(enqueue())
            await anyio.to_thread.run_sync(wait_for, lambda: sql(dsn, waiting))
            (scope if by == "anyio" else task).cancel()
            await asyncio.wait([task])
            assert scope.cancelled_caught or task.cancelled()
            await caller.end("rollback")
            job = await caller.enqueue(echo)
            await caller.end("commit")
        holder.rollback()
    assert (total(app), job.info().unique_key) == (1, None)


@postgres_only
async def test_a_cancelled_enqueue_in_autocommit_mode_ends_its_own_transaction(app, dsn, echo):
    unique = echo.using(unique_key="k")
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
    with psycopg.connect(dsn) as holder:
        unique.using(connection=holder).enqueue()
        async with await psycopg.AsyncConnection.connect(dsn, autocommit=True) as connection:
            async with anyio.create_task_group() as group:
                group.start_soon(unique.using(connection=connection).aenqueue)
                await anyio.to_thread.run_sync(wait_for, lambda: sql(dsn, waiting))
                group.cancel_scope.cancel()
            assert connection.info.transaction_status.name == "IDLE"
            holder.rollback()
    assert total(app) == 0


@postgres_only
def test_pipeline_mode(app, dsn, echo):
    with psycopg.connect(dsn) as connection, connection.pipeline():
        jobs = app.enqueue_many([echo.prepare(), echo.prepare()], connection=connection)
    assert [job.info().state for job in jobs] == ["ready", "ready"]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_the_first_enqueue_makes_the_tables_in_the_callers_transaction(
    sqlite_dsn, sqlite3_dsn, journal
):
    app = liteq.App(sqlite3_dsn)
    with closing(app), closing(sqlite3.connect(sqlite_dsn)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE orders (id)")
        for order, end in [(1, connection.rollback), (2, connection.commit)]:
            connection.execute("INSERT INTO orders VALUES (?)", [order])
            app.ref("ship").using(connection=connection).enqueue(order)
            end()
        assert total(app) == 1
        assert connection.execute("SELECT id FROM orders").fetchall() == [(2,)]
        assert connection.execute("PRAGMA journal_mode").fetchall() == [("wal",)]


@shared_file
def test_making_the_tables_does_not_commit_the_job_early(app, echo, sqlite_dsn):
    with closing(sqlite3.connect(sqlite_dsn)) as connection:
        echo.using(connection=connection).enqueue()
        connection.rollback()
    assert total(app) == 0


@shared_file
@pytest.mark.parametrize("has_tables", [False, True])
def test_a_deferred_transaction_waits_for_the_write_lock(app, dsn, echo, sqlite_dsn, has_tables):
    if has_tables:
        app.counts()
    with closing(connect(dsn)) as holder, closing(connect(dsn)) as connection:
        holder.execute("PRAGMA journal_mode = wal").fetchall()
        holder.execute("BEGIN IMMEDIATE")
        holder.execute("CREATE TABLE other (id)")
        connection.execute("BEGIN")
        release = threading.Timer(0.1, holder.execute, ["COMMIT"])
        release.start()
        echo.using(connection=connection).enqueue()
        release.join()
        connection.execute("COMMIT")
    assert total(app) == 1


@postgres_only
async def test_an_enqueue_that_is_cancelled_before_its_long_payload_leaves_no_job(app, dsn, echo):
    with psycopg.connect(dsn) as holder:
        holder.execute("LOCK TABLE liteq_payloads")
        async with await psycopg.AsyncConnection.connect(dsn) as connection:
            await connection.execute("SELECT 1")
            async with anyio.create_task_group() as group:
                group.start_soon(echo.using(connection=connection).aenqueue, "x" * 100_000)
                waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
                await anyio.to_thread.run_sync(wait_for, lambda: sql(dsn, waiting))
                group.cancel_scope.cancel()
            holder.rollback()
            kept = await connection.execute("SELECT count(*) FROM liteq_jobs")
            assert await kept.fetchone() == (0,)
