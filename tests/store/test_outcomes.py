"""Every verdict, and the token that each write must show."""

import pytest

from liteq._model.job import ProgressUpdate, Route
from liteq._model.stored import Failure, Rule, read_extras, read_failures
from tests.support.helpers import every_driver
from tests.support.manual_worker import BOOM, cancel, ids, outcome, retry, text
from tests.support.sql import sql

pytestmark = every_driver

VERDICTS = ["done", "retry", "dead", "cancelled", "crashed", "released", "declined"]


@pytest.mark.parametrize("result_only", [True, False])
def test_success_stores_the_result_or_forgets_the_job(worker, result_only):
    kept, forgotten = worker.start(), worker.start()
    assert not worker.store.jobs.finished(kept.id)
    ends = [
        outcome(kept, result='"é"', result_only=result_only),
        outcome(forgotten, keep=0.0, result_only=result_only),
    ]
    assert worker.finish_and_claim(ends).refused == []
    assert (worker.state(kept.id), text(worker.row(kept.id).result)) == ("done", '"é"')
    assert worker.state(forgotten.id) is None
    assert worker.store.jobs.finished(kept.id)
    assert worker.store.jobs.finished(forgotten.id)


def test_what_each_way_back_to_the_queue_costs(worker):
    claim = worker.start()
    for verdict, attempt_failures_crashes in [
        ("released", (1, 0, 0)),
        ("declined", (1, 0, 0)),
        ("retry", (2, 1, 0)),
        ("crashed", (3, 1, 1)),
    ]:
        earlier, [claim] = (
            claim,
            worker.finish_and_claim([outcome(claim, verdict)], room=1).claims or (worker.claim()),
        )
        assert (claim.attempt, claim.failures, claim.crashes) == attempt_failures_crashes
        assert claim.token != earlier.token


def test_a_retry_waits_and_keeps_the_latest_errors(worker):
    claim = worker.start()
    for n in range(1, 23):
        result = worker.end(claim, "retry", delay=500.0, failure=Failure("E", str(n)))
        assert 400 < result.due_in <= 500
        assert worker.claim() == []
        worker.pass_time(501)
        [claim] = worker.claim()
    errors = read_failures(worker.row(claim.id).errors)
    assert [(e.message, e.attempt, e.worker) for e in errors] == [
        (str(n), n, "w") for n in range(3, 23)
    ]


def test_a_dead_job_moves_to_its_own_table_whole(worker, dsn):
    first = worker.start("u", "mail", 4, '["é"]', run_at=1234.5)
    worker.end(first, "retry", failure=Failure("Earlier", ""), progress=(1, 2))
    [claim] = worker.claim()
    assert worker.end(claim, "dead", failure=BOOM).dead_ids == [claim.id]
    columns = """id, task, queue, priority, payload, attempts, worker, scheduled_at, progress,
        error_type, error_message, traceback, died_at"""
    [(*row, died_at)] = sql(dsn, f"SELECT {columns} FROM liteq_dead_jobs")
    assert row[:9] == [claim.id, "u", "mail", 4, '["é"]', 2, "w", 1234.5, "[1,2]"]
    assert row[9:] == [BOOM.type, BOOM.message, BOOM.traceback]
    assert 0 <= worker.store.now() - died_at < 100
    assert sql(dsn, "SELECT id FROM liteq_jobs") == []
    assert [e.type for e in read_failures(worker.row(claim.id).errors)] == ["Earlier", "ValueError"]

    worker.pass_time(10**7)
    worker.store.jobs.prune()
    assert (worker.claim(), worker.counts()) == ([], {"dead": 1})
    assert retry(worker.store, [claim.id]) == ([claim.id], {})
    [revived] = worker.claim()
    assert (revived.id, revived.attempt, revived.failures) == (claim.id, 3, 0)
    assert worker.end(claim).refused == [claim.id]


def test_a_crash_kills_only_when_it_is_alone_or_final(worker):
    alone, final, beside = worker.start(), worker.start(), worker.start()
    worker.store.jobs.update_progress([ProgressUpdate(alone.id, alone.token, alone=True)])
    crashes = [
        outcome(c, "crashed", failure=BOOM, final=c is final) for c in (alone, final, beside)
    ]
    assert worker.finish_and_claim(crashes).dead_ids == [alone.id, final.id]
    assert worker.state(beside.id) == "ready"


def test_a_cancelled_verdict_keeps_its_reason(worker):
    claim = worker.start()
    worker.end(claim, "cancelled", failure=Failure("JobCancelled", "too late"))
    assert worker.state(claim.id) == "cancelled"
    assert read_failures(worker.row(claim.id).errors)[-1].message == "too late"


def test_a_cancel_request_outweighs_any_verdict(worker):
    claims = [worker.start() for _ in VERDICTS]
    assert cancel(worker.store, ids(claims)) == ids(claims)
    assert worker.store.workers.check_peers("w").held == {(c.id, c.token): True for c in claims}
    for claim, verdict in zip(claims, VERDICTS, strict=True):
        assert worker.end(claim, verdict).refused == []
    assert worker.counts() == {"cancelled": len(VERDICTS)}


def test_a_declined_job_can_be_sent_another_way(worker):
    claim = worker.start()
    worker.end(claim, "declined", route=Route(3, "gate", Rule(running=1)))
    worker.pass_time(0)
    assert worker.claim() == []
    [again] = worker.claim(pins=[3])
    assert (again.attempt, again.gate) == (1, "gate")
    assert read_extras(again.extras).rule == Rule(running=1)


def test_a_void_token_changes_nothing(worker):
    stale = worker.start()
    worker.end(stale, "released")
    [current] = worker.claim()

    def try_every_write():
        before = worker.row(stale.id)
        for verdict in VERDICTS:
            result = worker.end(stale, verdict)
            assert (result.refused, result.dead_ids) == ([stale.id], [])
        assert worker.end(stale, keep=0.0).refused == [stale.id]
        worker.store.jobs.update_progress(
            [ProgressUpdate(stale.id, stale.token, (1, 2), overdue=True)]
        )
        assert not worker.store.steps.save(stale.id, stale.token, "step", "1")
        assert (worker.row(stale.id), worker.store.steps.load(stale.id)) == (before, {})

    try_every_write()
    worker.end(current, "dead", failure=BOOM)
    try_every_write()


def test_a_void_token_does_not_spoil_its_batch(worker):
    worker.add_many(5)
    claims = worker.claim(5)
    worker.end(claims[1], result="1")
    result = worker.finish_and_claim([outcome(claim, result="2") for claim in claims])
    assert result.refused == [claims[1].id]
    assert [text(worker.row(claim.id).result) for claim in claims] == ["2", "1", "2", "2", "2"]


def test_progress_and_steps_outlast_an_attempt(worker):
    claim = worker.start()
    worker.store.jobs.update_progress([ProgressUpdate(claim.id, claim.token, (1, 4), overdue=True)])
    assert worker.store.steps.save(claim.id, claim.token, "fetch", "1")
    assert worker.store.steps.save(claim.id, claim.token, "fetch", "2")
    assert worker.row(claim.id).overdue
    worker.end(claim, "retry")
    row = worker.row(claim.id)
    assert (text(row.progress), bool(row.overdue)) == ("[1,4]", False)
    assert text(worker.store.steps.load(claim.id)["fetch"]) == "1"


@pytest.mark.parametrize("ended", [(3, 1, 2), (0, 1, 3), (0, 2, 4)])
def test_a_batch_of_successes_spares_the_jobs_around_and_between_them(worker, ended):
    worker.add_many(5)
    claims = worker.claim(5)
    assert worker.finish_and_claim([outcome(claims[n]) for n in ended]).refused == []
    states = [worker.state(claim.id) for claim in claims]
    assert states == ["done" if n in ended else "running" for n in range(5)]


@pytest.mark.parametrize("verdict", ["done", "retry", "dead"])
@pytest.mark.parametrize("tasks", [("t",), ("t", "u")])
def test_a_claim_from_before_a_restore_matches_no_later_one(worker, dsn, verdict, tasks):
    def claim_all():
        for task in tasks * 3:
            worker.add(task)
        return worker.claim(10)

    before = claim_all()
    # As after a failover to a standby that had not yet heard of those jobs.
    sql(dsn, "DELETE FROM liteq_jobs")
    is_postgres = dsn.startswith("postgres")
    sql(
        dsn,
        "ALTER TABLE liteq_jobs ALTER id RESTART" if is_postgres else "DELETE FROM sqlite_sequence",
    )
    after = claim_all()
    assert ids(after) == ids(before)

    worker.store.jobs.update_progress(
        [ProgressUpdate(stale.id, stale.token, (1, 2)) for stale in before]
    )
    assert not worker.store.steps.save(before[0].id, before[0].token, "step", "1")
    refused = worker.finish_and_claim(
        [outcome(stale, verdict, result="1") for stale in before]
    ).refused
    assert refused == ids(before)
    assert worker.counts() == {"running": len(after)}
    assert worker.row(after[0].id).progress is None
    assert worker.finish_and_claim([outcome(claim) for claim in after]).refused == []
