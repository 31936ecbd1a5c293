import asyncio
import ctypes
import logging
import os
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

import liteq
from tests.support import postgres
from tests.support.helpers import wait_for
from tests.support.operating import as_user, cli, opened, waiting_for_locks, with_option
from tests.support.sql import sql

SESSIONS = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
    AND application_name = 'liteq'"""


def test_threads_and_tasks_share_a_bounded_pool(postgres_dsn):
    with opened(postgres_dsn, pool_size=3) as app:
        task = app.ref("a")

        async def from_tasks():
            return await asyncio.gather(*(task.aenqueue(n) for n in range(60, 120)))

        with ThreadPoolExecutor(8) as threads:
            first = threads.map(task.enqueue, range(60))
            second = asyncio.run(from_tasks())
            jobs = [*first, *second]
        assert [job.info().arguments for job in jobs] == [str(n) for n in range(120)]
        wait_for(lambda: 1 <= len(sql(postgres_dsn, SESSIONS)) <= 3)
    wait_for(lambda: not sql(postgres_dsn, SESSIONS))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("fork", [os.fork, ctypes.PyDLL(None).fork], ids=["hooks", "no hooks"])
def test_a_forked_child_leaves_the_parents_session_alone(postgres_dsn, fork):
    with opened(postgres_dsn) as app:
        app.ref("a").enqueue()
        wait_for(lambda: len(sql(postgres_dsn, SESSIONS)) == 1)
        [ours] = sql(postgres_dsn, SESSIONS)
        if (child := fork()) == 0:
            try:
                app.ref("a").enqueue()
                sessions = len(sql(postgres_dsn, SESSIONS))
                app.close()
                os._exit(sessions)
            finally:
                os._exit(99)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        assert app.ref("a").enqueue().id == 3
        wait_for(lambda: sql(postgres_dsn, SESSIONS) == [ours])


def test_a_wait_for_a_lock_is_bounded(postgres_dsn):
    with (
        opened(with_option(postgres_dsn, "lock_timeout=0.05")) as app,
        psycopg.connect(postgres_dsn) as mine,
    ):
        task = app.ref("a").using(unique_key="k")
        task.using(connection=mine).enqueue()
        with pytest.raises(liteq.StoreUnavailable, match="connection="):
            task.enqueue()
        mine.commit()
        assert task.enqueue().duplicate


def test_a_thread_waits_its_turn_for_a_connection(postgres_dsn):
    with opened(postgres_dsn, pool_size=1) as app, ThreadPoolExecutor(2) as threads:
        with psycopg.connect(postgres_dsn) as gate:
            gate.execute("LOCK TABLE liteq_jobs")
            jobs = threads.map(app.ref("a").enqueue, range(2))
            wait_for(lambda: waiting_for_locks(postgres_dsn))
        assert sorted(job.id for job in jobs) == [1, 2]
        wait_for(lambda: len(sql(postgres_dsn, SESSIONS)) == 1)


def test_connections_to_a_server_that_has_become_read_only_are_replaced(postgres_dsn):
    alter = f'ALTER DATABASE "{urlsplit(postgres_dsn).path[1:]}"'
    with opened(postgres_dsn) as app, psycopg.connect(postgres_dsn, autocommit=True) as admin:
        admin.execute(f"{alter} SET default_transaction_read_only = on")
        try:
            with pytest.raises(liteq.StoreUnavailable, match="read-only"):
                app.ref("a").enqueue()
        finally:
            admin.execute(f"{alter} RESET default_transaction_read_only")
        assert app.ref("a").enqueue().info().state == "ready"


def test_a_database_that_cannot_hold_all_text_is_refused(postgres_admin):
    name = f"liteq_latin_{os.getpid()}"
    sql(postgres_admin, f"CREATE DATABASE {name} TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    try:
        dsn = urlsplit(postgres_admin)._replace(path=f"/{name}").geturl()
        assert "ENCODING 'UTF8'" in cli("migrate", "--dsn", dsn, status=1)
    finally:
        sql(postgres_admin, f"DROP DATABASE {name} WITH (FORCE)")


def test_polling_neither_notifies_nor_listens(postgres_dsn):
    with (
        opened(with_option(postgres_dsn, "wakeups=poll")) as app,
        psycopg.connect(postgres_dsn, autocommit=True) as listener,
    ):
        channel = app._core.store.database._dialect.channel
        listener.execute(f"LISTEN {channel}")
        echo = app.task(lambda value: value, name="echo")
        with liteq.Worker(app, poll_interval=3600):
            assert [echo.enqueue(n).result(30) for n in range(2)] == [0, 1]
            with psycopg.connect(postgres_dsn) as mine:
                job = echo.using(connection=mine).enqueue(2)
            assert job.result(30) == 2
            assert sql(postgres_dsn, f"{SESSIONS} AND query LIKE 'LISTEN%'") == []
        sql(postgres_dsn, f"NOTIFY {channel}, 'the first'")
        assert [notice.payload for notice in listener.notifies(stop_after=1)] == ["the first"]


@pytest.fixture
def bouncer(postgres_dsn):
    if not postgres.find_pgbouncer():
        pytest.skip("Needs PgBouncer: `apt install pgbouncer`.")
    with postgres.PgBouncer(postgres_dsn) as bouncer:
        # With two sessions behind it, one client's transactions alternate between them.
        with psycopg.connect(bouncer.dsn) as one, psycopg.connect(bouncer.dsn) as two:
            one.execute("SELECT 1")
            two.execute("SELECT 1")
        yield bouncer


@pytest.mark.parametrize("declared", [True, False], ids=["declared", "noticed"])
def test_pgbouncer_carries_jobs_and_keeps_nothing_of_ours(bouncer, postgres_dsn, declared):
    with opened(bouncer.dsn, pooler=declared) as app:
        echo = app.task(lambda value: value, name="echo", limit=liteq.Limit(running=2))
        plain = app.task(lambda value: value, name="plain")
        with liteq.Worker(app, poll_interval=3600):
            jobs = [task.enqueue(n) for n in range(6) for task in (echo, plain)]
            assert [job.result(30) for job in jobs] == [n // 2 for n in range(12)]
            assert sql(postgres_dsn, "SELECT locked FROM liteq_workers") == [(False,)]
            cli("health", "--worker", "--timeout", 60, "--dsn", bouncer.dsn)
        cli("migrate", "--dsn", bouncer.dsn)
        assert "by polling" in cli("doctor", "--dsn", bouncer.dsn)
    left = """SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'enable|timeout'
        UNION ALL SELECT name FROM pg_prepared_statements
        UNION ALL SELECT pg_listening_channels()
        UNION ALL SELECT mode FROM pg_locks
            WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""
    assert [sql(bouncer.dsn, left) for _ in range(6)] == [[]] * 6


@pytest.mark.parametrize("dsn", ["postgres"], indirect=True)
def test_behind_pgbouncer_a_killed_workers_job_returns_after_stale_after(bouncer, project):
    project.write("""
        @jobs.task(name="work")
        def work():
            record("began")
            wait_at("never")
    """)
    job = project.app.ref("work").enqueue()
    worker = project.worker("--stale-after", 1, env={"LITEQ_DSN": bouncer.dsn})
    project.wait_for_events("began")
    worker.kill()
    worker.wait()
    [(last_heard,)] = sql(project.dsn, "SELECT heartbeat_at FROM liteq_workers")
    with opened(bouncer.dsn, pooler=True) as app:
        app.task(lambda: "rescued", name="work")
        with liteq.Worker(app):
            assert job.result(30) == "rescued"
    assert job.info().crashes == 1
    assert job.info().started_at.timestamp() > last_heard + 1


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://u:s3cret@127.0.0.1:1/db",
        "postgresql+psycopg://u:s3cret@127.0.0.1:1/db",
        "postgresql://127.0.0.1:1/db?password=s3cret",
        "postgresql://127.0.0.1:1?password=s3cret@127.0.0.1:1",
        "postgresql://u:s3cret@127.0.0.1:1/db?sslmod=require",
        "postgresql://u:s3cret@127.0.0.1:1/db?sslmode=maybe",
        "postgresql://u:s3cret@127.0.0.1:1/db?wakeups=never",
        "postgresql://u:a@s3cret@127.0.0.1:1/db",
        "postgresql://u:s3cret/a@127.0.0.1:1/db",
        "postgresql://u:1/s3cret@127.0.0.1:1/db",
        "postgresql://u:a?s3cret@127.0.0.1:1/db",
        "postgresql://u:s3cret%zz@127.0.0.1:1/db",
        "postgresql://u:s3cret@[::1/db",
        "postgresql:/u:s3cret@127.0.0.1:1/db",
        "postgress://u:s3cret@127.0.0.1:1/db",
        "jdbc:postgresql://u:s3cret@127.0.0.1:1/db",
        '"postgresql://u:s3cret@127.0.0.1:1/db"',
        "host=127.0.0.1 port=1 password=s3cret",
    ],
)
def test_no_error_shows_the_password(dsn):
    with opened(dsn) as app, pytest.raises(liteq.LiteqError) as caught:
        app.counts()
    shown = ["".join(traceback.format_exception(caught.value)), repr(caught.value)]
    shown += [repr(caught.value.__context__), cli("health", "--dsn", dsn, status=1)]
    assert "s3cret" not in "".join(shown)


def test_no_log_or_repr_shows_the_password(postgres_dsn, caplog):
    parts = urlsplit(postgres_dsn)
    password = parts.password or "s3cret"
    caplog.set_level(logging.DEBUG)
    with opened(as_user(postgres_dsn, parts.username, password)) as app:
        task = app.task(lambda: None, name="a")
        with liteq.Worker(app) as worker:
            sql(postgres_dsn, f"SELECT pg_terminate_backend(pid) FROM ({SESSIONS}) AS ours")
            wait_for(lambda: "Lost the listening connection" in caplog.text)
            job = task.enqueue()
            job.result(30)
        store = app._core.store
        things = [app, task, job, job.info(), worker, vars(app._core), vars(store)]
        shown = repr([*things, vars(store.database._pool)]) + caplog.text
    assert store.name in shown
    assert password not in shown


def test_a_dsn_in_the_wrong_place_is_not_repeated():
    dsn = "postgresql://u:s3cret@127.0.0.1:1/db"
    for args in (["migrate", dsn], ["move", "a.db", "to", dsn], [dsn]):
        assert "s3cret" not in cli(*args, status=2)
