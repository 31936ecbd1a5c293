"""Backup and the doctor."""

import os
import stat
from contextlib import closing

import apsw
import psycopg
import pytest
from click.testing import CliRunner

import liteq
from liteq._cli import main
from liteq._store.postgres import diagnostics as postgres_care
from liteq._store.sqlite import diagnostics as sqlite_care
from liteq._store.sqlite import sockets
from tests.support.helpers import postgres_only, sqlite_only
from tests.support.shop import working


def findings(app):
    return {check.name: check for check in app.admin.doctor()}


@pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True)
def test_a_backup_under_a_busy_worker_is_one_moment_of_the_store(project, tmp_path):
    project.write(
        """
        @jobs.task
        def relay(n):
            if not is_open("finish"):
                jobs.enqueue_many([relay.prepare(n + 1), relay.using(queue="idle").prepare(n)])
        """
    )
    app = project.app
    project.worker("--queues", "default")
    project.enqueue("relay", 0).result(timeout=30)
    os.chmod(tmp_path / "jobs.db", 0o640)
    copies = [app.admin.backup(tmp_path / f"copy{n}.db") for n in range(3)]
    project.open("finish")
    project.enqueue("relay", 0).result(timeout=30)  # The backups cost this process no lock.

    assert sorted(tmp_path.glob("*copy*")) == [tmp_path / f"copy{n}.db" for n in range(3)]
    for copy in copies:
        assert stat.S_IMODE(os.stat(copy).st_mode) == 0o640
        with closing(apsw.Connection(copy)) as db:
            assert db.execute("PRAGMA integrity_check").get == "ok"
            idle, count = db.execute("SELECT sum(queue = 'idle'), count(*) FROM liteq_jobs").get
            assert count == 2 * idle + 1 >= 3
    with closing(liteq.App(project.dsn.replace("jobs.db", "copy0.db"))) as restored:
        assert restored.job(1).info().state == "done"


@sqlite_only
def test_a_backup_replaces_nothing_unasked(app, tmp_path):
    job = app.ref("t").enqueue()
    old = tmp_path / "old.db"
    old.write_text("precious")
    (tmp_path / "link.db").symlink_to("jobs.db")
    with pytest.raises(liteq.ConfigError, match="exists already"):
        app.admin.backup(old)
    assert old.read_text() == "precious"

    with closing(liteq.App(tmp_path / "other.db")) as other:
        other.counts()
        for name, complaint in [
            ("jobs.db", "database itself"),
            ("jobs.db-wal", "database itself"),
            ("link.db", "database itself"),
            ("other.db", "in use"),
            (".", "is a folder"),
            ("missing/copy.db", "folder exists"),
        ]:
            with pytest.raises(liteq.LiteqError, match=complaint):
                app.admin.backup(tmp_path / name, overwrite=True)

    with closing(liteq.App(app.admin.backup(old, overwrite=True))) as restored:
        assert restored.job(job.id).info() == job.info()


@postgres_only
def test_postgres_is_sent_to_pg_dump(app, tmp_path):
    with pytest.raises(liteq.ConfigError, match="pg_dump"):
        app.admin.backup(tmp_path / "copy.db")


@sqlite_only
def test_the_doctor_on_sqlite(app, dsn, monkeypatch):
    with working(app):
        healthy = findings(app)
        assert {name: check.level for name, check in healthy.items()} == dict.fromkeys(
            [
                "file system",
                "driver",
                "schema",
                "WAL",
                "unused space",
                "wakeups",
                "workers",
                "overdue jobs",
                "stranded jobs",
            ],
            "ok",
        )
    assert findings(app)["workers"].level == "warn"

    with closing(liteq.App(f"sqlite:///{dsn}?wakeups=poll")) as polling, working(polling):
        assert "no socket for worker" in findings(app)["wakeups"].detail

    os.rename(sockets.socket_folder(dsn), f"{dsn}.aside")
    with open(sockets.socket_folder(dsn), "x"):
        assert "no socket can be made" in findings(app)["wakeups"].detail
    os.unlink(sockets.socket_folder(dsn))

    monkeypatch.setattr(sqlite_care, "_LONG_WAL", 2**20)
    app.ref("t").enqueue("x" * 2**21)
    assert findings(app)["WAL"].level == "warn"


def test_the_doctor_reports_a_store_that_it_cannot_open(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 100)
    for path, name in [
        ("no/jobs.db", "file system"),
        ("jobs.db", "schema"),
        ("notes.txt", "store"),
    ]:
        assert findings(liteq.App(tmp_path / path, migrate=False))[name].level == "fail"
    assert os.listdir(tmp_path) == ["notes.txt"]


@sqlite_only
def test_the_doctor_knows_a_file_whose_jobs_have_moved(app, dsn, postgres_dsn):
    app.ref("t").enqueue()
    moved = CliRunner().invoke(main, ["move", dsn, postgres_dsn])
    assert moved.exit_code == 0, moved.output
    assert "have moved to postgresql://" in findings(app)["schema"].detail


@postgres_only
def test_the_doctor_on_postgres(app, dsn, monkeypatch):
    found = findings(app)
    assert [found[name].level for name in ("driver", "schema", "wakeups")] == ["ok"] * 3
    assert "notification arrived" in found["wakeups"].detail

    monkeypatch.setattr(postgres_care, "_OLD_SNAPSHOT", 0)
    with psycopg.connect(dsn) as idler:
        idler.execute("SELECT txid_current()")
        assert findings(app)["vacuum"].level == "warn"

    with closing(liteq.App(f"{dsn}?options=-cdefault_transaction_read_only%3Don")) as standby:
        assert "read-only" in findings(standby)["server"].detail
