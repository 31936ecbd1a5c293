"""Stopping: what is waited for, what is handed back, and what it costs the job."""

import asyncio
import signal
import threading
from contextlib import closing

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.sql import connect
from tests.support.workers import NO_FALLBACK, burst, counts, on_each_loop, quiet_worker, reach


def test_a_signal_lets_running_jobs_finish_and_starts_no_others(project):
    project.write("""
        @jobs.worker_lifespan
        def lifespan():
            yield
            record("closed")

        @jobs.task
        def sync():
            record("began")
            wait_at("gate")
            return liteq.current_job().cancelled

        @jobs.task
        async def coroutine():
            record("began")
            await await_at("gate")
            return liteq.current_job().cancelled
        """)
    process = project.worker("--drain-timeout", "3600", *NO_FALLBACK)
    jobs = [project.enqueue("sync"), project.enqueue("coroutine")]
    project.wait_for_events("began", 2)
    process.send_signal(signal.SIGINT)
    store = project.app._core.store
    wait_for(lambda: store.workers.all()[0].record.slot is None)
    late = project.enqueue("sync")
    project.open("gate")
    assert process.wait(30) == 0
    assert [job.result(0) for job in jobs] == [False, False]
    assert (late.info().state, late.info().worker) == ("ready", None)
    assert len(project.events("closed")) == 1
    assert store.workers.all() == []


STUBBORN = """
    @jobs.task
    def thread():
        record("began")
        time.sleep(3600)

    @jobs.task
    async def deaf():
        record("began")
        with anyio.CancelScope(shield=True):
            await anyio.sleep(3600)

    @jobs.task
    async def blocking():
        record("began")
        time.sleep(3600)
    """


@pytest.mark.parametrize(
    ("dsn", "drain_timeout", "names"),
    [
        ("sqlite", 0.05, ["thread", "deaf"]),
        ("sqlite", 3600, ["thread", "deaf", "blocking"]),
        ("postgres", 0.05, ["thread", "deaf", "blocking"]),
    ],
    indirect=["dsn"],
)
def test_the_timeout_or_a_second_signal_ends_the_wait_and_is_no_crash(
    project, drain_timeout, names
):
    project.write(STUBBORN)
    process = project.worker("--drain-timeout", drain_timeout, *NO_FALLBACK)
    jobs = list(map(project.enqueue, names))
    project.wait_for_events("began", len(jobs))
    process.terminate()
    if drain_timeout == 3600:
        project.wait_for_log(process, "is stopping")
        process.terminate()
    assert process.wait(30) == 0
    assert "still running" in process.log.read_text()

    for name in names:
        project.app.task(lambda: liteq.current_job().attempt, name=f"myapp.{name}")
    burst(project.app)
    assert [(job.result(0), job.info().crashes) for job in jobs] == [(1, 0)] * len(jobs)


@on_each_loop
def test_async_jobs_are_cancelled_and_released_at_no_cost(app, loop):
    began, unwound = [], []

    @app.task(retries=0)
    async def endless(translate):
        began.append(True)
        try:
            await anyio.sleep_forever()
        finally:
            unwound.append(liteq.current_job().cancelled)
            if translate:
                raise OSError("as some libraries report a cancellation")

    jobs = [endless.enqueue(False), endless.using(timeout=3600).enqueue(True)]
    with quiet_worker(app, drain_timeout=0, loop=loop):
        wait_for(lambda: len(began) == 2)
    wait_for(lambda: not app._core.store.workers.all())
    assert unwound == [True, True]
    for info in (job.info() for job in jobs):
        assert (info.state, info.attempts, info.crashes, info.errors) == ("ready", 0, 0, ())


def test_a_thread_that_outlasts_the_stop_keeps_its_claim_and_stores_its_result(app):
    go = threading.Event()
    job = app.task(lambda: go.wait(30), name="task").enqueue()
    stopped = quiet_worker(app, drain_timeout=3600)
    stopped.start()
    reach(job, "running")
    stopped.stop(timeout=0)
    burst(app)
    assert (job.info().state, job.info().attempts) == ("running", 1)
    go.set()
    assert job.result(30) is True
    wait_for(lambda: not app._core.store.workers.all())


@sqlite_only
@pytest.mark.parametrize(
    ("lock_timeout", "notice"),
    [(0.05, "The outcomes of jobs [1] are not stored yet"), (30, "no answer during the stop")],
)
def test_a_stop_says_when_an_outcome_is_not_stored(dsn, caplog, lock_timeout, notice):
    go = threading.Event()
    app = liteq.App(f"sqlite:///{dsn}?lock_timeout={lock_timeout}")
    with closing(app), closing(connect(dsn)) as other:
        job = app.task(lambda: go.wait(30), name="task").enqueue()
        worker = quiet_worker(app)
        worker.start()
        reach(job, "running")
        other.execute("BEGIN IMMEDIATE")
        go.set()
        worker.stop(timeout=0)
        wait_for(lambda: notice in caplog.text)
        other.execute("ROLLBACK")
        assert job.result(30) is True
        wait_for(lambda: not app._core.store.workers.all())
    assert "still running" not in caplog.text


@sqlite_only
def test_the_log_says_when_the_store_works_again(dsn, caplog):
    go = threading.Event()
    app = liteq.App(f"sqlite:///{dsn}?lock_timeout=0.05")
    with closing(app), closing(connect(dsn)) as other:
        job = app.task(lambda: go.wait(30), name="task").enqueue()
        with quiet_worker(app):
            reach(job, "running")
            other.execute("BEGIN IMMEDIATE")
            go.set()
            wait_for(lambda: "will keep trying" in caplog.text)
            assert "has recovered" not in caplog.text
            other.execute("ROLLBACK")
            wait_for(lambda: "has recovered" in caplog.text)
        assert job.result(0) is True


def test_a_stop_at_any_moment_leaves_no_job_without_a_worker(app):
    ran = []

    @app.task
    def sync(n):
        ran.append(n)

    @app.task
    async def coroutine(n):
        ran.append(n)

    app.enqueue_many((sync, coroutine)[n % 2].prepare(n) for n in range(300))
    busy = quiet_worker(app, 4)
    for done in range(0, 200, 25):
        with busy:
            wait_for(lambda done=done: len(ran) >= done)
        assert counts(app).keys() <= {"ready", "done"}
    burst(app)
    assert sorted(ran) == list(range(300))


@sqlite_only
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancelling_the_block_around_a_worker_still_drains_it(app, backend):
    async def main():
        began, go = anyio.Event(), anyio.Event()

        @app.task
        async def task():
            began.set()
            await go.wait()
            await anyio.sleep(0.05)
            return "finished"

        job = await task.aenqueue()
        with anyio.CancelScope() as scope:
            async with quiet_worker(app):
                await began.wait()
                scope.cancel()
                go.set()
                await anyio.sleep_forever()
        return job

    assert anyio.run(main, backend=backend).result(0) == "finished"


@sqlite_only
def test_a_loop_that_ends_under_a_worker_hands_its_jobs_back(app):
    async def main():
        began = asyncio.Event()

        @app.task(retries=0)
        async def endless():
            began.set()
            await anyio.sleep_forever()

        job = await endless.aenqueue()
        await quiet_worker(app).__aenter__()
        await began.wait()
        # anyio warns of a task that asyncio.run cancels before its first step.
        await anyio.wait_all_tasks_blocked()
        return job

    job = asyncio.run(main())
    wait_for(lambda: not app._core.store.workers.all())
    assert (job.info().state, job.info().attempts) == ("ready", 0)
