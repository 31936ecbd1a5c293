"""The figures that an operator is shown agree with what happened."""

import threading

import psycopg
import pytest
from prometheus_client import CollectorRegistry

import liteq
from liteq._worker.counters import Counters
from liteq.contrib.prometheus import Collector
from liteq.contrib.web._charts import charts
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.manual_worker import outcome
from tests.support.operating import cli, cli_json, opened, role
from tests.support.pages import text_of, visit
from tests.support.sql import sql
from tests.support.workers import burst, quiet_worker, reach

pytestmark = pytest.mark.anyio


def check(app, name):
    return next(check for check in app.admin.doctor() if check.name == name)


def test_a_crash_counts_as_a_failure(project):
    project.write("""
        @jobs.task
        def hang():
            wait_at("end")
    """)
    first, job = project.worker(), project.enqueue("hang")
    reach(job, "running")
    project.worker()
    first.kill()
    first.wait()
    [stats] = wait_for(project.app.admin.tasks)
    assert (stats.name, stats.failures, stats.run_median) == ("myapp.hang", 1, None)
    store = project.app._core.store
    failures = next(c for c in charts(store, 600, store.now()) if c.title == "Failures")
    assert failures.figure == "1"


def test_the_newest_of_a_dead_group_is_the_last_to_die(app):
    fail = app.task(lambda: 1 / 0, name="fail", retries=0)
    first = fail.enqueue()
    fail.enqueue()
    burst(app)
    first.retry()
    burst(app)
    [group] = app.admin.dead()
    assert (group.count, group.newest, group.died_at) == (2, first.id, first.info().finished_at)


@pytest.mark.parametrize("overlap", ["skip", "allow"])
def test_a_schedule_s_last_job_is_its_latest_run(app, overlap):
    results = iter([1, 0])
    app.every(3600, name="sweep", overlap=overlap)(lambda: 1 / next(results))
    for state in ("done", "dead"):
        job = app.admin.run_now("sweep")
        burst(app)
        [schedule] = app.admin.schedules()
        assert (schedule.last_job, schedule.last_outcome) == (job.id, state)


def test_a_worker_whose_slots_are_all_stuck_is_not_well(app, dsn):
    release = threading.Event()
    stuck = app.task(lambda: release.wait(), name="stuck", timeout=0.01, retries=0)
    with quiet_worker(app, 2):
        try:
            assert check(app, "overdue jobs").level == "ok"
            stuck.enqueue()
            wait_for(lambda: check(app, "overdue jobs").level == "warn")
            cli("health", "--dsn", dsn, "--live")
            stuck.enqueue()
            wait_for(lambda: check(app, "overdue jobs").level == "fail")
            for probe in ("--live", "--worker"):
                assert "past their timeout" in cli("health", "--dsn", dsn, probe, status=1)
            assert "past their timeout" in cli("health", "--dsn", dsn)
            assert "2/2 (2 overdue)" in cli("status", "--dsn", dsn)
        finally:
            release.set()


@postgres_only
def test_the_doctor_says_when_it_may_not_see_a_transaction(app, dsn):
    with role(dsn) as (name, theirs), opened(theirs) as limited, psycopg.connect(dsn) as other:
        sql(dsn, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
        other.execute("SELECT pg_current_xact_id()")
        assert check(app, "vacuum").level == "ok"
        hidden = check(limited, "vacuum")
        assert (hidden.level, "pg_read_all_stats" in hidden.remedy) == ("warn", True)


async def test_each_task_has_the_same_figures_everywhere(app, dsn, worker):
    worker.add_many(100)
    counters = Counters({})
    for number, claim in enumerate(worker.claim(100), 1):
        claim.waited = number * 2.0
        verdict = "dead" if number <= 3 else "retry" if number <= 10 else "done"
        counters.add_run(claim, outcome(claim, verdict, duration=number / 100))
    worker.store.workers.add_counters(worker.id, counters.rows(), 1)

    [stats] = app.admin.tasks()
    assert (stats.name, stats.runs, stats.failures) == ("t", 100, 10)
    assert 100 / 11 <= stats.per_minute <= 10
    times = stats.wait_median, stats.wait_p95, stats.run_median, stats.run_p95
    assert times == pytest.approx((100, 190, 0.5, 0.95), rel=0.1)

    [shown] = cli_json("status", "--dsn", dsn)["tasks"]
    assert (shown["runs"], shown["failures"], shown["run_p95"]) == (100, 10, stats.run_p95)
    (registry := CollectorRegistry()).register(Collector(app))
    labels = {"task": "t", "percentile": "95"}
    assert registry.get_sample_value("liteq_recent_wait_seconds", labels) == stats.wait_p95
    assert registry.get_sample_value("liteq_recent_failures", {"task": "t"}) == 10
    row = next(line for line in cli("status", "--dsn", dsn).splitlines() if line.startswith("t "))
    async with visit(app) as client:
        assert " ".join(row.split()[3:]) in text_of(await client.get("/tasks"))

    worker.move_clock(700)
    assert app.admin.tasks() == []
    assert app.admin.tasks(over=3600)[0].runs == 100


@sqlite_only
@pytest.mark.parametrize("over", [59, 3601])
def test_a_span_that_is_not_kept_is_refused(app, over):
    with pytest.raises(liteq.ConfigError, match="from one minute to one hour"):
        app.admin.tasks(over=over)
