"""A deploy changes a task's name or its limit while jobs are stored."""

import itertools
from contextvars import ContextVar

import pytest

import liteq
from liteq import Limit
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from tests.support.helpers import every_driver, wait_for
from tests.support.manual_worker import ManualWorker, ids, states
from tests.support.sql import sql

pytestmark = every_driver

MOVES = {
    "task renamed": lambda **numbers: {"name": "new", "aliases": ["work"], **numbers},
    "limit named": lambda **numbers: {"shared": "api", **numbers},
}
every_move = pytest.mark.parametrize("moved", MOVES.values(), ids=MOVES)


@pytest.fixture
def deploy(dsn):
    """Makes a version of the code, with one task, and returns its App and that task."""
    apps = []

    def deploy(name="work", aliases=(), shared=None, keep=None, **limit):
        apps.append(app := liteq.App(dsn))
        limit = Limit(name=shared, **limit) if limit else None
        return app, app.task(name=name, aliases=aliases, limit=limit, keep=keep)(work)

    yield deploy
    for app in apps:
        app.close()


def work(n=0, text=""):
    return n


def fill(app, task, count):
    return app.enqueue_many(task.prepare(n) for n in range(count))


def started(app):
    worker = ManualWorker(app)
    worker.review()
    return worker


def sizes(rounds):
    return [len(jobs) for jobs in rounds]


@every_move
def test_old_and_new_jobs_share_the_places_in_order(deploy, moved):
    jobs = fill(*deploy(running=2), 5)
    new, task = deploy(**moved(running=2))
    jobs += fill(new, task, 3)
    assert started(new).drain() == [ids(jobs[at : at + 2]) for at in range(0, 8, 2)]


@pytest.mark.parametrize("before", [{}, {"running": 2, "shared": "old"}], ids=["added", "renamed"])
def test_jobs_that_run_under_the_old_code_keep_their_places(deploy, before):
    old, task = deploy(**before)
    fill(old, task, 2)
    leaving = started(old)
    first, second = leaving.take()
    new, task = deploy(running=2, shared="api")
    jobs = fill(new, task, 3)
    leaving.advance()  # It opens the new gate, which knows nothing yet of its jobs.
    worker = started(new)
    assert worker.take() == []
    assert leaving.run(first).refused == []
    assert ids(worker.take()) == ids(jobs[:1])
    leaving.run(second)
    assert ids(worker.take()) == ids(jobs[1:2])


@every_move
@pytest.mark.parametrize("keep", [None, 0])
def test_recent_starts_count_once_under_the_new_name(deploy, moved, keep):
    old, task = deploy(rate="3/hour", key=lambda n: n % 1, keep=keep)
    fill(old, task, 2)
    assert sizes(started(old).drain()) == [2]
    new, task = deploy(**moved(rate="3/hour", key=lambda n: n % 1))
    fill(new, task, 5)
    started(new)
    worker = started(new)
    assert sizes(worker.drain()) == [1]
    worker.move_clock(3601)
    assert sizes(worker.drain()) == [3]


def test_a_raised_limit_does_not_wait_for_a_running_job(deploy):
    old, task = deploy(running=1)
    fill(old, task, 6)
    assert len(started(old).take()) == 1
    assert len(started(deploy(running=4)[0]).take()) == 3


@pytest.mark.parametrize(
    ("before", "after", "at_once", "wait", "then"),
    [
        ("2/hour", "5/hour", 3, 1201, 2),
        ("2/hour", "2/30min", 2, 1801, 2),
        ("2/hour", "1/min", 1, 61, 1),
        ("2/hour", "1/hour", 0, 1201, 1),
        ("2/hour", "2/day", 0, 86400 - 2399, 2),
    ],
)
def test_a_new_rate_counts_the_old_starts(deploy, before, after, at_once, wait, then):
    old, task = deploy(rate=before)
    fill(old, task, 12)
    assert sizes(started(old).drain()) == [2]
    new, _ = deploy(rate=after)
    new._core.store.database.clock_offset += 2400
    started(new)
    worker = started(new)
    assert sum(sizes(worker.drain())) == at_once
    worker.move_clock(wait - 30)
    assert worker.drain() == []
    worker.move_clock(30)
    assert sizes(worker.drain()) == [then]


def test_a_faster_rate_holds_for_a_gate_that_had_no_backlog(deploy):
    old, task = deploy(rate="2/day")
    fill(old, task, 2)
    started(old).drain()
    new, task = deploy(rate="2/min")
    new._core.store.database.clock_offset += 61
    worker = started(new)
    fill(new, task, 3)
    assert sizes(worker.drain()) == [2]


def test_a_removed_limit_frees_its_backlog(deploy):
    old, task = deploy(rate="1/day")
    fill(old, task, 250)
    task.using(delay=60).enqueue()
    assert sizes(started(old).drain()) == [1]
    worker = started(deploy()[0])
    worker.move_clock(61)
    assert sizes(worker.drain()) == [250]


def test_a_limit_holds_for_a_producer_that_is_deployed_before_the_workers(deploy):
    worker = started(deploy()[0])
    fill(*deploy(running=1), 3)
    worker.gate_review.make_pass()
    assert sizes(worker.drain()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("before", "after", "places"),
    [
        (None, lambda n: n % 3, 3),
        (lambda n: n % 3, None, 1),
        (lambda n: n, lambda n: f"shard {n % 2}", 2),
        (lambda n: n % 3, lambda n: n % 2, 2),
    ],
    ids=["added", "removed", "coarser", "same for the first jobs"],
)
def test_a_backlog_follows_a_changed_key(deploy, before, after, places):
    old, task = deploy(running=1, key=before)
    started(old)
    jobs = old.enqueue_many(task.prepare(n, "long" * 1000 * (n % 2)) for n in range(12))
    rounds = started(deploy(running=1, key=after)[0]).drain()
    assert set(states(*jobs)) == {"done"}
    assert len(rounds[0]) == places
    for together in rounds:
        keys = [after and after(job_id - jobs[0].id) for job_id in together]
        assert len(set(keys)) == len(keys)


def test_a_key_that_only_its_producer_can_compute_is_kept(deploy):
    tenant, serial = ContextVar("tenant"), itertools.count()
    keys = [lambda n: tenant.get(), lambda: tenant.get("nobody"), lambda n: next(serial)]
    for at, key in enumerate(keys):
        app, task = deploy(f"task{at}", running=1, key=key)
        for name in "ab":
            token = tenant.set(name)
            task.enqueue()
            tenant.reset(token)
        assert sizes(started(app).drain()) == [2]


def test_a_changed_key_is_followed_by_a_worker_that_starts_after_the_first(deploy):
    old, task = deploy(running=1, key=lambda n: n // 100)
    started(old)
    fill(old, task, 3)
    for _ in range(2):
        worker = started(deploy(running=1, key=lambda n: n)[0])
    worker.run(*worker.take())
    assert sizes(worker.drain()) == [2]


@pytest.mark.parametrize("count", [1, 2])
def test_a_restart_works_out_no_key_again(app, count):
    limits = [Limit(running=1, key=lambda n: n), Limit(running=2, key=lambda n: n % 2)]
    task = app.task(name="work", limit=limits[:count])(work)
    started(app)
    fill(app, task, 3)
    assert started(app).router.last_old_key == {"work": 0}


@every_move
def test_a_job_keeps_its_key_under_a_new_name_if_the_key_function_now_raises(deploy, moved):
    accounts = {0: "a", 1: "a", 2: "b", 3: "a"}
    jobs = fill(*deploy(running=1, key=lambda n: accounts[n]), 3)
    del accounts[0], accounts[2]
    new, task = deploy(**moved(running=1, key=lambda n: accounts[n]))
    last = task.enqueue(3)
    assert started(new).drain() == [ids(jobs[::2]), ids(jobs[1:2]), [last.id]]
    assert {job.info().attempts for job in jobs} == {1}


@every_move
@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 1), (1, 3)])
def test_overlapping_code_runs_no_more_than_both_limits_allow(deploy, moved, before, after):
    old, old_task = deploy(running=before)
    leaving, running = started(old), []
    for _ in range(4):  # Each new worker counts the jobs that the old one runs.
        fill(old, old_task, 4)
        running += leaving.take()
        new, task = deploy(**moved(running=after))
        fill(new, task, 4)
        running += started(new).take()
    assert max(before, after) <= len(running) <= before + after


def test_the_newest_code_decides_until_it_leaves(deploy):
    old, task = deploy(running=1)
    fill(old, task, 9)
    older = started(old)
    newer = started(deploy(running=3, shared="api")[0])
    older.review()
    running = older.take()
    assert len(running) == 3
    assert newer.take() == []
    older.run(*running)
    newer.crash()
    older.review()
    assert sizes(older.drain()) == [1] * 6


def test_a_newer_worker_with_the_same_code_takes_no_say_away(deploy):
    first, second = (deploy(running=1, key=lambda n: n % 1)[0] for _ in range(2))
    older, _ = started(first), started(second)
    older.review()
    fill(*deploy(running=3, key=lambda n: n % 1), 3)
    assert sizes(older.drain()) == [1, 1, 1]


def test_a_newer_worker_that_does_not_state_its_limits_is_not_fought(deploy):
    app, _ = deploy(running=1)
    worker = started(app)
    member = WorkerRecord("abc", None, 0.0, 0.0, 3600.0, False)
    worker.store.workers.register(member, Profile("host", 1, 10, None, ["work"], []))
    fill(*deploy(running=3), 3)
    worker.review()
    assert sizes(worker.drain()) == [3]


@pytest.mark.parametrize("limit", [{"running": 1}, {"rate": "1/day"}], ids=["running", "rate"])
def test_stranded_gates_heal_in_bounded_passes(deploy, dsn, limit):
    app, task = deploy(key=lambda n: n, **limit)
    fill(app, task, 450)
    sql(dsn, "DELETE FROM liteq_nudges")
    worker = ManualWorker(app)
    assert worker.take() == []
    assert worker.review() == 3
    assert len(worker.take()) == 450


def test_a_gate_that_is_stranded_later_heals_too(deploy, dsn):
    app, task = deploy(running=2)
    worker = started(app)
    fill(app, task, 3)
    sql(dsn, "DELETE FROM liteq_nudges")
    worker.gate_review.make_pass()
    assert sizes(worker.drain()) == [2, 1]


def test_a_review_of_a_sound_store_writes_nothing(deploy):
    app, task = deploy(running=1, rate="2/hour", key=lambda n: n % 5)
    fill(app, task, 20)
    worker = ManualWorker(app)
    worker.run(*worker.take())
    worker.run(*worker.take()[:2])
    worker.advance()
    worker.gate_review.note_roster()
    assert worker.gate_review.make_pass() is False
    assert not worker.gate_review.busy


def test_a_worker_reviews_the_gates_when_it_starts(deploy, dsn):
    old, task = deploy(rate="1/day")
    jobs = fill(old, task, 4)
    ManualWorker(old).drain()
    sql(dsn, "DELETE FROM liteq_nudges")
    new, _ = deploy("new", ["work"], rate="3/day")
    with liteq.Worker(new):
        wait_for(lambda: "rate allows" in new.admin.explain(jobs[3])[0].text)
        wait_for(lambda: states(*jobs) == ["done", "done", "done", "waiting"])
    assert "3 starts per" in new.admin.explain(jobs[3])[0].text
