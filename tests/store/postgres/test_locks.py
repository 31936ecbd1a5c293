"""Other people's open transactions, which must hold up only the work that they touch."""

import psycopg
import pytest

from tests.support.helpers import wait_for
from tests.support.operating import opened, with_option
from tests.support.workers import quiet_worker, reach


@pytest.fixture
def app(postgres_dsn):
    with opened(with_option(postgres_dsn, "lock_timeout=3600")) as app:
        yield app


def test_a_worker_that_froze_in_a_transaction_holds_up_no_unrelated_job(app, postgres_dsn):
    store = app._core.store
    task = app.task(lambda: 1, name="task")

    def done():
        return sum(counter.value for counter in store.reports.totals() if counter.name == "done")

    with quiet_worker(app, heartbeat_interval=0.02), psycopg.connect(postgres_dsn) as frozen:
        parent = task.enqueue()
        wait_for(done)
        for topic in ("advance", "stats"):
            frozen.execute(store.database._dialect.lock(topic))
        frozen.execute("SELECT FROM liteq_stats FOR UPDATE")
        child = task.using(after=parent).enqueue()
        assert task.using(delay=0.01).enqueue().result(30) == 1
        since = store.now()
        wait_for(lambda: store.workers.all()[0].record.heartbeat_at > since)
        frozen.rollback()
        assert child.result(30) == 1
        wait_for(lambda: done() == 3)


def test_a_parent_that_dies_under_an_open_transaction_holds_up_no_other_job(app, postgres_dsn):
    deaths = []
    app.on_dead(lambda info: deaths.append(info.id))
    task = app.task(lambda: 1, name="task")
    parent = app.task(lambda: 1 / 0, name="doomed", retries=0).enqueue()
    with psycopg.connect(postgres_dsn) as connection:
        child = task.using(after=parent, connection=connection).enqueue()
        with quiet_worker(app, 1, drain_timeout=0):
            assert [task.enqueue().result(30) for _ in range(2)] == [1, 1]
            connection.commit()
            reach(child, "cancelled")
            wait_for(lambda: deaths)
    assert (deaths, parent.info().attempts) == ([parent.id], 1)
