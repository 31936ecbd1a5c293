import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import psycopg
import pytest

import liteq
from liteq._store import schema
from liteq._store.postgres.dialect import Dialect
from tests.support import postgres
from tests.support.helpers import wait_for
from tests.support.operating import cli, cli_json, opened, role, waiting_for_locks
from tests.support.sql import sql

DESCRIBE = """SELECT relname, relkind, reloptions, pg_get_indexdef(pg_class.oid), attname, attnum,
    format_type(atttypid, atttypmod), attnotnull, attidentity, attcollation,
    pg_get_expr(adbin, adrelid)
FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE relnamespace = %s::regnamespace AND attnum > 0 ORDER BY relname, attnum"""


@pytest.fixture(params=["sqlite_dsn", "empty_postgres"])
def blank(request):
    return request.getfixturevalue(request.param)


def test_migrate_applies_once_and_check_changes_nothing(blank):
    for _ in range(2):
        assert "liteq migrate" in cli("migrate", "--check", "--dsn", blank, status=1)
    assert not cli_json("migrate", "--check", "--dsn", blank, status=1)["current"]
    with opened(blank, migrate=False) as app:
        with pytest.raises(liteq.SchemaError, match="liteq migrate"):
            app.ref("a").enqueue()
        with pytest.raises(liteq.SchemaError, match="liteq migrate"):
            liteq.Worker(app).start()
        assert "was migrated to schema version" in cli("migrate", env={"LITEQ_DSN": blank})
        assert app.ref("a").enqueue().id == 1
    assert cli_json("migrate", "--dsn", blank)["applied"] == []
    assert cli_json("migrate", "--check", "--dsn", blank)["version"] == schema.VERSION


def test_postgres_runs_no_ddl_unless_asked(empty_postgres):
    with opened(empty_postgres) as app, pytest.raises(liteq.SchemaError, match="no liteq tables"):
        app.counts()
    assert sql(empty_postgres, DESCRIBE, "public") == []


def test_an_outdated_schema_and_outdated_code_are_told_apart(empty_postgres, monkeypatch):
    cli("migrate", "--dsn", empty_postgres)
    current = schema.VERSION
    with monkeypatch.context() as patch:
        patch.setattr(schema, "VERSION", current + 1)
        complaint = cli("migrate", "--check", "--dsn", empty_postgres, status=1)
        assert f"version {current}, not {current + 1}. Run `liteq migrate --dsn" in complaint

    change = "UPDATE liteq_meta SET value = %s WHERE name = %s"
    sql(empty_postgres, change, current + 1, "version")
    assert cli_json("migrate", "--dsn", empty_postgres)["version"] == current + 1
    sql(empty_postgres, change, current + 1, "oldest_code")
    assert "Upgrade liteq" in cli("migrate", "--dsn", empty_postgres, status=1)


def test_migrations_at_once_apply_it_once(empty_postgres):
    def migrate(_):
        with opened(empty_postgres, schema="queue") as app:
            return app._core.store.database.migrate()

    with ThreadPoolExecutor(3) as threads:
        with psycopg.connect(empty_postgres) as gate:
            gate.execute(Dialect("queue").lock("migrate"))
            applied = threads.map(migrate, range(3))
            wait_for(lambda: waiting_for_locks(empty_postgres) == 3)
        assert sorted(applied) == [[], [], list(range(1, schema.VERSION + 1))]


def test_psql_makes_the_same_schema_from_the_printed_sql(empty_postgres):
    cli("migrate", "--dsn", empty_postgres, "--schema", "My queue")
    expected = sql(empty_postgres, DESCRIBE, '"My queue"')
    sql(empty_postgres, 'DROP SCHEMA "My queue" CASCADE')

    script = cli("migrate", "--sql", "--dsn", "postgresql://127.0.0.1:1/x", "--schema", "My queue")
    binaries = postgres.find_binaries()
    psql = [binaries / "psql" if binaries else "psql", "-X1", "-vON_ERROR_STOP=1", empty_postgres]
    subprocess.run(psql, input=script, text=True, check=True)
    assert sql(empty_postgres, DESCRIBE, '"My queue"') == expected != []
    cli("migrate", "--check", "--dsn", empty_postgres, "--schema", "My queue")


def test_the_printed_statements_suit_sqlalchemy(empty_postgres):
    import sqlalchemy

    url = sqlalchemy.make_url(empty_postgres).set(drivername="postgresql+psycopg")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in cli_json("migrate", "--sql", "--dsn", "postgresql://"):
            connection.execute(sqlalchemy.text(statement))
    cli("migrate", "--check", "--dsn", empty_postgres)


def test_the_printed_sql_makes_the_same_sqlite_schema(sqlite_dsn):
    script = cli("migrate", "--sql", "--dsn", sqlite_dsn)
    assert not Path(sqlite_dsn).exists()
    cli("migrate", "--dsn", sqlite_dsn)
    describe = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
    with closing(sqlite3.connect(":memory:")) as ours, closing(apsw.Connection(sqlite_dsn)) as made:
        ours.executescript(script)
        assert ours.execute(describe).fetchall() == made.execute(describe).fetchall() != []


def test_from_leaves_out_what_is_applied_and_goes_only_with_sql():
    store = ("--dsn", "postgresql://127.0.0.1:1/x")
    assert cli("migrate", "--sql", "--from", schema.VERSION, *store) == ""
    assert "CREATE TABLE liteq_jobs" in cli("migrate", "--sql", "--from", 0, *store)
    assert "range" in cli("migrate", "--sql", "--from", schema.VERSION + 1, *store, status=2)
    assert "goes with --sql" in cli("migrate", "--from", 0, *store, status=2)
    assert "not both" in cli("migrate", "--sql", "--check", *store, status=2)


def test_a_role_with_only_dml_rights_does_everything_in_a_named_schema(empty_postgres):
    with role(empty_postgres) as (name, dsn), opened(dsn, schema="queue", migrate=True) as app:
        assert "need their owner" in cli("migrate", "--dsn", dsn, "--schema", "queue", status=1)
        cli("migrate", "--dsn", empty_postgres, "--schema", "queue")
        with pytest.raises(liteq.StoreError, match="needs SELECT, INSERT, UPDATE and DELETE"):
            app.counts()
        sql(empty_postgres, f"GRANT USAGE ON SCHEMA queue TO {name}")
        rights = "SELECT, INSERT, UPDATE, DELETE"
        sql(empty_postgres, f"GRANT {rights} ON ALL TABLES IN SCHEMA queue TO {name}")
        ticks = []

        @app.every(0.05)
        def tick():
            ticks.append(1)

        @app.task(limit=liteq.Limit(running=1, rate="100/s"))
        def double(n):
            return liteq.current_job().step("twice", lambda: 2 * n)

        @app.task(retries=0)
        def fail():
            raise ValueError("no")

        app.pause("other")
        with liteq.Worker(app):
            first = double.using(unique_key="k", delay=0.01).enqueue(1)
            assert double.using(after=[first]).enqueue(2).result(30) == 4
            with psycopg.connect(dsn) as connection:
                dead = fail.using(connection=connection).enqueue()
            with pytest.raises(liteq.JobFailed):
                dead.result(30)
            wait_for(lambda: ticks)
        dead.retry()
        dead.cancel()
        assert dead.info().state == "cancelled"
        assert "up to date" in cli("migrate", "--dsn", dsn, "--schema", "queue")
    assert sql(empty_postgres, DESCRIBE, "public") == []
