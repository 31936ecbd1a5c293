"""`python -m tests.stored.make` dumps two stores of today's schema version, for each database."""

import multiprocessing
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import liteq
from liteq._store.schema import VERSION
from tests.stored import flows
from tests.stored.shop import LONG, NOON, ORDER, VALUES, open_shop, set_clock
from tests.support import postgres
from tests.support.helpers import wait_for

HERE = Path(__file__).resolve().parent


def main():
    fills = {f"{VERSION}": fill, f"{VERSION}_flows": flows.fill}
    paths = [HERE / f"{kind}_{name}.sql" for name in fills for kind in ("sqlite", "postgres")]
    if taken := [path.name for path in paths if path.exists()]:
        sys.exit(f"Refusing to overwrite {' and '.join(taken)}. A new schema needs a new version.")
    dumps = []
    for each in fills.values():
        with tempfile.TemporaryDirectory() as folder, postgres.Server() as server:
            dumps += dump_sqlite(each(f"{folder}/jobs.db")), dump_postgres(each(server.dsn))
    for path, dump in zip(paths, dumps, strict=True):
        path.write_text(anonymous(dump), encoding="utf-8")
        print(f"Wrote {path.name}")


def fill(dsn):
    with closing(open_shop(dsn, NOON - timedelta(hours=11), migrate=True)) as app:
        with liteq.Worker(app):
            wait_for(lambda: all(schedule.live for schedule in app.admin.schedules()))
        app.pause(schedule="hourly")
        set_clock(app, NOON)
        with liteq.Worker(app):
            wait_for(lambda: app.counts()["done"])  # The nightly tick, caught up.
            run_some(app)
        kill_a_worker(app, dsn)
        leave_some(app)
    return dsn


def run_some(app):
    echo, sync = app.ref("echo"), app.ref("sync")
    echo.enqueue(VALUES).result(30)
    app.ref("ship").enqueue(order=ORDER).result(30)
    sync.enqueue("a1").result(30)
    twenty = echo.enqueue(20)
    twenty.result(30)
    later = echo.using(run_at=NOON + timedelta(hours=1)).enqueue(22)
    app.ref("total").using(after=[twenty, later]).enqueue()
    app.ref("flaky").enqueue()
    doomed = app.ref("doomed").enqueue("sku")
    echo.using(after=doomed).enqueue("orphan")
    app.ref("export").enqueue()
    echo.using(delay=60).enqueue("unwanted").cancel()
    app.pause("reports")
    echo.using(queue="reports", expires=0.01).enqueue("stale")
    sync.using(queue="reports").enqueue("a2")
    sync.using(queue="reports").enqueue("a3")
    settled = {"waiting": 4, "ready": 1, "running": 0, "done": 5, "dead": 2, "cancelled": 3}
    wait_for(lambda: app.counts() == settled)


def kill_a_worker(app, dsn):
    app.ref("fulfil").enqueue()
    process = multiprocessing.get_context("spawn").Process(target=work, args=[dsn], daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL


def work(dsn):
    liteq.Worker(open_shop(dsn, NOON + timedelta(seconds=30))).run(burst=True)


def leave_some(app):
    echo = app.ref("echo")
    echo.enqueue(VALUES)
    app.ref("ship").enqueue(ORDER)
    app.ref("reindex").enqueue(7)
    options = {"priority": 5, "retries": 2, "timeout": 90, "metadata": {"trace": (1, 2)}}
    echo.using(queue="mail", unique_key="weekly", expires=86400, **options).enqueue(LONG)
    echo.using(expires=600).enqueue("soon stale")
    echo.using(after=app.admin.jobs(task="doomed")[0].id, regardless=True).enqueue("cleanup")
    app.ref("pinned").enqueue("slot 1")
    app.ref("sync").enqueue("b1")
    # The highest id is then in no row.
    last = echo.enqueue("purged")
    last.cancel()
    app.admin.purge(ids=[last])


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        [(page_size,)] = connection.execute("PRAGMA page_size")
        pragmas = [f"PRAGMA page_size = {page_size};", "PRAGMA journal_mode = WAL;"]
        return "\n".join([*pragmas, *connection.iterdump(), ""])


def dump_postgres(dsn):
    program = postgres.find_binaries() / "pg_dump"
    command = [program, "--inserts", "--no-owner", "--no-privileges", "--encoding=UTF8", dsn]
    dump = subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    # Only psql reads backslash commands, and older servers lack some of the settings.
    return re.sub(r"(?m)^(--.*|\\\w+ .*|SET .*;|SELECT pg_catalog\.set_config.*|)\n", "", dump)


def anonymous(dump):
    """Without this machine's name, or its folders in the tracebacks."""
    dump = re.sub(r'"host":"[^"]*"', '"host":"example"', dump)
    return re.sub(r'(File \\?")/[^"]*/', r"\1", dump)


if __name__ == "__main__":
    main()
