from datetime import UTC, datetime, timedelta

import pytest

import liteq
from liteq._model.job import ProgressUpdate
from liteq._worker import intake
from tests.support.helpers import every_driver, together
from tests.support.manual_worker import ManualWorker, ids, states

pytestmark = every_driver


@pytest.fixture
def work(app):
    @app.task(name="work", backoff=60)
    def work(fail=False):
        assert not fail

    return work


@pytest.fixture
def limited(app):
    return app.task(name="limited", limit=liteq.Limit(rate="1/day"))(lambda: None)


def test_a_job_that_has_not_started_is_cancelled_at_once(app, work, limited):
    ready = work.enqueue()
    jobs = [work.using(after=ready).enqueue(), work.using(delay=5).enqueue(), limited.enqueue()]
    for job in (*jobs, ready):
        assert job.cancel()
        assert not job.cancel()
        with pytest.raises(liteq.JobCancelled, match="cancelled on request"):
            job.result(0)
    worker = ManualWorker(app)
    worker.move_clock(10)
    assert worker.drain() == []


def test_a_running_job_ends_as_cancelled_however_it_ends(app, work):
    jobs = [work.enqueue(), work.enqueue(fail=True), work.enqueue()]
    worker = ManualWorker(app)
    returns, raises, _ = worker.take()
    assert all(job.cancel() for job in jobs)
    assert states(*jobs) == ["running"] * 3
    assert list(worker.store.workers.check_peers(worker.id).held.values()) == [True] * 3
    worker.run(returns)
    worker.run(raises)
    worker.crash()
    assert states(*jobs) == ["cancelled"] * 3


def test_cancel_tells_the_truth_when_it_races_a_worker(app, work):
    worker = ManualWorker(app)
    for _ in range(15):
        job = work.enqueue()
        cancelled, _ = together(job.cancel, worker.drain)
        assert states(job) == ["cancelled" if cancelled else "done"]
    with pytest.raises(liteq.JobNotFound):
        app.job(999).cancel()


def test_a_paused_queue_starts_nothing_until_it_is_resumed(app, work):
    worker = ManualWorker(app)
    earlier = work.enqueue()
    running = worker.take()
    app.pause("default")
    app.pause("default")
    paused, elsewhere = work.enqueue(), work.using(queue="other").enqueue()
    worker.run(*running)
    assert worker.drain() == [[elsewhere.id]]
    assert states(earlier, paused) == ["done", "ready"]
    idle = worker.finish_and_claim(room=1)
    assert (idle.due_in, idle.contended) == (None, False)
    app.resume("default")
    assert worker.drain() == [[paused.id]]


def test_a_schedule_is_paused_and_resumed_by_name(app):
    app.every(60, name="tick")(lambda: None)
    for change, paused in ((app.pause, True), (app.resume, False)):
        change(schedule="tick")
        assert [row.paused for row in app._core.store.schedules.load()] == [paused]
    with pytest.raises(liteq.ConfigError, match="Did you mean 'tick'"):
        app.pause(schedule="tik")


def test_a_job_expires_wherever_it_waits(app, work, limited):
    worker = ManualWorker(app)
    limited.enqueue()
    worker.drain()
    app.pause("paused")
    parent = work.using(delay=9000).enqueue()
    brief = work.using(expires=600)
    jobs = [
        brief.enqueue(),
        brief.using(queue="paused").enqueue(),
        brief.using(delay=700).enqueue(),
        brief.using(after=parent).enqueue(),
        limited.using(expires=timedelta(minutes=10)).enqueue(),
        app.ref("unknown").using(expires=datetime.now(UTC) + timedelta(minutes=10)).enqueue(),
    ]
    dependant = work.using(after=jobs[0]).enqueue()
    worker.advance()
    assert worker.finish_and_claim().due_in == pytest.approx(600, abs=120)
    worker.move_clock(800)
    assert worker.drain() == []
    assert {job.info().error for job in jobs} == {"JobCancelled: expired before it started"}
    assert states(*jobs, dependant) == ["cancelled"] * 7
    assert jobs[0].retry()
    assert worker.drain() == [[jobs[0].id]]


def test_a_job_that_is_claimed_too_late_uses_no_attempt_and_no_start(app, limited):
    late, following = limited.using(expires=600).enqueue(), limited.enqueue()
    worker = ManualWorker(app)
    worker.advance()
    worker.move_clock(601)
    [claim] = worker.finish_and_claim(room=1).claims
    _, objection = intake.admit(app._core, claim)
    assert worker.finish_and_claim([objection], room=1).claims == []
    assert ids(worker.take()) == [following.id]
    assert (late.info().state, late.info().attempts) == ("cancelled", 0)


def test_a_job_that_started_in_time_may_finish_and_retry_later(app, work):
    slow, failing = (work.using(expires=600).enqueue(fail) for fail in (False, True))
    worker = ManualWorker(app)
    running = worker.take()
    worker.move_clock(601)
    worker.advance()
    worker.run(*running)
    worker.move_clock(61)
    assert worker.drain() == [[failing.id]]
    assert states(slow, failing) == ["done", "waiting"]


def test_progress_is_stored_only_for_the_claims_holder(app):
    job = app.task(name="count")(lambda: liteq.current_job().progress(9, 9)).enqueue()
    worker = ManualWorker(app)
    [running] = worker.take()
    token = running.claim.token
    worker.store.jobs.update_progress([ProgressUpdate(job.id, token, (1, None))])
    worker.store.jobs.update_progress([ProgressUpdate(job.id, token - 1, (5, 9))])
    assert job.info().progress == (1, None)
    for bad in (-1, float("nan"), float("inf"), 10**400, "3", None):
        with pytest.raises(liteq.ConfigError, match="Give a number of 0 or more"):
            liteq.CurrentJob(running).progress(bad)
    worker.run(running)
    assert job.info().progress == (9, 9)
