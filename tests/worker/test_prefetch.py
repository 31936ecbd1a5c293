"""Claiming ahead changes how many commits there are, and nothing that a job can count on."""

import threading

import anyio
import pytest

import liteq
from liteq._model.job import Claim
from liteq._worker import executors, intake, prefetch
from tests.support.helpers import wait_for
from tests.support.manual_worker import BOOM, ids
from tests.support.workers import burst, counts, quiet_worker


@pytest.fixture
def claim_sizes(monkeypatch):
    """The size of each claim. Every task counts as quick, however slow this machine is today."""
    monkeypatch.setattr(prefetch, "_QUICK", 60)
    monkeypatch.setattr(prefetch, "_WORK_AHEAD", 60)
    monkeypatch.setattr(prefetch, "_JUST_SEEN", 60)
    sizes, start = [], executors.Executors.start
    monkeypatch.setattr(
        executors.Executors,
        "start",
        lambda self, attempts, *rest: (sizes.append(len(attempts)), start(self, attempts, *rest)),
    )
    return sizes


def test_no_more_run_at_once_than_the_concurrency(app, claim_sizes):
    running, most = set(), []

    @app.task
    def in_thread(n):
        running.add(n)
        most.append(len(running))
        threading.Event().wait(0.0002)
        running.remove(n)

    @app.task
    async def on_loop(n):
        running.add(n)
        most.append(len(running))
        await anyio.sleep(0)
        running.remove(n)

    app.enqueue_many((on_loop if n % 5 < 2 else in_thread).prepare(n) for n in range(600))
    burst(app, concurrency=3)
    assert (counts(app), len(most)) == ({"done": 600}, 600)
    assert max(most) <= 3 < max(claim_sizes)


@pytest.mark.parametrize(("tasks", "is_quick"), [(1, False), (100, False), (1000, True)])
def test_among_many_tasks_one_counts_as_just_seen_for_longer(app, monkeypatch, tasks, is_quick):
    ended = []
    for number in range(tasks):
        task = app.task(lambda: None, name=f"task{number}")
        attempt, _ = intake.admit(app._core, Claim(number, 1, task.name, "q", "[]", 0, 0, 0, 0))
        ended.append((attempt, 0.001))
    seen = prefetch.Prefetch(500)
    monkeypatch.setattr(prefetch, "monotonic", lambda: 100.0)
    seen.count(ended)
    assert "task0" in seen
    monkeypatch.setattr(prefetch, "monotonic", lambda: 103.0)
    seen.count([])
    assert ("task0" in seen) == is_quick


@pytest.mark.parametrize(("seconds", "most"), [(0.005, 500), (0.03, 333), (3, 100)])
def test_a_claim_that_takes_long_makes_the_next_smaller(app, echo, seconds, most):
    attempt, _ = intake.admit(app._core, Claim(1, 1, echo.name, "q", "[]", 0, 0, 0, 0))
    seen = prefetch.Prefetch(500)
    seen.note_claim(10, 60)  # It says nothing of the cost of a job.
    seen.note_claim(500, seconds)
    assert seen.count([(attempt, 0.0)] * 500) == most


def test_prefetch_0_claims_nothing_ahead(app, echo, claim_sizes):
    app.enqueue_many(echo.prepare() for _ in range(100))
    burst(app, concurrency=3, prefetch=0)
    assert (counts(app), max(claim_sizes)) == ({"done": 100}, 3)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_when_quick_jobs_turn_slow_the_rest_go_back_in_order_at_no_cost(app, claim_sizes, is_async):
    release, began = threading.Event(), []

    def work(n):
        began.append(n)
        if n in (200, 201):
            release.wait(30)

    async def awork(n):
        began.append(n)
        while n in (200, 201) and not release.is_set():
            await anyio.sleep(0.005)

    task = app.task(awork if is_async else work, name="work")
    jobs = app.enqueue_many(task.prepare(n) for n in range(400))
    with quiet_worker(app, concurrency=2):
        try:
            wait_for(lambda: counts(app) == {"done": 200, "running": 2, "ready": 198})
            task.using(priority=1).enqueue(-1)
        finally:
            release.set()
        wait_for(lambda: counts(app) == {"done": 401})
    assert max(claim_sizes) > 2
    assert sorted(began) == list(range(-1, 400))
    assert began.index(-1) <= 204
    assert {info.attempts for info in app.admin.jobs(ids=jobs, limit=400)} == {1}


def test_a_stop_hands_back_what_has_not_started(app, claim_sizes, monkeypatch):
    monkeypatch.setattr(executors, "LONGEST_WAIT", 3600)
    reached, release = threading.Event(), threading.Event()

    @app.task
    def work(n):
        if n == 100:
            reached.set()
            release.wait(30)

    app.enqueue_many(work.prepare(n) for n in range(300))
    worker = quiet_worker(app, concurrency=1)
    worker.start()
    assert reached.wait(30)
    assert counts(app)["running"] > 1
    stopper = threading.Thread(target=worker.stop)
    stopper.start()
    wait_for(lambda: counts(app) == {"done": 100, "running": 1, "ready": 199})
    release.set()
    stopper.join()
    assert {info.attempts for info in app.admin.jobs(state="ready", limit=300)} == {0}


def test_a_job_under_a_rate_is_never_claimed_ahead(app, claim_sizes):
    task = app.task(lambda: None, name="rated", limit=liteq.Limit(rate="1000/hour"))
    app.enqueue_many(task.prepare() for _ in range(100))
    burst(app, concurrency=2)
    assert (counts(app), max(claim_sizes)) == ({"done": 100}, 2)


@pytest.mark.parametrize("kind", ["crashed", "expiring", "long", "slow task"])
def test_a_job_that_may_not_wait_is_claimed_only_into_a_free_slot(worker, kind):
    first = worker.add_many(3)
    fields = {
        "expiring": {"expires_in": 3600},
        "long": {"payload": f'["{"x" * 5000}"]'},
        "slow task": {"task": "u"},
    }
    odd = worker.add(**fields.get(kind, {}))
    if kind == "crashed":
        *others, claim = worker.claim(4)
        worker.end(claim, "crashed", failure=BOOM)
        for other in others:
            worker.end(other, "declined")
    last = worker.add_many(3)
    assert ids(worker.claim(1, ahead=10, quick={"t"})) == first
    assert ids(worker.claim(1, ahead=10, quick={"t"})) == [odd, *last]
