"""A peer that freezes inside a transaction keeps its locks. Here, a test's transaction does."""

from contextlib import closing

import psycopg
import pytest

import liteq
from liteq._model.stored import Wakeup
from liteq._store.postgres import database, stalled
from liteq._store.postgres.dialect import Dialect
from tests.store.postgres.test_outages import Worker
from tests.support.helpers import wait_for
from tests.support.operating import opened, with_option
from tests.support.sql import sql


@pytest.fixture
def app(postgres_dsn):
    """Its workers would wait for a lock for longer than any test does."""
    with opened(with_option(postgres_dsn, "lock_timeout=3600")) as app:
        yield app


def test_a_held_schedule_stops_no_job_and_no_other_schedule(app, postgres_dsn):
    ticks = []
    note = app.task(lambda name: ticks.append(name), name="note")
    for name in ("held", "free"):
        app.every(0.05, name=name, args=[name])(note)
    with Worker(app), psycopg.connect(postgres_dsn) as frozen:
        wait_for(lambda: "held" in ticks)
        frozen.execute("SELECT 1 FROM liteq_schedules WHERE name = 'held' FOR NO KEY UPDATE")
        ticks.clear()
        wait_for(lambda: ticks.count("free") > 3)
        note.enqueue("plain").result(30)
        ticks.clear()
        frozen.rollback()
        wait_for(lambda: "held" in ticks)


def test_a_held_declaration_stops_no_job(app, postgres_dsn):
    ticks = []
    app.every(0.05)(app.task(lambda: ticks.append(1), name="tick"))
    ping = app.task(lambda: None, name="ping")
    with psycopg.connect(postgres_dsn) as frozen:
        frozen.execute(Dialect(None).lock("schedules"))
        with Worker(app):
            for _ in range(3):
                ping.enqueue().result(30)
            assert not ticks
            frozen.rollback()
            wait_for(lambda: ticks)


def test_a_held_slot_or_peer_stops_no_job(app, postgres_dsn, monkeypatch):
    monkeypatch.setattr(database.PostgresDatabase, "grace", 0.0)
    ping = app.task(lambda: None, name="ping")
    gone = """INSERT INTO liteq_workers (id, slot, started_at, heartbeat_at, stale_after, locked,
        profile) SELECT '0a', NULL, 1, heartbeat_at, 3600, FALSE, profile FROM liteq_workers"""
    with psycopg.connect(postgres_dsn) as frozen, Worker(app):
        sql(postgres_dsn, gone)
        frozen.execute(Dialect(None).lock("slots"))
        frozen.execute("SELECT 1 FROM liteq_workers WHERE id = '0a' FOR KEY SHARE")
        sql(postgres_dsn, "UPDATE liteq_workers SET slot = slot + 1, locked = TRUE")
        app._core.store.database.wake(Wakeup.CONTROL)
        for _ in range(3):
            ping.enqueue().result(30)
        assert sql(postgres_dsn, "SELECT count(*), max(slot) FROM liteq_workers") == [(2, 2)]
        frozen.rollback()
        wait_for(lambda: sql(postgres_dsn, "SELECT slot FROM liteq_workers") == [(1,)])


def test_the_server_soon_ends_a_frozen_workers_transaction(app, monkeypatch):
    monkeypatch.setattr(database, "_WORKERS_IDLE_LIMIT", 0.2)
    limited = app.task(lambda: "ran", name="limited", limit=liteq.Limit(running=1))

    def freeze(tx):
        tx.serialize("advance")
        with Worker(app):
            results.append(limited.enqueue().result(20))

    results = []
    with closing(app._core.store.dedicated()) as peer, pytest.raises(liteq.StoreUnavailable):
        peer.database.write(freeze)
    assert results == ["ran"]


class RowsThatStop(list):
    """Parameters for a pipeline, whose sender does `meanwhile` before it is through."""

    def __init__(self, meanwhile):
        super().__init__([(n,) for n in range(3)])
        self._meanwhile = meanwhile

    def __iter__(self):
        yield from self[:-1]
        self._meanwhile()
        yield self[-1]


def in_a_pipeline(tx, meanwhile):
    tx.run_many("SELECT ?::int", RowsThatStop(meanwhile))


def in_a_long_answer(tx, meanwhile):
    connection = tx._cursor.connection.pgconn
    connection.send_query(tx._dialect.translate("SELECT repeat('x', 100000000)"))
    meanwhile()


@pytest.fixture
def quick_looks(monkeypatch):
    monkeypatch.setattr(stalled, "_LOOK_EVERY", 0.05)
    return {"heartbeat_interval": 0.1, "stale_after": 1}


@pytest.mark.parametrize("freeze", [in_a_pipeline, in_a_long_answer])
def test_a_worker_ends_a_session_that_froze_inside_a_statement(app, quick_looks, caplog, freeze):
    limited = app.task(lambda: "ran", name="limited", limit=liteq.Limit(running=1))
    results = []

    def meanwhile():
        with Worker(app, **quick_looks):
            results.append(limited.enqueue().result(20))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_WORKERS_IDLE_LIMIT", 0.5)
        peer = app._core.store.dedicated()
    with closing(peer), pytest.raises(liteq.StoreUnavailable):
        peer.database.write(lambda tx: (tx.serialize("advance"), freeze(tx, meanwhile)))
    assert results == ["ran"]
    assert "held locks for a silent client" in caplog.text


def test_no_session_is_watched_that_is_a_callers_or_holds_nothing(app, postgres_dsn, echo):
    waits_in_its_last_statement = """SELECT 1 FROM pg_stat_activity WHERE state = 'active'
        AND datname = current_database() AND wait_event = 'ClientRead' AND query LIKE '%::int'
        AND state_change < clock_timestamp() - interval '0.05 s'"""
    ours, watched = app._core.store.database, []

    def look():
        wait_for(lambda: sql(postgres_dsn, waits_in_its_last_statement))
        sessions = stalled.StalledSessions()
        ours.read(sessions.look, 0.0)
        watched.append(len(sessions._since))

    with psycopg.connect(postgres_dsn) as callers:
        echo.using(connection=callers).enqueue()
        callers.cursor().executemany("SELECT %s::int", RowsThatStop(look))
    ours.write(in_a_pipeline, look)
    ours.write(lambda tx: (tx.serialize("advance"), in_a_pipeline(tx, look)))
    assert watched == [0, 0, 1]
