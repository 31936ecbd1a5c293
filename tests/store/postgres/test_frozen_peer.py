"""A peer that freezes inside a transaction keeps its locks. Here, a test's transaction does."""

from contextlib import closing

import psycopg
import pytest

import liteq
from liteq._model.stored import Wakeup
from liteq._store.postgres import database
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
