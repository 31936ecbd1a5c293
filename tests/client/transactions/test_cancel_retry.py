"""`cancel` and `retry` commit with the caller's transaction, which holds up no other job."""

import threading

import psycopg
import pytest

import liteq
from liteq import current_job
from liteq.testing import Sandbox
from tests.support.callers import KINDS, open_caller
from tests.support.helpers import postgres_only, wait_for
from tests.support.manual_worker import ManualWorker, states
from tests.support.operating import opened, with_option
from tests.support.sql import sql
from tests.support.workers import quiet_worker, reach

pytestmark = pytest.mark.anyio


@pytest.fixture
def patient(postgres_dsn):
    """An App that would wait for any lock for longer than a test lasts."""
    with opened(with_option(postgres_dsn, "lock_timeout=3600")) as app:
        yield app


@pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])
async def test_they_share_the_fate_of_the_transaction(app, dsn, kind, echo, orders):
    dead = app.task(lambda: 1 / 0, name="doomed", retries=0).using(unique_key="k").enqueue()
    done, later = echo.enqueue(), echo.using(delay=3600).enqueue()
    liteq.Worker(app).run(burst=True)
    ready = echo.enqueue()
    async with open_caller(app, dsn, kind) as caller:

        async def call(method, job):
            return await caller.call(job, method, connection=caller.connection)

        for ending in ("rollback", "commit"):
            assert states(ready, dead, later) == ["ready", "dead", "waiting"]
            await caller.begin()
            new = await caller.enqueue(echo)
            assert [await call("retry", job) for job in (new, done)] == [False, False]
            assert [await call("retry", job) for job in (dead, later)] == [True, True]
            assert [await call("cancel", job) for job in (ready, new)] == [True, True]
            assert [await call("cancel", job) for job in (ready, done)] == [False, False]
            for method in ("cancel", "retry"):
                with pytest.raises(liteq.JobNotFound):
                    await call(method, app.job(10**9))
            await caller.end(ending)
    assert states(ready, new, dead, later) == ["cancelled", "cancelled", "ready", "ready"]


@pytest.mark.parametrize(("dsn", "kind"), [KINDS[0], KINDS[-1]], indirect=["dsn"])
async def test_the_commit_wakes_a_worker_and_reaches_dependants(app, dsn, kind, echo, orders):
    delayed, parent = (echo.using(delay=3600).enqueue(n) for n in range(2))
    child = echo.using(after=parent).enqueue()
    with quiet_worker(app, poll_interval=3600):
        echo.enqueue().result(30)
        async with open_caller(app, dsn, kind) as caller:
            await caller.begin()
            await caller.call(delayed, "retry", connection=caller.connection)
            await caller.call(parent, "cancel", connection=caller.connection)
            await caller.end("commit")
        assert delayed.result(30) == 0
        reach(child, "cancelled")


@pytest.mark.filterwarnings("ignore:The sandbox ignores a connection")
async def test_a_sandbox_takes_them_at_once(app, echo):
    with Sandbox(app):
        job = echo.enqueue()
        assert (job.cancel(connection=object()), states(job)) == (True, ["cancelled"])
        assert (await job.aretry(connection=object()), states(job)) == (True, ["ready"])


@postgres_only
def test_the_transaction_holds_no_advisory_lock(app, dsn, echo):
    job = echo.using(delay=3600).enqueue()
    with psycopg.connect(dsn) as connection:
        job.cancel(connection=connection)
        job.retry(connection=connection)
        batch = [echo.using(unique_key=key).prepare() for key in "ab"]
        app.enqueue_many(batch, connection=connection)
        ours = f"locktype = 'advisory' AND pid = {connection.info.backend_pid}"
        assert sql(dsn, f"SELECT * FROM pg_locks WHERE {ours}") == []


@pytest.mark.parametrize(("ending", "state"), [("commit", "cancelled"), ("rollback", "done")])
@pytest.mark.parametrize("reports", [False, True])
def test_a_running_job_that_is_being_cancelled_holds_up_no_other(
    patient, postgres_dsn, ending, state, reports
):
    go, ended = threading.Event(), threading.Event()
    other = patient.task(lambda: 1, name="other", limit=liteq.Limit(running=5))

    @patient.task
    def slow():
        go.wait(30)
        if reports:
            current_job().progress(1)
            # Progress is stored in order, so this job's has been tried once the other's shows.
            witness = report.enqueue()
            wait_for(lambda: witness.info().progress)
        ended.set()

    @patient.task
    def report():
        current_job().progress(1)
        ended.wait(30)

    with quiet_worker(patient), psycopg.connect(postgres_dsn) as connection:
        job = slow.enqueue()
        reach(job, "running")
        assert job.cancel(connection=connection)
        go.set()
        assert ended.wait(30)
        assert [other.enqueue().result(30) for _ in range(3)] == [1, 1, 1]
        getattr(connection, ending)()
        reach(job, state)


def test_a_dependant_that_is_being_cancelled_holds_up_no_other(patient, postgres_dsn):
    task = patient.task(lambda: 1, name="task")
    parent = task.enqueue()
    held, free = (task.using(after=parent).enqueue() for _ in range(2))
    with psycopg.connect(postgres_dsn) as connection:
        held.cancel(connection=connection)
        with quiet_worker(patient):
            assert free.result(30) == 1
            connection.rollback()
            assert held.result(30) == 1


def test_a_held_job_that_is_being_cancelled_holds_up_no_other(patient, postgres_dsn):
    task = patient.task(lambda: 1, name="task", limit=liteq.Limit(running=1))
    held, free = task.enqueue(), task.enqueue()
    with psycopg.connect(postgres_dsn) as connection:
        held.cancel(connection=connection)
        with quiet_worker(patient, drain_timeout=0):
            try:
                assert free.result(15) == 1
            finally:
                connection.rollback()
            assert held.result(30) == 1


def test_recovery_passes_over_a_job_that_is_being_cancelled(patient, postgres_dsn):
    worker = ManualWorker(patient, "w")
    job = patient.job(worker.start().id)
    with psycopg.connect(postgres_dsn) as connection:
        job.cancel(connection=connection)
        assert worker.crash() == ([], [])
    assert worker.crash() == ([job.id], [])
    assert states(job) == ["cancelled"]
