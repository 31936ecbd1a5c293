"""What a worker does with a claim whose story the store tells otherwise."""

import threading
from collections import defaultdict

import liteq
from liteq._store.jobs import Jobs
from liteq._store.schedules import Schedules
from liteq._worker import dispatcher, prefetch
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker
from tests.support.workers import burst, counts, quiet_worker, reach


def lose_a_claim(app, task, monkeypatch, claimed, arrives):
    """Run a worker whose answer `arrives` only after a peer has taken over and run its jobs.

    `claimed` begins with the worker's id, once it waits. It then has to run one more job.
    """
    monkeypatch.setattr(dispatcher, "_STALE_CLAIM", 0.0)
    with liteq.Worker(app, heartbeat_interval=0.1, stale_after=0.5):
        try:
            wait_for(lambda: claimed)
            peer = ManualWorker(app)
            [silent] = (r.record for r in peer.store.workers.all() if r.record.id == claimed[0])
            wait_for(lambda: peer.store.now() > silent.heartbeat_at + 1)
            peer.store.workers.retire(silent.id, silent.heartbeat_at)
            peer.drain()
        finally:
            arrives.set()
        reach(task.enqueue(), "done")


def test_a_claim_whose_answer_comes_after_a_peer_took_the_job_does_not_start(app, monkeypatch):
    ran, claimed, arrives = [], [], threading.Event()
    task = app.task(lambda: ran.append(threading.current_thread().name), name="work")
    real, job = Jobs.finish_and_claim, task.enqueue()

    def slow(self, outcomes, request):
        result = real(self, outcomes, request)
        if result.claims and not claimed:
            claimed.append(request.filter.worker)
            arrives.wait()
        return result

    monkeypatch.setattr(Jobs, "finish_and_claim", slow)
    lose_a_claim(app, task, monkeypatch, claimed, arrives)
    assert job.info().state == "done"
    assert [name.startswith("liteq-job") for name in ran] == [False, True]


def test_a_tick_whose_answer_comes_after_a_peer_took_its_job_does_not_start(app, monkeypatch):
    ran, claimed, arrives = defaultdict(list), [], threading.Event()
    task = app.task(lambda: ran[liteq.current_job().id].append(1), name="work")
    app.every(0.05)(task)
    real = Schedules.write

    def slow(self, writes, worker_id):
        results = real(self, writes, worker_id)
        if results[0].claim and not claimed:
            claimed.extend([worker_id, results[0].claim.id])
            arrives.wait()
        return results

    monkeypatch.setattr(Schedules, "write", slow)
    lose_a_claim(app, task, monkeypatch, claimed, arrives)
    assert ran[claimed[1]] == [1]


def test_claims_that_are_declined_make_no_room(app, monkeypatch):
    """Every answer counts as slow, so the jobs that were claimed ahead go back at once."""
    rooms, real = [], Jobs.finish_and_claim

    def recording(self, outcomes, request):
        rooms.append((request.room, sum(each.verdict == "declined" for each in outcomes)))
        return real(self, outcomes, request)

    monkeypatch.setattr(Jobs, "finish_and_claim", recording)
    monkeypatch.setattr(dispatcher, "_STALE_CLAIM", 0.0)
    for setting in ("_QUICK", "_WORK_AHEAD", "_JUST_SEEN"):
        monkeypatch.setattr(prefetch, setting, 60)
    task = app.task(lambda: None, name="work")
    app.enqueue_many(task.prepare() for _ in range(100))
    burst(app, concurrency=3)
    assert counts(app) == {"done": 100}
    assert 0 <= max(room for room, declined in rooms if declined) <= 3


def test_a_step_is_not_repeated_when_the_store_has_lost_only_the_outcome(app, monkeypatch):
    """As after a failover to a standby that was a moment behind."""
    charges, lost, real = [], [], Jobs.finish_and_claim
    task = app.task(lambda: liteq.current_job().step("charge", charges.append, 1), name="pay")

    def forgetful(self, outcomes, request):
        if outcomes and not lost:
            lost.extend(outcomes)
            outcomes = []
        return real(self, outcomes, request)

    monkeypatch.setattr(Jobs, "finish_and_claim", forgetful)
    with quiet_worker(app):
        task.enqueue().result(30)
    assert (len(lost), charges) == (1, [1])
