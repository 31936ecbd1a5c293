"""The ways to run a worker, what it claims, and what wakes it."""

import asyncio
import contextvars
import logging
import signal
import threading

import anyio
import apsw
import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.sql import sql
from tests.support.workers import (
    NO_FALLBACK,
    burst,
    counts,
    errors,
    on_each_loop,
    quiet_worker,
    reach,
    worker_threads,
)


def run_on(loop, main):
    if loop == "trio":
        return anyio.run(main, backend="trio")
    return anyio.run(main, backend_options={"use_uvloop": loop == "uvloop"})


def where_tasks(app):
    @app.task
    def in_thread():
        return threading.current_thread().name

    @app.task
    async def on_loop():
        await anyio.sleep(0)
        library = type(anyio.lowlevel.current_token().native_token).__module__.partition(".")[0]
        return library, threading.get_ident()

    return in_thread, on_loop


@sqlite_only
@on_each_loop
def test_a_worker_runs_in_the_background_and_again_and_leaves_no_thread(app, loop):
    in_thread, on_loop = where_tasks(app)
    before = worker_threads()
    background = quiet_worker(app, loop=loop)
    background.stop()  # Harmless before a start, and twice.
    with background:
        assert on_loop.enqueue().result(30)[0] == loop
        with pytest.raises(liteq.ConfigError, match="running already"):
            background.start()
    background.stop()

    job = in_thread.enqueue()
    background.start()
    assert job.result(30).startswith("liteq-job")
    background.stop()

    jobs = [on_loop.enqueue(), in_thread.enqueue()]
    background.run(burst=True)
    assert [job.info().state for job in jobs] == ["done", "done"]
    wait_for(lambda: worker_threads() <= before)
    assert app._core.store.workers.all() == []


@on_each_loop
def test_a_worker_runs_on_the_callers_loop(app, loop):
    in_thread, on_loop = where_tasks(app)

    async def main():
        async with quiet_worker(app):
            assert await (await on_loop.aenqueue()).aresult(30) == (loop, threading.get_ident())
            assert (await (await in_thread.aenqueue()).aresult(30)).startswith("liteq-job")

    run_on(loop, main)
    assert app._core.store.workers.all() == []


@sqlite_only
def test_run_blocks_in_any_thread_until_it_is_stopped(app):
    blocking = quiet_worker(app)
    thread = threading.Thread(target=blocking.run)
    thread.start()
    assert app.task(lambda: 1, name="task").enqueue().result(30) == 1
    assert thread.is_alive()
    blocking.stop()
    thread.join()


@sqlite_only
@on_each_loop
def test_the_loop_goes_on_while_the_store_is_locked(app, dsn, loop):
    task = app.task(lambda: 1, name="task")

    async def main():
        async with quiet_worker(app), anyio.create_task_group() as group:
            rival = apsw.Connection(dsn)
            rival.set_busy_timeout(30_000)
            rival.execute("BEGIN IMMEDIATE")
            group.start_soon(task.aenqueue)
            await anyio.wait_all_tasks_blocked()
            assert counts(app) == {}
            rival.close()  # Reached only if the enqueue is waiting somewhere else.

    run_on(loop, main)
    assert sum(app.counts().values()) == 1


@sqlite_only
def test_an_embedded_worker_leaves_signals_and_logging_alone(app):
    def process_state():
        loggers = map(logging.getLogger, ("", "liteq", "liteq.worker", "liteq.job"))
        handlers = map(signal.getsignal, signal.valid_signals())
        return [*handlers, *((list(logger.handlers), logger.level) for logger in loggers)]

    before = process_state()
    with quiet_worker(app):
        app.task(lambda: 1, name="task").enqueue().result(30)
        assert process_state() == before
    burst(app)
    assert process_state() == before


def test_a_worker_that_cannot_start_raises_in_every_way_to_run_it(tmp_path):
    broken = liteq.Worker(liteq.App(tmp_path / "missing" / "jobs.db"))

    async def enter():
        async with broken:
            pass

    for start in (broken.run, broken.start, lambda: anyio.run(enter)):
        with pytest.raises(liteq.LiteqError, match="missing"):
            start()


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_worker_claims_only_what_it_has_room_for(app, kind):
    started, go = [], threading.Event()

    def block():
        started.append(liteq.current_job().id)
        go.wait(30)

    async def ablock():
        started.append(liteq.current_job().id)
        while not go.is_set():
            await anyio.sleep(0.01)

    task = app.task(block if kind == "sync" else ablock)
    jobs = app.enqueue_many(task.prepare() for _ in range(50))
    with quiet_worker(app, 2):
        wait_for(lambda: len(started) == 2)
        assert counts(app) == {"running": 2, "ready": 48}
        with quiet_worker(app, 3):
            wait_for(lambda: len(started) == 5)
            assert counts(app) == {"running": 5, "ready": 45}
            go.set()
            wait_for(lambda: counts(app) == {"done": 50})
    assert sorted(started) == [job.id for job in jobs]


def test_a_worker_leaves_other_queues_and_unknown_tasks_for_one_that_has_them(app, dsn):
    known = app.task(lambda: 1, name="known")
    new = app.ref("new").using(priority=9).enqueue()
    elsewhere = known.using(queue="other", priority=9).enqueue()
    known.enqueue()
    burst(app, 1, ["default"])
    assert counts(app) == {"ready": 2, "done": 1}
    assert new.info().attempts == elsewhere.info().attempts == 0

    deployed = liteq.App(dsn)
    deployed.task(lambda: "new code", name="new")
    burst(deployed)
    deployed.close()
    assert new.result(0) == "new code"


def test_arguments_that_old_code_cannot_take_are_retried_until_new_code_runs(app, dsn):
    app.task(lambda to: "old", name="send", backoff=3600)
    deployed = liteq.App(dsn)
    job = deployed.task(lambda to, cc=None: cc, name="send").enqueue("ann", cc="bob")
    burst(app)
    assert (job.info().state, job.info().attempts) == ("waiting", 1)
    assert "cc" in job.info().error
    job.retry()
    burst(deployed)
    assert job.result(0) == "bob"
    deployed.close()


def test_damaged_rows_die_with_a_reason_and_their_batch_runs(app, dsn, caplog):
    task = app.task(lambda n: n, name="task", retries=2)
    damage = [
        "payload = 'not json'",
        """payload = '[[{"~pickle": "os.system"}], {}]'""",
        "extras = '[1'",
        "failures = 3",
    ]
    jobs = app.enqueue_many(task.prepare(n) for n in range(len(damage) + 2))
    for job, change in zip(jobs, damage, strict=False):
        sql(dsn, f"UPDATE liteq_jobs SET {change} WHERE id = {job.id}")
    burst(app, 2)
    assert counts(app) == {"dead": 4, "done": 2}
    assert [errors(job) for job in jobs[:3]] == [["UnreadableJob"]] * 3
    assert "now allows fewer retries" in caplog.text


def test_a_burst_runs_what_its_jobs_enqueue(app):
    @app.task
    def count_down(n):
        if n:
            count_down.enqueue(n - 1)

    count_down.enqueue(5)
    burst(app)
    assert counts(app) == {"done": 6}


@sqlite_only
def test_a_job_that_falls_due_while_the_store_is_locked_runs_when_it_is_free(app, dsn):
    with quiet_worker(app):
        job = app.task(lambda: 1, name="task").using(delay=0.2).enqueue()
        rival = apsw.Connection(dsn)
        rival.set_busy_timeout(30_000)
        rival.execute("BEGIN IMMEDIATE")
        due = job.info().scheduled_at.timestamp()
        wait_for(lambda: app._core.store.now() > due + 0.1)
        rival.close()
        assert job.result(30) == 1


def test_another_process_wakes_the_worker_for_ready_delayed_and_retried_jobs(project):
    project.write("""
        @jobs.task(backoff=0.05)
        async def flaky(failures):
            if liteq.current_job().attempt <= failures:
                raise OSError("\\x1b[2J")
            return type(anyio.lowlevel.current_token().native_token).__name__
        """)
    process = project.worker("--loop", "trio", *NO_FALLBACK)
    flaky = project.app.ref("myapp.flaky")
    for _ in range(20):
        assert flaky.enqueue(0).result(30) == "TrioToken"
    flaky.using(delay=0.05).enqueue(0).result(30)
    flaky.enqueue(2).result(30)
    parked = flaky.using(delay=3600).enqueue(0)
    parked.retry()
    parked.result(30)
    process.terminate()
    assert process.wait(30) == 0
    log = process.log.read_text()
    assert "Job 22 (myapp.flaky, attempt 3," in log
    assert "\x1b" not in log


@sqlite_only
@on_each_loop
def test_each_job_has_context_variables_of_its_own(app, loop):
    user = contextvars.ContextVar("user", default=None)

    @app.task
    def swap(name):
        found = user.get()
        user.set(name)
        return found, user.get()

    @app.task
    async def aswap(name):
        found = user.get()
        user.set(name)
        await anyio.sleep(0.001)
        async with anyio.create_task_group() as group:
            group.start_soon(is_in_job, liteq.current_job())
        return found, user.get()

    async def is_in_job(job):
        assert liteq.current_job() is job

    async def main():
        user.set("the application")
        jobs = await app.aenqueue_many(t.prepare(n) for n in range(8) for t in (swap, aswap))
        async with quiet_worker(app, 3):
            return [await job.aresult(30) for job in jobs]

    assert run_on(loop, main) == [(None, n) for n in range(8) for _ in range(2)]


@sqlite_only
def test_a_job_that_cancels_its_asyncio_task_harms_no_other(app):
    tasks = []

    @app.task(retries=0)
    async def on_the_way_out():
        asyncio.current_task().cancel()

    @app.task(retries=0)
    async def remember():
        tasks.append(asyncio.current_task())
        await asyncio.sleep(0)

    async def main():
        async with quiet_worker(app, 1):
            for job in await app.aenqueue_many([on_the_way_out.prepare(), remember.prepare()]):
                await job.aresult(30)
            tasks[0].cancel()  # As a timer would, that the job had left behind.
            for _ in range(3):
                await (await remember.aenqueue()).aresult(30)

    asyncio.run(main())


def test_a_blocked_loop_stops_no_sync_schedule(app):
    blocked, release, ticks = threading.Event(), threading.Event(), []

    @app.task
    async def block():
        blocked.set()
        release.wait()

    @app.every(0.02)
    def tick():
        ticks.append(blocked.is_set())

    block.enqueue()
    with liteq.Worker(app):
        try:
            wait_for(lambda: ticks.count(True) >= 5)
        finally:
            release.set()


def test_a_blocked_loop_does_not_look_like_death(app):
    go = threading.Event()

    @app.task
    async def block():
        go.wait(30)

    with quiet_worker(app, heartbeat_interval=0.02):
        job = block.enqueue()
        reach(job, "running")
        for _ in range(3):
            since = app._core.store.now()
            wait_for(
                lambda since=since: app._core.store.workers.all()[0].record.heartbeat_at > since
            )
        assert app.task(lambda: 1, name="sync").enqueue().result(30) == 1
        go.set()
        job.result(30)


@sqlite_only
def test_logs_carry_the_task_job_attempt_and_duration(app, caplog):
    @app.task(name="100%s", backoff=0)
    def flaky():
        if liteq.current_job().attempt == 1:
            raise ValueError("%d\nforged line")

    job = flaky.enqueue()
    with caplog.at_level(logging.INFO):
        burst(app)
    failed, done = (record for record in caplog.records if record.name == "liteq.job")
    assert [(r.levelname, r.task, r.job_id, r.attempt) for r in (failed, done)] == [
        ("WARNING", "100%s", job.id, 1),
        ("INFO", "100%s", job.id, 2),
    ]
    assert failed.duration > 0
    assert failed.getMessage().endswith(r"ValueError: %d\nforged line")
    assert failed.exc_info[0] is ValueError
    assert f"(100%s, attempt 2, {done.duration:.3f} s)" in done.getMessage()
