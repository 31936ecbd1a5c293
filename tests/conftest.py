"""Real stores and real processes for every test."""

import gc
import os
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

import liteq
from liteq._worker.main_loop import MainLoop
from tests.support import postgres
from tests.support.manual_worker import ManualWorker
from tests.support.project import Project
from tests.support.sql import sql

POSTGRES_DSN = "LITEQ_TEST_POSTGRES_DSN"


def pytest_configure(config):
    """One server for the whole run. xdist's processes inherit its address."""
    for name in [name for name in os.environ if name.startswith("LITEQ_")]:
        if not name.startswith("LITEQ_TEST_"):
            del os.environ[name]
    # Hundreds of processes import liteq, and each would have to compile it again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    if not os.environ.get(POSTGRES_DSN) and postgres.find_binaries():
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[POSTGRES_DSN] = stack.enter_context(postgres.Server()).dsn


def pytest_collection_finish():
    """Spare the garbage collector from walking every imported module during every test."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """With LITEQ_TEST_NO_SKIPS, as in CI, a missing part is a failure."""
    report = yield
    if report.skipped and os.environ.get("LITEQ_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped, which CI forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres_admin():
    if not os.environ.get(POSTGRES_DSN):
        pytest.skip(f"Needs Postgres: `apt install postgresql`, or set {POSTGRES_DSN}.")
    return os.environ[POSTGRES_DSN]


def _drop(admin, dsn):
    with psycopg.connect(admin, autocommit=True) as connection:
        name = psycopg.conninfo.conninfo_to_dict(dsn)["dbname"]
        connection.execute(f'DROP DATABASE "{name}" WITH (FORCE)')


@pytest.fixture
def empty_postgres(postgres_admin):
    """The DSN of a database with no tables."""
    dsn = postgres.new_database(postgres_admin)
    yield dsn
    _drop(postgres_admin, dsn)


@pytest.fixture(scope="session")
def _reused_postgres(postgres_admin):
    dsn = postgres.new_database(postgres_admin)
    app = liteq.App(dsn, migrate=True)
    app.counts()
    app.close()
    yield dsn
    _drop(postgres_admin, dsn)


@pytest.fixture
def postgres_dsn(_reused_postgres):
    """The DSN of a migrated database with no rows. Take `empty_postgres` to run DDL."""
    with psycopg.connect(_reused_postgres, autocommit=True) as connection:
        connection.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()
            AND backend_type = 'client backend'"""
        )
        tables = "SELECT tablename FROM pg_tables WHERE tablename ~ '^liteq_(?!meta)'"
        for (table,) in connection.execute(tables).fetchall():
            connection.execute(f"DELETE FROM {table}")
        connection.execute(
            "DELETE FROM liteq_meta WHERE name NOT IN ('version', 'oldest_code', 'store_id')"
        )
        connection.execute("SELECT setval(seqrelid, 1, false) FROM pg_sequence")
    return _reused_postgres


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    """One that outlived its test would write to a later test's log, or to its database."""
    yield
    for thread in threading.enumerate():
        if isinstance(thread, MainLoop):
            thread.join(30)
            assert not thread.is_alive(), "This test or an earlier one has left a worker running."


@pytest.fixture
def tmp_path():
    """Shorter than pytest's own, whose length would decide where a worker's socket goes."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def sqlite_dsn(tmp_path):
    return str(tmp_path / "jobs.db")


@pytest.fixture
def sqlite3_dsn(sqlite_dsn):
    return f"sqlite:///{sqlite_dsn}?driver=sqlite3"


@pytest.fixture(params=["sqlite", "postgres"])
def dsn(request):
    """Each database. Pick others with `@pytest.mark.parametrize("dsn", [...], indirect=True)`."""
    return request.getfixturevalue(f"{request.param}_dsn")


@pytest.fixture
def app(dsn):
    app = liteq.App(dsn)
    yield app
    app.close()


@pytest.fixture
def worker(app):
    """A hand-driven worker with the id "w"."""
    return ManualWorker(app, "w")


@pytest.fixture
def project(tmp_path, dsn):
    with Project(tmp_path, dsn) as project:
        yield project


@pytest.fixture
def echo(app):
    @app.task(name="echo")
    def echo(value=None):
        return value

    return echo


@pytest.fixture
def orders(app, dsn):
    app.counts()
    sql(dsn, "CREATE TABLE orders (id INTEGER)")
    yield lambda: [order for (order,) in sql(dsn, "SELECT id FROM orders ORDER BY id")]
    sql(dsn, "DROP TABLE orders")
    sql(dsn, "DROP TABLE IF EXISTS liteq_sandbox_steps")


@pytest.fixture
def anyio_backend():
    return "asyncio"
