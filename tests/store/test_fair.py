"""With `fair=`, keys take turns, and no slot idles while any key has work."""

import threading

import pytest

import liteq
from liteq.testing import Sandbox
from tests.store.test_several_limits import by_tenant, task_of, tenants
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker, outcome
from tests.support.workers import burst, counts, quiet_worker


def one_at_a_time(worker, count):
    order = ""
    for _ in range(count):
        worker.run(*(running := worker.take(1)))
        order += "".join(tenants(running))
    return order


@pytest.mark.parametrize("limits", [(), (liteq.Limit(3),)], ids=["alone", "with a limit"])
def test_a_new_key_starts_within_one_turn_of_each_busy_one(app, limits):
    call = task_of(app, *limits, fair=by_tenant)
    app.enqueue_many(call.prepare(tenant) for tenant in "ab" for _ in range(200))
    worker = ManualWorker(app)
    assert one_at_a_time(worker, 6) == "ababab"
    app.enqueue_many(call.prepare("c") for _ in range(2))
    order = one_at_a_time(worker, 8)
    assert (order.index("c") <= 2, order.count("c"), order.count("a")) == (True, 2, 3)


def test_one_busy_key_fills_every_slot_and_then_shares_them(app):
    call = task_of(app, fair=by_tenant)
    app.enqueue_many(call.prepare("a") for _ in range(300))
    worker = ManualWorker(app)
    running = worker.take(30)
    assert len(running) == 30
    app.enqueue_many(call.prepare("b") for _ in range(300))
    worker.run(*running)
    assert 14 <= tenants(worker.take(30))["b"] <= 16


def test_a_limit_for_each_key_leaves_the_other_slots_to_other_keys(app):
    call = task_of(
        app, liteq.Limit(lambda tenant: 2 if tenant == "a" else 50, key=by_tenant), fair=by_tenant
    )
    app.enqueue_many(call.prepare(tenant) for tenant in "ab" for _ in range(60))
    assert tenants(ManualWorker(app).take(30)) == {"a": 2, "b": 28}


def test_a_key_is_not_held_back_by_its_own_job_in_another_queue_or_priority(app):
    call = task_of(app, fair=by_tenant)
    app.pause("paused")
    worker = ManualWorker(app)
    call.using(queue="paused").enqueue("a")
    call.using(priority=-1).enqueue("a")
    other = call.enqueue("b")
    worker.advance()
    urgent = call.using(priority=1).enqueue("a")
    assert [job.id for job in worker.take(2)] == [urgent.id, other.id]


def test_a_backlog_from_before_fair_is_sorted_by_key(app):
    app.enqueue_many(app.ref("call").prepare(tenant) for tenant in "a" * 30 + "b" * 2)
    task_of(app, fair=by_tenant)
    assert one_at_a_time(ManualWorker(app), 5) == "ababa"


def test_a_killed_worker_leaves_no_key_stranded(app):
    call = task_of(app, fair=by_tenant)
    app.enqueue_many(call.prepare("a") for _ in range(5))
    (doomed := ManualWorker(app)).advance()
    doomed.claim()
    doomed.store.jobs._depths.clear()
    doomed.crash()
    assert sum(map(len, ManualWorker(app).drain())) == 5


def test_real_workers_keep_all_their_slots_busy_with_one_key(app):
    release, began = threading.Event(), []

    @app.task(fair=by_tenant)
    def slow(tenant):
        began.append(tenant)
        release.wait(30)

    app.enqueue_many(slow.prepare("a") for _ in range(100))
    with quiet_worker(app, concurrency=10), quiet_worker(app, concurrency=15):
        try:
            wait_for(lambda: len(began) == 25)
            late = slow.enqueue("b")
        finally:
            release.set()
        late.result(30)
    burst(app)
    assert counts(app) == {"done": 101}


def test_keys_take_turns_in_the_sandbox():
    app, order = liteq.App(), []
    call = app.task(order.append, name="call", fair=lambda tenant: tenant)
    with Sandbox(app) as sandbox:
        app.enqueue_many(call.prepare(tenant) for tenant in "aaaabb")
        sandbox.run()
    assert "".join(order) == "ababaa"


def test_a_bad_key_is_named(app):
    with pytest.raises(liteq.ArgumentError, match="fair= function for call raised ZeroDivision"):
        task_of(app, fair=lambda tenant: 1 / tenant).enqueue(0)
    with pytest.raises(liteq.ArgumentError, match="fair= key for other is a object"):
        task_of(app, name="other", fair=lambda tenant: object()).enqueue(0)
    with pytest.raises(liteq.ConfigError, match="fair=True is not a function"):
        task_of(app, name="third", fair=True)


@pytest.mark.parametrize(("duration", "ready"), [(0.01, 8), (60, 0)])
def test_only_after_short_jobs_are_a_few_spare_ones_made_ready(app, duration, ready):
    call = task_of(app, fair=by_tenant)
    app.enqueue_many(call.prepare("a") for _ in range(80))
    worker = ManualWorker(app)
    ended = [outcome(job.claim, duration=duration) for job in worker.take(20)]
    started = worker.finish_and_claim(ended, room=20).claims
    worker.advance()
    started += worker.claim(20 - len(started))
    assert (len(started), app.counts()["ready"]) == (20, ready)


@pytest.mark.parametrize(("quick", "ready"), [({"other"}, 3), ({"other", "call"}, 6)])
def test_claiming_another_task_ahead_makes_no_backlog_ready(app, quick, ready):
    call = task_of(app, fair=by_tenant)
    app.enqueue_many(call.prepare("a") for _ in range(600))
    worker = ManualWorker(app)
    worker.advance()
    assert len(worker.claim(4, ahead=500, quick=quick)) == 1
    worker.advance()
    assert 0 < app.counts()["ready"] <= ready
