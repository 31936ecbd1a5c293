"""Jobs under several limits, and limits whose numbers come from a job's arguments."""

from collections import Counter
from contextlib import closing

import pytest

import liteq
from liteq import Limit
from tests.store.test_claim_cost import SqliteWork
from tests.support.helpers import sqlite_only
from tests.support.manual_worker import ManualWorker, ids
from tests.support.sql import sql


def by_tenant(tenant):
    return tenant


def task_of(app, *limits, name="call", **options):
    return app.task(lambda tenant: None, name=name, limit=list(limits), **options)


def tenants(attempts):
    return Counter(
        job.definition.signature.decode_call(job.claim.payload)[0][0] for job in attempts
    )


def test_a_job_starts_when_every_limit_has_room(app, dsn):
    call = task_of(app, Limit(2, key=by_tenant), Limit(5))
    app.enqueue_many(call.prepare(tenant) for tenant in "abc" for _ in range(6))
    worker, rounds = ManualWorker(app), []
    while running := worker.take():
        rounds.append(tenants(running))
        worker.run(*running)
    assert [sum(started.values()) for started in rounds] == [5, 5, 5, 3]
    assert max(count for started in rounds for count in started.values()) == 2
    assert sql(dsn, "SELECT line FROM liteq_lines UNION ALL SELECT line FROM liteq_places") == []


def test_waiting_for_one_limit_uses_up_nothing_of_another(app):
    call = task_of(app, Limit(1, key=by_tenant), Limit(rate="3/hour"))
    app.enqueue_many(call.prepare("busy") for _ in range(50))
    worker = ManualWorker(app)
    [first] = worker.take()
    others = [call.enqueue(tenant) for tenant in "xyz"]
    running = worker.take()
    assert ids(running) == ids(others[:2])
    worker.run(first, *running)
    assert worker.take() == []
    worker.move_clock(3601)
    assert tenants(worker.take()) == {"busy": 1, "z": 1}


def test_opposite_orders_do_not_deadlock_and_share_with_single_limits(app):
    left, right = Limit(1, name="left"), Limit(1, name="right")
    tasks = {
        "lr": task_of(app, left, right, name="lr"),
        "rl": task_of(app, right, left, name="rl"),
        "l": task_of(app, left, name="l"),
        "r": task_of(app, right, name="r"),
    }
    app.enqueue_many(task.prepare(name) for _ in range(3) for name, task in tasks.items())
    worker = ManualWorker(app)
    while running := worker.take():
        assert max(Counter("".join(tenants(running).elements())).values()) == 1
        worker.run(*running)
    assert worker.counts() == {"done": 12}


def test_lines_take_turns_at_a_shared_limit_by_priority_first(app):
    call = task_of(app, Limit(9, key=by_tenant), Limit(1))
    app.enqueue_many(call.prepare(tenant) for tenant in "aaaabbcc")
    worker, order = ManualWorker(app), ""
    while running := worker.take():
        order += "".join(tenants(running))
        if order == "abc":
            call.using(priority=1).enqueue("u")
        worker.run(*running)
    assert order == "abcuabcaa"


def test_two_unnamed_rates_are_two_limits(app):
    call = task_of(app, Limit(rate="2/min"), Limit(rate="3/hour"))
    app.enqueue_many(call.prepare("a") for _ in range(9))
    worker, started = ManualWorker(app), []
    for pause in (0, 70, 70, 3600):
        worker.move_clock(pause)
        started.append(sum(map(len, worker.drain())))
    assert started == [2, 1, 0, 2]


@pytest.mark.parametrize("others", [(), (Limit(100),)], ids=["alone", "among several"])
def test_the_numbers_of_the_first_waiting_job_apply(app, others):
    plans = {"free": 1, "paid": 3}
    call = task_of(app, Limit(running=lambda tenant: plans[tenant], key=by_tenant), *others)
    app.enqueue_many(call.prepare(tenant) for tenant in plans for _ in range(3))
    plans["free"] = 4
    app.enqueue_many(call.prepare("free") for _ in range(4))
    worker, rounds = ManualWorker(app), []
    worker.review()
    while running := worker.take():
        rounds.append(tenants(running))
        worker.run(*running)
    assert rounds == [{"free": 1, "paid": 3}, {"free": 1}, {"free": 4}, {"free": 1}]


def test_a_rate_can_be_computed(app):
    call = task_of(app, Limit(rate=lambda tenant: f"{len(tenant)}/hour", key=by_tenant))
    app.enqueue_many(call.prepare(tenant) for tenant in ("a", "bbb") for _ in range(5))
    assert tenants(ManualWorker(app).take()) == {"a": 1, "bbb": 3}


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        (Limit(running=lambda tenant: 0), "returned what cannot be used: running=0"),
        (Limit(running=lambda tenant: None), "returned what cannot be used: running=None"),
        (Limit(rate=lambda tenant: "fast"), "rate='fast' is not a rate"),
        (Limit(rate=lambda tenant: {}[tenant]), "rate= function for call raised KeyError"),
    ],
)
def test_a_function_that_gives_nonsense_is_named_and_nothing_is_stored(app, limit, said):
    with pytest.raises(liteq.ArgumentError, match=said):
        task_of(app, Limit(1, name="other"), limit).enqueue("a")
    assert not any(app.counts().values())


def test_what_cannot_work_is_refused_when_it_is_declared():
    async def later(tenant): ...

    with pytest.raises(liteq.ConfigError, match="Two limits of call have the name 'api'"):
        task_of(liteq.App(), Limit(1, name="api"), Limit(2, name="api"))
    with pytest.raises(liteq.ConfigError, match="or a list of those"):
        task_of(liteq.App(), Limit(1), 5)
    with pytest.raises(liteq.ConfigError, match="running= is given an async function"):
        Limit(running=later)


def test_a_deploy_adds_changes_and_removes_one_of_several_limits(dsn):
    def deploy(*limits, count=0):
        app = liteq.App(dsn)
        call = task_of(app, *limits)
        app.enqueue_many(call.prepare(tenant) for tenant in "abc" for _ in range(count))
        (worker := ManualWorker(app)).review()
        worker.run(*(running := worker.take()))
        worker.store.workers.retire(worker.id)
        app.close()
        return len(running)

    per_tenant = Limit(2, key=by_tenant)
    assert deploy(per_tenant, count=20) == 6
    assert deploy(per_tenant, Limit(3)) == 3
    assert deploy(per_tenant, Limit(5)) == 5
    assert deploy(Limit(1, name="api"), per_tenant) == 1
    assert deploy(per_tenant) == 6
    assert deploy() == 39


def test_a_producer_that_knows_only_the_name_gets_every_limit(app):
    task_of(app, Limit(running=len, key=by_tenant), Limit(4))
    producer = liteq.App(app._core.config.dsn)
    producer.enqueue_many(producer.ref("call").prepare(t) for t in ["a", "bbbbb"] * 5)
    producer.close()
    assert tenants(ManualWorker(app).take()) == {"a": 1, "bbbbb": 3}


@sqlite_only
def test_a_pass_does_not_grow_with_the_lines_that_wait(app):
    call = task_of(app, Limit(2, key=by_tenant), Limit(5))
    worker = ManualWorker(app)

    def steps(more):
        app.enqueue_many(call.prepare(tenant) for tenant in more for _ in range(2))
        worker.run(*worker.take())
        work = SqliteWork(app)
        with work:
            worker.advance()
        return work.steps

    few = steps(range(100))
    assert 0 < steps(range(100, 2000)) < 1.5 * few


def test_a_job_with_an_older_number_lets_no_other_line_pass_the_limit(dsn):
    with closing(liteq.App(dsn)) as old, closing(liteq.App(dsn)) as new:
        stale = task_of(old, Limit(9, key=by_tenant), Limit(9, name="api"))
        call = task_of(new, Limit(9, key=by_tenant), Limit(2, name="api"))
        stale.enqueue("a")
        new.enqueue_many(call.prepare("b") for _ in range(9))
        worker = ManualWorker(new)
        assert len(worker.take()) == 2
