"""Which outages cost a worker its jobs. It must let go of them before a peer may start them."""

import os
import signal
import threading
import time
from contextlib import ExitStack, suppress

import anyio
import pytest

import liteq
from liteq._store.postgres import pool
from liteq._store.postgres.database import PostgresDatabase
from tests.store.postgres.test_outages import LOCKS, Worker, ran_once
from tests.support import postgres
from tests.support.helpers import wait_for
from tests.support.operating import opened, role
from tests.support.sql import sql


class LongJob:
    """A task that runs until it is let go or told to stop, and notes each beginning and end."""

    def __init__(self):
        self.events = []
        self.may_end = threading.Event()

    def join(self, app, who, kind="thread"):
        def work():
            self.events.append(f"{who} began")
            while not (self.may_end.wait(0.01) or liteq.current_job().cancelled):
                pass
            self.events.append(f"{who} ended")

        async def awork():
            self.events.append(f"{who} began")
            try:
                while not self.may_end.is_set():
                    await anyio.sleep(0.01)
            finally:
                self.events.append(f"{who} ended")

        return app.task(awork if kind == "async" else work, name="work")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def long_job(stack):
    long_job = LongJob()
    yield long_job
    long_job.may_end.set()


def start(stack, long_job, dsn, far_dsn, kind="thread", **options):
    """A far worker that runs the job, and a near one that knows of it and could take over."""
    app, far = stack.enter_context(opened(dsn)), stack.enter_context(opened(far_dsn))
    job = long_job.join(app, "near", kind).enqueue()
    long_job.join(far, "far", kind)
    ping = far.task(lambda: None, name="ping")
    stack.enter_context(Worker(far, **options))
    wait_for(lambda: long_job.events)
    stack.enter_context(Worker(app, **options))
    for _ in range(2):  # By the second, it has acted on the news of its peer.
        ping.enqueue().result(30)
    return job


HANDED_OVER = ["far began", "far ended", "near began"]


@pytest.mark.parametrize("kind", ["thread", "async"])
def test_a_job_behind_a_black_hole_ends_before_a_peer_starts_it(
    postgres_dsn, stack, long_job, kind
):
    proxy = stack.enter_context(postgres.Proxy(postgres_dsn))
    job = start(stack, long_job, postgres_dsn, proxy.dsn, kind, stale_after=1)
    proxy.stall()
    wait_for(lambda: "near began" in long_job.events)
    proxy.resume()
    assert long_job.events == HANDED_OVER
    long_job.may_end.set()
    job.result(30)
    assert job.info().attempts == 2


def test_so_does_one_whose_proxy_has_gone(postgres_dsn, stack, long_job):
    with postgres.Proxy(postgres_dsn) as proxy:
        start(stack, long_job, postgres_dsn, proxy.dsn)
    next_proxy = postgres.Proxy(postgres_dsn, proxy.port)
    wait_for(lambda: "near began" in long_job.events)
    assert long_job.events == HANDED_OVER
    long_job.may_end.set()
    with next_proxy:  # Or the far worker would try for ever to store its outcome.
        stack.close()


def test_so_does_one_that_a_running_server_turns_away(postgres_dsn, stack, long_job):
    name, dsn = stack.enter_context(role(postgres_dsn))
    sql(postgres_dsn, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
    start(stack, long_job, postgres_dsn, dsn)
    sql(postgres_dsn, f"ALTER ROLE {name} NOLOGIN")
    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s"
    sql(postgres_dsn, end, name)
    wait_for(lambda: "near began" in long_job.events)
    assert long_job.events == HANDED_OVER
    sql(postgres_dsn, f"ALTER ROLE {name} LOGIN")


def test_a_worker_whose_session_is_slow_to_come_back_keeps_its_job(
    postgres_dsn, stack, long_job, monkeypatch
):
    job = start(stack, long_job, postgres_dsn, postgres_dsn)
    [(far,)] = sql(postgres_dsn, "SELECT worker FROM liteq_jobs WHERE task = 'work'")
    may_connect, connect = threading.Event(), pool.Pool.connect
    stack.callback(may_connect.set)
    monkeypatch.setattr(pool.Pool, "connect", lambda self: may_connect.wait(30) and connect(self))
    its_lock = f"{LOCKS} AND classid::bigint << 32 | objid::bigint = {int(far, 16)}"
    sql(postgres_dsn, f"SELECT pg_terminate_backend(pid) FROM ({its_lock}) AS its")
    wait_for(lambda: (False,) in sql(postgres_dsn, "SELECT locked FROM liteq_workers"))
    silence = f"""SELECT date_part('epoch', clock_timestamp()) - heartbeat_at FROM liteq_workers
        WHERE id = '{far}'"""
    wait_for(lambda: sql(postgres_dsn, silence)[0][0] > PostgresDatabase.grace + 0.6)
    may_connect.set()
    wait_for(lambda: sql(postgres_dsn, "SELECT locked FROM liteq_workers") == [(True,)] * 2)
    assert long_job.events == ["far began"]
    long_job.may_end.set()
    job.result(30)
    assert ran_once(job)


@pytest.fixture(scope="module")
def server():
    if not postgres.find_binaries():
        pytest.skip("Needs a server that it may restart: `apt install postgresql`.")
    with postgres.Server() as server:
        yield server


def kill_without_a_word(server):
    sessions = "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
    pids = [server._process.pid, *(pid for (pid,) in sql(server.dsn, sessions))]
    for signum in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signum)
    server.stop()


@pytest.mark.parametrize(
    # A worker has `stale_after` to connect and report once the server is back, which can take a
    # second on a busy machine. The outage passes the grace, and `stale_after` if it is announced.
    ("stop", "stale_after", "outage", "by_proxy"),
    [
        (lambda server: server.stop("fast"), 4, 4.3, True),
        (lambda server: server.stop("immediate"), 4, 4.3, False),
        (kill_without_a_word, 3600, PostgresDatabase.grace + 0.3, False),
    ],
    ids=["stopped", "crashed", "killed"],
)
def test_a_job_survives_while_the_server_is_down_for_everyone(
    server, stack, long_job, caplog, stop, stale_after, outage, by_proxy
):
    dsn = postgres.new_database(server.dsn)
    stack.enter_context(opened(dsn, migrate=True)).counts()
    far_dsn = stack.enter_context(postgres.Proxy(dsn)).dsn if by_proxy else dsn
    job = start(stack, long_job, dsn, far_dsn, stale_after=stale_after)
    # A session that is in the middle of sending a notification could not announce its end.
    waits = f"SELECT wait_event FROM pg_stat_activity WHERE pid IN ({LOCKS})"
    wait_for(lambda: sql(dsn, waits) == [("ClientRead",)] * 2)
    stop(server)
    time.sleep(outage)
    server.start()
    wait_for(lambda: len(sql(dsn, LOCKS)) == 2)
    assert long_job.events == ["far began"]
    long_job.may_end.set()
    job.result(30)
    assert ran_once(job)
    assert "cut off" not in caplog.text


def test_silence_counts_only_from_the_servers_start(server, stack, monkeypatch):
    monkeypatch.setattr(PostgresDatabase, "grace", 0.0)
    monkeypatch.setattr("liteq._worker.recovery._WAIT_AFTER_JOINING", 0.0)
    dsn = postgres.new_database(server.dsn)
    app = stack.enter_context(opened(dsn, migrate=True))
    app.counts()
    absent = """INSERT INTO liteq_workers (id, slot, started_at, heartbeat_at, stale_after, locked,
        profile) VALUES (%s, NULL, 1, 1, %s, TRUE, '{}')"""
    sql(dsn, absent, "0a", 3600)
    sql(dsn, absent, "0b", 0.001)
    Worker(app).run(burst=True)
    assert sql(dsn, "SELECT id FROM liteq_workers") == [("0a",)]
