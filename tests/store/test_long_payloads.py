"""A long payload is stored apart from its job, and must follow it everywhere."""

import pytest

from liteq._admin.filters import read_filter
from tests.support.helpers import every_driver
from tests.support.manual_worker import BOOM, ids, new_job, purge, retry, text
from tests.support.sql import sql

pytestmark = every_driver


def long(mark, length=10_000):
    return f'["{mark:é>{length - 4}}"]'


def set_aside(dsn):
    return [job for (job,) in sql(dsn, "SELECT job FROM liteq_payloads ORDER BY job")]


@pytest.mark.parametrize("kind", [{}, {"expires_in": 1000.0}], ids=["simple", "general"])
@pytest.mark.parametrize("tasks", ["t", "tu"], ids=["one lane", "two lanes"])
def test_each_job_of_a_mixed_batch_gets_its_own(worker, kind, tasks):
    payloads = [long(n, length) for n, length in enumerate([9, 3999, 4000, 4001, 9, 100_000])]
    jobs = [new_job(tasks[n % len(tasks)], payload=p, **kind) for n, p in enumerate(payloads)]
    made = worker.store.jobs.enqueue(jobs).ids
    assert [text(worker.row(job).payload) for job in made] == payloads
    claimed = [(claim.id, text(claim.payload)) for claim in worker.claim(9)]
    assert claimed == list(zip(made, payloads, strict=True))


def test_it_lasts_through_a_retry_a_death_and_a_revival(worker):
    worker.end(first := worker.start(payload=long("x"), expires_in=1000.0), "retry", failure=BOOM)
    [second] = worker.claim()
    worker.end(second, "dead", failure=BOOM)
    dead = worker.row(first.id)
    retry(worker.store, [first.id])
    [third] = worker.claim()
    assert {text(each.payload) for each in (first, second, dead, third)} == {long("x")}


def test_a_search_reads_it_and_a_listing_does_not(worker):
    worker.end(dead := worker.start(payload=long("needle"), unique_key="a"), "dead", failure=BOOM)
    found = [worker.add(payload=long("needle")), worker.add(payload=long("needle"), delay=9.0)]
    worker.add(payload=long("straw"), delay=9.0)
    rows = [row for _, row in worker.store.reports.jobs(read_filter({"containing": "needle"}), 9)]
    assert ids(rows) == [*reversed(found), dead.id]
    assert [row.payload for row in rows] == [None] * 3


def test_a_duplicate_leaves_the_first_payload(worker, dsn):
    jobs = [new_job(payload=long(mark), unique_key="k") for mark in ("first", "second")]
    [job, again] = worker.store.jobs.enqueue(jobs).ids
    assert worker.add(payload=long("third"), unique_key="k") == again == job
    assert (set_aside(dsn), text(worker.row(job).payload)) == ([job], long("first"))


def test_it_goes_when_its_job_does(worker, dsn):
    forgotten, pruned, dead = (worker.start(payload=long(n), unique_key=str(n)) for n in range(3))
    waiting = worker.add(payload=long("stays"), delay=9000.0)
    worker.end(forgotten, keep=0.0)
    worker.end(pruned, keep=500.0)
    worker.end(dead, "dead", failure=BOOM)
    assert set_aside(dsn) == [pruned.id, dead.id, waiting]
    worker.pass_time(501)
    worker.store.jobs.prune()
    assert set_aside(dsn) == [dead.id, waiting]
    purge(worker.store, [dead.id])
    assert (set_aside(dsn), worker.counts()) == ([waiting], {"waiting": 1})
