"""Files that are deleted or overwritten while open: every enqueue is either kept or refused."""

import os
import sqlite3
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import liteq
from liteq._store.sqlite import watch
from tests.support.helpers import wait_for

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's locks."),
    pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True),
]


@pytest.fixture
def shell(tmp_path):
    """In another process, as an operator would, and so that ours keeps its locks."""

    def run(command):
        subprocess.run(command, shell=True, check=True, cwd=tmp_path)

    return run


@pytest.fixture
def elsewhere(tmp_path):
    def execute(statement):
        script = "import sqlite3, sys; sqlite3.connect('jobs.db').executescript(sys.argv[1])"
        subprocess.run([sys.executable, "-S", "-c", script, statement], check=True, cwd=tmp_path)

    return execute


def fill(app, echo):
    """Enough for a checkpoint, with one more job that is only in the WAL."""
    app.enqueue_many(echo.prepare("x" * 100_000) for _ in range(50))
    echo.enqueue()


def settle(app):
    """Wait until a write is preceded by the quick look alone."""
    db = app._core.store.database._db
    wait_for(lambda: db.check_in_place() or db._watch.unchanged())


def stored(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return connection.execute("SELECT count(*) FROM liteq_jobs").fetchone()[0]


@pytest.mark.parametrize(
    "harm",
    [
        "rm jobs.db-wal",
        "rm jobs.db-shm",
        "rm jobs.db-wal jobs.db-shm",
        "cp jobs.db-wal copy && mv copy jobs.db-wal",
        "cp jobs.db-shm copy && mv copy jobs.db-shm",
    ],
)
def test_a_lost_wal_or_shm_costs_no_job(app, echo, dsn, shell, tmp_path, harm):
    job = echo.enqueue()
    settle(app)
    shell(harm)
    with closing(liteq.App(dsn)) as newcomer:
        for write in (newcomer.ref("echo").enqueue, echo.enqueue, job.cancel):
            with pytest.raises(liteq.SchemaError, match="-wal or -shm file was deleted"):
                write()
        app.close()
        newcomer.ref("echo").enqueue()
    assert stored(tmp_path / "jobs.db") == 2


def test_the_jobs_of_a_deleted_wal_are_saved_when_it_is_noticed(project):
    script = """
    jobs.ref("t").enqueue()
    os.unlink("jobs.db-wal")
    try:
        jobs.ref("t").enqueue()
    finally:
        os._exit(0)
    """
    project.write(script)
    project.run("myapp.py")
    assert project.app.counts()["ready"] == 1


def test_a_new_process_waits_for_those_that_use_the_deleted_wal(project, shell):
    project.write("jobs.ref('t').enqueue()")
    project.enqueue("t")
    shell("rm jobs.db-wal jobs.db-shm")
    assert "Stop every process" in project.run("myapp.py", status=1)
    project.app.close()
    project.run("myapp.py")
    assert project.app.counts()["ready"] == 2


@pytest.mark.parametrize("made_by", ["liteq", "sqlite", "cp"])
@pytest.mark.parametrize("first", ["true", "rm jobs.db-wal jobs.db-shm"])
def test_a_backup_copied_over_the_file_is_noticed_and_left_whole(
    app, echo, shell, tmp_path, made_by, first
):
    echo.enqueue()
    app.close()
    if made_by == "liteq":
        app.admin.backup(tmp_path / "backup")
    elif made_by == "sqlite":
        with (
            closing(sqlite3.connect(tmp_path / "jobs.db")) as source,
            closing(sqlite3.connect(tmp_path / "backup")) as copy,
        ):
            source.backup(copy)
    else:
        shell("cp jobs.db backup")
    fill(app, echo)
    settle(app)
    shell(f"{first}; cp backup jobs.db")
    for write in (echo.enqueue, lambda: fill(app, echo)):
        with pytest.raises(liteq.SchemaError, match="was overwritten"):
            write()
    app.close()
    shell("cmp backup jobs.db && rm -f jobs.db-wal jobs.db-shm")
    echo.enqueue()
    assert app.counts()["ready"] == 2


def test_a_backup_beside_the_wal_of_a_killed_process_is_refused(project, shell):
    script = """
    jobs.admin.backup("backup")
    jobs.ref("t").enqueue()
    os._exit(0)
    """
    project.write(script)
    project.run("myapp.py")
    shell("cp backup jobs.db")
    with pytest.raises(liteq.SchemaError, match="delete its -wal and -shm"):
        project.enqueue("t")
    shell("cmp backup jobs.db && rm jobs.db-wal jobs.db-shm")
    assert project.app.counts()["ready"] == 0


@pytest.mark.parametrize("emptied", ["jobs.db", "jobs.db-wal"])
def test_an_emptied_file_is_noticed(app, echo, shell, emptied):
    echo.enqueue()
    settle(app)
    shell(f": > {emptied}")
    with pytest.raises(liteq.SchemaError, match="was overwritten"):
        echo.enqueue()


def test_an_idle_worker_stops(app, shell, tmp_path):
    app.admin.backup(tmp_path / "backup")
    worker = liteq.Worker(app, heartbeat_interval=0.02, stale_after=3600)
    with ThreadPoolExecutor() as pool:
        try:
            running = pool.submit(worker.run)
            wait_for(lambda: app.admin.status().workers)
            shell("cp backup jobs.db")
            with pytest.raises(liteq.SchemaError, match="was overwritten"):
                running.result(15)
        finally:
            worker.stop()


@pytest.mark.parametrize("auto_vacuum", ["NONE", "FULL"])
def test_upkeep_is_not_taken_for_harm(app, echo, shell, elsewhere, auto_vacuum):
    echo.enqueue()
    elsewhere(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    fill(app, echo)
    for upkeep in ("DELETE FROM liteq_payloads; DELETE FROM liteq_jobs", "VACUUM", "ANALYZE"):
        elsewhere(f"{upkeep}; PRAGMA wal_checkpoint(TRUNCATE)")
        echo.enqueue()
    shell("touch jobs.db jobs.db-wal other && chmod 660 jobs.db")
    echo.enqueue()
    assert app.counts()["ready"] == 4


def test_a_restore_through_sqlite_is_not_taken_for_harm(app, echo, tmp_path):
    app.admin.backup(tmp_path / "backup")
    fill(app, echo)
    script = """if True:
        import sqlite3
        sqlite3.connect("backup").backup(live := sqlite3.connect("jobs.db"))
        live.execute("PRAGMA wal_checkpoint")
    """
    subprocess.run([sys.executable, "-S", "-c", script], check=True, cwd=tmp_path)
    echo.enqueue()
    assert app.counts()["ready"] == 1


def test_a_change_within_one_tick_of_a_coarse_clock_is_noticed(app, echo, tmp_path, monkeypatch):
    echo.enqueue()
    tick = os.stat(tmp_path).st_ctime_ns // 10**9 * 10**9
    glance = watch.Watch._snapshot
    monkeypatch.setattr(watch.Watch, "_snapshot", lambda self: (tick, *glance(self)[1:]))
    monkeypatch.setattr(watch, "time", types.SimpleNamespace(time=lambda: tick / 1e9 + 0.9))
    echo.enqueue()
    os.unlink(tmp_path / "jobs.db-wal")
    with pytest.raises(liteq.SchemaError, match="-wal or -shm"):
        echo.enqueue()
