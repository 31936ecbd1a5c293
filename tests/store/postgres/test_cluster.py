import os
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import liteq
from liteq._model.job import ClaimFilter, Outcome
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from liteq._store.lanes import ClaimRequest
from tests.support.helpers import postgres_only, wait_for
from tests.support.operating import opened
from tests.support.sql import sql


@pytest.mark.parametrize("statistics", ["fresh", "of one row"])
def test_eight_claimers_get_disjoint_batches_no_larger_than_asked(postgres_dsn, statistics):
    with opened(postgres_dsn) as app:

        def fill(count):
            tasks = [app.ref(name) for name in "ab"]
            return app.enqueue_many(tasks[n % 2].prepare() for n in range(count))

        if statistics != "fresh":
            fill(1)
            sql(postgres_dsn, "VACUUM FULL ANALYZE liteq_jobs")
        fill(600)
        ids = [job for (job,) in sql(postgres_dsn, "SELECT id FROM liteq_jobs ORDER BY id")]
        if statistics == "fresh":
            sql(postgres_dsn, "ANALYZE liteq_jobs")
        together = threading.Barrier(8)

        def drain(number):
            claim_filter = ClaimFilter(f"{number:x}", frozenset("ab"), None, frozenset({0}))
            batches, outcomes = [], []
            with closing(app._core.store.dedicated()) as store:
                profile = Profile("host", 1, 5, None, ["a", "b"], [])
                store.workers.register(
                    WorkerRecord(claim_filter.worker, None, 0, 0, 3600, False), profile
                )
                together.wait(30)
                while True:
                    result = store.jobs.finish_and_claim(outcomes, ClaimRequest(claim_filter, 5))
                    assert result.refused == []
                    if not result.claims and not result.contended:
                        return batches
                    batches.append([claim.id for claim in result.claims])
                    outcomes = [
                        Outcome(c.id, c.token, "done", keep=60, result_only=True)
                        for c in result.claims
                    ]

        with ThreadPoolExecutor(8) as threads:
            batches = [batch for each in threads.map(drain, range(8)) for batch in each]
    assert max(map(len, batches)) == 5
    assert sorted(job for batch in batches for job in batch) == ids


def test_eight_workers_run_each_job_of_a_stream_once(postgres_dsn):
    runs = []
    everyone = threading.Barrier(16)
    with opened(postgres_dsn) as app, ExitStack() as stack:
        task = app.task(lambda n: runs.append(n), name="note")
        meet = app.task(lambda: everyone.wait(60), name="meet")
        sql(postgres_dsn, "VACUUM FULL ANALYZE liteq_jobs")
        for _ in range(8):
            stack.enter_context(liteq.Worker(app, concurrency=2, poll_interval=3600))
        app.enqueue_many([meet.prepare()] * 16)
        for start in range(0, 600, 50):
            app.enqueue_many(map(task.prepare, range(start, start + 50)))
        wait_for(lambda: app.counts()["done"] == 616, 60)
    assert sorted(runs) == list(range(600))
    spread = sql(postgres_dsn, "SELECT count(DISTINCT worker), max(attempts) FROM liteq_jobs")
    assert spread == [(8, 1)]


@postgres_only
def test_a_rolling_update_loses_no_job(project):
    project.write("""
        @jobs.task
        def short(n):
            time.sleep(0.1)
            record("short", n=n)

        @jobs.task
        def long():
            record("long", job=liteq.current_job().id)
            # A child that outlives the worker must not keep the worker's lock alive.
            if liteq.current_job().attempt == 1 and os.fork() == 0:
                time.sleep(120)
            wait_at("end")
    """)
    flags = ("--concurrency", 2, "--poll-interval", 3600, "--stale-after", 3600)
    first = project.worker(*flags)
    held = project.enqueue("long")
    project.wait_for_events("long")
    old = [first, *(project.worker(*flags, wait=False) for _ in range(2))]
    new, load = [], []

    def works(process):
        if project.app.counts()["ready"] < 8:
            numbers = range(len(load), len(load) + 8)
            load.extend(project.app.enqueue_many(map(short.prepare, numbers)))
        return any(event["pid"] == process.pid for event in project.events("short"))

    short = project.app.ref("myapp.short")
    wait_for(lambda: all(map(works, old)), 60)
    for process, how in zip(old, (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL), strict=True):
        process.send_signal(how)
        new.append(project.worker(*flags, wait=False))
        wait_for(lambda: works(new[-1]), 60)
        if how == signal.SIGKILL:
            process.wait()
    project.wait_for_events("long", 2)
    os.killpg(first.pid, 0)  # The forked child is still there.
    project.open("end")

    assert old[1].wait(60) == 0
    wait_for(lambda: project.app.counts()["done"] == len(load) + 1, 60)
    assert held.info().crashes >= 1
    runs = Counter(event["n"] for event in project.events("short"))
    assert sorted(runs) == list(range(len(load)))
    assert all(load[n].info().crashes for n, times in runs.items() if times > 1)
    store = project.app._core.store
    wait_for(lambda: {row.profile.pid for row in store.workers.all()} == {each.pid for each in new})
