"""The ways in which a process can lose its locks, and then its commits, with no error."""

import os
import sys

import pytest

from tests.support.sql import sql

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's locks and /proc.")

# A process that believes itself to be the last one clears the WAL away as it leaves.
HELPERS = """
import sqlite3, subprocess, threading

def come_and_go():
    script = "import sqlite3; c = sqlite3.connect('jobs.db'); c.execute('PRAGMA schema_version')"
    subprocess.run([sys.executable, "-S", "-c", script + "; c.close()"], check=True)

def die():
    sys.stdout.flush()
    os._exit(0)

def succeeds(pid):
    return os.waitpid(pid, 0)[1] == 0

@jobs.task(name="echo")
def echo(value):
    return value
"""


def run(project, script):
    project.write(HELPERS + script)
    return project.run("myapp.py")


def stored(project):
    assert sql(project.dsn, "PRAGMA integrity_check") == [("ok",)]
    return sql(project.dsn, "SELECT count(*) FROM liteq_jobs WHERE task = 'echo'")[0][0]


@linux_only
def test_a_job_that_copies_the_folder_or_reads_the_file_costs_no_later_commit(project):
    script = """
import shutil

@jobs.task
def copy():
    shutil.copytree(HERE, HERE / "copy", ignore=shutil.ignore_patterns("*-liteq", "copy"))

@jobs.task
def read():
    connection = sqlite3.connect("jobs.db")
    connection.execute("SELECT count(*) FROM liteq_jobs").fetchall()
    connection.close()

liteq.Worker(jobs).start()
for stray in (copy, read):
    stray.enqueue().result(30)
    come_and_go()
    echo.enqueue(1).result(30)
die()
"""
    run(project, script)
    assert stored(project) == 2
    assert (project.folder / "copy/jobs.db-shm").exists()


def test_a_preloaded_app_forks_and_loses_nothing(project):
    """The child outlives its parent's connections, and is woken by wake-ups alone."""
    script = """
first = echo.enqueue("preloaded")
if (child := os.fork()) == 0:
    liteq.Worker(jobs, poll_interval=3600).start()
    wait_at("parent gone")
    come_and_go()
    echo.enqueue("child").result(30)
    die()
assert first.result(30) == "preloaded"
assert echo.enqueue("parent").result(30) == "parent"
jobs.close()
(HERE / "parent gone.open").touch()
assert succeeds(child)
"""
    run(project, script)
    assert stored(project) == 3


@pytest.mark.parametrize("dsn", ["sqlite", "sqlite3"], indirect=True)
def test_forks_while_other_threads_use_the_store(project):
    script = """
made, stopping = [], threading.Event()

def keep_busy(call):
    while not stopping.wait(0.002):
        call()

calls = [lambda: made.append(echo.enqueue(0)), jobs.counts, lambda: liteq.App().counts()]
threads = [threading.Thread(target=keep_busy, args=[call]) for call in calls]
for thread in threads:
    thread.start()
for n in range(8):
    made.append(echo.enqueue(n))
    if (child := os.fork()) == 0:
        echo.enqueue(n)
        die()
    assert succeeds(child)
stopping.set()
for thread in threads:
    thread.join()
record("made", count=len(made) + 8)
die()
"""
    assert "Traceback" not in run(project, script)
    assert stored(project) == project.events("made")[0]["count"]


def test_a_fork_that_skips_the_hooks_fails_loudly(project):
    script = """
import ctypes

echo.enqueue("before")
if (child := ctypes.PyDLL(None).fork()) == 0:
    try:
        echo.enqueue("child")
    except liteq.StoreError as error:
        print(error)
    sys.exit()
assert succeeds(child)
come_and_go()
echo.enqueue("after")
die()
"""
    assert "Call app.close() before such a fork" in run(project, script)
    assert stored(project) == 2


@linux_only
@pytest.mark.parametrize("dsn", ["sqlite3"], indirect=True)
def test_a_preloaded_app_that_shares_its_file_and_forks(project):
    script = """
def order(n):
    connection = sqlite3.connect("jobs.db", timeout=30)
    with connection:
        connection.execute("CREATE TABLE IF NOT EXISTS orders (id)")
        connection.execute("INSERT INTO orders VALUES (?)", [n])
        return connection, echo.using(connection=connection).enqueue(n)

connection, _ = order(1)
jobs.counts()
connection.close()
if (child := os.fork()) == 0:
    liteq.Worker(jobs, poll_interval=3600).start()
    come_and_go()
    order(2)[1].result(30)
    die()
assert succeeds(child)

print("Now with a connection left open.", flush=True)
connection, _ = order(3)
if (child := os.fork()) == 0:
    die()
assert succeeds(child)
"""
    safe, unsafe = run(project, script).split("Now with")
    assert "was forked with a connection" not in safe
    assert "Close the application's own connections before it forks" in unsafe
    assert stored(project) == 3
    assert sql(project.dsn, "SELECT id FROM orders") == [(1,), (2,), (3,)]


@linux_only
def test_closing_leaves_no_wal_and_no_descriptor(app, echo, tmp_path):
    def open_here():
        links = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
        return [link for link in links if link.startswith(str(tmp_path))]

    echo.enqueue()
    assert open_here()
    app.close()
    assert (open_here(), os.listdir(tmp_path)) == ([], ["jobs.db"])
