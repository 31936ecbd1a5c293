"""A step that is part of the job's own transaction writes there exactly once."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import psycopg
import pytest
import sqlalchemy
from sqlalchemy import orm

import liteq
from liteq import current_job
from liteq.testing import Sandbox
from tests.support.callers import KINDS, alchemy_url, open_caller
from tests.support.helpers import every_driver, postgres_only, wait_for
from tests.support.operating import opened, with_option
from tests.support.sql import connect, sql
from tests.support.workers import quiet_worker, reach

every_kind = pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])
shared_file = pytest.mark.parametrize("dsn", ["sqlite3"], indirect=True)
both = pytest.mark.parametrize("dsn", ["sqlite3", "postgres"], indirect=True)


@pytest.fixture(params=["worker", "sandbox"])
def run(request, app):
    """Runs one job of a function to its end, and gives the job's info and result."""

    def run(fn, **options):
        task = app.task(fn, name="task", backoff=0, **{"retries": 0} | options)
        if request.param == "worker":
            job = task.enqueue()
            with quiet_worker(app):
                wait_for(lambda: job.info().state in ("done", "dead"))
            return job.result(0)
        with Sandbox(app) as sandbox:
            job = task.enqueue()
            sandbox.run()
            return job.result(0)

    return run


def insert(order):
    return f"INSERT INTO orders VALUES ({order})"


@every_kind
def test_a_step_shares_the_fate_of_the_transaction(app, dsn, kind, run, orders):
    seen = []

    async def place():
        attempt = current_job().attempt
        async with open_caller(app, dsn, kind) as caller:
            with pytest.raises(liteq.ConfigError, match="no open transaction"):
                await caller.step("early", insert(0))
            await caller.begin()
            seen.append(await caller.step("order", insert(attempt), (attempt, "placed")))
            await caller.end("rollback" if attempt == 1 else "commit")
        assert attempt == 3

    run(place, retries=2)
    assert (orders(), seen) == ([2], [(1, "placed"), (2, "placed"), (2, "placed")])


@every_kind
def test_a_job_may_go_on_after_a_failure_or_a_rollback(app, dsn, kind, run, orders):
    async def place():
        async with open_caller(app, dsn, kind) as caller:
            await caller.execute(insert(1))
            with pytest.raises(ZeroDivisionError):
                await caller.step("order", insert(2), lambda: 1 / 0)
            with pytest.raises(Exception, match="nowhere"):
                await caller.step("order", "SELECT * FROM nowhere")
            await caller.execute("SAVEPOINT inner_block")
            await caller.step("order", insert(3))
            await caller.execute("ROLLBACK TO inner_block")
            await caller.step("order", insert(4))
            with pytest.raises(liteq.ConfigError, match="two steps named 'order'"):
                await caller.step("order", insert(5))
            await caller.end("commit")
        with pytest.raises(liteq.ConfigError, match="two steps named 'order'"):
            await current_job().astep("order", int)

    run(place)
    assert orders() == [1, 4]


@both
def test_a_name_that_is_used_twice_fails_on_every_attempt(dsn, run, orders):
    def place():
        with closing(connect(dsn)) as connection:
            for ending in ("ROLLBACK", "COMMIT", "COMMIT"):
                connection.execute("BEGIN")
                current_job().using(connection=connection).step("order", int)
                connection.execute(ending)
                endings.append(ending)

    endings = []
    with pytest.raises(liteq.JobFailed, match="two steps named 'order'"):
        run(place, retries=1)
    assert endings == ["ROLLBACK", "COMMIT"] * 2


@both
def test_a_step_that_commits_by_itself_ends_the_job(dsn, run, orders):
    def place():
        with closing(connect(dsn)) as connection:
            connection.execute("BEGIN")

            def write():
                connection.execute(insert(1))
                connection.execute("COMMIT")

            current_job().using(connection=connection).step("order", write)

    with pytest.raises(liteq.JobFailed, match="'order' ended the transaction"):
        run(place, retries=2)
    assert orders() == [1]


@both
def test_a_session_keeps_what_it_held_back_before_a_step_that_fails(dsn, run, orders):
    class Order(orm.declarative_base()):
        __tablename__ = "orders"
        id = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)

    engine = sqlalchemy.create_engine(alchemy_url(dsn, "pysqlite"))

    def place():
        with orm.Session(engine) as session, session.begin():

            def fail():
                session.add(Order(id=2))
                raise KeyError

            joined = current_job().using(connection=session)
            session.add(Order(id=1))
            with pytest.raises(KeyError):
                joined.step("order", fail)
            joined.step("order", session.add, Order(id=3))

    run(place)
    engine.dispose()
    assert orders() == [1, 3]


@both
def test_a_session_can_try_a_step_again_after_it_has_flushed(dsn, run, orders):
    class Order(orm.declarative_base()):
        __tablename__ = "orders"
        id = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)

    sql(dsn, "CREATE UNIQUE INDEX one_order ON orders (id)")
    engine, commits = sqlalchemy.create_engine(alchemy_url(dsn, "pysqlite")), []

    def place():
        with orm.Session(engine) as session, session.begin():
            sqlalchemy.event.listen(session, "after_commit", commits.append)
            joined, order = current_job().using(connection=session), Order(id=1)
            with pytest.raises(ZeroDivisionError):
                joined.step("order", lambda: (session.add(order), session.flush(), 1 / 0))
            joined.step("order", session.add, order)
            session.expunge(order)
            with pytest.raises(sqlalchemy.exc.IntegrityError), session.begin_nested():
                joined.step("other", session.add, Order(id=1))
            joined.step("other", session.add, Order(id=2))
            assert not commits

    run(place)
    engine.dispose()
    assert orders() == [1, 2]


@both
def test_a_declared_step_that_saw_cancelled_is_undone(dsn, run, orders):
    def place():
        job = current_job()
        with closing(connect(dsn)) as connection:

            def write():
                connection.execute(insert(job.attempt))
                wait_for(lambda: job.attempt > 1 or job.cancelled)

            connection.execute("BEGIN")
            try:
                job.using(connection=connection).step("order", write)
            finally:
                connection.execute("COMMIT")

    run(place, retries=1, timeout=0.05)
    assert orders() == [2]


@pytest.mark.parametrize(
    ("dsn", "kind"),
    [("sqlite3", "async aiosqlite"), ("postgres", "async psycopg")],
    indirect=["dsn"],
)
def test_steps_that_share_a_connection_do_not_undo_each_other(app, dsn, kind, run, orders):
    async def place():
        async with open_caller(app, dsn, kind) as caller:
            await caller.begin()
            steps = [caller.step(f"{n}", insert(n), lambda n=n: 1 / (n % 2)) for n in range(6)]
            await asyncio.gather(*steps, return_exceptions=True)
            joined = current_job().using(connection=caller.connection)
            await joined.astep("outer", caller.step, "inner", insert(7))
            await caller.end("commit")

    run(place)
    assert orders() == [1, 3, 5, 7]


@every_driver
def test_a_lost_claim_raises_and_leaves_no_writes_even_if_the_job_commits(app, dsn, orders):
    raised = []

    @app.task
    def place():
        with closing(connect(dsn)) as connection:
            connection.execute("BEGIN")
            connection.execute("UPDATE liteq_jobs SET token = token + 1")
            connection.execute("COMMIT")
            connection.execute("BEGIN")
            try:
                joined = current_job().using(connection=connection)
                joined.step("order", lambda: connection.execute(insert(1)) and None)
            except liteq.JobCancelled as error:
                raised.append(error)
            connection.execute("COMMIT")
        finished.set()

    finished = threading.Event()
    place.enqueue()
    with quiet_worker(app, drain_timeout=0):
        assert finished.wait(30)
    assert (len(raised), orders(), sql(dsn, "SELECT * FROM liteq_steps")) == (1, [], [])


@postgres_only
@pytest.mark.parametrize("first_ends", ["COMMIT", "ROLLBACK"])
def test_an_open_step_stalls_neither_progress_nor_recovery(app, dsn, orders, first_ends):
    stepped, go = threading.Event(), threading.Event()

    @app.task(keep=60)
    def place():
        job = current_job()
        with closing(connect(dsn)) as connection:
            connection.execute("BEGIN")

            def write():
                connection.execute(insert(job.attempt))
                return job.attempt

            order = job.using(connection=connection).step("order", write)
            if job.attempt == 1:
                job.progress(1, 2)
                stepped.set()
                go.wait(30)
            connection.execute(first_ends if job.attempt == 1 else "COMMIT")
        return order

    job = place.enqueue()
    with quiet_worker(app, 1):
        assert stepped.wait(30)
        wait_for(lambda: job.info().progress == (1, 2))
        assert sql(dsn, "SELECT id FROM liteq_jobs FOR UPDATE NOWAIT") == [(job.id,)]
        [first] = app._core.store.workers.all()
        with quiet_worker(app, 1):
            app._core.store.workers.retire(first.record.id, first.record.heartbeat_at + 0)
            waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"
            wait_for(lambda: sql(dsn, waits))
            go.set()
            winner = 1 if first_ends == "COMMIT" else 2
            assert (job.result(30), orders()) == (winner, [winner])


@every_driver
def test_a_job_that_leaves_no_trace_leaves_no_steps(app, dsn):
    @app.task(keep=0)
    def place():
        with closing(connect(dsn)) as connection:
            connection.execute("BEGIN")
            current_job().using(connection=connection).step("order", int)
            connection.execute("COMMIT")

    place.enqueue()
    liteq.Worker(app).run(burst=True)
    assert (sum(app.counts().values()), sql(dsn, "SELECT * FROM liteq_steps")) == (0, [])


CHILD = """
import os
from contextlib import closing
import liteq
from tests.support.sql import connect

app = liteq.App(os.environ["LITEQ_DSN"])

@app.task(name="place", executor="process", retries=2, backoff=0)
def place():
    job = liteq.current_job()
    with closing(connect(os.environ["LITEQ_DSN"])) as connection:
        connection.execute("BEGIN")
        write = lambda: connection.execute(f"INSERT INTO orders VALUES ({job.attempt})") and None
        job.using(connection=connection).step("order", write)
        if job.attempt == 1:
            os._exit(1)
        connection.execute("COMMIT")
    assert job.attempt == 3

if __name__ == "__main__":
    job = place.enqueue()
    with liteq.Worker(app):
        job.result(30)
"""


@both
def test_in_a_child_process_that_dies_before_its_commit(project, orders, tmp_path):
    (tmp_path / "shop.py").write_text(CHILD)
    project.run("shop.py", env={"PYTHONPATH": os.getcwd()})
    assert orders() == [2]


@shared_file
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("locked_by", "charges"), [("job", 0), ("step", 1)])
def test_a_plain_step_inside_a_write_transaction_on_the_file_ends_the_job(
    dsn, sqlite_dsn, orders, is_async, locked_by, charges
):
    charged = []
    with (
        opened(with_option(dsn, "lock_timeout=0.3")) as app,
        closing(sqlite3.connect(sqlite_dsn, check_same_thread=False)) as connection,
    ):

        def charge():
            charged.append(1)
            connection.execute(insert(2))

        def prepare():
            if locked_by == "job":
                connection.execute(insert(1))

        def pay():
            with connection:
                prepare()
                with pytest.raises(liteq.Abort):  # To catch it changes nothing.
                    current_job().step("charge", charge)

        async def apay():
            with connection:
                prepare()
                await current_job().astep("charge", charge)

        job = app.task(apay if is_async else pay, name="pay", retries=2, backoff=0).enqueue()
        with quiet_worker(app):
            reach(job, "dead")
        assert (len(charged), job.info().attempts) == (charges, 1)
        assert "Step 'charge'" in job.info().error
        assert "using(connection=…).step" in job.info().error


@postgres_only
def test_a_step_that_has_run_waits_out_a_failure_to_store_it(dsn):
    charged = []
    waits = "SELECT query_start FROM pg_stat_activity WHERE wait_event = 'relation'"
    with opened(with_option(dsn, "lock_timeout=0.05")) as app, psycopg.connect(dsn) as other:

        def charge():
            charged.append(other.execute("LOCK TABLE liteq_steps"))

        job = app.task(lambda: current_job().step("charge", charge), name="pay").enqueue()
        with quiet_worker(app):
            tries = set()
            wait_for(lambda: tries.update(sql(dsn, waits)) or len(tries) > 1)
            other.rollback()
            job.result(30)
        assert (len(charged), job.info().attempts) == (1, 1)
