"""`on_dead` is called at least once for each death."""

import threading
from contextlib import closing

import anyio
import pytest

import liteq
from liteq._client.job import Job
from liteq._store.postgres.database import PostgresDatabase
from liteq._worker import announcer
from tests.support.helpers import wait_for


def heard_by_a_new_worker(dsn):
    heard = []
    with closing(liteq.App(dsn)) as app:
        app.on_dead(lambda info: heard.append(info.id))
        liteq.Worker(app).run(burst=True)
    return sorted(heard)


def doomed(app):
    return app.task(lambda: 1 / 0, name="doomed", retries=0)


def test_calls_that_a_killed_worker_owed_are_made_by_another(project, monkeypatch):
    monkeypatch.setattr(PostgresDatabase, "grace", 0.0)
    project.write("""
        @jobs.task(retries=0)
        def doomed():
            raise ValueError

        @jobs.on_dead
        def alert(info):
            record("called")
            wait_at("never")
    """)
    ids = [project.enqueue("doomed").id for _ in range(3)]
    worker = project.worker()
    project.wait_for_events("called")
    wait_for(lambda: project.app.counts()["dead"] == 3)
    assert heard_by_a_new_worker(project.dsn) == []
    worker.kill()
    worker.wait()
    wait_for(lambda: not project.app._core.store.workers.live())
    assert heard_by_a_new_worker(project.dsn) == ids
    assert heard_by_a_new_worker(project.dsn) == []


def test_a_call_that_ended_or_was_never_owed_is_not_made_later(app, dsn):
    task = doomed(app)
    task.enqueue()
    liteq.Worker(app).run(burst=True)
    app.on_dead(lambda info: 1 / 0)
    task.enqueue()
    liteq.Worker(app).run(burst=True)
    assert app.counts()["dead"] == 2
    assert heard_by_a_new_worker(dsn) == []


@pytest.mark.parametrize(("most", "repeated"), [(1, True), (0, False)])
def test_a_call_that_a_stop_cut_short_is_repeated_but_not_for_ever(
    app, dsn, monkeypatch, caplog, most, repeated
):
    monkeypatch.setattr(announcer, "_MOST_HANDOVERS", most)
    monkeypatch.setattr("liteq._worker.shutdown.CANCEL_GRACE", 0.0)
    called = threading.Event()

    @app.on_dead
    async def hang(info):
        called.set()
        await anyio.sleep_forever()

    job = doomed(app).enqueue()
    with liteq.Worker(app, drain_timeout=0):
        assert called.wait(30)
    wait_for(lambda: not app._core.store.workers.all())
    assert heard_by_a_new_worker(dsn) == [job.id] * repeated
    assert ("on_dead is given up" in caplog.text) is not repeated
    assert heard_by_a_new_worker(dsn) == []


def test_a_call_waits_for_a_store_that_could_not_give_the_job(app, monkeypatch):
    monkeypatch.setattr(announcer, "_LOOK_EVERY", 0.01)
    ainfo, heard = Job.ainfo, []

    async def fail_once(self):
        monkeypatch.setattr(Job, "ainfo", ainfo)
        raise liteq.StoreUnavailable("down")

    monkeypatch.setattr(Job, "ainfo", fail_once)
    app.on_dead(lambda info: heard.append(info.id))
    job = doomed(app).enqueue()
    with liteq.Worker(app):
        wait_for(lambda: heard)
    assert heard == [job.id]
