import os
import pty
import signal
import subprocess
import sys
import tracemalloc
from contextlib import closing, suppress

import apsw
import httpx
import psycopg
import pytest

import liteq
from liteq._store import schema
from liteq.contrib.web import wsgi_dashboard
from tests.support.helpers import wait_for
from tests.support.operating import as_user, cli, cli_json, opened, role, waiting_for_locks
from tests.support.project import Project
from tests.support.sql import sql


@pytest.fixture
def source(sqlite_dsn):
    with opened(sqlite_dsn) as app:
        app.counts()
        yield app


@pytest.fixture
def target(empty_postgres):
    cli("migrate", "--dsn", empty_postgres)
    return empty_postgres


def in_file(path, statement, *params):
    with closing(apsw.Connection(path)) as connection:
        return connection.execute(statement, params).fetchall()


def with_echo(app):
    return app.task(lambda value: value, name="echo", retries=0)


def test_every_table_arrives_as_it_was_and_the_work_goes_on(source, sqlite_dsn, empty_postgres):
    echo = with_echo(source)
    source.every(3600, name="hourly")(lambda: None)

    @source.task(retries=0, keep=60, limit=liteq.Limit(rate="5/hour"))
    def fail():
        liteq.current_job().step("first", lambda: "kept")
        raise ValueError("tab\t, backslash \\N and é")

    def review():
        job = liteq.current_job()
        [draft] = job.gather("drafts", [echo.prepare("draft")])
        return draft, job.receive("verdict"), job.receive("note")

    waiter = source.task(review, name="review").enqueue()
    liteq.Worker(source).run(burst=True)
    waiter.signal("note", "early")
    limits = [liteq.Limit(running=1, name=name) for name in "ab"]
    limited = source.task(lambda: None, name="limited", queue="idle", limit=limits)
    source.pause("idle")
    source.enqueue_many([limited.prepare()] * 2)
    text = "line\nbreak \\N \0 \ud800 😀"
    with liteq.Worker(source):
        done, dead = echo.enqueue(text), fail.enqueue()
        wait_for(lambda: (done.info().state, dead.info().state) == ("done", "dead"))
        wait_for(source._core.store.schedules.load)
    source.pause("slow")
    in_file(sqlite_dsn, "INSERT INTO liteq_inbox (task, args, priority) VALUES ('new', '[1]', 2)")
    echo.using(queue="slow", unique_key="one", priority=-3).enqueue(text * 1000)
    parent = echo.enqueue(text)
    child = echo.using(after=[parent]).enqueue("child")
    last = echo.using(delay=60).enqueue("deleted")
    in_file(sqlite_dsn, "DELETE FROM liteq_jobs WHERE id = ?", last.id)

    cli("migrate", "--dsn", empty_postgres, "--schema", "queue")
    report = cli_json("move", sqlite_dsn, empty_postgres, "--schema", "queue")

    tables = in_file(sqlite_dsn, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert {*report["rows"], "liteq_meta", "sqlite_sequence"} == {name for (name,) in tables}
    empty = {table for table, rows in report["rows"].items() if not rows}
    assert empty == {"liteq_workers", "liteq_counted"}
    for table in report["rows"]:
        names = ", ".join(row[1] for row in in_file(sqlite_dsn, f"PRAGMA table_info({table})"))
        arrived = sql(empty_postgres, f"SELECT {names} FROM queue.{table}")
        assert set(arrived) == set(in_file(sqlite_dsn, f"SELECT {names} FROM {table}")), table

    with opened(empty_postgres, schema="queue") as app:
        echo = with_echo(app)
        assert app.job(dead.id).info() == dead.info()
        assert echo.using(unique_key="one").enqueue(0).duplicate
        assert echo.using(after=[app.job(done.id)]).enqueue(1).id == last.id + 1
        app.task(review, name="review")
        assert app.job(waiter.id).signal("verdict", "yes")
        with liteq.Worker(app):
            assert app.job(child.id).result(30) == "child"
            assert app.job(waiter.id).result(30) == ("draft", "yes", "early")
        assert app.job(parent.id).result() == app.job(done.id).result() == text
        counts = app.counts()
        assert "Nothing was copied" in cli("move", sqlite_dsn, empty_postgres, "--schema", "queue")
        assert app.counts() == counts


def test_the_source_refuses_work_until_its_fence_is_lifted(source, sqlite_dsn, target):
    echo = with_echo(source)
    job = echo.enqueue(1)
    with role(target, "s3cret") as (name, dsn):
        sql(target, f"ALTER ROLE {name} SUPERUSER")
        assert "s3cret" not in cli("move", sqlite_dsn, dsn)
    went = f"moved to postgresql://{name}@.*/{psycopg.conninfo.conninfo_to_dict(dsn)['dbname']}"
    for attempt in (
        lambda: echo.enqueue(2),
        lambda: source.enqueue_many([echo.prepare(2), echo.using(delay=1).prepare(3)]),
        job.cancel,
        liteq.Worker(source).start,
    ):
        with pytest.raises(liteq.StoreError, match=went):
            attempt()
    assert "s3cret" not in str(in_file(sqlite_dsn, "SELECT * FROM sqlite_master, liteq_meta"))
    assert "have moved to" in cli("health", "--dsn", sqlite_dsn, status=1)
    assert job.info().state == "ready"
    for reading in (["status"], ["jobs"], ["show", job.id]):
        assert "have moved to" in cli(*reading, "--dsn", sqlite_dsn)
    site = wsgi_dashboard(source, password="x")
    with httpx.Client(transport=httpx.WSGITransport(site), auth=("", "x")) as browser:
        for page in ("", "jobs", f"jobs/{job.id}"):
            assert "have moved to" in browser.get(f"http://localhost/{page}").text
    assert "have moved to" in cli("show", job.id + 1, "--dsn", sqlite_dsn, status=1)

    cli("migrate", "--dsn", target, "--schema", "other")
    assert "--unfence" in cli("move", sqlite_dsn, target, "--schema", "other", status=1)
    assert cli_json("move", "--unfence", sqlite_dsn)["lifted"]
    assert "has no fence" in cli("move", "--unfence", sqlite_dsn)
    assert "have moved to" not in cli("status", "--dsn", sqlite_dsn)
    echo.enqueue(2)
    # The source has changed, so the target no longer holds this move.
    assert "not empty" in cli("move", sqlite_dsn, target, status=1)
    assert "Moved 2 job(s)" in cli("move", sqlite_dsn, target, "--schema", "other")


def test_a_refused_move_fences_neither_store(source, sqlite_dsn, empty_postgres, tmp_path):
    def refusal(*args):
        complaint = cli("move", *args, status=1)
        source.ref("a").enqueue()
        assert "s3cret" not in complaint
        return complaint

    target = empty_postgres
    assert "Check the server" in refusal(sqlite_dsn, "postgresql://u:s3cret@127.0.0.1:1/x")
    assert "`liteq migrate --dsn postgresql://" in refusal(sqlite_dsn, target)
    cli("migrate", "--dsn", target)
    assert "SQLite file first" in refusal(as_user(target, "u", "s3cret"), sqlite_dsn)
    assert "does not exist" in refusal(tmp_path / "typo.db", target)
    assert "Give SOURCE and TARGET" in cli("move", sqlite_dsn, status=2)
    with role(target) as (name, dsn):
        sql(target, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
        assert "need their owner" in refusal(sqlite_dsn, dsn)
    with liteq.Worker(source):
        assert f"pid {os.getpid()}" in refusal(sqlite_dsn, target)
    with opened(f"sqlite:///{sqlite_dsn}?wakeups=poll") as lockless, liteq.Worker(lockless):
        assert "Workers are alive" in refusal(sqlite_dsn, target)
    with opened(target) as app:
        app.ref("b").enqueue()
    assert "rows in liteq_jobs" in refusal(sqlite_dsn, target)
    sql(target, "UPDATE liteq_meta SET value = %s WHERE name = 'version'", schema.VERSION + 1)
    assert "on both" in refusal(sqlite_dsn, target)


def test_a_frozen_worker_stops_the_move_and_a_dead_one_does_not(tmp_path, sqlite_dsn, target):
    with Project(tmp_path, sqlite_dsn) as project:
        project.write("""
            @jobs.task(name="echo")
            def echo(value):
                record("began")
                wait_at("never")
        """)
        job = project.app.ref("echo").enqueue(7)
        worker = project.worker("--heartbeat-interval", 3600)
        project.wait_for_events("began")
        in_file(sqlite_dsn, "UPDATE liteq_workers SET heartbeat_at = 0")
        assert f"pid {worker.pid}" in cli("move", sqlite_dsn, target, status=1)
        worker.kill()
        worker.wait()
        assert "Took back 1 job(s)" in cli("move", sqlite_dsn, target)
    with opened(target) as app:
        with_echo(app)
        liteq.Worker(app).run(burst=True)
        assert (app.job(job.id).result(0), app.job(job.id).info().crashes) == (7, 1)


def test_damaged_rows_arrive_and_die_there(source, sqlite_dsn, target):
    jobs = source.enqueue_many([with_echo(source).prepare("mark")] * 5)
    [(payload,)] = in_file(sqlite_dsn, "SELECT DISTINCT payload FROM liteq_jobs")
    # Escaped, the third would be valid JSON.
    for job, damage in zip(jobs, (b"\0", b"\xff", b"\\\xff"), strict=False):
        spoil = "UPDATE liteq_jobs SET payload = CAST(? AS TEXT) WHERE id = ?"
        in_file(sqlite_dsn, spoil, payload.encode().replace(b"mark", damage), job.id)
    odd = "UPDATE liteq_jobs SET attempts = 'x', priority = 1e15, due_at = x'00' WHERE id = ?"
    in_file(sqlite_dsn, odd, jobs[3].id)

    assert "Escaped 3 damaged" in cli("move", sqlite_dsn, target)
    with opened(target) as app:
        with_echo(app)
        liteq.Worker(app).run(burst=True)
        assert [app.job(job.id).info().state for job in jobs] == 3 * ["dead"] + 2 * ["done"]


def test_long_payloads_arrive_and_a_damaged_one_dies_there(source, sqlite_dsn, target):
    sound, damaged = source.enqueue_many([with_echo(source).prepare("mark" * 2000)] * 2)
    spoil = "UPDATE liteq_payloads SET body = replace(body, 'mark', x'5cff') WHERE job = ?"
    in_file(sqlite_dsn, spoil, damaged.id)
    assert "Escaped 1 damaged" in cli("move", sqlite_dsn, target)
    with opened(target) as app:
        with_echo(app)
        liteq.Worker(app).run(burst=True)
        assert app.job(sound.id).result(0) == "mark" * 2000
        assert app.job(damaged.id).info().state == "dead"


def test_memory_does_not_grow_with_the_store(source, sqlite_dsn, target):
    source.enqueue_many(source.ref("a").prepare("x" * 100_000) for _ in range(320))
    tracemalloc.start()
    try:
        cli("move", sqlite_dsn, target)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    [(moved,)] = sql(target, "SELECT sum(octet_length(body)) FROM liteq_payloads")
    assert peak < moved / 2


HOLD_UP_THE_COPY = """
CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
CREATE TRIGGER hold BEFORE INSERT ON liteq_jobs
    FOR EACH ROW WHEN (NEW.id = 2500) EXECUTE FUNCTION hold()"""


def test_a_killed_move_keeps_the_target_shut_until_it_is_run_again(source, sqlite_dsn, target):
    source.enqueue_many(source.ref("a").prepare(n) for n in range(3000))
    sql(target, HOLD_UP_THE_COPY)
    with opened(target) as early, opened(target) as late:
        early.counts()
        screen, terminal = pty.openpty()
        with psycopg.connect(target) as gate:
            gate.execute("SELECT pg_advisory_xact_lock(1)")
            command = [sys.executable, "-m", "liteq", "move", sqlite_dsn, target]
            with subprocess.Popen(command, stderr=terminal) as mover:
                try:
                    wait_for(lambda: waiting_for_locks(target))
                finally:
                    mover.kill()
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while more := output.read(4096):
                shown += more
        assert mover.returncode == -signal.SIGKILL
        assert b"66%" in shown

        with pytest.raises(liteq.StoreError, match="moved to"):
            source.ref("a").enqueue()
        for app in (early, late):
            with pytest.raises(liteq.StoreUnavailable, match="move that has not finished"):
                app.ref("a").enqueue()
        other = f"{sqlite_dsn}.other"
        cli("migrate", "--dsn", other)
        assert "awaits the jobs of" in cli("move", other, target, status=1)

        with liteq.Worker(late):
            assert sql(target, "SELECT * FROM liteq_workers") == []
            assert "Moved 3,000 job(s)" in cli("move", sqlite_dsn, target)
            wait_for(lambda: sql(target, "SELECT * FROM liteq_workers"))
        jobs = "SELECT id, payload FROM liteq_jobs ORDER BY id"
        assert sql(target, jobs) == in_file(sqlite_dsn, jobs)
        assert early.ref("a").enqueue().id == 3001


def test_an_unfinished_move_can_be_given_up(source, sqlite_dsn, target):
    source.ref("a").enqueue()
    sql(target, "ALTER TABLE liteq_jobs ADD CONSTRAINT no_a CHECK (task <> 'a')")
    assert "no_a" in cli("move", sqlite_dsn, target, status=1)
    for dsn in (sqlite_dsn, target):
        cli("health", "--dsn", dsn, status=1)
        assert "Lifted" in cli("move", "--unfence", dsn)
    with opened(target) as app:
        assert (source.ref("b").enqueue().id, app.ref("b").enqueue().id) == (2, 1)
