import asyncio
import dataclasses
import os
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import anyio
import pytest

import liteq
from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only


@dataclasses.dataclass
class Address:
    mail: str


@pytest.fixture
def jobs(tmp_path):
    app = liteq.App(tmp_path / "real.db")
    yield app
    app.close()


@pytest.fixture
def sandbox(jobs, liteq_sandbox):
    return liteq_sandbox(jobs)


def outcomes(attempts):
    return [attempt.outcome for attempt in attempts]


@pytest.mark.filterwarnings("ignore:.*connection=:RuntimeWarning")
def test_the_real_store_is_out_of_reach_and_comes_back(jobs, tmp_path):
    task = jobs.task(name="t")(lambda: None)
    other = liteq.App(tmp_path / "other.db")
    task.enqueue()
    with Sandbox(jobs) as outer:
        jobs.close()
        jobs.configure(keep=5)  # As an app factory might.
        with closing(sqlite3.connect(":memory:")) as connection:
            jobs.enqueue_many([task.prepare(), task.prepare()], connection=connection)
        with Sandbox(jobs) as inner:
            assert inner.enqueued() == []
        assert len(outer.enqueued()) == 2
        assert other.counts()["ready"] == 0
        path = jobs._core.store.name
    other.close()
    assert jobs.counts()["ready"] == 1
    assert not os.path.exists(os.path.dirname(path))
    with pytest.raises(liteq.ConfigError, match="not open"):
        outer.run()


def test_assertions_see_decoded_arguments_however_spelt(jobs, sandbox):
    @jobs.task(name="send")
    def send(to: Address, copies: int = 1): ...

    job = send.using(queue="mail").enqueue(Address("a@example.com"))
    jobs.ref("elsewhere").enqueue((1, 2))
    call = sandbox.assert_enqueued(send, copies=1, to=Address("a@example.com"))
    assert (call.job, call.args, call.info.queue) == (job, (Address("a@example.com"),), "mail")
    sandbox.assert_enqueued("elsewhere", (1, 2))
    with pytest.raises(AssertionError, match=r"found 0\. Enqueued:\n  send\(Address\(mail='a@"):
        sandbox.assert_enqueued(send, Address("b@example.com"))
    send.enqueue(Address("a@example.com"))
    with pytest.raises(AssertionError, match="found 2"):
        sandbox.assert_enqueued(send, Address("a@example.com"))
    with pytest.raises(liteq.ConfigError, match="Did you mean 'send'"):
        sandbox.enqueued("sned")
    with pytest.raises(liteq.ConfigError, match="another App"):
        sandbox.enqueued(liteq.App().ref("send"))
    sandbox.run()
    assert [call.task for call in sandbox.enqueued()] == ["elsewhere"]


@pytest.mark.filterwarnings("ignore:.*top level:RuntimeWarning")
@pytest.mark.parametrize("loop", [None, "asyncio", "trio"])
def test_every_kind_of_task_and_hook_runs_in_the_tests_thread(jobs, sandbox, loop):
    seen = []

    def note(what):
        assert threading.current_thread() is test_thread
        seen.append(what)

    @jobs.worker_lifespan
    async def lifespan():
        async with anyio.create_task_group():
            note("open")
            yield
            note("close")

    @jobs.around_job
    def around(job):
        note(job.task)
        yield

    @jobs.on_dead
    async def async_alert(info):
        note(info.error)

    jobs.on_dead(lambda info: note(info.state))

    @jobs.task(name="async")
    async def coroutine():
        await pinned.aenqueue()
        return await liteq.current_job().astep("step", lambda: 1)

    @jobs.task(name="pinned", worker=3, executor="process", retries=0)
    def pinned():
        raise ValueError("no")

    plain = jobs.task(name="sync", priority=1)(
        lambda: 2 if loop == "trio" else asyncio.run(asyncio.sleep(0, 2))
    )
    test_thread = threading.current_thread()
    enqueued = [coroutine.enqueue(), plain.enqueue()]
    attempts = anyio.run(sandbox.arun, backend=loop) if loop else sandbox.run()
    assert seen == ["open", "sync", "async", "pinned", "ValueError: no", "dead", "close"]
    assert outcomes(attempts) == ["done", "done", "dead"]
    assert attempts[2].error.type == "ValueError"
    assert [job.result(0) for job in enqueued] == [1, 2]


def test_time_moves_for_delays_retries_snoozes_and_expiry(jobs, sandbox):
    endings, charges = [ValueError(), liteq.Snooze(3600)], []

    @jobs.task(backoff=3600)
    def task():
        liteq.current_job().step("charge", charges.append, 1)
        if endings:
            raise endings.pop(0)

    task.using(delay=3600).enqueue()
    late = task.using(delay=7200, expires=600).enqueue()
    sandbox.advance(3000)
    assert sandbox.run() == []
    assert late.info().state == "cancelled"
    sandbox.advance(timedelta(minutes=10))
    assert outcomes(sandbox.run()) == ["retry"]
    end = sandbox.now + timedelta(days=1)
    assert outcomes(sandbox.run(until=end)) == ["snoozed", "done"]
    assert end <= sandbox.now < end + timedelta(minutes=2)
    assert charges == [1]


def test_limits_dependencies_and_pauses_hold(jobs, sandbox):
    limited = jobs.task(name="limited", limit=liteq.Limit(rate="2/hour"))(lambda n: n)

    @jobs.task(name="total", queue="sums")
    def total():
        return sum(parent.result() for parent in liteq.current_job().parents)

    job = total.using(after=[limited.enqueue(n) for n in range(5)]).enqueue()
    jobs.pause("sums")
    assert [len(sandbox.run(until)) for until in (0, 4500, 36000)] == [2, 2, 1]
    jobs.resume("sums")
    assert [attempt.job for attempt in sandbox.run()] == [job]
    assert job.result(0) == 10


def test_schedules_fire_tick_by_tick_or_catch_up(jobs):
    ticks = []

    @jobs.cron("0 3 * * *", tz="Europe/Berlin", name="nightly")
    def nightly():
        ticks.append(liteq.current_job().scheduled_at)

    jobs.every(6 * 3600, name="often", worker=2)(lambda: None)
    with Sandbox(jobs, now=datetime(2030, 3, 30, tzinfo=UTC)) as sandbox:
        assert sandbox.run() == []
        tasks = [attempt.task for attempt in sandbox.run(timedelta(days=2))]
        assert tasks == ["nightly", *["often"] * 4] * 2
        assert [(tick.day, tick.hour) for tick in ticks] == [(30, 2), (31, 1)]
        jobs.pause(schedule="often")
        sandbox.advance(timedelta(days=3))
        assert [attempt.task for attempt in sandbox.run()] == ["nightly"]
        assert ticks[-1] == datetime(2030, 4, 3, 1, tzinfo=UTC)
        with pytest.raises(liteq.ConfigError, match="only moves forward"):
            sandbox.advance(ticks[0])
    with Sandbox(jobs, schedules=False) as sandbox:
        assert sandbox.run(timedelta(days=2)) == []


def test_an_async_job_is_stopped_at_its_timeout(jobs, sandbox):
    @jobs.task(timeout=0.01, retries=0)
    async def hang():
        await anyio.sleep_forever()

    hang.enqueue()
    assert [attempt.error.type for attempt in sandbox.run()] == ["JobTimeout"]


def test_what_would_hang_a_test_raises_instead(jobs, sandbox):
    @jobs.task
    def again(interrupt=False):
        if interrupt:
            raise KeyboardInterrupt
        again.enqueue()

    async def async_test():
        sandbox.run()

    with pytest.raises(liteq.ConfigError, match="arun"):
        anyio.run(async_test)
    again.enqueue()
    with pytest.raises(liteq.ConfigError, match="still due after 5 attempts"):
        sandbox.run(max_attempts=5)
    assert sandbox.assert_enqueued(again).info.state == "ready"
    again.enqueue(True)
    with pytest.raises(KeyboardInterrupt):
        sandbox.run()


def test_a_failing_lifespan_fails_the_test(jobs, sandbox):
    @jobs.worker_lifespan
    def lifespan():
        raise OSError("no client")
        yield

    with pytest.raises(OSError, match="no client"):
        sandbox.run()


@sqlite_only
def test_the_fixture_under_xdist(project):
    project.write(
        """
        import pytest

        @jobs.task
        def double(n):
            return 2 * n

        @pytest.mark.parametrize("n", range(2))
        def test_double(n, liteq_sandbox):
            sandbox = liteq_sandbox(jobs)
            job = double.enqueue(n)
            record("enqueued")
            wait_at("both")
            assert [attempt.job for attempt in sandbox.run()] == [job]
            assert job.result(0) == 2 * n
        """,
        module="test_user",
    )
    plugins = ["-p", "xdist", "-p", "liteq"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    process = project.spawn("-m", "pytest", "-n2", "--assert=plain", *plugins, env=env)
    assert len({event["pid"] for event in project.wait_for_events("enqueued", 2, 90)}) == 2
    project.open("both")
    assert process.wait(60) == 0
    assert not os.path.exists(project.dsn)


def test_a_result_that_nothing_will_produce_is_not_waited_for(jobs, sandbox):
    task = jobs.task(name="t")(lambda: 7)
    job = task.enqueue()
    for wait in (job.result, lambda: asyncio.run(job.aresult())):
        with pytest.raises(liteq.ResultTimeout, match=r"Call sandbox\.run\(\)"):
            wait()
    with pytest.raises(liteq.ResultTimeout, match="after timeout=0"):
        job.result(0)
    sandbox.run()
    assert job.result() == 7
    with liteq.Worker(jobs):
        assert task.using(delay=0.1).enqueue().result() == 7


@pytest.mark.parametrize("parent", ["sync", "async"])
def test_a_job_that_waits_for_a_result_fails_and_does_not_hang_the_run(jobs, sandbox, parent):
    child = jobs.task(name="child")(lambda: 1)
    jobs.task(name="sync", retries=0)(lambda: child.enqueue().result())

    @jobs.task(name="async", retries=0)
    async def awaiting():
        return await (await child.aenqueue()).aresult()

    job = jobs.ref(parent).enqueue()
    assert [attempt.outcome for attempt in sandbox.run()] == ["dead", "done"]
    assert "a sandbox runs one job at a time" in job.info().error
