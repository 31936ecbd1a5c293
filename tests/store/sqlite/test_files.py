"""A file that cannot be used gives an error with its remedy, and loses nothing."""

import os
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import liteq
from liteq._store import open_database
from liteq._store.sqlite import drivers, location
from tests.support.sql import sql

both_drivers = pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True)

TOO_NEW = "UPDATE liteq_meta SET value = '99' WHERE name IN ('version', 'oldest_code')"


def test_a_missing_folder_and_a_folder_in_place_of_the_file(tmp_path):
    for path, message in [
        (tmp_path / "no/jobs.db", "no does not exist"),
        (tmp_path, "is a folder"),
    ]:
        with pytest.raises(liteq.StoreError, match=message):
            liteq.App(path).counts()
    assert os.listdir(tmp_path) == []


def test_a_read_only_file_or_folder(project):
    script = """
    import tempfile

    def complaint(path):
        try:
            liteq.App(path).ref("t").enqueue()
        except liteq.StoreError as error:
            return str(error)

    assert complaint("jobs.db") is None  # Imports all that is needed while it can be read.
    if os.geteuid() == 0:
        os.seteuid(65534)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = f"{folder}/jobs.db"
        pathlib.Path(path).touch(0o444)
        assert f"{path} is read-only" in complaint(path)
        os.chmod(path, 0o644)
        os.chmod(folder, 0o555)
        assert f"{folder} is read-only" in complaint(path)
        os.chmod(folder, 0o755)
    print("refused")
    """
    project.write(script)
    assert project.run("myapp.py") == "refused\n"


@both_drivers
def test_a_file_that_is_not_a_database_is_left_as_it_was(echo, tmp_path):
    (tmp_path / "jobs.db").write_text("name,price\n" * 50)
    with pytest.raises(liteq.StoreError, match="not a SQLite file"):
        echo.enqueue()
    assert (tmp_path / "jobs.db").read_text() == "name,price\n" * 50


def test_a_newer_schema_is_used_until_it_says_otherwise(app, dsn, echo):
    echo.enqueue()
    sql(dsn, "UPDATE liteq_meta SET value = '99' WHERE name = 'version'")
    app.close()
    echo.enqueue()
    sql(dsn, TOO_NEW)
    app.close()
    for use in (echo.enqueue, liteq.Worker(app).start):
        with pytest.raises(liteq.SchemaError, match=r"too old.*Upgrade"):
            use()
    assert sql(dsn, "SELECT count(*) FROM liteq_jobs") == [(2,)]


@pytest.mark.parametrize(
    ("harm", "message"),
    [(lambda dsn: sql(dsn, TOO_NEW), "too old"), (os.unlink, "deleted or replaced")],
    ids=["upgraded", "deleted"],
)
def test_a_running_worker_stops_when_its_file_is_no_longer_fit(app, dsn, harm, message):
    app.task(name="harm")(lambda: harm(dsn) and None).enqueue()
    worker = liteq.Worker(app, heartbeat_interval=0.02, stale_after=3600)
    with ThreadPoolExecutor() as pool:
        try:
            with pytest.raises(liteq.SchemaError, match=message):
                pool.submit(worker.run).result(15)
        finally:
            worker.stop()


@both_drivers
def test_no_job_is_acknowledged_into_a_deleted_file(app, echo, sqlite_dsn):
    echo.enqueue()
    os.unlink(sqlite_dsn)
    with pytest.raises(liteq.SchemaError, match="deleted or replaced"):
        echo.enqueue()
    app._core.store.database._db.disconnect()  # As for a fork.
    with pytest.raises(liteq.SchemaError, match="deleted or replaced"):
        echo.enqueue()
    assert not os.path.exists(sqlite_dsn)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Needs Linux's prlimit.")
def test_a_full_disk_loses_no_job_and_no_result(project):
    script = """
    @jobs.task
    def work(n):
        record("ran", n=n)
        wait_at("go")
        try:
            work.enqueue(-1) if n == 0 else None
        except liteq.StoreError as error:
            record("refused", error=str(error))
        try:
            jobs.enqueue_many(map(work.prepare, [-2, -3])) if n == 0 else None
        except liteq.StoreError as error:
            record("refused", error=str(error))
        return n
    """
    project.write(script)
    jobs = [project.enqueue("work", n) for n in range(3)]
    worker = project.worker("--concurrency", "1", "--poll-interval", "3600")
    project.wait_for_events("ran")
    _, most = limits = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (20_000, most))
    project.open("go")
    for refusal in project.wait_for_events("refused", 2):
        assert "Free some disk space" in refusal["error"]
    project.wait_for_log(worker, "Free some disk space")
    assert [job.info().state for job in jobs] == ["running", "ready", "ready"]

    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, limits)
    assert [job.result(30) for job in jobs] == [0, 1, 2]
    assert [event["n"] for event in project.events("ran")] == [0, 1, 2]
    assert sum(project.app.counts().values()) == 3


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Needs Linux's prlimit.")
def test_a_step_that_has_run_waits_for_space(project):
    script = """
    sleep = time.sleep
    time.sleep = lambda seconds: (seconds > 0.1 and record("waiting"), sleep(seconds))

    @jobs.task
    def work():
        return liteq.current_job().step("charge", lambda: (record("ran"), wait_at("go"), 7)[-1])
    """
    project.write(script)
    job, worker = project.enqueue("work"), project.worker()
    project.wait_for_events("ran")
    _, most = limits = resource.prlimit(worker.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (20_000, most))
    project.open("go")
    project.wait_for_events("waiting")
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, limits)
    assert (job.result(30), len(project.events("ran"))) == (7, 1)


def test_a_network_mount_is_refused_unless_the_risk_is_accepted(tmp_path, monkeypatch):
    (shared := tmp_path / "net disk").mkdir()
    (mounts := tmp_path / "mounts").write_text(
        f"/dev/sda / ext4 rw 0 0\nnas:/ {tmp_path}/net\\040disk nfs4 rw 0 0\n"
    )
    monkeypatch.setattr(location.filesystem, "__defaults__", (mounts,))
    with pytest.raises(liteq.StoreError, match=r"nfs4.*\?filesystem=any"):
        liteq.App(shared / "jobs.db").counts()
    for dsn in (f"sqlite:///{shared}/jobs.db?filesystem=any", f"{shared}.db"):
        with closing(liteq.App(dsn)) as app:
            assert app.counts()["ready"] == 0


def test_a_relative_path_is_resolved_once(tmp_path, monkeypatch):
    (odd := tmp_path / "50%25 off?").mkdir()
    monkeypatch.chdir(odd)
    with closing(liteq.App("sqlite:///jobs.db?wakeups=poll")) as app:
        app.ref("t").enqueue()
        monkeypatch.chdir(tmp_path)
        app.close()
        assert app.counts()["ready"] == 1
        assert open_database(app._core.store.database.portable_settings()).name == str(
            odd / "jobs.db"
        )


@pytest.mark.parametrize(("durability", "synchronous"), [("normal", 1), ("full", 2)])
def test_durability_reaches_the_connection(dsn, durability, synchronous):
    with closing(liteq.App(dsn, durability=durability)) as app:
        assert app._core.store.database.write(lambda tx: tx.run("PRAGMA synchronous")) == [
            (synchronous,)
        ]


@both_drivers
@pytest.mark.parametrize("durability", ["normal", "full"])
def test_a_checkpoint_by_either_connection_is_synced_to_the_disk(dsn, durability):
    with closing(liteq.App(dsn, durability=durability)) as app:
        for use in (app._core.store.database.read, app._core.store.database.write):
            assert use(lambda tx: tx.run("PRAGMA checkpoint_fullfsync")) == [(1,)]


def test_which_versions_have_the_checkpoint_race():
    racy, mended = (
        ["3.40.1", "3.44.5", "3.49.2", "3.51.2"],
        ["3.44.6", "3.50.7", "3.51.3", "3.53.0"],
    )
    assert list(filter(drivers.has_checkpoint_race, racy + mended)) == racy
    assert not drivers.has_checkpoint_race(drivers.load("apsw").version)
