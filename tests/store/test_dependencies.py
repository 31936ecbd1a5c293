from functools import partial

import psycopg
import pytest

import liteq
from liteq._store.sql import advance, links
from tests.support.helpers import every_driver, postgres_only, together
from tests.support.manual_worker import ManualWorker, ids, purge, states

DAY = 86400


@pytest.fixture
def add(app):
    @app.task(name="add", retries=0)
    def add(number):
        return number + sum(parent.result(0) for parent in liteq.current_job().parents)

    return add


def exists(job):
    try:
        return bool(job.info())
    except liteq.JobNotFound:
        return False


@every_driver
def test_a_diamond_runs_in_order_and_passes_results_on(app, add):
    top = add.enqueue(1)
    left, right = app.enqueue_many(add.using(after=top).prepare(n) for n in (10, 100))
    bottom = add.using(after=[right, left.id, right]).enqueue(0)
    assert states(top, left, bottom) == ["ready", "waiting", "waiting"]
    assert ManualWorker(app).drain() == [[top.id], [left.id, right.id], [bottom.id]]
    assert bottom.info().parents == (right.id, left.id, right.id)
    assert bottom.result(0) == 101 + 11 + 101


@every_driver
def test_a_parent_may_finish_at_any_moment(app, add):
    worker = ManualWorker(app)
    parents = [add.enqueue(n) for n in (1, 10, 100)]
    before, unnoticed, after = worker.take()
    worker.run(before)
    child = add.using(after=parents).enqueue(0)
    worker.run(unnoticed)
    assert worker.take() == []
    assert worker.finish_and_claim().due_in is None
    worker.run(after)
    assert worker.drain() == [[child.id]]
    assert child.result(0) == 111
    assert states(add.using(after=[]).enqueue(0)) == ["ready"]


@every_driver
def test_parents_that_end_while_their_child_is_being_linked_release_it_once(app, add):
    workers = [ManualWorker(app) for _ in range(3)]

    def link(parents):
        child = add.using(after=parents).enqueue(0)
        workers[2].advance()
        return child

    for _ in range(12):
        parents = [add.enqueue(1), add.enqueue(2)]
        endings = map(partial, [worker.run for worker in workers], workers[0].take())
        child, *_ = together(partial(link, parents), *endings)
        workers[0].move_clock(1)
        assert workers[0].drain() == [[child.id]]


@every_driver
def test_wide_fans_take_several_bounded_passes(app, add, monkeypatch):
    monkeypatch.setattr(links, "_LINKS_PER_PASS", 4)
    worker = ManualWorker(app)
    root = add.enqueue(1)
    middle = app.enqueue_many(add.using(after=root).prepare(0) for _ in range(10))
    worker.run(*worker.take())
    worker.store.jobs.advance()
    assert app.counts()["ready"] == 4
    assert worker.drain() == [ids(middle)]
    end = add.using(after=middle).enqueue(0)
    assert worker.drain() == [[end.id]]
    assert end.result(0) == 10


@every_driver
@pytest.mark.parametrize("ending", ["is dead", "was cancelled"])
def test_a_parents_failure_cancels_its_line_unless_they_run_regardless(app, add, ending):
    @app.task
    def clean_up():
        return states(*liteq.current_job().parents)

    worker = ManualWorker(app)
    parent, slow = add.enqueue("not a number"), add.using(delay=60).enqueue(1)
    child = add.using(after=[slow, parent]).enqueue(0)
    grandchild = add.using(after=child).enqueue(0)
    cleaner = clean_up.using(after=[parent, slow], regardless=True).enqueue()
    if ending == "was cancelled":
        parent.cancel()
    worker.drain()
    latecomer = add.using(after=parent).enqueue(0)
    worker.drain()
    for job in (child, latecomer):
        with pytest.raises(liteq.JobCancelled, match=f"its parent, job {parent.id}, {ending}"):
            job.result(0)
    assert grandchild.info().error == f"JobCancelled: its parent, job {child.id}, was cancelled"
    assert states(cleaner) == ["waiting"]
    worker.move_clock(61)
    assert worker.drain() == [[slow.id], [cleaner.id]]
    assert cleaner.result(0) == [ending.split()[1], "done"]


@every_driver
def test_a_child_waits_through_its_parents_retries_and_crashes(app, add):
    parent = add.using(retries=1).enqueue("not a number")
    child = add.using(after=parent).enqueue(0)
    worker = ManualWorker(app)
    worker.take()
    worker.crash()
    assert ManualWorker(app).drain() == [[parent.id]]
    assert states(parent, child) == ["waiting", "waiting"]


@every_driver
def test_a_retried_child_waits_for_its_parents_again(app, add):
    worker = ManualWorker(app)
    parent = add.enqueue(1)
    child = add.using(after=parent).enqueue(1)
    parent.cancel()
    assert child.retry()
    assert worker.drain() == []
    assert states(child) == ["cancelled"]
    assert parent.retry()
    assert child.retry()
    assert worker.drain() == [[parent.id], [child.id]]
    assert child.result(0) == 2


@every_driver
def test_a_bad_parent_is_refused_and_nothing_is_written(app, add):
    forgotten = app.task(name="forgotten", keep=0)(lambda: None).enqueue()
    before = app.counts()
    with pytest.raises(liteq.JobNotFound, match="after= names job 999"):
        app.enqueue_many([add.prepare(1), add.using(after=999).prepare(1)])
    for parent in (forgotten, forgotten.id):
        with pytest.raises(liteq.ConfigError, match="keep=0"):
            add.using(after=parent).enqueue(1)
    with pytest.raises(liteq.ConfigError, match="'7' is not a job"):
        add.using(after="7")
    assert app.counts() == before


@every_driver
def test_pruning_and_purging_spare_a_result_that_is_needed(app, add):
    worker = ManualWorker(app)
    parent, unrelated = add.enqueue(1), add.enqueue(2)
    waiting = add.using(after=parent, delay=3 * DAY).enqueue(10)
    dead = add.using(after=parent).enqueue("not a number")
    worker.drain()
    worker.move_clock(2 * DAY)
    worker.prune()
    assert not exists(unrelated)
    assert not worker.store.workers.check_peers(worker.id).prunable
    worker.move_clock(2 * DAY)
    worker.drain()
    assert waiting.result(0) == 11
    worker.prune()
    assert purge(worker.store, [parent.id]) == []  # The dead child may yet be retried.
    assert purge(worker.store, [dead.id]) == [dead.id]
    worker.move_clock(DAY)
    worker.prune()
    assert not exists(parent)


@every_driver
def test_a_cancelled_chain_is_pruned_in_one_go(app, add):
    chain = [add.enqueue(0)]
    for _ in range(5):
        chain.append(add.using(after=chain[-1]).enqueue(0))
    late = add.using(after=chain[-1], regardless=True, delay=9 * DAY).enqueue(0)
    chain[0].cancel()
    worker = ManualWorker(app)
    worker.advance()
    worker.move_clock(2 * DAY)
    worker.prune()
    assert [job for job in (*chain, late) if exists(job)] == [chain[-1], late]
    chain[-1].retry()
    worker.advance()
    assert chain[-1].info().error.endswith(f"job {chain[-2].id}, no longer exists")


@postgres_only
def test_a_parent_runs_while_its_childs_transaction_is_open(app, add, dsn):
    worker = ManualWorker(app)
    parent = add.enqueue(1)
    with psycopg.connect(dsn) as connection:
        child = add.using(after=parent, connection=connection).enqueue(1)
        assert worker.drain() == [[parent.id]]
        worker.move_clock(2 * DAY)
        worker.prune()
    worker.drain()
    assert child.result(0) == 2


def test_postgres_plans_made_on_empty_tables_do_not_read_the_backlog(empty_postgres, request):
    app = liteq.App(empty_postgres, migrate=True)
    request.addfinalizer(app.close)
    plain = app.task(name="plain")(lambda: None)
    limited = app.task(name="limited", limit=liteq.Limit(running=1, rate="9/s"))(lambda: None)
    worker = ManualWorker(app)
    with psycopg.connect(empty_postgres, autocommit=True) as connection:
        connection.execute("ALTER TABLE liteq_jobs SET (autovacuum_enabled = off)")
        connection.execute("ALTER TABLE liteq_links SET (autovacuum_enabled = off)")
        connection.execute("VACUUM ANALYZE")

    def entries_read_by_a_pass(tx):
        count = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
            WHERE relname ~ '^liteq_(jobs|links)'"""
        [(before,)] = tx.run(count)
        advance.advance(tx, DAY, {})
        return tx.run(count)[0][0] - before

    def small_workflow():
        parent = plain.using(delay=DAY).enqueue()
        plain.using(after=parent).enqueue()
        limited.enqueue()
        first = worker.store.database.write(entries_read_by_a_pass)
        plain.using(after=[parent, finished]).enqueue()
        return first + worker.store.database.write(entries_read_by_a_pass)

    finished = plain.enqueue()
    finished.cancel()
    small_workflow()
    blocked = plain.using(after=plain.using(delay=DAY).enqueue())
    app.enqueue_many(task.prepare() for task in (limited, blocked) for _ in range(400))
    worker.advance()
    assert 0 < small_workflow() < 200
