"""Giving a file's space back after a burst."""

import os

import pytest

import liteq
from liteq._store.sqlite import diagnostics
from tests.support import released
from tests.support.helpers import postgres_only, sqlite_only
from tests.support.operating import cli, cli_json
from tests.support.shop import reaches

both_drivers = pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True)


def burst(app, purged=3000):
    """Leave 300 delayed jobs, behind the space of many more."""
    big = app.ref("big")
    app.enqueue_many(big.using(queue="gone").prepare("x" * 1000) for _ in range(purged))
    kept = app.enqueue_many(big.using(delay=3600).prepare(n) for n in range(300))
    app.admin.cancel(queue="gone")
    assert app.admin.purge(queue="gone").changed == purged
    return kept


@both_drivers
def test_the_file_shrinks_and_keeps_its_jobs(app, dsn, sqlite_dsn, monkeypatch):
    kept = burst(app)
    last = app.ref("t").enqueue()
    last.cancel()
    app.admin.purge(ids=[last])
    monkeypatch.setattr(diagnostics, "_MUCH_UNUSED", 2**20)
    [advice] = [check.remedy for check in app.admin.doctor() if check.name == "unused space"]
    assert "liteq compact --dsn" in advice

    sizes = cli_json("compact", "--dsn", dsn)
    assert os.path.getsize(sqlite_dsn) == sizes["bytes"] < sizes["bytes_before"] / 10
    assert os.path.getsize(f"{sqlite_dsn}-wal") == 0
    assert [job.info().arguments for job in kept] == [str(n) for n in range(300)]
    assert app.ref("t").enqueue().id > last.id


@sqlite_only
def test_todays_workers_and_released_ones_work_through_it(project):
    project.write("jobs.task(name='myapp.stuck')(lambda: wait_at('end') or os.getpid())")
    flags = ("--concurrency", "1")
    workers = [project.worker(*flags, env=released.environment()), project.worker(*flags)]
    running = [reaches(project.enqueue("stuck"), "running") for _ in workers]
    burst(project.app)
    before, after = project.app.admin.compact()
    assert os.path.getsize(project.dsn) == after < before / 10
    project.open("end")
    assert {job.result(timeout=30) for job in running} == {worker.pid for worker in workers}
    assert [job.info().attempts for job in running] == [1, 1]
    assert project.enqueue("stuck").result(timeout=30)
    assert [worker.poll() for worker in workers] == [None, None]


@both_drivers
def test_it_gives_up_rather_than_stall_writers(app):
    kept = burst(app, purged=100)
    with pytest.raises(liteq.StoreUnavailable, match=r"unchanged.*--max-pause"):
        app.admin.compact(max_pause=1e-6)
    assert app.counts()["waiting"] == len(kept)
    before, after = app.admin.compact()
    assert after < before


@postgres_only
def test_postgres_is_told_what_to_use(dsn):
    assert "autovacuum" in cli("compact", "--dsn", dsn, status=1)
