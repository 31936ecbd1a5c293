"""How an attempt can end, and what follows."""

import asyncio
import itertools
import sys
import threading
from datetime import timedelta

import anyio
import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.sql import sql
from tests.support.workers import burst, counts, errors, on_each_loop, quiet_worker, reach


def fail():
    raise ValueError(f"attempt {liteq.current_job().attempt}")


def wait_of(job):
    """Seconds from the latest failure to the next attempt."""
    info = job.info()
    return (info.due_at - info.errors[-1].at).total_seconds()


def test_a_dead_job_keeps_its_story_and_only_an_operator_revives_it(app, dsn):
    job = app.task(lambda word: fail(), name="task", retries=2, backoff=0).enqueue("payload")
    burst(app)
    info = job.info()
    assert (info.state, info.attempts, info.arguments) == ("dead", 3, "'payload'")
    assert [(e.attempt, e.message) for e in info.errors] == [(n, f"attempt {n}") for n in (1, 2, 3)]
    assert info.scheduled_at < info.finished_at
    [(error_type, message, traceback, last_worker)] = sql(
        dsn, "SELECT error_type, error_message, traceback, worker FROM liteq_dead_jobs"
    )
    assert (error_type, message, last_worker) == ("ValueError", "attempt 3", info.errors[-1].worker)
    assert "in fail" in traceback
    assert sql(dsn, "SELECT id FROM liteq_jobs") == []

    deployed = liteq.App(dsn)
    deployed.task(lambda word: word, name="task", retries=100)
    burst(deployed)
    assert counts(app) == {"dead": 1}
    assert job.retry()
    burst(deployed)
    deployed.close()
    assert job.result(0) == "payload"
    assert job.info().error is None


def test_retries_and_backoff_in_each_form(app):
    def by_error(attempt, error):
        return {"attempt 1": timedelta(0), "attempt 2": None}[str(error)]

    options = {
        "default": {},
        "fixed": {"backoff": timedelta(minutes=2)},
        "function": {"backoff": by_error},
        "raises": {"backoff": lambda attempt, error: sys.exit()},
        "negative": {"backoff": lambda attempt, error: -1},
        "at once": {"backoff": 0},
    }
    tasks = {name: app.task(lambda: fail(), name=name, **o) for name, o in options.items()}
    overridden = tasks["at once"].using(retries=1).enqueue()
    jobs = {name: task.enqueue() for name, task in tasks.items()}
    with quiet_worker(app):
        assert [reach(jobs[name], "dead").attempts for name in ("function", "at once")] == [2, 11]
        assert reach(overridden, "dead").attempts == 2
        for name in ("default", "raises", "negative"):
            info = reach(jobs[name], "waiting")
            wait = (info.due_at - info.errors[-1].at).total_seconds()
            assert 4.49 < wait / 2 ** (info.attempts - 1) < 5.51
    assert wait_of(jobs["fixed"]) == pytest.approx(120)


def test_exponential_backoff():
    steady = liteq.exponential(jitter=0)
    assert [steady(n, None) for n in (1, 2, 3, 11, 10**6)] == [5, 10, 20, 3600, 3600]
    assert sum(steady(n, None) for n in range(1, 11)) // 60 == 85
    waits = {liteq.exponential(first=100, jitter=0.5)(1, None) for _ in range(50)}
    assert len(waits) > 1
    assert all(50 <= wait <= 150 for wait in waits)


def test_snooze_costs_no_attempt_and_abort_skips_them_all(app):
    attempts = []

    @app.task(retries=0)
    def patient():
        attempts.append(liteq.current_job().attempt)
        raise liteq.Snooze(0 if len(attempts) < 3 else timedelta(hours=1))

    @app.task
    async def hopeless():
        raise liteq.Abort("no such user")

    @app.task(retries=0)
    def careless():
        raise liteq.Snooze(-1)

    snoozed, aborted, refused = patient.enqueue(), hopeless.enqueue(), careless.enqueue()
    burst(app)
    info = snoozed.info()
    assert (attempts, info.state, info.attempts, info.errors) == ([1, 1, 1], "waiting", 0, ())
    assert info.due_at - info.enqueued_at >= timedelta(hours=1)
    info = aborted.info()
    assert (info.state, info.attempts, info.error) == ("dead", 1, "Abort: no such user")
    assert "Snooze's seconds=-1" in refused.info().error


@sqlite_only
@on_each_loop
def test_a_timeout_cancels_an_async_job(app, loop):
    unwound = []

    @app.task(timeout=3600, retries=1, backoff=0)
    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            unwound.append(liteq.current_job().cancelled)

    job = hang.using(timeout=0.01).enqueue()
    burst(app, loop=loop)
    assert unwound == [True, True]
    assert errors(job) == ["JobTimeout", "JobTimeout"]
    assert "0.01 s" in job.info().error


def test_an_overdue_thread_keeps_its_slot_and_its_late_return_is_a_success(app, caplog):
    go = threading.Event()

    @app.task(timeout=0.01, backoff=0)
    def slow():
        return go.wait(30)

    job, behind = slow.enqueue(), app.task(lambda: None, name="quick").enqueue()
    with quiet_worker(app, 1):
        wait_for(lambda: job.info().overdue and "is overdue" in caplog.text)
        assert counts(app) == {"running": 1, "ready": 1}
        go.set()
        behind.result(30)
    assert job.result(0) is True
    assert (job.info().attempts, job.info().overdue) == (1, False)


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit

    __repr__ = __str__


class Secretive(Exception):
    def __getattr__(self, name):
        raise SystemExit


class Falsy(BaseException):
    def __len__(self):
        return 0


class EmptySnooze(liteq.Snooze):
    def __init__(self):
        pass


def anything_at_all():
    return [
        *(BaseException(), SystemExit(0), KeyboardInterrupt(), GeneratorExit(), StopIteration()),
        *(asyncio.CancelledError(), MemoryError(), TimeoutError(), Falsy(), EmptySnooze()),
        *(Unprintable(), Secretive(), ValueError("\0 \ud800 \x1b[2J"), ValueError("x" * 10**6)),
        BaseExceptionGroup("several", [asyncio.CancelledError(), SystemExit()]),
        type("Odd\x1b" * 100, (Exception,), {})(),
    ]


@pytest.mark.parametrize(
    ("dsn", "loop"),
    [("sqlite", "asyncio"), ("sqlite", "trio"), ("postgres", "uvloop")],
    indirect=["dsn"],
)
def test_whatever_a_job_raises_is_its_own_failure(app, loop):
    @app.task(retries=1, backoff=0)
    def throw(at):
        raise anything_at_all()[at]

    @app.task(retries=1, backoff=0)
    async def athrow(at):
        await anyio.sleep(0)
        raise anything_at_all()[at]

    cases = list(itertools.product(range(len(anything_at_all())), (throw, athrow)))
    jobs = app.enqueue_many(task.prepare(at) for at, task in cases)
    with quiet_worker(app, 2, loop=loop):
        wait_for(lambda: counts(app) == {"dead": len(cases)})
    for job in jobs:
        first, last = job.info().errors
        assert first.type == last.type
        text = f"{last}{last.traceback}"
        assert len(text) < 20_000
        assert text.replace("\n", "").isprintable()
    assert errors(jobs[2]) == errors(jobs[3]) == ["SystemExit"] * 2


@sqlite_only
def test_an_exit_or_a_cancellation_in_a_jobs_subtask_stays_in_that_job(app):
    async def leave():
        sys.exit(3)

    @app.task(retries=0)
    async def parent(cancel):
        child = asyncio.create_task(asyncio.sleep(3600) if cancel else leave())
        if cancel:
            child.cancel()
        await child

    jobs = [parent.enqueue(cancel) for cancel in (False, True, False)]
    burst(app, 1)
    assert list(map(errors, jobs)) == [["SystemExit"], ["CancelledError"], ["SystemExit"]]


def test_a_result_that_cannot_be_stored_leaves_the_job_done(app):
    app.configure(max_payload=1000)
    cycle = []
    cycle.append(cycle)
    results = [object(), "x" * 1000, cycle, Unprintable()]
    task = app.task(lambda at: results[at], name="task", backoff=0)
    jobs = [task.enqueue(at) for at in range(len(results))]
    burst(app)
    for job in jobs:
        assert (job.info().state, job.info().attempts) == ("done", 1)
        with pytest.raises(liteq.ResultUnavailable, match="succeeded, but its result could not"):
            job.result(0)


@sqlite_only
def test_an_earlier_failure_never_hides_a_result(app):
    @app.task(backoff=0)
    def second_time_lucky():
        if liteq.current_job().attempt == 1:
            raise liteq.ResultUnavailable("as from another job's result()")
        return 1

    job = second_time_lucky.enqueue()
    burst(app)
    assert job.result(0) == 1


@sqlite_only
def test_an_async_function_behind_a_plain_decorator_still_runs(app):
    async def inner():
        await asyncio.sleep(0)
        return liteq.current_job().attempt

    job = app.task(lambda: inner(), name="wrapped").enqueue()
    burst(app)
    assert job.result(0) == 1
