"""A producer that knows a task only by name still gets its `unique` and `keep`."""

import logging
import threading

import pytest

import liteq
from liteq._store.sql import prune
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker, states
from tests.support.operating import opened
from tests.support.workers import burst, counts, quiet_worker, reach


@pytest.fixture
def by_name(dsn):
    with opened(dsn) as producer:
        yield producer.ref("t")


@pytest.mark.parametrize("concurrency", [1, 10])
@pytest.mark.parametrize("unique", [True, "waiting"])
def test_duplicates_do_not_run_and_share_the_result(app, by_name, unique, concurrency, caplog):
    ran = []

    @app.task(name="t", unique=unique, retries=0)
    def t(n, full=False):
        ran.append(n)
        return n * 10

    jobs = [by_name.enqueue(1), by_name.enqueue(2), by_name.enqueue(n=1, full=False)]
    jobs += [by_name.enqueue(n % 2 + 1) for n in range(12)]
    dependant = by_name.using(after=jobs[2]).enqueue(3)
    burst(app, concurrency=concurrency)

    assert sorted(ran) == [1, 2, 3]
    assert [job.result(0) for job in (*jobs, dependant)] == [10, 20, 10, *[10, 20] * 6, 30]
    assert (jobs[0].info().attempts, jobs[2].info().parents) == (1, (jobs[0].id,))
    assert [r.message for r in caplog.records if r.levelno >= logging.WARNING] == []


def test_two_workers_run_each_key_once_and_keep_nothing(app, by_name, monkeypatch):
    # A pass of pruning may meet a job that its duplicates still need.
    monkeypatch.setattr(prune, "_LOOK_AGAIN_AFTER", 0.0)
    ran = []
    app.task(lambda n: ran.append(n), name="t", unique=True, keep=0)
    for n in range(40):
        by_name.enqueue(n % 4)
    app.pause("default")
    with quiet_worker(app, concurrency=3), quiet_worker(app, concurrency=3):
        app.resume("default")
        wait_for(lambda: not counts(app))
    assert sorted(ran) == [0, 1, 2, 3]


@pytest.mark.parametrize(("unique", "runs"), [(True, 1), ("waiting", 2)])
def test_an_enqueue_while_the_first_runs(app, by_name, unique, runs):
    go, ran = threading.Event(), []

    @app.task(name="t", unique=unique)
    def t():
        ran.append(go.is_set())
        go.wait(30)
        return len(ran)

    with quiet_worker(app):
        t.enqueue()
        wait_for(lambda: ran)
        later = [by_name.enqueue(), by_name.enqueue()]
        wait_for(lambda: all(job.info().unique_key or job.info().parents for job in later))
        assert states(*later) == ["waiting"] * 2
        go.set()
        assert [job.result(30) for job in later] == [runs] * 2
    assert ran == [False, True][:runs]


@pytest.mark.parametrize(("unique", "runs"), [(True, 1), ("waiting", 2)])
def test_an_enqueue_while_the_first_runs_and_no_slot_is_free(app, by_name, unique, runs):
    ran = []
    app.task(lambda: ran.append(1) or len(ran), name="t", unique=unique)
    worker = ManualWorker(app)
    by_name.enqueue()
    started = worker.take(1)
    during = by_name.enqueue()
    worker.run(*started)
    worker.drain()
    afterwards = by_name.enqueue()
    worker.drain()
    assert (during.result(0), afterwards.result(0)) == (runs, runs + 1)


def test_debounce_takes_the_last_arguments_and_keeps_the_producers_options(app, by_name):
    threads = set()

    def key(doc):
        threads.add(threading.current_thread().name)
        return doc

    app.task(lambda doc, text: text, name="t", debounce=60, unique_key=key)
    jobs = [by_name.using(queue="docs").enqueue(7, text) for text in "abc"]
    burst(app)
    assert (states(*jobs), threads) == (["waiting"] * 3, {"liteq-key"})
    worker = ManualWorker(app)
    worker.pass_time(61)
    assert worker.drain() == [[jobs[0].id]]
    assert [(job.result(0), job.info().queue) for job in jobs] == [("c", "docs")] * 3


def test_a_later_producer_with_the_task_joins_it_and_a_limit_holds(app, by_name):
    t = app.task(lambda n: n, name="t", unique="waiting", limit=liteq.Limit(rate="1/hour"))
    first, second = by_name.enqueue(1), by_name.enqueue(2)
    burst(app)
    assert states(first, second) == ["done", "waiting"]
    assert t.enqueue(2).id == second.id


def test_a_duplicate_ends_badly_with_the_first_and_is_cancelled_alone(app, by_name):
    app.task(lambda n: 1 / n, name="t", unique=True, retries=0)
    dies, follows = by_name.enqueue(0), by_name.enqueue(0)
    first, given_up = by_name.enqueue(1), by_name.enqueue(1)
    worker = ManualWorker(app)
    started = worker.take(1) + worker.take(1)
    assert given_up.cancel()
    worker.run(*started)
    worker.drain()
    assert states(dies, follows, first, given_up) == ["dead", "cancelled", "done", "cancelled"]
    with pytest.raises(liteq.JobCancelled, match=f"job {dies.id}, is dead"):
        follows.result(0)


def test_a_job_does_not_wait_for_its_own_dependant(app, by_name):
    t = app.task(lambda: None, name="t", unique=True)
    first = by_name.enqueue()
    second = t.using(after=first.id).enqueue()
    burst(app)
    assert states(first, second) == ["done", "done"]


def test_a_failing_key_function_fails_only_its_own_job(app, by_name):
    app.task(lambda n: n, name="t", unique_key=lambda n: 1 / n, retries=0)
    good, bad, misfit = by_name.enqueue(1), by_name.enqueue(0), by_name.enqueue(1, 2)
    burst(app)
    assert states(good, bad, misfit) == ["done", "dead", "dead"]
    assert "division by zero" in bad.info().error


def test_a_job_that_other_code_is_running_is_left_to_it(app, by_name):
    running, other = by_name.enqueue(), by_name.enqueue()
    older = ManualWorker(app)
    [claim] = older.claim()
    app.task(lambda: None, name="t", unique=True)
    burst(app)
    assert older.end(claim).refused == []
    assert states(running, other) == ["done", "done"]


@pytest.mark.parametrize("keep", [60, 30 * 86400])
def test_keep_holds_for_a_job_that_its_producer_cancels(app, by_name, keep):
    app.task(lambda: None, name="t", keep=keep)
    before, after = (by_name.using(delay=3600).enqueue() for _ in range(2))
    expired = by_name.using(delay=3600, expires=0.001).enqueue()
    before.cancel()
    with quiet_worker(app):
        reach(expired, "cancelled")
    after.cancel()

    worker = ManualWorker(app)
    for seconds, left in [(keep - 30, {"cancelled": 3}), (60, {})]:
        worker.move_clock(seconds)
        worker.prune()
        assert counts(app) == left
