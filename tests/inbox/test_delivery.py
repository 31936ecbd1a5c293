"""How rows reach workers: at once, in order, and exactly once."""

import json
import signal
import threading
from contextlib import closing

import psycopg
import pytest

import liteq
from liteq._client.inbox_rows import RowReader
from liteq._worker import inbox, key_threads
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.operating import cli, cli_json, opened, role
from tests.support.sql import connect, sql
from tests.support.workers import burst, counts, quiet_worker

TRIGGERS = {
    False: [
        """CREATE TRIGGER placed AFTER INSERT ON orders BEGIN
        INSERT INTO liteq_inbox (task, kwargs) VALUES ('echo', json_object('value', NEW.id)); END"""
    ],
    True: [
        """CREATE FUNCTION pg_temp.placed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO liteq_inbox (task, kwargs) VALUES ('echo', jsonb_build_object('value', NEW.id));
        RETURN NULL; END $$""",
        """CREATE TRIGGER placed AFTER INSERT ON orders
        FOR EACH ROW EXECUTE FUNCTION pg_temp.placed()""",
    ],
}


def done(app, count=1):
    wait_for(lambda: app.counts()["done"] == count)


def test_a_triggers_row_shares_the_fate_of_its_transaction(app, echo, dsn):
    with quiet_worker(app), closing(connect(dsn)) as shop:
        shop.execute("CREATE TEMP TABLE orders (id integer)")
        for statement in TRIGGERS[dsn.startswith("postgres")]:
            shop.execute(statement)
        for order, ending in enumerate(["ROLLBACK", "COMMIT"]):
            for statement in ("BEGIN", f"INSERT INTO orders VALUES ({order})", ending):
                shop.execute(statement)
        done(app)
    assert (counts(app), app.job(1).result()) == ({"done": 1}, 1)


@pytest.mark.parametrize("schema", [None, "My queue"])
def test_the_insert_privilege_alone_wakes_a_worker(empty_postgres, schema, only_wakeups):
    where = f'"{schema or "public"}"'
    with opened(empty_postgres, schema=schema, migrate=True) as app, role(empty_postgres) as writer:
        echo = app.task(lambda: None, name="echo")
        with quiet_worker(app):
            echo.enqueue().result(30)  # So its first look at the inbox is over.
            sql(empty_postgres, f"GRANT USAGE ON SCHEMA {where} TO {writer[0]}")
            sql(empty_postgres, f"GRANT INSERT ON {where}.liteq_inbox TO {writer[0]}")
            sql(writer[1], f"INSERT INTO {where}.liteq_inbox (task) VALUES ('echo')")
            done(app, 2)


def test_a_row_that_two_workers_have_read_makes_one_job(app, echo, put):
    rows = app._core.store.inbox
    assert rows.page(["echo"]) == []
    put("echo", args="[1]")
    read = [RowReader(app._core).arrival(row) for row in rows.page(["echo"])]
    assert rows.accept(read, "w").rows == 1
    put("echo", args="[2]")  # It must not be given the first one's id.
    assert rows.accept(read, "w").rows == 0
    assert (counts(app), rows.counts()) == ({"ready": 1}, {"echo": 1})


def test_order_and_count_hold_with_two_workers_and_a_kill(project, dsn):
    project.write("""
        def key(n):
            if n == 250 and not is_open("killed"):
                record("stuck")
                wait_at("killed")
            return 0

        jobs.task(lambda n: None, name="0", queue="later", fair=key)
        jobs.task(lambda n: None, name="1", queue="later", fair=key)
    """)
    project.app.counts()
    numbers = "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 899)"
    rows = "SELECT '' || (i & 1), '[' || i || ']' FROM n"
    sql(dsn, f"{numbers} INSERT INTO liteq_inbox (task, args) {rows}")
    with opened(dsn) as app:
        first = project.worker("--queues", "none", wait=False)
        project.wait_for_events("stuck")
        first.send_signal(signal.SIGKILL)
        first.wait()
        before = sum(app.counts().values())
    project.open("killed")
    for _ in range(2):
        project.worker("--queues", "none", wait=False)
    wait_for(lambda: not sql(dsn, "SELECT id FROM liteq_inbox LIMIT 1"))

    made = [json.loads(p)[0][0] for (p,) in sql(dsn, "SELECT payload FROM liteq_jobs ORDER BY id")]
    assert before >= 200
    assert sorted(made) == list(range(900))
    assert made[before:] == sorted(made[before:])


def test_a_slow_key_function_holds_up_only_its_own_task(app, echo, put, monkeypatch):
    monkeypatch.setattr(inbox, "_PATIENCE", 0.02)
    go, ran = threading.Event(), []
    app.task(ran.append, name="slow", fair=lambda n: n or go.wait(30))
    app.counts()
    for task, n in [("slow", 0), ("echo", 1), ("slow", 2)]:
        put(task, args=f"[{n}]")
    with quiet_worker(app, concurrency=1):
        done(app)
        put("slow", args="[3]")
        put("echo")
        done(app, 2)
        assert ran == []
        go.set()
        done(app, 5)
    assert [app.job(id).info().arguments for id in (3, 4, 5)] == ["0", "2", "3"]


@sqlite_only
def test_a_key_function_that_hangs_makes_its_row_a_dead_job(app, put, monkeypatch):
    monkeypatch.setattr(key_threads, "TIMEOUT", 0.3)
    go = threading.Event()
    app.task(lambda n: n, name="t", fair=lambda n: n or go.wait(30))
    app.counts()
    put("t", args="[0]")
    put("t", args="[1]")
    burst(app)
    go.set()
    assert "took more than 0.3 s" in app.job(1).info().error
    assert app.job(2).result(0) == 1


@postgres_only
def test_a_key_in_an_open_transaction_holds_up_only_its_own_task(app, echo, put, dsn, monkeypatch):
    monkeypatch.setattr(inbox, "_PATIENCE", 0.1)
    once = app.task(lambda: None, name="once", unique=True)
    with psycopg.connect(dsn) as connection:
        once.using(connection=connection).enqueue()
        put("once")
        put("echo")
        with quiet_worker(app):
            done(app)
            assert sql(dsn, "SELECT task FROM liteq_inbox") == [("once",)]
            connection.rollback()
            done(app, 2)


@sqlite_only
def test_a_move_carries_the_rows_and_a_bad_one_stays_bad(app, put, dsn, empty_postgres):
    app.counts()
    put("echo", args="[1]", priority=3, run_at="2090-01-31 09:00:00")
    put("echo", args="[2]", run_at="soon")
    put("echo", priority="high")
    cli("migrate", "--dsn", empty_postgres)
    assert cli_json("move", dsn, empty_postgres)["rows"]["liteq_inbox"] == 3
    with pytest.raises(Exception, match="its jobs have moved"):
        put("echo")

    sql(empty_postgres, "INSERT INTO liteq_inbox (task, args) VALUES ('echo', '[4]')")
    with closing(liteq.App(empty_postgres)) as moved:
        moved.task(lambda value=None: value, name="echo")
        burst(moved)
        later, soon, high = (moved.job(id).info() for id in (1, 2, 3))
        assert (later.priority, later.due_at.isoformat()) == (3, "2090-01-31T09:00:00+00:00")
        assert "run_at was 'soon'; [2]" in soon.error
        assert "priority was 'high'" in high.error
        assert moved.job(4).result(0) == 4
