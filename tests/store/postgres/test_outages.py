"""Workers whose server or network fails. Neither polls nor heartbeats may come to the rescue."""

import socket
import threading
from contextlib import ExitStack
from functools import partial

import pytest

import liteq
from liteq._model.stored import Profile
from liteq._model.worker import WorkerRecord
from liteq._store.postgres import pool
from liteq._store.postgres.database import PostgresDatabase
from liteq._store.sql import announcements, stats
from tests.support import postgres
from tests.support.helpers import wait_for
from tests.support.operating import opened, with_option
from tests.support.sql import sql

Worker = partial(liteq.Worker, poll_interval=3600, stale_after=3600, drain_timeout=0)

LOCKS = """SELECT pid FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND objsubid = 1 AND datname = current_database()"""


class Work:
    """A task that tells when it runs, and ends when it is let go."""

    def __init__(self):
        self.began, self.ended = [], []
        self.may_end = threading.Event()

    def join(self, app):
        @app.task(name="work")
        def work(value):
            self.began.append(value)
            self.may_end.wait(60)
            self.ended.append(value)
            return f"result of {value}"

        return work


@pytest.fixture
def work():
    work = Work()
    yield work
    work.may_end.set()


@pytest.fixture
def proxy(postgres_dsn):
    with postgres.Proxy(postgres_dsn) as proxy:
        yield proxy


def ran_once(job):
    info = job.info()
    return (info.state, info.attempts, info.crashes) == ("done", 1, 0)


def test_a_restart_loses_no_result_and_moves_no_job(work, monkeypatch, caplog):
    if not postgres.find_binaries():
        pytest.skip("Needs a server that it may restart: `apt install postgresql`.")
    with ExitStack() as stack:
        server = stack.enter_context(postgres.Server())
        slow_road = stack.enter_context(postgres.Proxy(server.dsn))
        app = stack.enter_context(opened(server.dsn, migrate=True))
        far = stack.enter_context(opened(slow_road.dsn))
        task = work.join(app)
        work.join(far)
        ping = app.task(lambda: "pong", name="ping", queue="idle")
        jobs = [task.enqueue(n) for n in range(2)]
        for each in (app, far):
            stack.enter_context(Worker(each, concurrency=1, queues=["default"]))
        stack.enter_context(Worker(app, queues=["idle"]))
        wait_for(lambda: len(work.began) == 2)

        slow_road.stall()
        server.restart("fast")
        wait_for(lambda: len(sql(server.dsn, LOCKS)) == 2)
        with monkeypatch.context() as patch:
            # A newcomer has seen no outage, and with no grace it judges the latecomer at once.
            patch.setattr(PostgresDatabase, "grace", 0.0)
            Worker(app, queues=["none"]).run(burst=True)
        assert ping.enqueue().result(30) == "pong"
        assert [job.info().state for job in jobs] == ["running", "running"]
        slow_road.resume()

        server.stop("immediate")
        with pytest.raises(liteq.StoreUnavailable):
            task.enqueue("refused")
        work.may_end.set()
        wait_for(lambda: len(work.ended) == 2)
        server.start()
        assert [job.result(30) for job in jobs] == ["result of 0", "result of 1"]
        wait_for(lambda: len(sql(server.dsn, LOCKS)) == 3)
        assert ping.enqueue().result(30) == "pong"
        assert all(map(ran_once, jobs))
    assert sorted(work.began) == [0, 1]
    assert "Took back" not in caplog.text


def test_a_stalled_connection_is_given_up_and_no_result_is_lost(
    postgres_dsn, proxy, work, monkeypatch, caplog
):
    monkeypatch.setattr(pool, "_ANSWER_MARGIN", 1.5)
    with opened(postgres_dsn) as app, opened(with_option(proxy.dsn, "lock_timeout=0.5")) as far:
        work.join(far)
        task = app.ref("work")
        job = task.enqueue(1)
        with Worker(far), Worker(app, queues=["none"]):
            wait_for(lambda: work.began)
            far.counts()
            proxy.stall()
            caplog.clear()
            work.may_end.set()
            with pytest.raises(liteq.StoreUnavailable, match="no answer for 2 s"):
                far.counts()
            wait_for(lambda: "no answer for" in caplog.text)
            assert job.info().state == "running"
            proxy.resume()
            assert job.result(30) == "result of 1"
            assert task.enqueue(2).result(30) == "result of 2"
        assert ran_once(job)
    assert work.began == [1, 2]


def test_a_claim_whose_answer_is_lost_runs_once(postgres_dsn, proxy, work):
    work.may_end.set()
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:
        work.join(far)
        job = app.ref("work").enqueue(1)
        lost = proxy.cut_reply_to(b"SET stage = 'running'")
        with Worker(far):
            assert job.result(30) == "result of 1"
        assert lost.is_set()
        assert ran_once(job)
        # Only a job that has been handed back has kept a turn.
        assert sql(postgres_dsn, "SELECT turn IS NOT NULL FROM liteq_jobs") == [(True,)]
    assert work.began == [1]


def test_a_success_whose_answer_is_lost_is_not_repeated(postgres_dsn, proxy, work):
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:
        work.join(far)
        jobs = [app.ref("work").enqueue(n) for n in range(2)]
        lost = proxy.cut_reply_to(b"result of 0")
        work.may_end.set()
        with Worker(far, concurrency=1):
            assert [job.result(30) for job in jobs] == ["result of 0", "result of 1"]
        assert lost.is_set()
        assert all(map(ran_once, jobs))
    assert work.began == [0, 1]


def test_a_failure_whose_commit_is_unanswered_counts_once(postgres_dsn, proxy):
    traps = []
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:

        @far.task(name="flaky", retries=1, backoff=0)
        def flaky():
            if not traps:
                traps.append(proxy.cut_reply_to(b"COMMIT\0"))
                raise ValueError("once")
            return "fine"

        job = app.ref("flaky").enqueue()
        with Worker(far):
            assert job.result(30) == "fine"
        assert traps[0].is_set()
        assert (job.info().attempts, len(job.info().errors)) == (2, 1)


def test_a_session_that_ends_in_silence_is_replaced(postgres_dsn, proxy):
    with opened(postgres_dsn) as app:
        store = app._core.store
        store.database.verify()
        direct = store.database._pool.connect
        with opened(proxy.dsn) as far, ExitStack() as stack:
            routes = iter([far._core.store.database._pool.connect, direct])
            store.database._pool.connect = lambda: next(routes)()
            waker, _ = map(stack.enter_context, socket.socketpair())
            listener = store.database.listen("0a", waker.fileno())
            stack.callback(listener.close)
            [(first,)] = sql(postgres_dsn, LOCKS)
            proxy.stall()
            sql(postgres_dsn, "SELECT pg_terminate_backend(%s)", first)
            wait_for(lambda: not sql(postgres_dsn, LOCKS))
            assert listener.unlocked(["0b"]) == set()
            assert len(sql(postgres_dsn, LOCKS)) == 1


def test_a_death_whose_commit_is_unanswered_is_counted_and_announced(postgres_dsn, proxy, caplog):
    traps, deaths = [], []
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:
        far.on_dead(lambda info: deaths.append(info.id))

        @far.task(name="doomed", retries=0)
        def doomed():
            traps.append(proxy.cut_reply_to(b"COMMIT\0"))
            raise ValueError

        job = app.ref("doomed").enqueue()
        with Worker(far):
            wait_for(lambda: deaths)
        totals = {counter.name: counter.value for counter in app._core.store.reports.totals()}
    assert traps[0].is_set()
    assert (deaths, totals["failed"], totals["dead"]) == ([job.id], 1, 1)
    assert "no longer this worker's" not in caplog.text


def lose_the_answer(monkeypatch, proxy, module, name):
    """Once, hang up in place of the answer to the commit that follows this function."""
    traps, original = [], getattr(module, name)

    def arming(*args, **kwargs):
        result = original(*args, **kwargs)
        traps[:] = traps or [proxy.cut_reply_to(b"COMMIT\0")]
        return result

    monkeypatch.setattr(module, name, arming)
    return lambda: traps and traps[0].is_set()


def test_counters_whose_commit_is_unanswered_count_once(postgres_dsn, proxy, monkeypatch):
    was_lost = lose_the_answer(monkeypatch, proxy, stats, "add")
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:
        far.task(lambda: None, name="quick")
        with Worker(far):
            app.ref("quick").enqueue().result(30)
            wait_for(was_lost)
            app.ref("quick").enqueue().result(30)
        totals = {counter.name: counter.value for counter in app._core.store.reports.totals()}
    assert (totals["runs"], totals["done"]) == (2, 2)
    assert sql(postgres_dsn, "SELECT * FROM liteq_counted") == []


def test_a_crash_whose_commit_is_unanswered_is_announced(postgres_dsn, proxy, monkeypatch):
    monkeypatch.setattr(PostgresDatabase, "grace", 0.0)
    was_lost = lose_the_answer(monkeypatch, proxy, announcements, "assign")
    deaths = []
    with opened(postgres_dsn) as app, opened(proxy.dsn) as far:
        far.on_dead(lambda info: deaths.append(info.id))
        job = app.ref("poison").enqueue()
        record = WorkerRecord("0a", None, 0, 0, 3600, True)
        app._core.store.workers.register(record, Profile("host", 1, 1, None, [], []))
        sql(postgres_dsn, "UPDATE liteq_jobs SET stage = 'running', worker = '0a', alone = TRUE")
        with Worker(far):
            wait_for(lambda: deaths)
    assert was_lost()
    assert deaths == [job.id]
