"""However an attempt ends, a step that finished is not repeated, and one that did not is."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

import liteq
from liteq import current_job
from tests.support.helpers import sqlite_only, wait_for
from tests.support.workers import burst, errors, quiet_worker, reach

pytestmark = sqlite_only


def run_twice(app, fn, **options):
    """The job's info, after a first attempt that fails and a second that does not."""
    job = app.task(fn, name="task", retries=1, backoff=0, **options).enqueue()
    burst(app)
    assert (job.info().state, job.info().attempts) == ("done", 2)
    return job


def asks(job):
    return "whole" if job.attempt > 1 else wait_for(lambda: job.cancelled) and "half"


def asks_in_a_thread(job):
    with ThreadPoolExecutor() as pool:
        return pool.submit(asks, job).result()


@pytest.mark.parametrize("export", [asks, asks_in_a_thread])
def test_a_step_that_saw_cancelled_is_not_stored(app, export):
    job = run_twice(app, lambda: current_job().step("export", export, current_job()), timeout=0.05)
    assert (job.result(0), errors(job)) == ("whole", ["JobTimeout"])


@pytest.mark.parametrize("in_gather", [False, True])
def test_a_step_that_swallowed_its_cancellation_is_not_stored(app, in_gather):
    began = threading.Event()

    async def export():
        if began.is_set():
            return "whole"
        with contextlib.suppress(asyncio.CancelledError):
            began.set()
            await asyncio.sleep(3600)
        return "half"

    @app.task
    async def task():
        step = current_job().astep("export", export)
        return (await asyncio.gather(step))[0] if in_gather else await step

    job = task.enqueue()
    with quiet_worker(app, drain_timeout=0):
        assert began.wait(30)
    reach(job, "ready")
    burst(app)
    assert job.result(0) == "whole"


def test_a_step_is_stored_although_another_saw_cancelled_meanwhile(app):
    charges, seen = [], threading.Event()

    def task():
        job = current_job()
        with ThreadPoolExecutor() as pool:
            pool.submit(job.step, "charge", lambda: charges.append(seen.wait(30)))
            try:
                job.step("export", asks, job)
            finally:
                seen.set()

    run_twice(app, task, timeout=0.1)
    assert charges == [True]


def test_a_shielded_step_in_a_task_group_outlasts_a_cancellation_and_is_stored(app):
    charges, began = [], threading.Event()

    async def charge():
        began.set()
        with anyio.CancelScope(shield=True):
            while not current_job()._attempt.told:
                await anyio.sleep(0.002)
        charges.append(1)

    @app.task
    async def task():
        async with anyio.create_task_group() as group:
            group.start_soon(current_job().astep, "charge", charge)

    job = task.enqueue()
    with quiet_worker(app, drain_timeout=0):
        assert began.wait(30)
    reach(job, "ready")
    burst(app)
    assert (job.info().state, charges) == ("done", [1])


@pytest.mark.parametrize("tries_again", [False, True])
def test_a_step_is_stored_although_its_task_is_cancelled_as_it_returns(app, tries_again):
    charges = []

    def charge():
        charges.append(1)
        asyncio.current_task().cancel()
        return "receipt"

    async def task():
        job = current_job()
        try:
            return await asyncio.create_task(job.astep("charge", charge))
        except asyncio.CancelledError:
            if tries_again:
                charges.append(await job.astep("charge", charge))
            raise KeyError from None

    assert run_twice(app, task).result(0) == "receipt"
    assert charges == [1, *["receipt"] * tries_again]


@pytest.mark.parametrize("how", ["async", "async in a thread", "behind a def", "threads"])
def test_a_failed_attempt_waits_for_its_other_steps_and_begins_no_more(app, how):
    calls, began, retried = [], threading.Event(), threading.Event()

    def charge(job):
        calls.append(("charge", job.attempt))
        began.set()
        wait_for(lambda: job.attempt > 1 or job._attempt.failed)
        retried.wait(0.1)  # Time for a retry that does not wait to show itself.

    def pay(job):
        job.step("charge", charge, job)
        job.step("mail", calls.append, ("mail", job.attempt))

    async def apay(job):
        await job.astep("charge", asyncio.to_thread, charge, job)
        await job.astep("mail", calls.append, ("mail", job.attempt))

    def reserve(job):
        assert began.wait(30)
        assert job.attempt > 1
        retried.set()

    async def gathers():
        job = current_job()
        paying = asyncio.to_thread(pay, job) if how == "async in a thread" else apay(job)
        await asyncio.gather(paying, job.astep("reserve", asyncio.to_thread, reserve, job))

    def in_threads():
        paying = pool.submit(pay, current_job())
        reserve(current_job())
        paying.result()

    with ThreadPoolExecutor() as pool:
        run_twice(app, {"threads": in_threads, "behind a def": lambda: gathers()}.get(how, gathers))
    assert calls == [("charge", 1), ("mail", 2)]


def test_the_timeout_ends_the_wait_for_other_steps_and_the_first_error_stands(app):
    began, cleaned = asyncio.Event(), []

    async def hang():
        try:
            began.set()
            await asyncio.sleep(3600)
        finally:
            await asyncio.sleep(0.01)
            cleaned.append(True)

    async def refuse():
        await began.wait()
        raise liteq.Abort("closed")

    @app.task(timeout=0.3)
    async def task():
        await asyncio.gather(current_job().astep("hang", hang), refuse())

    job = task.enqueue()
    with quiet_worker(app):
        assert (reach(job, "dead").error, cleaned) == ("Abort: closed", [True])


def test_a_hook_may_run_a_step_after_the_job_has_failed(app):
    alerts = []

    @app.around_job
    def alert(job):
        try:
            yield
        except ZeroDivisionError:
            job.step("alert", alerts.append, job.attempt)
            raise

    run_twice(app, lambda: 1 / (current_job().attempt - 1))
    assert alerts == [1]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_result_that_cannot_be_stored_ends_the_job_whatever_it_raises(app, is_async):
    def wraps():
        try:
            current_job().step("charge", object)
        except Exception as error:
            raise RuntimeError("the payment failed") from error

    async def awraps():
        try:
            await current_job().astep("charge", object)
        except Exception as error:
            raise RuntimeError("the payment failed") from error

    job = app.task(awraps if is_async else wraps, name="task", retries=2, backoff=0).enqueue()
    burst(app)
    assert (job.info().state, job.info().attempts) == ("dead", 1)
    assert "Step 'charge' ran, but its result cannot be stored" in job.info().error
