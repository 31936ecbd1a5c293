"""A clock that is set back stops nothing for the length of the step, and starts nothing early."""

from datetime import UTC, datetime

import pytest

import liteq
from liteq._worker.step_back import StepBack
from tests.support.helpers import wait_for
from tests.support.manual_worker import BOOM, ids, states
from tests.support.workers import quiet_worker, reach

HOUR = 3600


@pytest.fixture
def set_back(worker):
    """Step the clock, and do as a worker that starts afterwards does."""

    def step(seconds=HOUR):
        worker.move_clock(-seconds)
        mending = StepBack(worker.store)
        while mending.busy:
            mending.make_pass()

    return step


def moment(worker, ahead):
    return datetime.fromtimestamp(worker.store.now() + ahead, UTC)


def test_a_delay_and_a_retry_count_anew_but_a_time_stays(worker, echo, set_back):
    retried = worker.start()
    worker.end(retried, "retry", failure=BOOM, delay=60)
    delayed = echo.using(delay=60).enqueue()
    timed = echo.using(run_at=moment(worker, 60)).enqueue()
    set_back()
    set_back(0)  # A second worker changes nothing.
    worker.pass_time(50)
    assert worker.claim(9) == []
    worker.pass_time(11)
    assert sorted(ids(worker.claim(9))) == [retried.id, delayed.id]
    worker.pass_time(HOUR - 30)
    assert states(timed) == ["waiting"]
    worker.pass_time(30)
    assert states(timed) == ["ready"]


def test_a_backlog_keeps_its_place_before_later_jobs(worker, set_back):
    earlier = worker.add_many(2500)
    set_back()
    later = worker.add()
    assert ids(worker.claim(3000)) == [*earlier, later]


def test_limits_and_dependants_go_on(app, worker, echo, set_back):
    rated = app.task(lambda: None, name="rated", limit=liteq.Limit(rate="1/min"))
    serial = app.task(lambda: None, name="serial", limit=liteq.Limit(running=1))
    first, second, parent = rated.enqueue(), rated.enqueue(), echo.enqueue()
    child = echo.using(after=[parent]).enqueue()
    worker.run(*worker.take())
    limited = serial.enqueue()
    set_back()
    worker.drain()
    assert states(first, second, child, limited) == ["done", "waiting", "done", "done"]
    worker.pass_time(62)
    assert states(second) == ["ready"]


def test_sleeps_and_signals(app, worker, set_back):
    until = moment(worker, 60)
    nap = app.task(lambda: liteq.current_job().sleep("nap", 60), name="nap")
    embargo = app.task(lambda: liteq.current_job().sleep("embargo", until), name="embargo")

    @app.task
    def approve():
        liteq.current_job().sleep("first", 30)
        return liteq.current_job().receive("verdict", timeout=5)

    jobs = nap.enqueue(), embargo.enqueue(), approve.enqueue()
    worker.drain()
    jobs[2].signal("verdict", "yes")
    set_back()
    worker.pass_time(61)
    worker.drain()
    assert states(*jobs) == ["done", "waiting", "done"]
    assert jobs[2].result(0) == "yes"


def test_the_worker_that_starts_after_the_step_is_the_newest(worker):
    worker.move_clock(-HOUR)
    newer = worker.peer()
    assert list(worker.store.workers.declarations()) == [newer.id, worker.id]


def test_a_running_worker_sees_the_step_and_still_finds_a_silent_peer(sqlite_dsn, request):
    app = liteq.App(sqlite_dsn)
    request.addfinalizer(app.close)
    database = app._core.store.database
    task = app.task(lambda: "ran", name="task")
    with quiet_worker(app, heartbeat_interval=0.1, stale_after=0.5):
        task.enqueue().result(30)
        delayed = task.using(delay=2).enqueue()
        silent = "INSERT INTO liteq_workers VALUES ('silent', 9, ?, ?, 2, FALSE, '{}', '', FALSE)"
        database.write(lambda tx: tx.run(silent, tx.now, tx.now))
        database.clock_offset -= HOUR
        reach(delayed, "done")
        wait_for(lambda: len(database.read(lambda tx: tx.run("SELECT 1 FROM liteq_workers"))) == 1)
