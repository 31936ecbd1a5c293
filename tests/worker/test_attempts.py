"""Attempts keep apart: none harms another, or its worker."""

import asyncio
import contextlib
import gc
import logging
import threading
import weakref

import anyio
import pytest
import trio

import liteq
from liteq.testing import Sandbox
from tests.support.helpers import sqlite_only, wait_for
from tests.support.workers import burst, errors, on_each_loop, quiet_worker, reach

pytestmark = sqlite_only
on_asyncio = pytest.mark.parametrize("loop", ["asyncio", "uvloop"])


@on_each_loop
def test_each_attempt_and_each_on_dead_call_has_a_task_of_its_own(app, loop):
    tasks = []

    def remember():
        tasks.append(trio.lowlevel.current_task() if loop == "trio" else asyncio.current_task())

    @app.task(retries=2, backoff=0)
    async def fails():
        remember()
        raise ValueError

    @app.on_dead
    async def alert(info):
        remember()

    app.enqueue_many(fails.prepare() for _ in range(3))
    burst(app, 1, loop=loop)
    assert len(tasks) == len(set(tasks)) == 12


def test_the_sandbox_gives_each_attempt_a_task_too(app):
    tasks = []

    @app.task
    async def remember():
        tasks.append(asyncio.current_task())

    async def main():
        with Sandbox(app) as sandbox:
            app.enqueue_many([remember.prepare(), remember.prepare()])
            await sandbox.arun()
        tasks.append(asyncio.current_task())

    asyncio.run(main())
    assert len(set(tasks)) == 3


@on_each_loop
@pytest.mark.parametrize("leak", ["scope", "task group"])
def test_a_scope_that_is_left_open_harms_no_other_job(app, loop, leak):
    scopes = []

    async def leave_open(*args):
        opened = anyio.CancelScope() if leak == "scope" else anyio.create_task_group()
        scopes.append(opened.__enter__() if leak == "scope" else await opened.__aenter__())
        return "careless"

    @app.task
    async def innocent():
        for scope in scopes:
            getattr(scope, "cancel_scope", scope).cancel()
        await anyio.sleep(0.01)
        return "innocent"

    app.on_dead(leave_open)
    dies = app.task(lambda: 1 / 0, name="dies", retries=0)
    with quiet_worker(app, 1, loop=loop):
        assert app.task(leave_open).enqueue().result(30) == "careless"
        for count in (2, 3):
            dies.enqueue()
            wait_for(lambda count=count: len(scopes) == count)
            job = innocent.enqueue()
            assert (job.result(30), errors(job)) == ("innocent", [])


def test_a_task_that_a_job_leaves_behind_does_not_hold_its_arguments(app):
    left = []

    @app.task
    async def starts_a_pool(blob):
        left.append((liteq.current_job(), asyncio.create_task(asyncio.sleep(3600))))

    job = starts_a_pool.enqueue("x" * 100_000)
    with quiet_worker(app):
        job.result(30)
        wait_for(lambda: not left[0][0]._attempt.claim.payload)
    assert left[0][0].id == job.id


class Local:
    pass


@on_each_loop
def test_nothing_of_an_ended_attempt_stays_in_memory(app, loop):
    seen = []

    def end(how):
        if how != "done":
            raise {"dead": ValueError(), "snooze": liteq.Snooze(3600), "exit": SystemExit()}[how]

    @app.task(retries=0)
    def in_thread(how):
        local = Local()
        seen.extend(map(weakref.ref, (local, liteq.current_job(), liteq.current_job()._attempt)))
        liteq.current_job().step("step", int)
        liteq.current_job().progress(1)
        end(how)

    @app.task(retries=0)
    async def on_loop(how):
        local = Local()
        seen.extend(map(weakref.ref, (local, liteq.current_job(), liteq.current_job()._attempt)))
        if how in ("timeout", "cancel"):
            await anyio.Event().wait()
        end(how)

    with quiet_worker(app, loop=loop), _no_captured_logs():
        for how in ("done", "dead", "snooze", "exit"):
            in_thread.enqueue(how), on_loop.using(timeout=3600).enqueue(how)
        on_loop.using(timeout=0.01).enqueue("timeout")
        cancelled = on_loop.enqueue("cancel")
        wait_for(lambda: len(seen) == 30)
        cancelled.cancel()
        wait_for(lambda: not app.counts()["running"])
        wait_for(lambda: gc.collect() >= 0 and not any(ref() for ref in seen))


@contextlib.contextmanager
def _no_captured_logs():
    """pytest keeps each record, and with it the traceback's frames."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@on_asyncio
@pytest.mark.parametrize("how", ["timeout", "cancel", "stop"])
@pytest.mark.parametrize("where", ["job", "gather", "task group"])
def test_a_cancelled_job_may_await_its_clean_up(app, loop, how, where):
    began, cleaned = threading.Event(), []

    async def query():
        try:
            began.set()
            await asyncio.sleep(3600)
        finally:
            for _ in range(3):
                await asyncio.sleep(0.005)
            cleaned.append(True)

    @app.task(retries=0, timeout=0.05 if how == "timeout" else None)
    async def task():
        if where == "job":
            await query()
        elif where == "gather":
            await asyncio.gather(query())
        else:
            async with asyncio.TaskGroup() as group:
                group.create_task(query())

    job = task.enqueue()
    with quiet_worker(app, loop=loop, drain_timeout=0):
        assert began.wait(30)
        if how == "cancel":
            job.cancel()
        if how != "stop":
            reach(job, "dead" if how == "timeout" else "cancelled")
    reach(job, {"timeout": "dead", "cancel": "cancelled", "stop": "ready"}[how])
    assert cleaned == [True]


@on_each_loop
def test_clean_up_has_a_bound_and_a_shield_is_respected(app, loop, monkeypatch):
    monkeypatch.setattr("liteq._worker.executors.tasks._CLEAN_UP", 0.01)
    events = []

    @app.task(retries=0, timeout=0.01)
    async def task():
        try:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)
                events.append("shielded")
            async with anyio.create_task_group() as group:
                group.start_soon(anyio.sleep_forever)
            events.append("went on")
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)
                events.append("shielded clean-up")
            await anyio.sleep_forever()

    job = task.enqueue()
    burst(app, loop=loop)
    assert (events, errors(job)) == (["shielded", "shielded clean-up"], ["JobTimeout"])
    assert "in task" in job.info().errors[0].traceback


@pytest.mark.parametrize("embedding", ["thread", "asyncio", "trio"])
def test_an_embedded_worker_that_fails_says_so_and_starts_again(app, caplog, embedding):
    lifespans, may_crash = [], threading.Event()

    @app.worker_lifespan
    async def with_a_faulty_background_task():
        async def crash():
            await anyio.to_thread.run_sync(may_crash.wait, 30)
            raise OSError("the background task failed")

        lifespans.append(True)
        async with anyio.create_task_group() as group:
            if len(lifespans) == 1:
                group.start_soon(crash)
            yield

    def check():
        may_crash.set()
        wait_for(lambda: len(lifespans) == 2)
        assert app.task(lambda: 1, name="task").enqueue().result(30) == 1

    async def main():
        async with quiet_worker(app):
            await anyio.to_thread.run_sync(check)

    if embedding == "thread":
        with quiet_worker(app):
            check()
    else:
        anyio.run(main, backend=embedding)
    assert "the background task failed" in caplog.text
    assert "starts again" in caplog.text
    assert app._core.store.workers.all() == []


@pytest.mark.parametrize("damage", ["stops the loop", "cancels every task"])
def test_a_worker_outlives_a_job_that_shuts_its_loop_down(app, damage):
    done = []

    @app.task
    async def rude():
        if not done:
            done.append(True)
            if damage == "stops the loop":
                asyncio.get_running_loop().stop()
            else:
                for task in asyncio.all_tasks():
                    task.cancel()
        await asyncio.sleep(0.01)
        return "ran"

    with quiet_worker(app):
        assert rude.enqueue().result(30) == "ran"


@on_asyncio
def test_a_retry_waits_for_the_thread_that_a_timeout_left_running(app, loop, caplog):
    events, go = [], threading.Event()

    def convert(attempt):
        events.append(f"began {attempt}")
        assert go.wait(30)
        events.append(f"ended {attempt}")

    @app.task(retries=1, backoff=0, timeout=0.2)
    async def task():
        await asyncio.to_thread(convert, liteq.current_job().attempt)

    job = task.enqueue()
    with quiet_worker(app, loop=loop):
        wait_for(lambda: "waits for a thread" in caplog.text or len(events) > 1)
        go.set()
        job.result(30)
    assert (events, errors(job)) == (["began 1", "ended 1", "began 2", "ended 2"], ["JobTimeout"])


@on_each_loop
def test_on_dead_calls_that_hang_hold_up_no_others(app, loop, monkeypatch, caplog):
    monkeypatch.setattr("liteq._worker.on_dead._PATIENCE", 0.005, raising=False)
    heard, go = [], threading.Event()
    app.on_dead(lambda info: go.wait(60))
    app.on_dead(lambda info: heard.append(info.id))
    task = app.task(lambda: 1 / 0, name="task", retries=0)
    jobs = [task.enqueue() for _ in range(17)]  # More than the threads of liteq's async calls.
    with quiet_worker(app, loop=loop):
        try:
            wait_for(lambda: len(heard) == len(jobs), 10)
        finally:
            go.set()
    assert sorted(heard) == [job.id for job in jobs]
    assert "is still running for job 1," in caplog.text
