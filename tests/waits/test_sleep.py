"""Sleeps, and the rules that all waits share."""

import asyncio
from datetime import UTC, datetime, timedelta

import anyio
import pytest

import liteq
from liteq import current_job
from liteq._client import steps
from liteq.testing import Sandbox
from tests.support.helpers import every_driver, sqlite_only
from tests.support.workers import burst, errors

DAY = 86400
NAIVE = datetime.fromisoformat("2030-01-01")


@every_driver
def test_a_sleep_ends_at_the_time_that_its_first_call_fixed(app, worker):
    calls, lengths = [], [timedelta(days=7), timedelta(days=99), 0]

    @app.task(retries=0, timeout=5)
    def nap():
        job = current_job()
        job.step("before", calls.append, "before")
        job.sleep("week", lengths.pop(0))
        job.step("after", calls.append, "after")
        return job.attempt

    job = nap.enqueue()
    worker.drain()
    info = job.info()
    assert (info.state, info.attempts, info.errors, calls) == ("waiting", 0, (), ["before"])
    assert abs((info.due_at - info.enqueued_at).total_seconds() - 7 * DAY) < 60
    assert not job.retry()
    job.cancel()
    assert job.retry()
    worker.pass_time(6 * DAY)
    worker.drain()
    assert (job.info().state, job.info().due_at) == ("waiting", info.due_at)
    worker.pass_time(DAY + 60)
    worker.drain()
    assert (job.result(0), calls) == (1, ["before", "after"])


def test_a_name_may_come_again_and_a_time_that_has_passed_is_no_wait(app, worker):
    @app.task(keep=0)
    def poll():
        current_job().sleep("past", datetime(2001, 1, 1, tzinfo=UTC))
        for _ in range(3):
            current_job().sleep("pause", DAY)

    job = poll.enqueue()
    for _ in range(4):
        assert worker.drain() == [[job.id]]
        worker.pass_time(DAY + 1)
    assert worker.state(job.id) is None
    assert worker.store.waits.history(job.id) == ({}, [])


def test_a_waiting_job_holds_no_place_under_its_limit(app, worker):
    @app.task(limit=liteq.Limit(running=1))
    def nap(days):
        current_job().sleep("nap", days * DAY)

    sleeper, other = nap.enqueue(1), nap.enqueue(0)
    assert worker.drain() == [[sleeper.id], [other.id]]
    worker.pass_time(DAY + 1)
    assert worker.drain() == [[sleeper.id]]
    assert worker.counts() == {"done": 2}


@sqlite_only
@pytest.mark.parametrize("is_async", [False, True])
def test_exits_run_at_each_wait_hooks_see_a_success_and_no_step_runs_early(app, worker, is_async):
    seen = []

    @app.around_job
    def hook():
        yield
        seen.append("hook")

    def nap():
        job = current_job()
        try:
            job.sleep("nap", DAY)
        except Exception:
            seen.append("caught")
        finally:
            seen.append("finally")
            job.step("tidy", seen.append, "tidy")

    async def anap():
        job = current_job()
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(job.asleep, "nap", DAY)
        finally:
            seen.append("finally")
            await job.astep("tidy", seen.append, "tidy")

    app.task(anap if is_async else nap).enqueue()
    burst(app)
    assert (seen, worker.counts()) == (["finally", "hook"], {"waiting": 1})
    worker.move_clock(DAY + 1)
    burst(app)
    assert (seen[2:], worker.counts()) == (["finally", "tidy", "hook"], {"done": 1})


@sqlite_only
@pytest.mark.parametrize("then", [lambda: "early", lambda: 1 / 0])
def test_a_job_waits_whatever_it_does_with_the_exception(app, worker, then):
    @app.task(retries=0)
    def careless():
        try:
            current_job().sleep("nap", DAY)
        except BaseException:
            return then()
        return "on time"

    job = careless.enqueue()
    worker.drain()
    assert (job.info().state, errors(job)) == ("waiting", [])
    worker.pass_time(DAY + 1)
    worker.drain()
    assert job.result(0) == "on time"


@sqlite_only
def test_a_hook_that_fails_at_a_wait_fails_the_attempt(app, worker):
    @app.around_job
    def commit():
        yield
        raise OSError("commit failed")

    job = app.task(name="nap", retries=0)(lambda: current_job().sleep("nap", DAY)).enqueue()
    worker.drain()
    assert (job.info().state, errors(job)) == ("dead", ["OSError"])


@sqlite_only
def test_a_step_beside_a_wait_finishes_and_is_not_repeated(app, worker):
    calls = []

    async def slow(job):
        while not job._attempt.steps.history.waiting:
            await asyncio.sleep(0.001)
        await job.astep("inner", calls.append, "inner")
        calls.append("slow")

    @app.task
    async def both():
        job = current_job()
        await asyncio.gather(job.astep("slow", slow, job), job.asleep("nap", DAY))

    both.enqueue()
    burst(app)
    worker.move_clock(DAY + 1)
    burst(app)
    assert (calls, worker.counts()) == (["inner", "slow"], {"done": 1})


@sqlite_only
def test_misuse_is_refused(app):
    @app.task(retries=0)
    def inside():
        current_job().step("outer", current_job().sleep, "nap", 1)

    @app.task(retries=1, backoff=0)
    async def two():
        job = current_job()
        await asyncio.gather(job.asleep("nap", DAY), job.areceive("go"), return_exceptions=True)

    naive = app.task(name="naive", retries=0)(lambda: current_job().sleep("nap", NAIVE))
    nameless = app.task(name="nameless", retries=0)(lambda: current_job().receive(3))
    complaints = {
        inside.enqueue(): "inside a step",
        two.enqueue(): "one thing at a time",
        naive.enqueue(): "is naive",
        nameless.enqueue(): "is not a name",
    }
    burst(app)
    for job, complaint in complaints.items():
        with pytest.raises(liteq.JobFailed, match=f"ConfigError: .*{complaint}"):
            job.result(0)


@sqlite_only
def test_a_job_that_waits_has_a_limit_on_its_history(app, worker, monkeypatch):
    monkeypatch.setattr(steps, "MOST_STEPS", 5)
    calls = []

    @app.task
    def long(waits):
        for n in range(9):
            current_job().step(f"step-{n}", calls.append, n)
            if waits:
                current_job().sleep("pause", 0)

    waiter = long.enqueue(True)
    worker.drain()
    assert calls == [0, 1, 2]
    with pytest.raises(liteq.JobFailed, match="has 5 steps and waits"):
        waiter.result(0)
    job = long.enqueue(False)
    worker.drain()
    assert job.info().state == "done"


def test_a_week_passes_at_once_in_the_sandbox():
    app = liteq.App()
    double = app.task(name="double")(lambda n: 2 * n)

    @app.task
    async def flow():
        job = current_job()
        await job.asleep("week", timedelta(weeks=1))
        return await job.agather("parts", [double.prepare(await job.areceive("n"))])

    with Sandbox(app) as sandbox:
        job = flow.enqueue()
        assert [a.outcome for a in sandbox.run(until=timedelta(days=8))] == ["waiting"] * 2
        job.signal("n", 21)
        assert [a.outcome for a in sandbox.run()] == ["waiting", "done", "done"]
        assert job.result() == [42]


def test_a_suspect_that_reaches_a_wait_alone_is_no_longer_one(app, worker):
    job = app.task(name="nap")(lambda: current_job().sleep("nap", DAY)).enqueue()
    for _ in range(2):
        doomed = worker.peer()
        doomed.take()
        doomed.crash()
    assert job.info().crashes == 2
    burst(app)
    assert (job.info().state, job.info().crashes) == ("waiting", 0)
