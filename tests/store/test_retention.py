"""Counting, pruning and ids."""

import liteq
from liteq._model.job import STATES
from liteq._model.reports import JobFilter
from tests.support.helpers import every_driver
from tests.support.manual_worker import BOOM, ManualWorker, cancel, outcome, purge
from tests.support.sql import sql

pytestmark = every_driver


def test_counts_and_listings_agree_on_every_state(worker):
    assert worker.store.reports.counts() == dict.fromkeys(STATES, 0)
    worker.end(done := worker.start())
    worker.end(dead := worker.start(), "dead", failure=BOOM)
    running, cancelled = worker.start(), worker.add()
    cancel(worker.store, [cancelled])
    ready, due, waiting = worker.add(), worker.add(delay=100.0), worker.add(delay=5000.0)
    worker.store.database.clock_offset += 101  # No worker has promoted the job that is due.
    expected = {
        "waiting": [waiting],
        "ready": [due, ready],
        "running": [running.id],
        "done": [done.id],
        "dead": [dead.id],
        "cancelled": [cancelled],
    }
    assert worker.store.reports.counts() == {state: len(jobs) for state, jobs in expected.items()}
    for state, jobs in expected.items():
        listed = worker.store.reports.jobs(JobFilter(state=state), 9)
        assert [(found, row.id) for found, row in listed] == [(state, job) for job in jobs]


def test_pruning_goes_in_chunks_and_takes_only_what_is_old(worker, dsn):
    worker.add_many(600)
    claims = worker.claim(600)
    worker.store.steps.save(claims[1].id, claims[1].token, "step", "1")
    worker.finish_and_claim([outcome(c, keep=9000.0 if c is claims[0] else 500.0) for c in claims])
    worker.start()
    worker.add()
    assert not worker.store.workers.check_peers("w").prunable
    worker.pass_time(501)
    assert worker.store.workers.check_peers("w").prunable
    assert worker.store.jobs.prune()
    assert 1 < worker.counts()["done"] < 600
    while worker.store.jobs.prune():
        pass
    assert worker.counts() == {"done": 1, "running": 1, "ready": 1}
    assert sql(dsn, "SELECT * FROM liteq_steps") == []
    assert not worker.store.workers.check_peers("w").prunable


def test_dead_jobs_are_pruned_only_with_keep_dead(worker, dsn):
    worker.end(worker.start(), "dead", failure=BOOM)
    tidy = liteq.App(dsn, keep_dead=500)
    other = ManualWorker(tidy, "w")
    for each, seconds, left in [
        (worker, 10**7, {"dead": 1}),
        (other, 0, {"dead": 1}),
        (other, 501, {}),
    ]:
        each.pass_time(seconds)
        assert each.store.workers.check_peers("w").prunable == (not left)
        each.store.jobs.prune()
        assert each.counts() == left
    tidy.close()


def test_purge_spares_unfinished_jobs(worker):
    worker.end(done := worker.start())
    worker.end(dead := worker.start(), "dead", failure=BOOM)
    purged = purge(worker.store, [done.id, dead.id, worker.start().id, worker.add(), 999])
    assert sorted(purged) == [done.id, dead.id]
    assert worker.counts() == {"running": 1, "ready": 1}


def test_an_id_is_never_used_again(worker):
    worker.end(forgotten := worker.start(), keep=0.0)
    worker.end(dead := worker.start(), "dead", failure=BOOM)
    worker.end(pruned := worker.start(), keep=1.0)
    worker.pass_time(2)
    worker.store.jobs.prune()
    purge(worker.store, [dead.id])
    assert worker.counts() == {}
    worker.store.close()
    made = [forgotten.id, dead.id, pruned.id, *worker.add_many(2), worker.add(delay=1.0)]
    assert made == sorted(set(made))
