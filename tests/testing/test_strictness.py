"""What keeps a test from passing where production would fail, or by chance."""

import time
from contextlib import contextmanager

import anyio
import pytest
from anyio.from_thread import start_blocking_portal

import liteq
from liteq.contrib.asgi import lifespan


@pytest.fixture
def sandbox(jobs, liteq_sandbox):
    return liteq_sandbox(jobs)


@pytest.mark.parametrize("loop", [None, "asyncio", "trio"])
def test_raise_errors_ends_the_run_with_the_jobs_own_exception(jobs, sandbox, loop):
    error = KeyError("sku")

    def run():
        if loop is None:
            return sandbox.run(raise_errors=True)
        return anyio.run(lambda: sandbox.arun(raise_errors=True), backend=loop)

    @jobs.worker_lifespan
    async def group():
        async with anyio.create_task_group():
            yield

    @jobs.task(backoff=60)
    def fail(snooze=False):
        raise liteq.Snooze(60) if snooze else error

    @jobs.task(timeout=0.01, retries=0)
    async def hang():
        await anyio.sleep_forever()

    enqueued = [fail.enqueue(snooze=True), fail.enqueue(), hang.enqueue()]
    with pytest.raises(KeyError) as raised:
        run()
    assert raised.value is error
    assert [job.info().state for job in enqueued] == ["waiting", "waiting", "ready"]
    with pytest.raises(liteq.JobTimeout):
        run()
    assert run() == []


@contextmanager
def served(jobs):
    """As Starlette's TestClient runs a lifespan."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(lifespan(jobs)(None)):
        yield


@pytest.mark.parametrize("host", ["lifespan", "with"])
def test_a_background_worker_begins_only_when_a_result_is_waited_for(jobs, sandbox, host):
    task = jobs.task(name="t")(lambda: 7)
    with served(jobs) if host == "lifespan" else liteq.Worker(jobs):
        job = task.enqueue()
        assert jobs._core.store.workers.live() == []
        assert [attempt.job for attempt in sandbox.run()] == [job]
        assert job.result() == 7
        assert jobs._core.store.workers.live() == []
        assert task.enqueue().result(None if host == "with" else 30) == 7
    with liteq.Worker(jobs):
        job = task.enqueue()
    with pytest.raises(liteq.ResultTimeout, match=r"Call sandbox\.run\(\)"):
        job.result()
    liteq.Worker(jobs).run(burst=True)
    assert job.result() == 7


def nap(seconds):
    time.sleep(seconds)


def test_what_a_child_process_could_not_do_is_warned_of(jobs, sandbox, recwarn):
    top_level = jobs.task(executor="process")(nap)
    top_level.enqueue(0)
    sandbox.run()
    assert not recwarn

    top_level.using(timeout=0.001).enqueue(0.002)
    with pytest.warns(RuntimeWarning, match="would have killed its process"):
        sandbox.run()
    jobs.task(name="local", executor="process")(lambda: None).enqueue()
    with pytest.warns(RuntimeWarning, match="not at the top level"):
        sandbox.run()


def test_watching_a_job_lets_a_background_worker_begin(jobs, sandbox):
    with liteq.Worker(jobs):
        *_, last = jobs.task(name="t")(lambda: 7).enqueue().watch(timeout=30)
    assert last.state == "done"
