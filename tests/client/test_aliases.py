"""What is stored under a task's former name belongs to the task."""

import pytest
from prometheus_client import CollectorRegistry

import liteq
from liteq.contrib.prometheus import Collector
from liteq.testing import Sandbox
from tests.support.helpers import wait_for
from tests.support.manual_worker import ManualWorker

RENAMED = {"name": "new", "aliases": ["old"]}


@pytest.fixture
def old(dsn):
    old = liteq.App(dsn)
    yield old
    old.close()


def work(n=0):
    return n


def rows(app):
    return {row.name: row for row in app._core.store.schedules.load()}


def declared(app, name):
    return wait_for(lambda: (row := rows(app).get(name)) and row.definition and row)


@pytest.mark.parametrize("options", [{}, {"unique_key": "k"}], ids=["unique", "unique_key"])
def test_an_enqueue_finds_the_unfinished_job_of_a_former_name(app, old, options):
    first = old.task(work, name="old", unique=True).using(**options).enqueue(1)
    task = app.task(work, unique=True, **RENAMED).using(**options)
    for job in (task.enqueue(1), *app.enqueue_many([task.prepare(1)] * 2)):
        assert (job.id, job.duplicate) == (first.id, True)
    ManualWorker(app).drain()
    assert not task.enqueue(1).duplicate


def test_a_retry_finds_the_holder_of_its_key_under_either_name(app, old):
    former = old.task(work, name="old", unique=True).enqueue(1)
    former.cancel()
    present = app.task(work, unique=True, **RENAMED).enqueue(1)
    with pytest.raises(liteq.ConfigError, match=f"while job {present.id} has"):
        app.job(former.id).retry()
    present.cancel()
    assert app.job(former.id).retry()
    with pytest.raises(liteq.ConfigError, match=f"while job {former.id} has"):
        present.retry()
    former.cancel()
    assert app.admin.retry(state="cancelled").skipped == [former.id]


def test_the_present_name_selects_the_jobs_of_both(app, old):
    def fail():
        raise ValueError

    former = old.ref("old").enqueue()
    present = app.task(fail, retries=0, **RENAMED).enqueue()
    other = app.ref("other").enqueue()
    ManualWorker(app).drain()
    assert [job.id for job in app.admin.jobs(task="new")] == [present.id, former.id]
    assert [job.id for job in app.admin.jobs(task="old")] == [former.id]
    [group] = app.admin.dead(limit=1)
    assert (group.task, group.count, group.newest) == ("new", 2, present.id)
    assert app.admin.retry(task="new").changed == 2
    assert app.admin.cancel(task="new").changed == 2
    assert app.admin.purge(task="new").changed == 2
    assert [job.id for job in app.admin.jobs()] == [other.id]


def test_a_process_with_no_tasks_learns_the_aliases_from_workers(app, old):
    job = old.ref("old").using(delay=3600).enqueue()
    app.task(work, **RENAMED)
    assert old.admin.jobs(task="new") == []
    with liteq.Worker(app):
        assert [found.id for found in old.admin.jobs(task="new")] == [job.id]


def test_the_sandbox_finds_it_too():
    app = liteq.App()
    with Sandbox(app) as sandbox:
        first = app.ref("old").using(unique_key="k").enqueue(1)
        task = app.task(work, **RENAMED)
        assert task.using(unique_key="k").enqueue(2) == first
        assert [job.id for job in app.admin.jobs(task="new")] == [first.id]
        sandbox.run()
        assert first.result() == 1


def test_a_result_is_decoded_by_the_renamed_task(app, old):
    job = old.task(work, name="old").enqueue((1, b"two"))
    app.task(work, **RENAMED)
    ManualWorker(app).drain()
    assert app.job(job.id).result() == (1, b"two")


def test_counters_go_on_under_the_new_name(app, old):
    def successes(app):
        registry = CollectorRegistry()
        registry.register(Collector(app))
        samples = (sample for metric in registry.collect() for sample in metric.samples)
        return {s.labels["task"]: s.value for s in samples if s.name == "liteq_successes_total"}

    task = old.task(work, name="old")
    with liteq.Worker(old):
        task.enqueue().result(10)
    queued = task.enqueue()
    app.task(work, **RENAMED)
    assert successes(app) == {"new": 1}
    with liteq.Worker(app):
        queued.result(10)
    assert successes(app) == {"new": 2}
    assert {counter.task for counter in app._core.store.reports.totals()} == {"new"}


def test_a_schedule_keeps_its_next_tick(app, old):
    old.every(3600, name="old")(work)
    with liteq.Worker(old):
        before = declared(old, "old")
    app.every(3600, unique=True, **RENAMED)(work)
    with liteq.Worker(app):
        after = declared(app, "new")
    assert after.next_at == before.next_at
    assert "aliases" not in after.definition
    assert [schedule.name for schedule in app.admin.schedules()] == ["new"]


@pytest.mark.parametrize("has_run", [True, False])
def test_a_schedule_stays_paused(app, old, has_run):
    old.every(3600, name="old")(work)
    if has_run:
        with liteq.Worker(old):
            declared(old, "old")
    old.pause(schedule="old")
    app.every(0.01, **RENAMED)(work)
    with liteq.Worker(app):
        assert declared(app, "new").paused
        assert app.admin.jobs() == []
        app.resume(schedule="new")
        wait_for(app.admin.jobs)


def test_a_row_left_over_from_long_ago_pauses_nothing(app, old, dsn):
    old.every(3600, name="old")(work)
    old.pause(schedule="old")
    old._core.schedules.clear()
    old.every(3600, name="new")(work)
    with liteq.Worker(old):
        before = declared(old, "new")
    app.every(3600, **RENAMED)(work)
    with liteq.Worker(app):
        wait_for(lambda: "old" not in rows(app))
    assert (rows(app)["new"].paused, rows(app)["new"].next_at) == (False, before.next_at)


def test_a_schedule_does_not_overlap_the_job_of_its_former_name(app, old):
    old.every(0.02, name="old", queue="unserved")(work)
    with liteq.Worker(old, queues=["default"]):
        [job] = wait_for(old.admin.jobs)
    skipped = rows(old)["old"].skipped
    app.every(0.02, **RENAMED)(work)
    with liteq.Worker(app, queues=["default"]):
        wait_for(lambda: declared(app, "new").skipped > skipped + 1)
    assert [info.id for info in app.admin.jobs()] == [job.id]


@pytest.mark.parametrize("order", ["deploy", "rollback"])
def test_only_the_newest_code_fires_a_renamed_schedule(app, old, order):
    old.every(0.02, name="old", overlap="allow")(work)
    app.every(0.02, overlap="allow", **RENAMED)(work)
    first, second = (old, app) if order == "deploy" else (app, old)
    [earlier], [later] = first._core.schedules, second._core.schedules

    def fires(name):
        """Until the last ten ticks are all of that name."""
        wait_for(lambda: [job.schedule for job in app.admin.jobs(limit=10)] == [name] * 10)

    with liteq.Worker(first):
        fires(earlier)
        with liteq.Worker(second):
            fires(later)
        fires(earlier)


def test_either_name_pauses_a_schedule_while_both_versions_run(app, old):
    old.every(3600, name="old")(work)
    app.every(3600, **RENAMED)(work)
    with liteq.Worker(old):
        declared(old, "old")
        with liteq.Worker(app):
            declared(app, "new")
            old.pause(schedule="old")
            wait_for(lambda: rows(app)["new"].paused)
            app.resume(schedule="new")
            wait_for(lambda: not rows(app)["old"].paused)
            assert not rows(app)["new"].paused
