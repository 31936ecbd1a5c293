from contextvars import Context

import pytest

import liteq
from liteq import current_job
from liteq._client import gathering
from liteq._store.sql import commands
from liteq._worker.calling import run_job
from tests.support.helpers import every_driver, sqlite_only
from tests.support.sql import sql
from tests.support.workers import burst

DAY = 86400
HISTORY = ("steps", "waits", "signals", "children", "links")


def leftovers(dsn):
    return [table for table in HISTORY if sql(dsn, f"SELECT 1 FROM liteq_{table}")]


@pytest.fixture
def tree(app, square):
    """Sums the squares of the numbers at the leaves of nested lists."""

    @app.task(name="tree")
    def tree(parts):
        children = [(tree if isinstance(p, list) else square).prepare(p) for p in parts]
        return sum(current_job().gather("parts", children))

    return tree


@every_driver
def test_results_come_in_order_and_children_are_counted(app, square, worker):
    @app.task
    def parent():
        job = current_job()
        assert job.gather("none", []) == []
        late = square.using(delay=DAY).prepare(3)
        first = job.gather("first", [late, square.prepare(2), square.prepare(1)])
        return first, job.gather("second", (square.prepare(n) for n in first))

    job = parent.enqueue()
    assert job.info().children == {}
    worker.drain()
    info = job.info()
    assert (info.state, info.children) == ("waiting", {"waiting": 1, "done": 2})
    assert info.children["dead"] == 0
    assert app.job(job.id + 1).info().gathered_by == job.id
    worker.pass_time(DAY + 1)
    worker.drain()
    assert job.result(0) == ([9, 4, 1], [81, 16, 1])
    assert (job.info().children, job.info().attempts) == ({"done": 6}, 1)


def test_a_tree_three_levels_deep_finishes_in_one_slot(app, tree):
    job = tree.enqueue([[[1, 2], [3]], [[4]], 5])
    burst(app, concurrency=1)
    assert job.result(0) == 55


@pytest.mark.parametrize("ending", ["crash", "late outcome"])
def test_children_are_enqueued_once_and_may_end_before_the_wait_begins(
    tree, square, worker, ending
):
    job = tree.enqueue([1, 2])
    [attempt] = worker.take()
    outcome, peer = Context().run(run_job, attempt), worker.peer()
    if ending == "crash":
        worker.crash()
    peer.drain()
    worker.finish_and_claim([outcome])
    peer.drain()
    assert (job.result(0), square.calls) == (5, [1, 2])


def test_a_run_that_has_lost_its_claim_or_is_cancelled_enqueues_nothing(tree, worker):
    lost, cancelled = tree.enqueue([1]), tree.enqueue([2])
    [zombie] = worker.take(1)
    peer = worker.peer()
    [told] = peer.take(1)
    worker.crash()
    cancelled.cancel()
    peer.run(zombie, told)
    assert worker.counts() == {"ready": 1, "cancelled": 1}
    assert lost.info().children == {}


def test_a_failure_comes_after_all_have_ended_and_a_retry_revives_only_the_failed(
    app, tree, square, worker
):
    square.broken = {2, 4}
    job = tree.enqueue([[1, 2], [3], 4])
    worker.drain()
    info = job.info()
    assert (info.state, info.attempts, info.children) == ("dead", 1, {"done": 1, "dead": 2})
    assert "ValueError: no 2 (2 of 3 children ended badly)" in info.error
    worker.pass_time(3 * DAY)
    worker.prune()
    square.broken, square.calls = {4}, []
    assert job.retry()
    worker.drain()
    assert (job.info().state, sorted(square.calls)) == ("dead", [2, 4])
    square.broken, square.calls = set(), []
    assert job.retry()
    worker.drain()
    assert (job.result(0), square.calls) == (30, [4])


def test_errors_that_were_returned_or_caught_are_replayed_as_they_were(app, square, worker):
    square.broken = {1}
    seen = []

    @app.task(retries=0)
    def parent():
        job = current_job()
        children = [square.prepare(1), square.using(expires=1, delay=9).prepare(2)]
        results = job.gather("all", [*children, square.prepare(3)], return_exceptions=True)
        with pytest.raises(liteq.JobFailed, match="no 1"):
            job.gather("caught", [square.prepare(1)])
        seen.append([type(result) for result in results])
        assert job.attempt == 2

    job = parent.enqueue()
    worker.drain()
    worker.pass_time(5)
    worker.drain()
    square.broken = set()
    assert app.job(job.id + 1).retry()
    assert job.retry()
    worker.drain()
    assert seen == [[liteq.JobFailed, liteq.JobCancelled, int]] * 2
    assert job.info().children == {"done": 2, "cancelled": 1, "dead": 1}


def test_a_child_that_is_retried_meanwhile_is_waited_for_again(app, tree, square, worker):
    @app.task
    def parent():
        slow = square.using(delay=DAY).prepare(2)
        return current_job().gather("all", [square.using(queue="q").prepare(1), slow])

    square.broken = {1}
    job = parent.enqueue()
    worker.drain()
    square.broken = set()
    app.pause("q")
    app.job(job.id + 1).retry()
    worker.pass_time(DAY + 1)
    worker.drain()
    assert job.info().state == "waiting"
    app.resume("q")
    worker.drain()
    assert job.result(0) == [1, 4]


def test_a_child_may_end_between_the_look_at_it_and_the_new_wait(tree, worker, monkeypatch):
    job, waits = tree.enqueue([2]), worker.store.waits
    Context().run(run_job, worker.take()[0])
    worker.crash()
    heir, wait_again = worker.peer(), waits.wait_again
    [attempt] = heir.take(1)
    monkeypatch.setattr(waits, "wait_again", lambda *args: (heir.drain(), wait_again(*args))[1])
    assert attempt.id == job.id
    heir.run(attempt)
    heir.drain()
    assert job.result(0) == 4


@pytest.mark.parametrize("by_an_earlier_release", [False, True])
def test_cancelling_cancels_the_tree_and_a_retry_revives_it(
    app, tree, square, worker, dsn, by_an_earlier_release
):
    job = tree.enqueue([[1, [2]], 3])
    for _ in range(2):
        worker.run(*worker.take())
    [running] = worker.take(1)
    if by_an_earlier_release:
        worker.store.database.write(commands._cancel, [job.id], DAY)
        worker.advance()
    else:
        job.cancel()
    assert worker.counts() == {"cancelled": 3, "running": 1, "done": 1}
    worker.run(running)
    assert worker.drain() == []
    assert f"job {job.id}, which gathers it, was cancelled" in app.job(job.id + 1).info().error
    job.retry()
    worker.drain()
    assert job.result(0) == 14
    assert square.calls.count(3) == 1


def test_pruning_keeps_a_tree_until_its_root_succeeds_and_then_leaves_nothing(
    app, tree, square, worker, dsn
):
    @app.task
    def root():
        [total] = current_job().gather("tree", [tree.prepare([1, [2]])])
        return total + current_job().receive("more")

    job = root.enqueue()
    for _ in range(3):
        worker.run(*worker.take())
    app.job(job.id + 1).cancel()
    worker.drain()
    for _ in range(3):
        worker.pass_time(2 * DAY)
        worker.prune()
    job.retry()
    worker.drain()
    worker.pass_time(9 * DAY)
    worker.prune()
    job.signal("more", 10)
    job.signal("unheard")
    worker.drain()
    assert (job.result(0), square.calls) == (15, [1, 2])
    for _ in range(3):
        worker.pass_time(9 * DAY)
        worker.prune()
    assert (worker.counts(), leftovers(dsn)) == ({}, [])


def test_what_an_earlier_release_leaves_of_a_deleted_job_is_swept(tree, worker, dsn):
    job = tree.enqueue([1])
    job.signal("unheard")
    worker.drain()
    sql(dsn, "DELETE FROM liteq_jobs")
    assert leftovers(dsn) == ["waits", "signals", "children"]
    worker.prune()
    assert leftovers(dsn) == []


def test_forgetting_cancels_the_old_children_and_starts_afresh(app, square, worker):
    calls = []

    @app.task
    def parent():
        job = current_job()
        job.step("first", calls.append, "first")
        n = job.receive("n")
        return job.gather("all", [square.using(delay=DAY).prepare(n)])

    job = parent.enqueue()
    job.signal("n", 2)
    job.signal("n", 3)
    worker.drain()
    assert not job.retry()
    assert job.retry(forget_steps=True)
    assert (job.info().children, worker.state(job.id + 1)) == ({}, "cancelled")
    worker.drain()
    worker.pass_time(DAY + 1)
    worker.drain()
    assert (job.result(0), calls, square.calls) == ([9], ["first"] * 2, [3])
    assert not job.retry(forget_steps=True)


@sqlite_only
def test_children_pass_through_enqueue_hooks_once_and_keep_results_for_a_ref(app, worker):
    ids = []
    app.task(name="terse", keep=0)(lambda: current_job().metadata["trace"])
    by_name = liteq.Task(app._core, liteq.App()._core.definition("terse"))

    @app.around_enqueue
    def trace(job):
        job.metadata["trace"] = job.task
        yield
        ids.append(job.id)

    job = app.task(name="parent")(
        lambda: current_job().gather("all", [by_name.prepare()])
    ).enqueue()
    worker.drain()
    assert (job.result(0), ids) == (["terse"], [job.id, job.id + 1])


@sqlite_only
def test_what_cannot_be_gathered_is_refused(app, square, worker, monkeypatch):
    monkeypatch.setattr(gathering, "MOST_CHILDREN", 3)
    terse = app.task(name="terse", keep=0)(lambda: None)
    app.task(name="parent")(lambda: None).enqueue()
    [attempt] = worker.take()
    job = liteq.CurrentJob(attempt)
    job.gather("once", [])
    for name, children, complaint in [
        ("a", [square.using(unique_key="k").prepare(1)], "is unique"),
        ("a", [terse.prepare()], "keep=0"),
        ("a", [square.using(connection=object()).prepare(1)], "connection="),
        ("a", [square], "task.prepare"),
        ("a", square.prepare(1), "list of prepared jobs"),
        ("a", iter(lambda: square.prepare(1), None), "at most 3 children"),
        ("once", [], "two gathers named 'once'"),
    ]:
        with pytest.raises(liteq.ConfigError, match=complaint):
            job.gather(name, children)
    assert worker.counts() == {"running": 1}


@pytest.mark.parametrize("behind", ["itself", "its gatherer", "its dependant", "another"])
def test_a_child_cannot_come_after_a_job_that_waits_for_it(app, square, worker, behind):
    @app.task(retries=0)
    def middle() -> list[int]:
        after = {"itself": current_job().id, **others}[behind]
        return current_job().gather("all", [square.using(after=after).prepare(3)])

    top = app.task(name="top")(lambda: current_job().gather("all", [middle.prepare()])).enqueue()
    others = {
        "its gatherer": top.id,
        "its dependant": square.using(after=top).enqueue(1).id,
        "another": square.enqueue(2).id,
    }
    worker.drain()
    if behind == "another":
        assert top.result(0) == [[9]]
    else:
        assert "square cannot be gathered: it has after=" in top.info().error
        assert 3 not in square.calls


@pytest.mark.parametrize("ending", ["returns", "crashes", "is cancelled again"])
def test_a_retry_revives_a_child_that_has_not_yet_stopped(tree, worker, ending):
    job = tree.enqueue([[1, 2]])
    worker.run(*worker.take())
    [running] = worker.take()
    assert job.cancel()
    assert job.retry()
    if ending == "is cancelled again":
        assert job.cancel()
        worker.run(running)
        assert worker.counts() == {"cancelled": 2}
        return
    peer = worker.peer()
    if ending == "crashes":
        worker.crash()
    else:
        worker.run(running)
    peer.drain()
    assert job.result(0) == 5


@pytest.mark.parametrize("retried_at_once", [True, False])
def test_a_cancelled_job_does_not_record_what_its_cancel_did_to_its_children(
    app, square, worker, retried_at_once
):
    @app.task
    def middle():
        children = [square.using(delay=DAY).prepare(2)]
        return repr(current_job().gather("all", children, return_exceptions=True))

    top = app.task(name="top")(lambda: current_job().gather("all", [middle.prepare()])).enqueue()
    worker.drain()
    top.cancel()
    top.retry()
    app.job(top.id + 2).cancel()
    attempts = {attempt.id: attempt for attempt in worker.take()}
    worker.run(attempts[top.id])
    running = attempts[top.id + 1]
    top.cancel()
    if retried_at_once:
        top.retry()
    worker.run(running)
    top.retry()
    worker.drain()
    worker.pass_time(DAY + 1)
    worker.drain()
    assert top.result(0) == ["[4]"]
