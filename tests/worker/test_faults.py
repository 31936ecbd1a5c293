"""Faults in a worker itself, and what must go on in spite of them."""

import asyncio
import logging
import threading

import pytest

import liteq
from liteq._store.schema import VERSION
from liteq._store.sql import meta
from tests.support.helpers import sqlite_only, wait_for
from tests.support.workers import burst, errors, quiet_worker, reach

pytestmark = sqlite_only


def test_a_failed_worker_keeps_its_job_until_the_thread_ends_and_no_longer(app):
    store, may_end = app._core.store, threading.Event()

    @app.task
    def outlast():
        if (attempt := liteq.current_job().attempt) == 1:
            store.database.write(meta.put, "oldest_code", "99")
            store.database.write(meta.put, "version", "99")
            may_end.wait(30)
        return attempt

    job = outlast.enqueue()
    with pytest.raises(liteq.SchemaError, match="too old"):
        quiet_worker(app, heartbeat_interval=0.02).run()
    store.database.write(meta.put, "oldest_code", "1")
    store.database.write(meta.put, "version", str(VERSION))
    burst(app)
    assert (job.info().state, job.info().attempts) == ("running", 1)
    may_end.set()
    with quiet_worker(app, heartbeat_interval=0.02):
        assert job.result(30) == 2


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_generator_exit_from_a_future_stops_only_its_job_or_hook(app, loop):
    deaths = []

    def leave():
        raise GeneratorExit

    @app.task(retries=0)
    async def awaits():
        await asyncio.to_thread(leave)

    @app.task
    async def bystander():
        await asyncio.to_thread(wait_for, lambda: len(deaths) == 2)

    @app.on_dead
    def alert(info):
        deaths.append(info.id)
        leave()

    beside, *jobs = bystander.enqueue(), awaits.enqueue(), awaits.enqueue()
    with quiet_worker(app, 2, loop=loop):
        beside.result(30)
    assert beside.info().attempts == 1
    assert deaths == [job.id for job in jobs]
    assert list(map(errors, jobs)) == [["GeneratorExit"]] * 2


def test_a_call_that_is_stuck_in_a_thread_does_not_hold_up_the_exit(project):
    project.write("""
        import asyncio

        @jobs.task
        async def stuck():
            assert await asyncio.gather(*(asyncio.to_thread(abs, -n) for n in range(50))) == [
                *range(50)
            ]
            await asyncio.to_thread(lambda: (record("began"), time.sleep(3600)))
        """)
    job = project.enqueue("stuck")
    process = project.worker("--drain-timeout", "0")
    project.wait_for_events("began")
    process.terminate()
    assert process.wait(30) == 0
    assert (job.info().state, job.info().attempts) == ("ready", 0)


def test_a_job_for_which_no_thread_can_start_is_handed_back(app, caplog):
    task = app.task(lambda: 1, name="task")
    with quiet_worker(app, 1):
        usual = threading.stack_size(2**60)  # More than any address space.
        try:
            job = task.enqueue()
            wait_for(lambda: "can't start new thread" in caplog.text)
        finally:
            threading.stack_size(usual)
        assert job.result(30) == 1
    assert (job.info().attempts, errors(job)) == (1, [])


def test_a_traceback_reaches_the_applications_log_without_control_characters(app, caplog):
    @app.task(retries=0)
    def fails():
        raise ValueError("\x1b[2J") from KeyError(OSError("\x07"))

    @app.on_dead
    def alert(info):
        raise ValueError("\x1b[3J\r")

    job = fails.enqueue()
    with quiet_worker(app):
        reach(job, "dead")
    text = "\n".join(map(logging.Formatter().format, caplog.records))
    assert text.replace("\n", "").isprintable()
    assert "\nValueError: \\x1b[2J" in text
    assert "\nValueError: \\x1b[3J\\r" in text
