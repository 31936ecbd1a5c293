"""Jobs that keep the GIL, and so the worker's own threads, for longer than its peers wait."""

import os
import signal
from contextlib import closing

import apsw
import pytest

import liteq
from tests.support.helpers import wait_for
from tests.support.project import Project
from tests.support.workers import errors, reach

# A call through PyDLL keeps the GIL. This one returns when the test writes to a pipe.
CRUNCH = """
    import ctypes

    def hold_the_gil():
        os.mkfifo(pipe := HERE / f"pipe-{os.getpid()}")
        descriptor = os.open(pipe, os.O_RDWR)
        pipe.with_suffix(".ready").touch()
        ctypes.PyDLL(None).read(descriptor, ctypes.create_string_buffer(1), 1)

    @jobs.task
    def crunch():
        wait_at("start")
        hold_the_gil()
        return os.getpid()
"""
HASTY = ("--heartbeat-interval", "0.1", "--stale-after", "0.5")


def let_go(project, process):
    (project.folder / f"pipe-{process.pid}").write_text("x")


def test_the_second_worker_that_a_job_silences_is_given_longer(app, worker):
    job = worker.start()
    assert not app._core.store.workers.stood_still_before(worker.id)
    worker.crash()
    second = worker.peer()
    assert [claim.id for claim in second.claim()] == [job.id]
    assert not app._core.store.workers.stood_still_before(second.id)  # That one had died.

    second.store.workers.retire(second.id, second.record.heartbeat_at, lives=True)
    third = worker.peer()
    third.claim()
    assert app._core.store.workers.stood_still_before(third.id)
    assert "held the GIL" in app.job(job.id).info().error


def test_a_job_that_holds_the_gil_past_stale_after_ends_as_done(project):
    project.write(CRUNCH)
    workers = [project.worker(*HASTY) for _ in range(2)]
    job = project.enqueue("crunch")
    reach(job, "running")
    project.open("start")

    def silent_for():
        store = project.app._core.store
        return max(store.now() - row.record.heartbeat_at for row in store.workers.all())

    def holding():
        return [w for w in workers if (project.folder / f"pipe-{w.pid}.ready").exists()]

    wait_for(lambda: len(holding()) == 2)
    [second] = project.app._core.store.workers.all()
    [first] = [w for w in workers if w.pid != second.profile.pid]
    let_go(project, first)
    project.wait_for_log(first, "It joins again")
    wait_for(lambda: silent_for() > 3.2)  # By when it would have been given up, on either database.
    let_go(project, workers[first is workers[0]])
    assert job.result(30) == second.profile.pid
    assert errors(job) == ["WorkerCrashed"]


def test_a_writer_that_gives_up_names_the_worker_and_job_that_keep_the_lock(tmp_path, sqlite_dsn):
    with Project(tmp_path, f"sqlite:///{sqlite_dsn}?lock_timeout=0.2") as project:
        project.write("""
            @jobs.task
            def crunch():
                def inside_a_write(tx):
                    record("locked")
                    wait_at("never")

                jobs._core.store.database.write(inside_a_write)
        """)
        process = project.worker()
        job = project.enqueue("crunch")
        project.wait_for_events("locked")
        named = rf"Process {process.pid} holds .* runs job {job.id} \(myapp.crunch\).*GIL"
        with pytest.raises(liteq.StoreUnavailable, match=named):
            project.enqueue("crunch")
        os.kill(process.pid, signal.SIGKILL)
        process.wait()

        with closing(apsw.Connection(sqlite_dsn)) as own:
            own.execute("BEGIN IMMEDIATE")
            with pytest.raises(liteq.StoreUnavailable, match=r"This process holds.*connection="):
                project.enqueue("crunch")
