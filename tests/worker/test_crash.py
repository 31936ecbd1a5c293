"""Workers that are killed or frozen, and jobs that kill them."""

import os
import random
import signal
import threading
import time
from contextlib import closing

import apsw
import pytest

import liteq
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from tests.support.helpers import sqlite_only, wait_for
from tests.support.sql import sql
from tests.support.workers import NO_FALLBACK, counts, errors, quiet_worker, reach


def test_a_killed_workers_jobs_run_again_even_if_one_has_forked(project):
    project.write("""
        @jobs.task(retries=0)
        def forking():
            if not os.fork():
                record("child")
            time.sleep(3600)

        @jobs.task(retries=0)
        async def waiting():
            record("waiting")
            await anyio.sleep(3600)
        """)
    doomed = project.worker(*NO_FALLBACK)
    jobs = [project.enqueue("forking"), project.enqueue("waiting")]
    [child] = project.wait_for_events("child")
    project.wait_for_events("waiting")
    for name in ("forking", "waiting"):
        project.app.task(lambda: "rescued", name=f"myapp.{name}", retries=0)

    with quiet_worker(project.app, heartbeat_interval=0.1):
        doomed.kill()
        assert [job.result(30) for job in jobs] == ["rescued"] * 2
        assert len(project.app._core.store.workers.all()) == 1
    os.kill(child["pid"], 0)  # It has outlived its worker.
    for job in jobs:
        assert (job.info().crashes, errors(job)) == (1, ["WorkerCrashed"])


def test_no_job_is_lost_whenever_workers_and_producers_are_killed(project):
    project.write("""
        @jobs.task(retries=0)
        def work(n):
            record("ran", job=liteq.current_job().id)

        if __name__ == "__main__":
            with liteq.Worker(jobs, 4):
                for n in range(300):
                    record("enqueued", job=work.enqueue(n).id)
                time.sleep(3600)
        """)
    for _ in range(2):
        wanted = len(project.events("enqueued")) + random.randint(20, 150)
        process = project.spawn("myapp.py")
        project.wait_for_events("enqueued", wanted)
        process.kill()
        process.wait()
    rescued = set()
    project.app.task(lambda n: rescued.add(liteq.current_job().id), name="myapp.work", retries=0)
    with quiet_worker(project.app):
        wait_for(lambda: counts(project.app).keys() == {"done"})
    ran = rescued | {event["job"] for event in project.events("ran")}
    assert ran >= {event["job"] for event in project.events("enqueued")}
    assert counts(project.app) == {"done": len(ran)}


def test_a_frozen_worker_loses_its_job_and_cannot_overwrite_the_new_outcome(project):
    project.write("""
        @jobs.task
        def slow():
            record("began")
            while not liteq.current_job().cancelled:
                time.sleep(0.01)
            liteq.current_job().progress(1, 2)
            return "stale"

        @jobs.task
        def ping():
            return os.getpid()
        """)
    frozen = project.worker("--heartbeat-interval", "0.1", "--stale-after", "0.5")
    job = project.enqueue("slow")
    project.wait_for_events("began")
    freeze(frozen, project.dsn)
    project.app.task(lambda: "fresh", name="myapp.slow")
    with quiet_worker(project.app, heartbeat_interval=0.5):
        assert job.result(30) == "fresh"

    frozen.send_signal(signal.SIGCONT)
    project.wait_for_log(frozen, "no longer this worker's")
    assert project.enqueue("ping").result(30) == frozen.pid
    assert job.result(0) == "fresh"
    assert (job.info().attempts, job.info().progress) == (2, None)


def freeze(process, dsn):
    """Stop a process between two transactions, so that it holds no lock of the store's."""

    def stop():
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)

    if not dsn.startswith("postgres"):
        with closing(apsw.Connection(dsn)) as connection:
            connection.set_busy_timeout(30_000)
            connection.execute("BEGIN IMMEDIATE")
            stop()
        return
    in_a_transaction = """SELECT 1 FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()"""
    stop()
    while sql(dsn, in_a_transaction):
        process.send_signal(signal.SIGCONT)
        time.sleep(random.uniform(0, 0.05))
        stop()


def test_a_worker_given_up_for_dead_does_not_start_a_job_beside_its_own_thread(app):
    go, inside, overlaps = threading.Event(), threading.Lock(), []

    @app.task
    def slow():
        overlaps.append(inside.locked())
        with inside:
            go.wait(30)
        return len(overlaps)

    with quiet_worker(app):
        job = slow.enqueue()
        wait_for(lambda: overlaps)
        store = app._core.store
        [registered] = store.workers.all()
        wait_for(lambda: retire(store))
        reach(job, "waiting")  # It was claimed again, and put off.
        assert [row.record.id for row in store.workers.all()] == [registered.record.id]
        go.set()
        assert job.result(30) == 2
    assert overlaps == [False, False]


def retire(store):
    """Do to the one worker what a peer does to a silent one."""
    [row] = store.workers.all()
    return store.workers.retire(row.record.id, row.record.heartbeat_at)[0]


def test_poison_dies_after_three_crashes_and_its_bystanders_survive(project):
    project.write("""
        import threading
        together = threading.Barrier(3)

        def meet():
            record("began", job=liteq.current_job().id, attempt=liteq.current_job().attempt)
            if liteq.current_job().attempt <= 2:
                together.wait()

        @jobs.task(retries=0)
        def poison():
            meet()
            os.kill(os.getpid(), signal.SIGKILL)

        @jobs.task(retries=0)
        def bystander():
            meet()
            if liteq.current_job().attempt <= 2:
                time.sleep(3600)
            return "survived"
        """)
    before, poison, after = map(project.enqueue, ("bystander", "poison", "bystander"))
    for _ in range(3):
        assert project.worker(*NO_FALLBACK, wait=False).wait(60) == -signal.SIGKILL

    alerts = []
    project.app.on_dead(lambda info: alerts.append(info.id))
    project.app.task(lambda: "survived", name="myapp.bystander", retries=0)
    quiet_worker(project.app).run(burst=True)
    for job in (before, after):
        assert (job.result(0), job.info().crashes) == ("survived", 2)
    with pytest.raises(liteq.JobFailed, match=r"WorkerCrashed.*alone \(crash 3\)"):
        poison.result(0)
    assert alerts == [poison.id]
    assert [e["job"] for e in project.events("began")].count(poison.id) == 3


def test_a_suspect_waits_for_an_empty_worker_and_has_it_to_itself(app, dsn):
    go = threading.Event()
    long = app.task(lambda: go.wait(30), name="long")
    look = app.task(lambda: counts(app)["running"], name="look")
    first, suspect = long.enqueue(), look.enqueue()
    sql(dsn, f"UPDATE liteq_jobs SET crashes = 2 WHERE id = {suspect.id}")
    with quiet_worker(app):
        reach(first, "running")
        others = app.enqueue_many(long.prepare() for _ in range(3))
        go.set()
        assert suspect.result(30) == 1
        assert all(job.result(30) for job in others)


def test_two_workers_in_one_process_see_each_other_alive(app):
    go = threading.Event()
    task = app.task(lambda: go.wait(30), name="task")
    with quiet_worker(app, 1, heartbeat_interval=0.02):
        job = task.enqueue()
        reach(job, "running")
        for _ in range(2):  # Each checks the other's lock, and must not drop it by leaving.
            quiet_worker(app).run(burst=True)
        assert len(app._core.store.workers.all()) == 1
        go.set()
        job.result(30)
    assert (job.info().attempts, job.info().crashes) == (1, 0)


@sqlite_only
def test_a_jobs_forked_child_ends_with_the_job_and_obeys_signals(project):
    project.write("""
        import warnings
        warnings.simplefilter("ignore")

        def fork(how):
            if pid := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if how == "exit":
                sys.exit(7)
            if how == "raise":
                raise KeyError("in the child")
            if how == "signal":
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(3600)

        jobs.task(fork)

        @jobs.task
        async def afork(how):
            return fork(how)
        """)
    ways = ("return", "exit", "raise", "signal")
    jobs = [project.enqueue(task, how) for task in ("fork", "afork") for how in ways]
    log = project.run("-m", "liteq", "worker", "myapp:jobs", "--burst", "--concurrency", "1")
    assert [job.result(0) for job in jobs] == [0, 7, 1, -signal.SIGTERM] * 2
    assert log.count("KeyError: 'in the child'") == 2


@sqlite_only
def test_a_worker_that_the_schema_outgrows_stops_and_tells_its_jobs(app, dsn):
    told = threading.Event()

    @app.task
    def upgrade():
        sql(dsn, "UPDATE liteq_meta SET value = '99' WHERE name IN ('version', 'oldest_code')")
        wait_for(lambda: liteq.current_job().cancelled)
        told.set()

    upgrade.enqueue()
    with pytest.raises(liteq.SchemaError, match="too old"):
        quiet_worker(app, heartbeat_interval=0.02).run()
    assert told.wait(30)


@sqlite_only
def test_a_newcomer_gives_silent_peers_time_to_report_after_an_outage(app):
    store = app._core.store
    store.workers.register(
        WorkerRecord("ab", None, 0, 0, 60, False), Profile("", 1, 1, None, [], [])
    )
    store.database.clock_offset = 600  # No heartbeat could be written for ten minutes.
    began = time.monotonic()
    liteq.Worker(app).run(burst=True)
    assert store.workers.all() == []
    assert time.monotonic() - began >= 2
