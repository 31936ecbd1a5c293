import sys

import pytest

import liteq
from liteq import Limit
from liteq._store.sql import gates
from tests.support.helpers import every_driver, together
from tests.support.manual_worker import ManualWorker, ids, states

pytestmark = every_driver


def limited(app, name="work", **limit):
    @app.task(name=name, limit=Limit(**limit), backoff=60)
    def work(account="a", fail=False):
        assert not fail

    return work


def by_account(account):
    return account


def many(app, task, count, *args):
    return app.enqueue_many(task.prepare(*args) for _ in range(count))


@pytest.fixture
def other(dsn):
    """Another process's view of the store: other code, or none."""
    other = liteq.App(dsn)
    yield other
    other.close()


def test_each_key_has_its_own_places(app):
    work = limited(app, running=2, key=by_account)
    first, second = many(app, work, 4, "a"), many(app, work, 1, "b")
    worker = ManualWorker(app)
    running = worker.take()
    assert ids(running) == ids(first[:2] + second)
    assert states(*first[2:]) == ["waiting", "waiting"]
    assert worker.finish_and_claim().due_in is None  # Nothing for a worker to wake for.
    worker.run(running[0])
    assert ids(worker.take()) == [first[2].id]


def test_workers_that_each_see_the_last_place_start_one_job(app):
    work = limited(app, running=1)
    workers = [ManualWorker(app) for _ in range(4)]
    for job in many(app, work, 8):
        taken = together(*(worker.take for worker in workers))
        [running] = [job for jobs in taken for job in jobs]
        assert running.id == job.id
        workers[0].run(running)


def test_one_place_goes_by_priority_and_then_age(app):
    work = limited(app, running=1)
    jobs = many(app, work, 3)
    urgent = work.using(priority=1).enqueue()
    assert ManualWorker(app).drain() == [[job.id] for job in (urgent, *jobs)]


SHAPES = {
    "running": [Limit(running=3)],
    "rate": [Limit(rate="3/hour")],
    "several": [Limit(running=3), Limit(rate="3/hour"), Limit(running=9, key=by_account)],
}


@pytest.mark.parametrize("fair", [None, lambda account: account], ids=["", "fair"])
@pytest.mark.parametrize("limits", SHAPES.values(), ids=SHAPES)
def test_a_ready_job_gives_its_place_to_a_higher_priority(app, echo, limits, fair):
    work = app.task(name="work", limit=limits, fair=fair)(by_account)
    worker = ManualWorker(app)
    backlog = many(app, echo, 5)
    low = []
    for account in "abcd":
        low.append(work.enqueue(account))
        worker.advance()
    assert states(*low) == ["ready"] * 3 + ["waiting"]
    high = [work.using(priority=1).enqueue(account) for account in "ae"]
    running = worker.take()
    assert sorted(ids(running[:2])) == ids(high)
    assert ids(running[2:]) == ids([*backlog, low[0]])
    worker.run(*running)
    worker.move_clock(3700)
    assert sorted(job for jobs in worker.drain() for job in jobs) == ids(low[1:])


def test_a_ready_job_keeps_a_place_that_the_higher_priority_could_not_use(app, echo):
    limits = [Limit(running=2), Limit(running=1, key=by_account)]
    work = app.task(name="work", limit=limits)(by_account)
    worker = ManualWorker(app)
    work.enqueue("a")
    assert len(worker.take()) == 1
    low = work.enqueue("b")
    worker.advance()
    later = echo.enqueue()
    work.using(priority=1).enqueue("a")
    assert ids(worker.take()) == [low.id, later.id]


def test_ready_jobs_keep_their_places_while_the_limit_has_room(app, echo, monkeypatch):
    work = limited(app, running=10, key=by_account)
    worker = ManualWorker(app)
    low = many(app, work, 3)
    worker.advance()
    later = echo.enqueue()
    monkeypatch.setattr(gates, "ADMITTED_PER_PASS", 8)  # Two for each of four keys.
    high = app.enqueue_many(work.using(priority=1).prepare(key) for key in "aaaabcd")
    assert ids(worker.take())[len(high) :] == ids([*low, later])


def test_a_job_that_waits_to_retry_holds_no_place_and_keeps_its_turn(app):
    work = limited(app, running=1)
    failing, second, third = work.enqueue(fail=True), work.enqueue(), work.enqueue()
    worker = ManualWorker(app)
    worker.run(*worker.take())
    [running] = worker.take()
    assert running.id == second.id
    worker.move_clock(61)
    assert worker.take() == []
    worker.run(running)
    assert worker.drain() == [[failing.id], [third.id]]


def test_whatever_ends_a_job_frees_its_place(app):
    work = limited(app, running=1)
    worker = ManualWorker(app)
    cancelled = work.enqueue()
    expired = work.using(expires=10).enqueue()
    dead = work.using(retries=0).enqueue(fail=True)
    last = work.enqueue()
    worker.advance()
    cancelled.cancel()
    worker.advance()
    assert states(expired, dead) == ["ready", "waiting"]
    worker.move_clock(11)
    assert worker.drain() == [[dead.id], [last.id]]


def test_a_crashed_job_gets_its_place_back_first(app):
    first, second = many(app, limited(app, running=1), 2)
    doomed = ManualWorker(app)
    doomed.take()
    doomed.crash()
    assert app.counts()["running"] == 0
    assert ManualWorker(app).drain() == [[first.id], [second.id]]


def test_a_rate_holds_in_every_window(app):
    work = limited(app, rate="3/hour")
    worker = ManualWorker(app)
    many(app, work, 1)
    assert len(worker.drain()) == 1
    worker.move_clock(2400)
    jobs = many(app, work, 6)
    assert worker.drain() == [ids(jobs[:2])]
    assert worker.finish_and_claim().due_in == pytest.approx(1200, abs=120)
    worker.move_clock(1201)
    assert worker.drain() == [ids(jobs[2:3])]
    worker.prune()  # It must take only the starts that no longer count.
    worker.move_clock(2200)
    assert worker.drain() == []
    worker.move_clock(201)
    assert worker.drain() == [ids(jobs[3:5])]


def test_jobs_that_waited_for_a_worker_do_not_start_in_a_burst(app):
    jobs = many(app, limited(app, rate="2/hour"), 6)
    worker = ManualWorker(app)
    for _ in range(3):
        worker.advance()
        worker.move_clock(4000)
    assert worker.drain() == [ids(jobs[:2])]


def test_a_rate_counts_running_jobs_and_retries_for_one_window(app):
    work = limited(app, rate="2/hour")
    failing, slow, last = work.enqueue(fail=True), work.enqueue(), work.enqueue()
    worker = ManualWorker(app)
    first, second = worker.take()
    worker.run(first)
    worker.move_clock(61)
    assert worker.take() == []
    worker.move_clock(3600)
    assert second.id == slow.id
    assert ids(worker.take()) == [failing.id, last.id]


def test_running_and_rate_hold_together(app):
    jobs = many(app, limited(app, running=2, rate="3/hour"), 6)
    worker = ManualWorker(app)
    assert worker.drain() == [ids(jobs[:2]), ids(jobs[2:3])]
    worker.move_clock(3601)
    assert worker.drain() == [ids(jobs[3:5]), ids(jobs[5:])]


def test_tasks_share_a_limit_only_by_name(app):
    tasks = [limited(app, name, running=1) for name in "ab"]
    shared = Limit(running=1, name="api")
    tasks += [app.task(name=name, limit=shared)(by_account) for name in "cd"]
    jobs = [task.enqueue("x") for task in tasks]
    assert ManualWorker(app).drain() == [ids(jobs[:3]), ids(jobs[3:])]


def test_delayed_and_dependent_jobs_meet_the_limit_when_their_time_comes(app):
    work = limited(app, running=1)
    parent = app.task(by_account).enqueue("x")
    child, late = work.using(after=parent).enqueue(), work.using(delay=60).enqueue()
    worker = ManualWorker(app)
    worker.run(*worker.take())
    worker.move_clock(61)
    assert sorted(worker.drain()) == [[child.id], [late.id]]


def test_a_backlog_behind_one_key_costs_another_key_one_pass(app):
    work = limited(app, running=1, key=by_account)
    backlog = many(app, work, 1000, "busy")
    for _ in range(560):  # More nudges than one pass takes.
        work.enqueue("busy")
    lone = work.enqueue("quiet")
    worker = ManualWorker(app)
    assert [worker.store.jobs.advance() for _ in range(2)] == [True, False]
    assert ids(worker.finish_and_claim(room=10).claims) == [backlog[0].id, lone.id]


def test_many_keys_and_wide_limits_are_admitted_in_bounded_passes(app):
    work, wide = limited(app, running=1, key=by_account), limited(app, "wide", running=520)
    app.enqueue_many(work.prepare(n % 250) for n in range(500))
    many(app, wide, 530)
    worker = ManualWorker(app)
    worker.store.jobs.advance()
    assert 0 < app.counts()["ready"] < 250 + 520
    worker.advance()
    assert app.counts()["ready"] == 250 + 520


def test_a_job_enqueued_by_name_meets_its_limit_and_pin(app, other):
    work = limited(app, running=1, key=by_account)
    app.task(name="pinned", worker=2)(by_account)
    ref = other.ref("work")
    jobs = [work.enqueue(), ref.enqueue("a"), ref.enqueue(account="a"), ref.enqueue()]
    elsewhere, pinned = ref.enqueue("b"), other.ref("pinned").enqueue("x")
    first_slot, second_slot = ManualWorker(app), ManualWorker(app)
    rounds = first_slot.drain()
    assert rounds == [[jobs[0].id, elsewhere.id], *([job.id] for job in jobs[1:])]
    assert second_slot.drain() == [[pinned.id]]
    assert {job.info().attempts for job in (*jobs, pinned)} == {1}


def test_a_lowered_limit_holds_for_old_and_new_jobs_alike(app, other):
    many(other, limited(other, running=5), 1)
    many(app, limited(app, running=2), 5)
    assert [len(started) for started in ManualWorker(app).drain()] == [2, 2, 2]


def test_a_raised_limit_reaches_the_backlog(app, other):
    many(other, limited(other, running=1), 7)
    limited(app, running=3)
    worker = ManualWorker(app)
    running = worker.take()
    assert len(running) == 3
    worker.run(running[0])
    assert len(worker.take()) == 1


def test_a_key_function_that_exits_fails_only_its_job(app, other):
    limited(app, running=1, key=lambda account: sys.exit(account))
    by_name = other.ref("work").using(retries=0).enqueue(3)
    assert ManualWorker(app).drain() == []
    assert by_name.info().error == "SystemExit: 3"


def test_a_key_function_that_raises_leaves_nothing_behind(app, other):
    work = limited(app, running=1, key=lambda account: 1 // account)
    with pytest.raises(liteq.ArgumentError, match="key function for work raised ZeroDivisionError"):
        app.enqueue_many(work.prepare(account) for account in (1, 0))
    assert not any(app.counts().values())

    by_name = other.ref("work").using(retries=0).enqueue(0)
    assert ManualWorker(app).drain() == []
    with pytest.raises(liteq.JobFailed, match="key function for work raised ZeroDivisionError"):
        by_name.result(0)


@pytest.mark.parametrize("change", ["task", "limit"])
def test_a_job_that_moves_to_another_gate_lets_the_next_one_follow(app, other, change):
    jobs = many(other, limited(other, running=2), 7, "a")
    if change == "task":
        app.task(name="labour", aliases=["work"], limit=Limit(running=2))(by_account)
    else:
        app.task(name="work", limit=Limit(running=2, name="api"))(by_account)
    ManualWorker(app).drain()
    assert set(states(*jobs)) == {"done"}
