"""A sandbox follows the application's transactions."""

import shutil
import sqlite3
import threading
from contextlib import closing

import apsw
import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import liteq
from liteq.testing import Sandbox
from tests.contrib.test_django import SOURCE
from tests.support.callers import KINDS, alchemy_url, open_caller
from tests.support.helpers import postgres_only
from tests.support.project import Project
from tests.support.sql import sql

pytestmark = pytest.mark.anyio

every_kind = pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])


@pytest.fixture
def ran():
    return []


@pytest.fixture
def note(jobs, ran):
    return jobs.task(name="note")(lambda n: ran.append(n))


def waiting(sandbox):
    return [call.args[0] for call in sandbox.enqueued()]


@every_kind
async def test_a_rollback_drops_the_job(jobs, dsn, kind, note, orders):
    with Sandbox(jobs) as sandbox:
        async with open_caller(jobs, dsn, kind) as caller:
            await caller.begin()
            await caller.enqueue(note, 1)
            await caller.execute("SAVEPOINT part")
            await caller.enqueue(note, 2, unique_key="k")
            assert waiting(sandbox) == [1, 2]
            await caller.execute("ROLLBACK TO part")
            assert not (await caller.enqueue(note, 3, unique_key="k")).duplicate
            assert waiting(sandbox) == [1, 3]
            await caller.end("commit")
            await caller.begin()
            dropped = await caller.enqueue(note, 4)
            await caller.end("rollback")
            await caller.begin()
            await caller.enqueue(note, 5)
            await caller.end("commit")
            await caller.begin()
            await caller.enqueue(note, "never committed")
            if kind == "async psycopg":
                await caller.end("close")  # Its `with` block would commit.
        assert waiting(sandbox) == [1, 3, 5]
        with pytest.raises(liteq.JobNotFound):
            dropped.info()


@every_kind
async def test_an_eager_job_runs_at_the_commit(jobs, dsn, kind, note, ran, orders):
    @jobs.task
    def count():
        ran.append(orders())
        sql(dsn, "DELETE FROM orders")

    with Sandbox(jobs, eager=True) as sandbox:
        async with open_caller(jobs, dsn, kind) as caller:
            await caller.begin()
            await caller.enqueue(note, "rolled back")
            await caller.end("rollback")
            await caller.begin()
            await caller.enqueue(count)
            await caller.execute("INSERT INTO orders VALUES (7)")
            await note.aenqueue("outside")
            assert ran == ["outside"]
            await caller.end("commit")
            assert ran == ["outside", [7]]
        assert (sandbox.enqueued(), orders()) == ([], [])


@pytest.mark.parametrize("connect", [sqlite3.connect, apsw.Connection])
@pytest.mark.parametrize("in_memory", [False, True])
def test_cancel_and_retry_are_undone(jobs, note, tmp_path, connect, in_memory):
    doomed = jobs.task(name="doomed", retries=0)(lambda: 1 / 0)
    path = ":memory:" if in_memory else str(tmp_path / "shop.db")
    with Sandbox(jobs) as sandbox, closing(connect(path)) as connection:
        dead = doomed.enqueue()
        sandbox.run()
        ready = note.enqueue(1)
        both = [dead, ready]
        for ending, states in [("ROLLBACK", ["dead", "ready"]), ("COMMIT", ["ready", "cancelled"])]:
            connection.execute("BEGIN")
            assert dead.retry(connection=connection)
            assert ready.cancel(connection=connection)
            assert [job.info().state for job in both] == ["ready", "cancelled"]
            connection.execute(ending)
            assert [job.info().state for job in both] == states


@pytest.mark.parametrize("connect", [sqlite3.connect, apsw.Connection])
def test_an_eager_job_can_write_to_the_file_right_after_a_block(jobs, ran, tmp_path, connect):
    path = str(tmp_path / "shop.db")

    @jobs.task
    def write():
        with closing(connect(path)) as other, other:
            other.execute("CREATE TABLE made (id)")
        ran.append(1)

    with Sandbox(jobs, eager=True), closing(connect(path)) as connection:
        with connection:
            write.using(connection=connection).enqueue()
            assert ran == []
        assert ran == [1]


def test_a_connection_of_another_thread(jobs, note, tmp_path):
    def request(ending):
        connection = sqlite3.connect(tmp_path / "shop.db")
        note.using(connection=connection).enqueue(ending)
        getattr(connection, ending)()
        connection.close()

    with Sandbox(jobs) as sandbox:
        for ending in ("rollback", "commit"):
            (thread := threading.Thread(target=request, args=[ending])).start()
            thread.join()
        assert waiting(sandbox) == ["commit"]


@postgres_only
def test_psycopgs_blocks_and_autocommit(jobs, dsn, note, ran):
    with Sandbox(jobs, eager=True), psycopg.connect(dsn, autocommit=True) as connection:
        joined = note.using(connection=connection)
        joined.enqueue(1)
        with connection.transaction():
            with connection.transaction():
                joined.enqueue(2)
            with connection.transaction(force_rollback=True):
                joined.enqueue(3)
            with psycopg.connect(dsn) as other:
                note.using(connection=other).enqueue(4)
            assert ran == [1, 4]
        assert ran == [1, 4, 2]


@postgres_only
def test_a_session_inside_the_tests_own_transaction(jobs, dsn, note, ran):
    engine = sqlalchemy.create_engine(alchemy_url(dsn, ""), poolclass=sqlalchemy.NullPool)
    with Sandbox(jobs, eager=True), engine.connect() as outer, outer.begin() as everything:
        session = scoped_session(sessionmaker(outer, join_transaction_mode="create_savepoint"))
        query = jobs.task(name="q")(lambda: ran.append(session.scalar(sqlalchemy.select(5))))
        note.using(connection=session).enqueue("rolled back")
        session.rollback()
        with session.begin_nested():
            query.using(connection=session).enqueue()
        assert ran == []
        session.commit()
        assert ran == [5]
        session.remove()
        everything.rollback()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_an_async_job_runs_on_the_loop_that_commits(jobs, ran):
    engine = create_async_engine("sqlite+aiosqlite://")
    sessions = async_sessionmaker(engine)

    @jobs.task
    async def query(n):
        async with sessions() as session:
            ran.append(await session.scalar(sqlalchemy.select(n)))

    with Sandbox(jobs, eager=True):
        async with sessions.begin() as session:
            await query.using(connection=session).aenqueue(1)
            nested = await session.begin_nested()
            await query.using(connection=session).aenqueue(2)
            await nested.rollback()
            assert ran == []
        assert ran == [1]
    await engine.dispose()


def test_a_job_that_runs_before_its_commit_is_warned_of(jobs, note, ran):
    engine = sqlalchemy.create_engine("sqlite://")
    with Sandbox(jobs) as sandbox, Session(engine) as session:
        note.using(connection=session).enqueue(1)
        with pytest.warns(RuntimeWarning, match="still open"):
            sandbox.run()
    engine.dispose()
    assert ran == [1]


async def test_a_connection_that_a_store_would_refuse_is_warned_of(jobs, note, tmp_path):
    with Sandbox(jobs) as sandbox, closing(sqlite3.connect(":memory:")) as connection:
        with pytest.warns(RuntimeWarning, match="builtins.object"):
            note.using(connection=object()).enqueue(1)
        with pytest.warns(RuntimeWarning, match="use the sync call"):
            await note.using(connection=connection).aenqueue(2)
        jobs.configure(tmp_path / "jobs.db")
        with pytest.warns(RuntimeWarning, match="opened with apsw"):
            note.using(connection=connection).enqueue(3)
        connection.commit()
        assert waiting(sandbox) == [1, 2, 3]
        connection.close()
        jobs.configure("postgresql:///shop")
        with pytest.warns(RuntimeWarning, match="closed database"):
            note.using(connection=connection).enqueue(4)


def test_a_dropped_job_frees_its_place_under_a_limit(jobs, ran):
    limited = jobs.task(name="limited", limit=liteq.Limit(running=1))(lambda n: ran.append(n))
    with Sandbox(jobs, eager=True) as sandbox, closing(sqlite3.connect(":memory:")) as connection:
        limited.using(connection=connection).enqueue(1)
        limited.enqueue(2)
        connection.rollback()
        sandbox.run()
    assert ran == [2]


def test_the_fixture_opens_djangos_sandbox(tmp_path):
    shutil.copytree(SOURCE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "test_user.py").write_text(
        "import django\n"
        "django.setup()\n"
        "def test_it(liteq_sandbox):\n"
        "    from shop import tasks\n"
        "    liteq_sandbox(eager=True)\n"
        "    assert tasks.plain.enqueue(1).result() == 1\n"
    )
    env = {
        "SHOP_DATABASE": '{"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}',
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    with Project(tmp_path, "unused.db") as project:
        assert "1 passed" in project.run("-m", "pytest", "-p", "liteq", "test_user.py", env=env)


def test_an_eager_job_waits_for_a_signal_that_commits(jobs):
    approve = jobs.task(name="approve")(lambda: liteq.current_job().receive("verdict"))
    with Sandbox(jobs, eager=True), closing(sqlite3.connect(":memory:")) as connection:
        job = approve.enqueue()
        job.signal("verdict", "no", connection=connection)
        connection.rollback()
        job.signal("verdict", "yes", connection=connection)
        assert job.info().state != "done"
        connection.commit()
        assert job.result(0) == "yes"
