from functools import partial

import pytest

import liteq
from tests.support.helpers import every_driver, together
from tests.support.manual_worker import ManualWorker, ids, retry, states

pytestmark = every_driver


@pytest.fixture
def sync(app):
    @app.task(name="sync", unique=True, backoff=60)
    def sync(account, fail=False):
        assert not fail
        return account

    return sync


def test_equal_calls_are_one_job_however_they_are_spelt(sync):
    jobs = [sync.enqueue(1), sync.enqueue(account=1), sync.enqueue(1, False), sync.enqueue(2)]
    assert jobs[0] == jobs[1] == jobs[2] != jobs[3]
    assert [job.duplicate for job in jobs] == [False, True, True, False]


def test_the_first_job_keeps_its_arguments_and_options(app, sync):
    parent = sync.enqueue("parent")
    first = sync.using(unique_key="k").enqueue("first")
    second = sync.using(unique_key="k", delay=60, priority=5, after=parent).enqueue("second")
    info = second.info()
    assert (info.id, info.state, info.priority, info.parents) == (first.id, "ready", 0, ())
    ManualWorker(app).drain()
    assert second.result(0) == "first"


def test_a_key_belongs_to_one_task_in_every_queue(app, sync):
    for key in ("k", "\0" + "long" * 3000, ("a", 1)):
        first = sync.using(unique_key=key).enqueue(1)
        assert sync.using(unique_key=key, queue="other").enqueue(2) == first
        assert not app.ref("another").using(unique_key=key).enqueue().duplicate


def test_every_unfinished_state_holds_the_key(app, sync):
    worker = ManualWorker(app)
    job = sync.using(after=sync.enqueue("parent"), delay=60).enqueue(1, fail=True)

    def holds_it_while(state):
        return sync.enqueue(1, fail=True) == job and states(job) == [state]

    assert holds_it_while("waiting")  # For its parent.
    worker.drain()
    assert holds_it_while("waiting")  # For its time.
    worker.move_clock(61)
    assert holds_it_while("ready")
    worker.run(*worker.take())
    assert holds_it_while("waiting")  # For a retry.
    worker.move_clock(61)
    worker.take()
    assert holds_it_while("running")
    worker.crash()
    assert holds_it_while("ready")
    ManualWorker(app).take()
    job.cancel()
    assert holds_it_while("running")


def test_every_ending_frees_the_key(app, sync):
    keyed = [sync.using(unique_key=key) for key in "abcd"]
    jobs = [
        keyed[0].enqueue(1),
        keyed[1].using(retries=0).enqueue(1, fail=True),
        keyed[2].enqueue(1),
        keyed[3].using(expires=1).enqueue(1),
    ]
    jobs[2].cancel()
    worker = ManualWorker(app)
    worker.move_clock(2)
    worker.drain()
    assert states(*jobs) == ["done", "dead", "cancelled", "cancelled"]
    assert not any(task.enqueue(1).duplicate for task in keyed)


def test_the_first_in_a_batch_wins(app, sync):
    earlier, plain = sync.enqueue(0), app.ref("plain")
    calls = [sync.prepare(1), plain.prepare(), sync.prepare(1), sync.prepare(0), plain.prepare()]
    jobs = app.enqueue_many(calls)
    assert [job.duplicate for job in jobs] == [False, False, True, True, False]
    assert (jobs[2], jobs[3]) == (jobs[0], earlier)
    assert [job.info().task for job in jobs] == ["sync", "plain", "sync", "sync", "plain"]


def test_a_retry_is_refused_while_another_job_has_the_key(app, sync):
    worker = ManualWorker(app)
    dead = sync.using(retries=0).enqueue(1, fail=True)
    worker.drain()
    holder = sync.enqueue(1, fail=True)
    with pytest.raises(liteq.ConfigError, match=f"while job {holder.id} has its unique key"):
        dead.retry()
    assert states(dead) == ["dead"]
    holder.cancel()
    # Of two that are retried together, the newer one runs.
    assert retry(worker.store, [dead.id, holder.id]) == ([holder.id], {dead.id: holder.id})
    holder.cancel()
    assert dead.retry()
    assert sync.enqueue(1, fail=True) == dead


def test_racing_enqueues_and_retries_leave_one_job(app, sync):
    for account in range(10):
        old = sync.enqueue(account)
        old.cancel()
        revive = partial(retry, app._core.store, [old.id])
        (revived, _), *jobs = together(revive, *[partial(sync.enqueue, account)] * 3)
        assert len({*ids(jobs), *revived}) == 1
        assert len(revived) + sum(not job.duplicate for job in jobs) == 1
    assert app.counts()["ready"] == 10


def test_batches_with_the_same_keys_in_opposite_orders_both_commit(app, sync):
    calls = [sync.prepare(account) for account in range(30)]
    up, down = together(*(partial(app.enqueue_many, batch) for batch in (calls, calls[::-1])))
    assert up == down[::-1]
    assert app.counts()["ready"] == 30
