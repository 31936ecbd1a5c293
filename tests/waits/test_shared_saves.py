"""Steps that end at the same moment share a commit."""

import threading

import pytest

import liteq
from liteq._store.sql.steps import Save
from tests.support.helpers import postgres_only, together, wait_for


@pytest.fixture
def running(app, worker):
    task = app.task(name="job")(lambda: None)
    app.enqueue_many([task.prepare()] * 6)
    return [liteq.CurrentJob(attempt) for attempt in worker.take()]


def test_each_gets_its_own_answer_from_one_write(running, worker, monkeypatch):
    database, writes, go = worker.store.database, [], threading.Event()
    save_steps, waiting = database.save_steps, worker.store.steps._saves._requests

    def held(saves):
        writes.append(len(saves))
        go.wait(30)
        return save_steps(saves)

    def step(job):
        try:
            return job.step("s", str, f"é\0{job.id}")
        except liteq.JobCancelled:
            return "lost"

    def release():
        wait_for(lambda: writes and writes[0] + waiting.qsize() == len(running))
        go.set()

    monkeypatch.setattr(database, "save_steps", held)
    running[-1]._attempt.claim.token += 1
    answers = together(*(lambda job=job: step(job) for job in running), release)
    assert answers[:-1] == [f"é\0{job.id}" for job in running[:-1]] + ["lost"]
    assert len(writes) <= 2
    stored = [worker.store.steps.load(job.id) for job in running]
    assert [list(steps) for steps in stored] == [["s"]] * 5 + [[]]
    worker.crash()
    heirs = [liteq.CurrentJob(attempt) for attempt in worker.peer().take()]
    assert [job.step("s", str, "again") for job in heirs] == [*answers[:5], "again"]


@postgres_only
def test_a_record_that_an_open_transaction_holds_delays_no_other(running, worker, connection):
    first, second = (job._attempt.claim for job in running[:2])
    connection.execute("INSERT INTO liteq_steps VALUES (%s, 's', 0, NULL)", [first.id])
    saves = [Save(claim.id, claim.token, "s", "1") for claim in (first, second)]
    assert not worker.store.database.save_steps(saves)
    assert running[1].step("s", int, 2) == 2


def test_a_first_run_reads_no_history_and_a_later_one_does(app, worker, monkeypatch):
    calls, reads, history = [], [], worker.store.waits.history
    monkeypatch.setattr(worker.store.waits, "history", lambda id: reads.append(id) or history(id))

    @app.task
    def snoozer():
        liteq.current_job().step("s", calls.append, "s")
        if not reads:
            raise liteq.Snooze(0)

    job = snoozer.enqueue()
    assert worker.drain() == [[job.id]] * 2
    assert (calls, reads) == (["s"], [job.id])


def test_a_stopping_worker_marks_its_jobs_for_an_earlier_release_that_takes_them_back(
    running, worker
):
    worker.store.workers.reslot(worker.id, None)
    rows = worker.store.database.read(lambda tx: tx.run("SELECT DISTINCT plain FROM liteq_jobs"))
    assert rows == [(False,)]
