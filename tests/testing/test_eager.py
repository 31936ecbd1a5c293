import asyncio
import contextvars

import anyio
import pytest

import liteq


@pytest.fixture
def sandbox(jobs, liteq_sandbox):
    return liteq_sandbox(jobs, eager=True)


@pytest.fixture
def seen(jobs):
    seen = []

    @jobs.worker_lifespan
    async def lifespan():
        await anyio.sleep(0)
        seen.append("open")
        yield
        seen.append("close")

    return seen


@pytest.mark.parametrize("caller", ["sync", "sync on a loop", "asyncio", "trio"])
def test_an_enqueue_runs_the_job_and_those_that_it_enqueues(jobs, sandbox, seen, caller):
    request = contextvars.ContextVar("request", default=None)

    @jobs.task
    async def leaf():
        seen.append(request.get())
        return 1

    @jobs.task
    async def middle():
        return (await leaf.aenqueue()).result(0) + 1

    @jobs.task
    def top():
        return middle.enqueue().result(0) + leaf.enqueue().result(0)

    def enqueue():
        request.set("the caller's")
        return top.enqueue()

    async def aenqueue():
        request.set("the caller's")
        return enqueue() if caller == "sync on a loop" else await top.aenqueue()

    backend = "trio" if caller == "trio" else "asyncio"
    job = enqueue() if caller == "sync" else anyio.run(aenqueue, backend=backend)
    assert job.result(0) == 3
    assert seen == ["open", None, None, "close"]


def test_what_is_not_ready_waits(jobs, sandbox):
    failures = [ValueError()]

    @jobs.task(backoff=60)
    def flaky():
        if failures:
            raise failures.pop()

    both = [flaky.enqueue(), flaky.using(delay=3600).enqueue()]
    assert [job.info().state for job in both] == ["waiting", "waiting"]
    both[1].retry()
    assert both[1].info().state == "done"
    assert [attempt.job for attempt in sandbox.run(120)] == both[:1]


def test_a_long_chain_does_not_overflow_the_stack(jobs, sandbox):
    @jobs.task
    def count_down(n):
        if n:
            count_down.enqueue(n - 1)

    count_down.enqueue(120)
    assert jobs.counts()["done"] == 121


def test_tasks_that_enqueue_at_once_each_get_their_job_run(jobs, sandbox, seen):
    @jobs.task
    async def double(n):
        await anyio.sleep(0)
        assert seen[-1] == "open"
        return 2 * n

    async def enqueue(n):
        return (await double.aenqueue(n)).result(0)

    async def main():
        return await asyncio.gather(*map(enqueue, range(3)))

    assert asyncio.run(main()) == [0, 2, 4]
    assert seen == ["open", "close"] * 3


def test_hooks_can_enqueue(jobs, sandbox):
    ran = []
    note = jobs.task(name="note")(lambda what: ran.append(what))
    jobs.on_dead(lambda info: note.aenqueue(info.state))

    @jobs.worker_lifespan
    async def lifespan():
        await note.aenqueue("started")
        yield

    job = jobs.task(name="doomed", retries=0)(lambda: 1 / 0).enqueue()
    assert ran == ["started", "dead"]
    with pytest.raises(liteq.JobFailed, match="ZeroDivisionError"):
        job.result()
