"""The sockets and lock files beside the database."""

import os
import shutil
import signal
import socket
import stat
from contextlib import closing
from pathlib import Path

import pytest

import liteq
from liteq._model.stored import Wakeup
from liteq._store.sqlite import sockets
from tests.support.helpers import wait_for
from tests.support.listening import hear, listening

SLEEPER = {"poll_interval": 3600, "stale_after": 3600, "heartbeat_interval": 0.05}


def side_files(dsn):
    return sorted(path.suffix for path in Path(f"{dsn}-liteq").glob("*"))


def wakes(listener, store):
    wait_for(lambda: not listener.wait(0.03))
    store.database.wake(Wakeup.SCHEDULES)
    return Wakeup.SCHEDULES in hear(listener, Wakeup.SCHEDULES)


def test_a_path_too_long_for_a_socket(tmp_path):
    (folder := tmp_path / ("long" * 40)).mkdir()
    with closing(liteq.App(folder / "jobs.db")) as app:
        app.counts()
        store = app._core.store
        with listening(store) as listener:
            assert listener.locked
            assert wakes(listener, store)
    os.rmdir(sockets.socket_folder(store.name))


def test_a_deleted_folder_is_made_again_and_costs_no_worker_its_job(app, dsn, echo):
    with liteq.Worker(app, **SLEEPER), liteq.Worker(app, **SLEEPER):
        members = app._core.store.workers.check_peers("").workers
        os.rename(f"{dsn}-liteq", f"{dsn}-gone")
        shutil.rmtree(f"{dsn}-gone")
        wait_for(lambda: side_files(dsn) == [".lock", ".lock", ".sock", ".sock"])
        assert [echo.enqueue(n).result(15) for n in range(3)] == [0, 1, 2]
        assert [m.id for m in app._core.store.workers.check_peers("").workers] == [
            m.id for m in members
        ]
    assert side_files(dsn) == []


def test_a_missing_lock_file_is_no_proof_of_death(app, dsn):
    app.counts()
    store = app._core.store
    with listening(store, "a1") as watcher, listening(store, "b2"):
        os.unlink(f"{dsn}-liteq/b2.lock")
        assert watcher.unlocked(["b2"]) == set()


def test_a_stale_socket_is_removed_and_a_deaf_one_holds_nobody_up(app, dsn, echo):
    app.counts()
    store = app._core.store
    with listening(store, "deaf") as deaf, listening(store, "keen") as keen:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stale:
            stale.bind(f"{dsn}-liteq/stale.sock")
        for _ in range(600):
            store.database.wake(Wakeup.CONTROL)
        assert sorted(Path(f"{dsn}-liteq").glob("*.sock")) == [
            Path(f"{dsn}-liteq/{name}.sock") for name in ("deaf", "keen")
        ]
        assert wakes(keen, store)
        assert Wakeup.SCHEDULES in deaf.wait(0)  # It had no room for that wake-up.


@pytest.mark.parametrize(
    ("database", "umask", "folder", "files"),
    [(0o644, 0o000, 0o700, 0o600), (0o660, 0o077, 0o770, 0o660)],
)
def test_side_files_are_open_to_those_who_may_write_the_database(
    app, dsn, database, umask, folder, files
):
    app.counts()
    os.chmod(dsn, database)
    earlier = os.umask(umask)
    try:
        with listening(app._core.store):
            side = Path(f"{dsn}-liteq")
            modes = [stat.S_IMODE(path.stat().st_mode) for path in (side, *side.iterdir())]
    finally:
        os.umask(earlier)
    assert modes == [folder, files, files]


@pytest.mark.parametrize("forced", [True, False], ids=["asked for", "for want of a folder"])
def test_polling(dsn, forced, caplog):
    if not forced:
        Path(f"{dsn}-liteq").touch()
    with closing(liteq.App(f"sqlite:///{dsn}?wakeups={'poll' if forced else 'push'}")) as app:
        task = app.task(name="t")(lambda n: n)
        with liteq.Worker(app, poll_interval=3600, heartbeat_interval=3600):
            assert [task.enqueue(n).result(15) for n in range(3)] == [0, 1, 2]
            assert not app._core.store.workers.check_peers("").workers[0].locked
            assert not os.path.isdir(f"{dsn}-liteq")
    assert ("polls instead" in caplog.text) != forced


def test_a_killed_worker_is_seen_dead_though_its_jobs_fork_lives_on(project):
    script = """
    @jobs.task(name="forks")
    def forks():
        if os.fork() == 0:
            record("forked")
        wait_at("never")
    """
    project.write(script)
    doomed = project.worker("--poll-interval", "3600", "--stale-after", "3600")
    job = project.app.task(name="forks")(lambda: "recovered").enqueue()
    [child] = project.wait_for_events("forked")
    with liteq.Worker(project.app, **SLEEPER):
        doomed.send_signal(signal.SIGKILL)
        assert job.result(15) == "recovered"
        os.kill(child["pid"], 0)  # Raises unless it is alive.
        wait_for(lambda: side_files(project.dsn).count(".lock") == 1)
