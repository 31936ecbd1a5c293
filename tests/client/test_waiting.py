"""Async enqueues share commits, and all who wait for results share one watcher."""

import os
import threading

import anyio
import pytest

import liteq
from liteq._store.sql import queries
from tests.support.helpers import sqlite_only, wait_for
from tests.support.sql import connect
from tests.support.workers import burst, counts, worker_threads


async def gathered(calls):
    found = {}

    async def one(at, call):
        try:
            found[at] = await call()
        except liteq.LiteqError as error:
            found[at] = error

    async with anyio.create_task_group() as group:
        for at, call in enumerate(calls):
            group.start_soon(one, at, call)
    return [found[at] for at in range(len(calls))]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_enqueues_that_wait_together_each_get_their_own_answer(app, echo, monkeypatch, backend):
    app.counts()
    database, sizes, all_waiting = app._core.store.database, [], threading.Event()
    enqueue = database.enqueue

    def held_up(jobs):
        all_waiting.wait(30)
        sizes.append(len(jobs))
        return enqueue(jobs)

    async def release():
        await anyio.wait_all_tasks_blocked()
        all_waiting.set()

    monkeypatch.setattr(database, "enqueue", held_up)
    calls = [lambda n=n: echo.using(delay=n % 2 / 1000).aenqueue(n) for n in range(50)]
    *jobs, orphan, _ = anyio.run(
        gathered, [*calls, echo.using(after=999).aenqueue, release], backend=backend
    )
    assert isinstance(orphan, liteq.JobNotFound)
    assert (sum(sizes), len(sizes) <= 3) == (51, True)
    with liteq.Worker(app):
        results = anyio.run(gathered, [job.aresult for job in jobs], backend=backend)
    assert results == list(range(50))


@sqlite_only
def test_a_failed_commit_fails_each_enqueue_and_spoils_no_later_one(dsn):
    app = liteq.App(f"sqlite:///{dsn}?lock_timeout=0.05")
    task = app.ref("t")
    app.counts()
    (other := connect(dsn)).execute("BEGIN IMMEDIATE")
    failures = anyio.run(gathered, [task.aenqueue] * 5)
    other.close()
    assert {type(failure) for failure in failures} == {liteq.StoreUnavailable}
    anyio.run(task.aenqueue)
    assert counts(app) == {"ready": 1}
    app.close()


def test_many_waiters_are_served_by_one_query_and_leave_no_thread(app, echo, monkeypatch):
    jobs = app.enqueue_many(echo.prepare(n) for n in range(200))
    unfinished, all_watched = queries.unfinished, threading.Event()

    def counting(tx, ids):
        if len(ids) >= 100:
            all_watched.set()
        return unfinished(tx, ids)

    def work():
        assert all_watched.wait(30)
        burst(app)

    monkeypatch.setattr(queries, "unfinished", counting)
    calls = [*(job.aresult for job in jobs), lambda: anyio.to_thread.run_sync(work)]
    assert anyio.run(gathered, calls)[:-1] == list(range(200))
    wait_for(lambda: "liteq-results" not in {thread.name for thread in worker_threads()})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_enqueues_and_waits_with_threads_of_its_own(app, echo):
    first = anyio.run(echo.aenqueue, 1)
    with pytest.raises(liteq.ResultTimeout):
        first.result(0.01)
    if (child := os.fork()) == 0:
        try:
            os._exit(anyio.run(echo.aenqueue, 7).result(30))
        finally:
            os._exit(1)
    with liteq.Worker(app):
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
