"""One write lock, and many who want it."""

import os
from contextlib import closing

import pytest

import liteq
from liteq._store.sqlite import setup
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker, outcome
from tests.support.operating import opened
from tests.support.sql import connect

CROWD = """
import logging, multiprocessing

logging.basicConfig(level=logging.WARNING)
forking = multiprocessing.get_context("fork")
start, finish = forking.Barrier(6), forking.Event()
ran = []

@jobs.task(name="note")
async def note(n):
    ran.append(n)

def produce(first):
    start.wait()
    for n in range(first, first + 5000, 25):
        note.enqueue(n)
        jobs.enqueue_many(map(note.prepare, range(n + 1, n + 25)))

def work():
    start.wait()
    with liteq.Worker(jobs, concurrency=100):
        finish.wait()
    record("ran", jobs=ran)

producers = [forking.Process(target=produce, args=[n * 5000]) for n in range(4)]
workers = [forking.Process(target=work) for _ in range(2)]
for process in producers + workers:
    process.start()
for process in producers:
    process.join()
while (counts := jobs.counts())["ready"] + counts["running"]:
    time.sleep(0.2)
finish.set()
"""


def test_four_producers_and_two_workers_start_at_once_on_a_new_file(project):
    project.write(CROWD)
    assert project.run("myapp.py") == ""
    first, second = project.events("ran")
    assert sorted(first["jobs"] + second["jobs"]) == list(range(20_000))
    assert project.app.counts()["done"] == 20_000


def statements_of(line):
    seen = []
    line.connection.exec_trace = lambda cursor, statement, params: seen.append(statement) or True
    return seen


def test_an_idle_worker_takes_no_write_lock(app, echo):
    database = app._core.store.database._db
    with liteq.Worker(app, poll_interval=0.005, heartbeat_interval=3600):
        with database.writer.mutex, database.reader.mutex:
            writes, reads = statements_of(database.writer), statements_of(database.reader)

        def poll_a_while():
            reads.clear()
            wait_for(lambda: sum("liteq_jobs_ready" in read for read in reads) >= 10)

        def locks_taken():
            """A worker that the machine has stalled sends a heartbeat early."""
            with database.writer.mutex:
                return writes.count("BEGIN IMMEDIATE") - sum("SET heartbeat" in w for w in writes)

        poll_a_while()  # Starting up writes a little.
        before = locks_taken()
        poll_a_while()
        assert locks_taken() == before
        echo.enqueue().result(15)
        assert locks_taken() > before


@pytest.mark.parametrize("lock_timeout", [30, 0.02], ids=["briefly", "past the timeout"])
def test_a_claim_that_finds_the_database_busy_tries_again_at_once(
    sqlite3_dsn, lock_timeout, caplog
):
    with closing(liteq.App(f"{sqlite3_dsn}&lock_timeout={lock_timeout}")) as app:
        app.task(name="t")(lambda: "ran")
        writer, tries = app._core.store.database._db.writer, []
        worker = liteq.Worker(app, poll_interval=3600, heartbeat_interval=3600)
        with worker, closing(connect(sqlite3_dsn)) as holder, opened(sqlite3_dsn) as producer:
            producer.counts()
            with writer.mutex:  # The worker cannot claim the job before the holder has the lock.
                job = producer.ref("t").enqueue()
                holder.execute("BEGIN IMMEDIATE")
                writer.connection.set_trace_callback(tries.append)
            wait_for(lambda: tries.count("BEGIN IMMEDIATE") > 3)
            wait_for(lambda: lock_timeout > 1 or "stayed locked" in caplog.text)
            holder.execute("COMMIT")
            assert job.result(15) == "ran"


@pytest.mark.parametrize("driver", ["apsw", "sqlite3"])
def test_a_plain_enqueue_inside_the_callers_own_transaction_gives_up(sqlite_dsn, driver):
    dsn = f"sqlite:///{sqlite_dsn}?driver={driver}&lock_timeout=0.05"
    with closing(liteq.App(dsn)) as app, closing(connect(dsn)) as connection:
        app.counts()
        connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(liteq.StoreUnavailable, match=r"0\.05 s.*using\(connection="):
            app.ref("t").enqueue()
        assert app.counts()["ready"] == 0
        connection.execute("COMMIT")
        assert app.ref("t").enqueue().info().state == "ready"


def test_a_steady_load_leaves_a_steady_size(app, dsn, monkeypatch):
    monkeypatch.setitem(setup.CHECKPOINT_BYTES, "normal", 2**17)
    worker, sizes = ManualWorker(app, "w"), []
    for _ in range(20):
        worker.add_many(100, payload="x" * 300)
        worker.finish_and_claim([outcome(claim, keep=1500.0) for claim in worker.claim(100)])
        worker.pass_time(1000)
        worker.store.jobs.prune()
        worker.store.workers.check_peers("w")
        sizes.append(os.path.getsize(dsn) + os.path.getsize(f"{dsn}-wal"))
    assert max(sizes[10:]) < 1.2 * max(sizes[:10])


def test_a_claim_does_not_read_through_jobs_that_it_cannot_take(app, dsn):
    worker = ManualWorker(app, "w")

    def steps_of_a_claim():
        worker.add()
        steps, connection = [], worker.store.database._db.writer.connection
        connection.set_progress_handler(lambda: bool(steps.append(1)), 10)
        assert len(worker.claim()) == 1
        connection.set_progress_handler(None)
        return len(steps)

    costs = []
    for count in (1, 500):
        for kind in ({"task": "a"}, {"task": "z"}, {"pin": 2}, {"delay": 1000.0}):
            worker.add_many(count, **kind)
        costs.append(steps_of_a_claim())
    assert costs[1] < 2 * costs[0]
