import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import liteq
from liteq.contrib.prometheus import Collector
from tests.support.helpers import sqlite_only, wait_for


def scrape(app):
    """Sample values by (name, *label values in the order of their names)."""
    registry = CollectorRegistry()
    registry.register(Collector(app))
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(generate_latest(registry).decode())
        for sample in family.samples
    }


def test_one_scrape_sums_all_worker_processes(project):
    project.write(
        """
        @jobs.task
        def meet():
            record("met")
            wait_at("go")

        @jobs.task(retries=1, backoff=0)
        def fail():
            raise ValueError

        @jobs.task(retries=0, timeout=0.03)
        async def hang():
            await anyio.sleep_forever()
        """
    )
    workers = [project.worker("--concurrency", "1") for _ in range(2)]
    for task in ("meet", "meet", "fail", "hang"):
        project.enqueue(task)
    assert len({event["pid"] for event in project.wait_for_events("met", 2)}) == 2
    busy = scrape(project.app)
    assert busy["liteq_workers",] == busy["liteq_worker_capacity",] == 2
    assert busy["liteq_jobs", "default", "running"] == busy["liteq_jobs", "default", "ready"] == 2

    project.open("go")
    wait_for(lambda: project.app.counts()["dead"] == 2)
    for worker in workers:
        worker.terminate()
    assert [worker.wait(30) for worker in workers] == [0, 0]
    found = scrape(project.app)

    def by_task(name):
        return [found[name, "default", f"myapp.{task}"] for task in ("meet", "fail", "hang")]

    assert by_task("liteq_runs_total") == by_task("liteq_run_duration_seconds_count") == [2, 2, 1]
    assert by_task("liteq_successes_total") == [2, 0, 0]
    assert by_task("liteq_failures_total") == [0, 2, 1]
    assert by_task("liteq_timeouts_total") == [0, 0, 1]
    assert by_task("liteq_deaths_total") == [0, 1, 1]
    assert by_task("liteq_wait_seconds_total")[2] > 0
    assert by_task("liteq_run_duration_seconds_sum")[2] >= 0.03
    bucket = "liteq_run_duration_seconds_bucket"
    bounds = ("0.025", "120.0", "+Inf")
    assert [found[bucket, le, "default", "myapp.hang"] for le in bounds] == [0, 1, 1]
    assert (found["liteq_jobs", "default", "dead"], found["liteq_workers",]) == (2, 0)


@sqlite_only
def test_skipped_ticks_are_counted_and_a_killed_worker_is_not(project):
    project.write(
        """
        @jobs.every(0.05)
        def slow():
            wait_at("never")
        """
    )
    worker = project.worker("--heartbeat-interval", "0.1", "--stale-after", "3600")
    wait_for(
        lambda: scrape(project.app).get(("liteq_skipped_ticks_total", "default", "myapp.slow"))
    )
    worker.kill()
    worker.wait()
    assert scrape(project.app)["liteq_workers",] == 0


def test_depth_age_and_awkward_names(app):
    queue = 'a"b\\n{é}'
    task = app.task(name="t", queue=queue)(lambda: None)
    assert scrape(app)["liteq_jobs", queue, "ready"] == 0
    task.enqueue()
    task.using(delay=3600).enqueue()
    app.pause(queue)
    app._core.store.database.clock_offset = 600
    found = scrape(app)
    assert found["liteq_jobs", queue, "ready"] == found["liteq_jobs", queue, "waiting"] == 1
    assert 600 <= found["liteq_oldest_ready_age_seconds", queue] < 720
    assert found["liteq_queue_paused", queue] == found["liteq_store_up",] == 1
    assert found["liteq_failures_total", queue, "t"] == 0


def test_registering_opens_nothing_and_a_missing_store_is_reported(tmp_path, caplog):
    CollectorRegistry(auto_describe=True).register(Collector(liteq.App(tmp_path / "jobs.db")))
    assert list(tmp_path.iterdir()) == []
    assert scrape(liteq.App(tmp_path / "jobs.db", migrate=False)) == {("liteq_store_up",): 0}
    assert "does not exist" in caplog.text
    with pytest.raises(liteq.ConfigError, match="not a str"):
        Collector("jobs.db")
