"""Rows that something other than liteq has written to."""

from contextlib import closing

import pytest

import liteq
from liteq._model.stored import read_failures
from tests.support.helpers import every_driver
from tests.support.manual_worker import BOOM, ids
from tests.support.sql import connect, sql

on_sqlite = pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True)
TEXTS = ["task", "queue", "unique_key", "worker", "progress", "errors", "extras", "payload"]


@every_driver
def test_a_row_of_junk_can_be_claimed_listed_and_buried(worker, dsn):
    damaged, sound = worker.add_many(2)
    columns = ", ".join(
        f"{name} = '{{junk'" for name in ("payload", "extras", "errors", "progress")
    )
    sql(dsn, f"UPDATE liteq_jobs SET {columns} WHERE id = {damaged}")
    claims = worker.claim(2)
    assert ids(claims) == [damaged, sound]
    assert worker.end(claims[0], "dead", failure=BOOM).dead_ids == [damaged]
    assert [e.message for e in read_failures(worker.row(damaged).errors)] == ["boom"]


@on_sqlite
def test_no_damaged_column_holds_up_other_jobs(app, dsn):
    """SQLite lets any column hold anything."""

    @app.task(name="t")
    def task():
        return 1

    app.counts()
    names = [row[1] for row in sql(dsn, "PRAGMA table_info(liteq_jobs)")]
    damage = [(n, value) for n in names if n not in ("id", "stage") for value in ("'x'", "x'ff'")]
    damage += [(name, "CAST(x'ff' AS TEXT)") for name in TEXTS]
    with closing(connect(dsn)) as connection:
        for name, value in damage:
            job = task.enqueue().id
            connection.execute(f"UPDATE liteq_jobs SET {name} = {value} WHERE id = {job}")
    sound = [task.enqueue(), task.using(queue="later", delay=0.001).enqueue()]
    with liteq.Worker(app, drain_timeout=5):
        assert [job.result(timeout=15) for job in sound] == [1, 1]
    assert app.counts()["running"] == 0
    assert sql(dsn, f"SELECT error_type FROM liteq_dead_jobs WHERE id = {job}") == [
        ("UnreadableJob",)
    ]


@on_sqlite
@pytest.mark.parametrize("stage", ["ready", "delayed", "blocked"])
def test_text_that_is_not_utf8_holds_up_nothing_at_any_stage(app, dsn, stage):
    task = app.task(lambda: 1, name="t")
    parent = task.enqueue()
    options = {"ready": {}, "delayed": {"delay": 0.001}, "blocked": {"after": parent}}[stage]
    names = [row[1] for row in sql(dsn, "PRAGMA table_info(liteq_jobs)")][2:]
    jobs = app.enqueue_many(task.using(**options).prepare() for _ in names)
    with closing(connect(dsn)) as connection:
        for name, job in zip(names, jobs, strict=True):
            connection.execute(
                f"UPDATE liteq_jobs SET {name} = CAST(x'ff' AS TEXT) WHERE id = {job.id}"
            )
    sound = task.using(**options).enqueue()
    with liteq.Worker(app, drain_timeout=5):
        assert sound.result(timeout=30) == 1
    assert app.counts()["running"] == 0
    assert jobs[names.index("gate")].result(0) == 1
