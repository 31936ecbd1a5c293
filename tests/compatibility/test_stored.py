"""Today's code reads and finishes what an earlier liteq left in its store."""

import subprocess
import sys
from contextlib import closing
from datetime import UTC, timedelta

import pytest
from prometheus_client import CollectorRegistry

import liteq
from liteq.contrib.prometheus import Collector
from tests.stored.flows import open_flows
from tests.stored.make import HERE
from tests.stored.shop import LONG, NOON, ORDER, VALUES, Sku, open_shop, set_clock
from tests.support.helpers import wait_for
from tests.support.sql import connect, sql

RELEASED_VERSIONS = [1, 2]

# By id: the task, queue, state, attempts and latest error.
JOBS = {
    1: ("echo", "default", "done", 1, None),
    2: ("echo", "default", "done", 1, None),
    3: ("ship", "default", "done", 1, None),
    4: ("sync", "default", "done", 1, None),
    5: ("echo", "default", "done", 1, None),
    6: ("echo", "default", "waiting", 0, None),
    7: ("total", "default", "waiting", 0, None),
    8: ("flaky", "default", "waiting", 1, "ConnectionError: try later"),
    9: ("doomed", "default", "dead", 2, "KeyError: 'sku'"),
    10: ("echo", "default", "cancelled", 0, "JobCancelled: its parent, job 9, is dead"),
    11: ("export", "default", "dead", 1, "Abort: no such account"),
    12: ("echo", "default", "cancelled", 0, "JobCancelled: cancelled on request"),
    13: ("echo", "reports", "cancelled", 0, "JobCancelled: expired before it started"),
    14: ("sync", "reports", "ready", 0, None),
    15: ("sync", "reports", "waiting", 0, None),
    16: ("fulfil", "default", "running", 1, None),
    17: ("echo", "default", "ready", 0, None),
    18: ("ship", "default", "ready", 0, None),
    19: ("reindex", "default", "ready", 0, None),
    20: ("echo", "mail", "ready", 0, None),
    21: ("echo", "default", "ready", 0, None),
    22: ("echo", "default", "waiting", 0, None),
    23: ("pinned", "default", "ready", 0, None),
    24: ("sync", "default", "waiting", 0, None),
}


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.param


@pytest.fixture
def blank(database, request):
    return request.getfixturevalue("sqlite_dsn" if database == "sqlite" else "empty_postgres")


@pytest.fixture(params=RELEASED_VERSIONS)
def stored(database, blank, request):
    """The DSN of a loaded dump. Every released schema version must have one."""
    return load(database, blank, request.param)


def load(database, dsn, name):
    script = (HERE / f"{database}_{name}.sql").read_text(encoding="utf-8")
    with closing(connect(dsn)) as connection:
        cursor = connection.execute(script)
        if database == "sqlite":
            cursor.fetchall()  # apsw pauses at each statement that gives a row.
    return dsn


@pytest.fixture
def shop(stored):
    with closing(open_shop(stored, NOON + timedelta(minutes=5), migrate=True)) as app:
        yield app


def minute(time):
    return f"{time:%d %H:%M}"


def test_every_job_reads_as_it_was_left(shop):
    jobs = {job.id: job for job in shop.admin.jobs()}

    def having(field, show=lambda value: value):
        return {id: show(value) for id, job in jobs.items() if (value := getattr(job, field))}

    assert {j.id: (j.task, j.queue, j.state, j.attempts, j.error) for j in jobs.values()} == JOBS
    assert having("priority") == {20: 5}
    assert having("pin") == {23: 1}
    assert having("parents") == {7: (5, 6), 10: (9,), 22: (9,)}
    assert having("metadata") == {20: {"trace": (1, 2)}}
    assert having("progress") == {11: (3, 4)}
    assert having("schedule") == {1: "nightly"}
    assert having("unique_key", lambda key: key[:8]) == {19: "b567af2a", 20: "weekly"}
    assert having("crashes") == having("overdue") == {}

    noon, ran = "02 12:00", [1, 2, 3, 4, 5, 8, 9, 11, 16]
    assert having("worker", bool) == dict.fromkeys(ran, True)
    assert having("enqueued_at", minute) == dict.fromkeys(JOBS, noon)
    assert having("started_at", minute) == dict.fromkeys(ran, noon)
    assert having("finished_at", minute) == dict.fromkeys([1, 2, 3, 4, 5, 9, 10, 11, 12, 13], noon)
    planned = {1: "02 02:00", 6: "02 13:00", 12: "02 12:01"}
    assert having("scheduled_at", minute) == dict.fromkeys(JOBS, noon) | planned
    assert having("due_at", minute) == {6: "02 13:00", 8: "02 12:30"}
    assert having("expires_at", minute) == {20: "03 12:00", 21: "02 12:10"}

    assert [shop.job(id).result(0) for id in (1, 3, 4, 5)] == ["night", ORDER, "a1", 20]
    assert type(shop.job(3).result(0).sku) is Sku
    assert repr(shop.job(2).result(0)) == repr(VALUES)  # Unlike ==, it shows types and `fold`.
    assert shop.admin.steps(16) == {"charge": "('charged in attempt', 1)"}
    errors = shop.job(9).info().errors
    assert [(e.attempt, e.type, minute(e.at)) for e in errors] == [
        (1, "KeyError", noon),
        (2, "KeyError", noon),
    ]
    assert errors[1].traceback.endswith("raise KeyError(key)\nKeyError: 'sku'\n")


def test_queues_schedules_and_counters_read_as_they_were_left(shop, stored):
    # It declares nothing, so all that it shows comes from the store.
    with closing(liteq.App(stored)) as app:
        set_clock(app, NOON + timedelta(minutes=5))
        status, schedules, dead = app.admin.status(), app.admin.schedules(), app.admin.dead()
        registry = CollectorRegistry()
        registry.register(Collector(app))
        [runs] = (metric for metric in registry.collect() if metric.name == "liteq_runs")
    assert status.workers == []
    assert [(q.name, q.paused, q.waiting, q.ready, q.running, q.dead) for q in status.queues] == [
        ("default", False, 5, 5, 1, 2),
        ("mail", False, 0, 1, 0, 0),
        ("reports", True, 1, 1, 0, 0),
    ]
    assert [(s.name, s.task, s.timing, s.paused, s.last_job) for s in schedules] == [
        ("hourly", "echo", "every 3600s", True, None),
        ("nightly", "echo", "cron 0 3 * * * Europe/Berlin", False, 1),
    ]
    assert minute(schedules[1].last_at) == "02 02:00"
    assert minute(schedules[1].next_firings[0]) == "03 02:00"
    assert sorted((g.error, g.task, g.count, g.newest, g.message) for g in dead) == [
        ("Abort", "export", 1, 11, "no such account"),
        ("KeyError", "doomed", 1, 9, "'sku'"),
    ]
    by_task = {sample.labels["task"]: sample.value for sample in runs.samples}
    assert by_task == {"doomed": 2, "echo": 3, "export": 1, "flaky": 1, "ship": 1, "sync": 1}


def test_keys_still_hold_and_ids_go_on(shop):
    echo = shop.ref("echo")
    assert echo.enqueue("new").id == 26  # Job 25 was purged.
    assert shop.ref("reindex").enqueue(value=7).id == 19
    assert echo.using(unique_key="weekly").enqueue("again").id == 20


def test_the_unfinished_jobs_come_to_their_right_ends(shop):
    set_clock(shop, NOON + timedelta(hours=15))  # Past the delays, one expiry and one tick.
    same_key = shop.ref("sync").enqueue("a4")
    assert same_key.id == 26
    with liteq.Worker(shop):
        results = {id: shop.job(id).result(30) for id in (6, 7, 8, 16, 18, 19, 20, 22, 23, 24)}
        assert repr(shop.job(17).result(30)) == repr(VALUES)
        with pytest.raises(liteq.JobCancelled, match="expired before it started"):
            shop.job(21).result(30)
        wait_for(lambda: shop.admin.schedules()[1].last_job == 27)
        assert shop.job(27).result(30) == "night"

        # The paused queue's job has the limit's one place.
        assert [shop.job(id).info().state for id in (14, 15, 26)] == ["ready", "waiting", "waiting"]
        shop.resume("reports")
        assert [shop.job(id).result(30) for id in (14, 15, 26)] == ["a2", "a3", "a4"]
        assert shop.job(12).retry()
        assert shop.job(12).result(30) == "unwanted"
        assert shop.job(11).info().state == "dead"
        assert shop.job(11).retry()
        with pytest.raises(liteq.JobFailed, match="no such account"):
            shop.job(11).result(30)

    assert results == {
        6: 22,
        7: 42,
        8: "second try",
        16: (("charged in attempt", 1), ("mailed in attempt", 2)),
        18: ORDER,
        19: 7,
        20: LONG,
        22: "cleanup",
        23: "slot 1",
        24: "b1",
    }
    assert shop.job(16).info().crashes == 1
    assert minute(shop.job(27).info().scheduled_at) == "03 02:00"
    ends = {"waiting": 0, "ready": 0, "running": 0, "done": 21, "dead": 2, "cancelled": 3}
    assert shop.counts() == ends


@pytest.mark.parametrize("version", RELEASED_VERSIONS[1:])
def test_flows_and_waits_come_to_their_right_ends(database, blank, version):
    dsn = load(database, blank, f"{version}_flows")
    with closing(open_flows(dsn, NOON + timedelta(minutes=5), migrate=True)) as app:

        def jobs_of(task):
            return [app.job(info.id) for info in app.admin.jobs(task=task, order="oldest")]

        def results(task):
            return [job.result(30) for job in jobs_of(task)]

        waits = {task: jobs_of(task)[0] for task in ("publish", "nap", "collect")}
        causes = [app.admin.explain(job)[0].cause for job in waits.values()]
        assert causes == ["signal", "sleep", "children"]
        assert [info.id for info in app.admin.jobs(tag=["doc:7", "eu"])] == [waits["publish"].id]
        assert waits["collect"].info().children == {"ready": 2}
        assert app.ref("index").enqueue("d3").duplicate
        assert app.ref("refresh").enqueue().id == jobs_of("refresh")[1].id
        assert waits["publish"].signal("note", "again", key="once")
        assert waits["publish"].signal("approval", True)
        [schedule] = app.admin.schedules()
        assert (schedule.name, schedule.stored) == ("digest:42", True)
        assert minute(schedule.next_firings[0].astimezone(UTC)) == "02 23:00"

        app.resume("held")
        set_clock(app, NOON + timedelta(hours=11, minutes=1))
        with liteq.Worker(app):
            assert results("publish") == [(1, ["p1", "p2"], True, {"by": "editor"})]
            assert (results("nap"), results("collect")) == (["awake"], [[1, 2]])
            assert (results("export"), results("call")) == (["a1", "a2", "b1"], ["x", "x"])
            assert (results("index"), results("bulk")) == (["d3"], [("i1", 2), ("i2", 2)])
            started, follower = jobs_of("refresh")
            assert started.result(30) == "second try"
            wait_for(lambda: follower.info().error == "ConnectionError: try later")
            wait_for(lambda: len(jobs_of("echo")) == 4)
            assert set(results("echo")) == {"p1", "p2", "in", 42}


def migrated(dsn):
    with closing(liteq.App(dsn, migrate=True)) as app:
        app.counts()
    return dsn


def columns(dsn):
    """Each one's table, name, whether it may be null, type and default."""
    if dsn.startswith("postgres"):
        query = """SELECT table_name, column_name, is_nullable = 'YES', data_type, column_default
            FROM information_schema.columns WHERE table_schema = 'public'"""
    else:
        query = """SELECT t.name, c.name, NOT (c."notnull" OR c.pk), c.type, c.dflt_value
            FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.name GLOB 'liteq_*'"""
    return set(sql(dsn, query))


def indexes(dsn):
    if dsn.startswith("postgres"):
        return set(sql(dsn, "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'"))
    return set(sql(dsn, "SELECT sql FROM sqlite_master WHERE type = 'index'"))


def test_a_migrated_dump_has_the_schema_of_a_new_store(database, stored, tmp_path, request):
    """If not, a released migration has been edited. Put the change in a new one."""
    if database == "sqlite":
        new = str(tmp_path / "new.db")
    else:
        new = request.getfixturevalue("postgres_dsn")
    assert columns(migrated(stored)) == columns(migrated(new))
    assert indexes(stored) == indexes(new)


def test_both_databases_have_the_same_tables_and_columns(sqlite_dsn, postgres_dsn):
    ours, theirs = ({row[:3] for row in columns(migrated(d))} for d in (sqlite_dsn, postgres_dsn))
    assert ("liteq_jobs", "payload", False) in ours
    assert ours == theirs


def test_a_dump_is_never_overwritten():
    before = {path: path.read_bytes() for path in HERE.glob("*.sql")}
    command = [sys.executable, "-c", "from tests.stored import make; make.VERSION = 1; make.main()"]
    done = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Refusing to overwrite sqlite_1.sql and postgres_1.sql" in done.stderr
    assert {path: path.read_bytes() for path in HERE.glob("*.sql")} == before
