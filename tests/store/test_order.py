"""Within a priority, jobs start in the order in which they became ready."""

import itertools
import random

import pytest

import liteq
from liteq._store import lanes
from tests.store.test_claim_cost import SqliteWork
from tests.support.helpers import sqlite_only
from tests.support.manual_worker import BOOM, ids, outcome


def comes_back(worker, claim, verdict):
    worker.end(claim, verdict, delay=1, **({"failure": BOOM} if verdict == "retry" else {}))
    worker.pass_time(2)


@pytest.mark.parametrize("verdict", ["snoozed", "retry"])
def test_a_job_that_comes_back_joins_the_back_of_the_line(worker, verdict):
    claim = worker.start()
    others = [worker.add(), worker.add("u", queue="other")]
    comes_back(worker, claim, verdict)
    later = worker.add()
    assert ids(worker.claim(10)) == [*others, claim.id, later]


@pytest.mark.parametrize("how", ["released", "declined", "crashed"])
def test_a_job_that_is_handed_back_keeps_its_turn(worker, how):
    claim = worker.start()
    comes_back(worker, claim, "retry")
    later = worker.add()
    [again] = worker.claim()
    worker.move_clock(5)
    if how == "crashed":
        worker.crash()
        worker = worker.peer()
    else:
        worker.end(again, how)
    assert ids(worker.claim(10)) == [claim.id, later]


def test_jobs_that_snooze_for_ever_starve_nobody(worker):
    worker.add_many(20)
    running = worker.claim(10)
    waiting = worker.add("u", queue="other")
    started = []
    for _ in range(2):
        running = worker.finish_and_claim([outcome(c, "snoozed") for c in running], 10).claims
        started += ids(running)
    assert started.index(waiting) == 10


def test_an_idle_key_does_not_wait_for_the_backlogs_of_others(app, worker):
    task = app.task(lambda key: None, name="keyed", limit=liteq.Limit(2, key=lambda key: key))
    app.enqueue_many(task.prepare(n % 5) for n in range(200))
    worker.run(*worker.take(4))
    idle = task.enqueue("idle")
    started = []
    while idle.id not in started:
        worker.run(*(jobs := worker.take(4)))
        started += ids(jobs)
    assert started.index(idle.id) <= 10


@pytest.mark.parametrize(("verdict", "first"), [("retry", 0), ("snoozed", 1)])
def test_running_1_keeps_its_order_unless_a_job_snoozes(app, worker, verdict, first):
    task = app.task(lambda: None, name="serial", limit=liteq.Limit(running=1))
    jobs = [task.enqueue(), task.enqueue()]
    [job] = worker.take()
    worker.end(job.claim, verdict, **({"failure": BOOM} if verdict == "retry" else {}))
    assert ids(worker.take()) == [jobs[first].id]


def test_oldest_ready_is_the_age_of_the_job_that_has_been_ready_longest(app, worker):
    claim = worker.start()
    worker.move_clock(1000)
    worker.add(priority=-1)
    comes_back(worker, claim, "retry")
    worker.add(priority=5)
    worker.move_clock(100)
    assert app.admin.status().oldest_ready_age == pytest.approx(102, abs=20)


@pytest.mark.parametrize("seed", range(3))
def test_remembered_lanes_give_the_order_of_the_whole_line(worker, monkeypatch, seed):
    monkeypatch.setattr(lanes, "_CHEAP_WALK", 0)
    monkeypatch.setattr(lanes, "_REST_AFTER_A_WALK", 10**9)
    dice, memory = random.Random(seed), lanes.Lanes()
    line = []
    for _ in range(120):
        priority, queue = dice.choice([0, 0, 0, 1]), f"q{int(dice.expovariate(0.3))}"
        line.append((-priority, worker.add(dice.choice("tu"), queue, priority)))
    taken = []
    while claims := worker.claim(dice.choice([1, 2, 7, 30]), lanes=memory):
        taken += ids(claims)
    assert taken == [job_id for _, job_id in sorted(line)]
    last = worker.add(queue="new")
    assert ids(worker.claim(5, lanes=memory)) == [last]


@pytest.mark.parametrize("queues", [None, ["a", "b", "new", "paused"]], ids=["all", "some"])
@pytest.mark.parametrize(("backlog", "higher"), [(0, 1), (3, 4), (-2, 0), (-2, -1)])
def test_a_higher_priority_passes_remembered_lanes(
    app, worker, monkeypatch, queues, backlog, higher
):
    ticks = itertools.count()  # So a walk takes a second, and would be followed by a long rest.
    monkeypatch.setattr(lanes, "monotonic", lambda: next(ticks))
    monkeypatch.setattr(lanes, "_REST_AFTER_A_WALK", 10**9)
    memory = lanes.Lanes()
    line = [worker.add(queue=queue, priority=backlog) for queue in "ab" * 10]

    def claim(room):
        return ids(worker.claim(room, lanes=memory, queues=queues))

    for _ in range(3):
        assert claim(1) == [line.pop(0)]
    app.pause("paused")
    worker.add(queue="paused", priority=9)
    worker.add("unknown", "new", priority=9)
    passing = [worker.add(queue=queue, priority=higher) for queue in ("new", "b", "new")]
    assert claim(5) == passing + line[:2]
    assert claim(100) == line[2:]


@sqlite_only
def test_a_claim_among_many_lanes_costs_what_it_takes(app, worker, monkeypatch):
    monkeypatch.setattr(lanes, "_CHEAP_WALK", 0)
    monkeypatch.setattr(lanes, "_REST_AFTER_A_WALK", 10**9)

    def steps(queues):
        task, memory = app.ref("t"), lanes.Lanes()
        app.enqueue_many(task.using(queue=f"q{n % queues}").prepare() for n in range(2 * queues))
        for _ in range(2):  # The second walk is the first whose cost is believed.
            memory.forget()
            worker.claim(10, lanes=memory)
        work = SqliteWork(app)
        with work:
            assert len(worker.claim(10, lanes=memory, expects_jobs=True)) == 10
        worker.claim(2 * queues)
        return work.steps

    assert steps(2000) < 1.5 * steps(200)
