"""`unique="waiting"` and `debounce=`: no update is lost, and two never run at once."""

import threading
from contextlib import closing

import pytest

import liteq
from tests.support.helpers import postgres_only, together, wait_for
from tests.support.manual_worker import BOOM, ManualWorker, ids
from tests.support.sql import connect
from tests.support.workers import counts, quiet_worker


def index_of(app, **options):
    return app.task(lambda doc, text="": text, name="index", **options)


def test_an_enqueue_joins_a_job_that_has_not_started_and_follows_one_that_has(app):
    index = index_of(app, unique="waiting")
    worker = ManualWorker(app)
    running, first = None, index.enqueue(1)
    for _ in range(3):
        again = index.enqueue(1)
        assert (again, again.duplicate) == (first, True)
        if running:
            assert worker.take() == []
            worker.run(*running)
        running = worker.take()
        assert ids(running) == [first.id]
        earlier, first = first, index.enqueue(1)
        assert not first.duplicate
        assert earlier.info().unique_key == first.info().unique_key


@pytest.mark.parametrize("keep", [None, 0])
@pytest.mark.parametrize("end", ["done", "dead", "cancelled"])
@pytest.mark.parametrize("meanwhile", ["retry", "snoozed"])
def test_the_new_job_starts_after_the_earlier_one_however_that_ends(app, meanwhile, end, keep):
    index = index_of(app, unique="waiting", keep=keep)
    index.enqueue(1)
    worker = ManualWorker(app)
    worker.end(worker.take()[0].claim, meanwhile, delay=60, failure=BOOM)
    second = index.enqueue(1)
    assert (second.duplicate, worker.take()) == (False, [])
    worker.move_clock(61)
    [job] = worker.take()
    worker.run(job) if end == "done" else worker.end(job.claim, end, failure=BOOM)
    [job] = worker.take()
    assert (job.id, job.extras.parents) == (second.id, ())


def test_a_follower_is_still_cancelled_by_the_death_of_its_own_parent(app, echo):
    index = index_of(app, unique="waiting")
    index.enqueue(1)
    parent, worker = echo.enqueue(), ManualWorker(app)
    running = worker.take()
    follower = index.using(after=parent).enqueue(1)
    for job in running:
        worker.end(job.claim, "dead", failure=BOOM)
    worker.advance()
    assert f"job {parent.id}, is dead" in follower.info().error


def test_neither_a_cancel_nor_a_retry_lets_two_run_at_once(app):
    index = index_of(app, unique="waiting")
    first, worker = index.enqueue(1), ManualWorker(app)
    [running] = worker.take()
    (second := index.enqueue(1)).cancel()
    with pytest.raises(liteq.ConfigError, match=f"job {first.id} has its unique key"):
        second.retry()
    third = index.enqueue(1)
    assert worker.take() == []
    worker.end(running.claim, "dead", failure=BOOM)
    assert ids(worker.take()) == [third.id]
    with pytest.raises(liteq.ConfigError, match=f"job {third.id} has its unique key"):
        first.retry()


@postgres_only
@pytest.mark.parametrize("options", [{"unique": "waiting"}, {"debounce": 1}])
def test_joining_in_a_transaction_keeps_the_job_from_starting_until_it_ends(app, dsn, options):
    index = index_of(app, **options)
    job, worker = index.enqueue(1), ManualWorker(app)
    worker.pass_time(100)
    with closing(connect(dsn)) as connection, connection.transaction():
        assert index.using(connection=connection).enqueue(1) == job
        other = index.enqueue(2)
        worker.move_clock(2)
        assert ids(worker.take()) == [other.id]
    assert ids(worker.take()) == [job.id]


@postgres_only
def test_an_enqueue_meets_a_follower_that_is_not_yet_committed(app, dsn):
    index = index_of(app, unique="waiting")
    index.enqueue(1)
    worker, found = ManualWorker(app), []
    [running] = worker.take()
    rival = threading.Thread(target=lambda: found.append(index.enqueue(1)))
    with closing(connect(dsn)) as connection, connection.transaction():
        follower = index.using(connection=connection).enqueue(1)
        rival.start()
        assert worker.run(running).postponed
    rival.join()
    assert found == [follower]


def test_no_edit_is_lost_and_no_two_overlap_under_real_workers(app):
    edits, indexed, running, overlaps = [0], [], [], []

    @app.task(unique="waiting")
    def index():
        running.append(1)
        overlaps.append(len(running) > 1)
        indexed.append(edits[0])
        threading.Event().wait(0.002)
        running.pop()

    def edit():
        for _ in range(40):
            edits[0] += 1
            index.enqueue()

    with quiet_worker(app), quiet_worker(app):
        together(edit, edit, edit)
        wait_for(lambda: counts(app).keys() == {"done"})
    assert (indexed[-1], any(overlaps)) == (edits[0], False)


@pytest.mark.parametrize("size", [1, 5000], ids=["short", "long"])
def test_each_enqueue_replaces_the_arguments_and_puts_the_start_off(app, size):
    index = index_of(app, debounce=50, max_wait=120, unique_key=lambda doc: doc)
    worker = ManualWorker(app)
    job, _ = app.enqueue_many([index.prepare(1, "x" * 5000), index.prepare(1, "a" * size)])
    for text in "bc":
        worker.move_clock(45)
        assert (worker.take(), index.enqueue(1, text * size)) == ([], job)
    worker.move_clock(31)  # The last enqueue would put it off for longer than max_wait does.
    [running] = worker.take()
    later = index.enqueue(1, "d")
    worker.run(running)
    assert (job.result(0), worker.take()) == ("c" * size, [])
    worker.move_clock(51)
    assert worker.drain() == [[later.id]]


def test_after_max_wait_an_enqueue_costs_a_ready_job_nothing_of_its_turn(app, echo):
    index, worker = index_of(app, debounce=1, unique_key=lambda doc: doc), ManualWorker(app)
    job = index.enqueue(1)
    worker.pass_time(11)
    other = echo.enqueue()
    index.enqueue(1, "newest")
    assert (worker.drain(), job.result(0)) == ([[job.id, other.id]], "newest")


def test_a_debounced_job_gives_up_its_place_and_follows_its_new_key(app):
    limit = liteq.Limit(1, key=lambda text: text)
    index = index_of(app, debounce=10, unique_key=lambda doc: doc, limit=limit)
    first, second, worker = index.enqueue(1, "a"), index.enqueue(2, "a"), ManualWorker(app)
    worker.pass_time(11)
    index.enqueue(1, "b")
    assert ids(worker.take()) == [second.id]
    worker.move_clock(11)
    assert ids(worker.take()) == [first.id]


def test_a_key_function_alone_makes_a_task_unique(app):
    index = index_of(app, unique_key=lambda doc: doc)
    job = index.enqueue(1, "a")
    ManualWorker(app).take()
    assert index.enqueue(1, "b") == job != index.enqueue(2, "a")
    with pytest.raises(liteq.ArgumentError, match="unique_key= function for index returned None"):
        index.enqueue(None)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_wait": 5}, "no debounce="),
        ({"debounce": 5, "max_wait": 4}, "below its debounce="),
        ({"debounce": 5, "unique": True}, "Leave unique= out"),
        ({"unique": False, "unique_key": len}, "Leave one of them out"),
        ({"unique": "running"}, 'True, False or "waiting"'),
        ({"unique_key": "doc"}, "is not a function"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_declared(options, said):
    with pytest.raises(liteq.ConfigError, match=said):
        index_of(liteq.App(), **options)


def test_a_debounced_job_takes_the_newest_queue_and_priority(app):
    index = index_of(app, debounce=1, unique_key=lambda doc: doc, fair=lambda: "tenant")
    app.pause("paused")
    job = index.using(queue="paused").enqueue(1)
    index.using(priority=3).enqueue(1)
    other, worker = index.using(priority=3).enqueue(2), ManualWorker(app)
    worker.move_clock(2)
    assert ids(worker.take()) == [job.id, other.id]
    assert (job.info().queue, job.info().priority) == ("default", 3)


@pytest.mark.parametrize(
    ("first", "second", "runs"),
    [(10, None, True), (None, 10, True), (10, 100, True), (100, 10, True), (10, 20, False)],
)
def test_a_joined_job_expires_only_when_all_its_enqueues_would_have(app, first, second, runs):
    index = index_of(app, unique="waiting")
    job, again = (index.using(expires=expires).enqueue(1) for expires in (first, second))
    worker = ManualWorker(app)
    worker.move_clock(50)
    assert (again, ids(worker.take())) == (job, [job.id] * runs)
