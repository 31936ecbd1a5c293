import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest

import liteq
from liteq._admin import bulk
from liteq._admin.words import span
from liteq._model.reports import JobFilter
from liteq._store.sql import search
from tests.support.helpers import every_driver, sqlite_only, wait_for
from tests.support.manual_worker import ids
from tests.support.shop import ODD_TEXT, reaches, stock, working
from tests.support.sql import connect, sql


@every_driver
def test_status_dead_groups_and_steps(app):
    jobs = stock(app)
    app.pause("mail")
    with working(app, concurrency=3) as hold:
        reaches(hold.enqueue(), "running")
        app._core.store.database.clock_offset = 30
        status = app.admin.status()
        assert status.counts == app.counts()
        app._core.store.database.clock_offset = 0
    assert list(status.counts.values()) == [1, 1, 1, 1, 3, 1]
    assert [(q.name, q.paused, q.waiting, q.ready, q.running, q.dead) for q in status.queues] == [
        ("default", False, 0, 0, 1, 3),
        ("mail", True, 1, 1, 0, 0),
    ]
    assert status.oldest_ready_age >= 30
    assert [(w.slot, w.running, w.concurrency, w.queues) for w in status.workers] == [
        (1, 1, 3, None)
    ]
    assert [(g.error, g.task, g.count, g.newest) for g in app.admin.dead()] == [
        ("ValueError", "charge", 2, jobs.dead.id),
        ("KeyError", "lookup", 1, jobs.lost.id),
    ]
    assert app.admin.steps(jobs.dead) == {"reserve": "{'cents': 250}"}
    with pytest.raises(liteq.JobNotFound):
        app.admin.steps(999)


@every_driver
@pytest.mark.parametrize("few", [20_000, 0], ids=["sorted from an index", "walked by id"])
def test_filters_and_paging(app, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW", few)
    j = stock(app)
    everything = sorted(vars(j).values(), key=lambda job: -job.id)
    for where, expected in [
        ({}, everything),
        ({"state": "dead"}, [j.lost, j.dead, j.declined]),
        *(({"state": s}, [getattr(j, s)]) for s in ("waiting", "ready", "done", "cancelled")),
        ({"state": "running"}, []),
        ({"queue": "mail", "before": j.waiting.id}, [j.cancelled, j.done]),
        ({"task": "charge", "limit": 1}, [j.dead]),
        ({"error": "ValueError", "before": j.dead.id}, [j.declined]),
        ({"error": "ValueError", "state": "done"}, []),
        ({"containing": "Ada"}, [j.done]),
        ({"containing": "ada"}, []),
        ({"containing": "%'"}, [j.dead]),
        ({"containing": "A_a"}, []),
        ({"ids": [j.done, j.lost.id, 999]}, [j.lost, j.done]),
        ({"ids": [j.done, j.lost], "state": "done"}, [j.done]),
        ({"ids": []}, []),
        ({"queue": ODD_TEXT[-5:]}, []),
        ({"older_than": 600}, []),
    ]:
        assert ids(app.admin.jobs(**where)) == ids(expected), where

    paged = []
    while page := app.admin.jobs(limit=2, before=paged[-1].id if paged else None):
        paged += page
    assert ids(paged) == ids(everything)

    app._core.store.database.clock_offset = 7200
    assert ids(app.admin.jobs(older_than=600)) == ids(everything)
    assert ids(app.admin.jobs(state="ready")) == ids([j.ready, j.waiting])


@pytest.mark.parametrize("queues", [3, 13])
def test_delayed_jobs_are_counted_by_queue(app, queues):
    later = app.ref("t").using(delay=3600)
    app.enqueue_many(
        later.using(queue=f"q{n:02}").prepare() for n in range(queues) for _ in range(n + 1)
    )
    assert [queue.waiting for queue in app.admin.status().queues] == list(range(1, queues + 1))


@sqlite_only
def test_a_row_with_damaged_times_hides_no_other(app):
    damaged, sound = app.ref("t").enqueue(), app.ref("t").enqueue()
    damage = """UPDATE liteq_jobs SET enqueued_at = 'x', scheduled_at = x'ff', due_at = 'x',
        expires_at = 'x', started_at = 'x' WHERE id = ?"""
    app._core.store.database.write(lambda tx: tx.run(damage, damaged.id))
    assert ids(app.admin.jobs()) == [sound.id, damaged.id]
    assert app.admin.status().counts["ready"] == 2


def test_a_list_leaves_long_arguments_in_the_store(app):
    app.ref("t").enqueue("x" * 5000)
    app.ref("t").enqueue('say "é"', n=1)
    assert [job.arguments for job in app.admin.jobs()] == ["""'say "é"', n=1""", "…"]
    assert len(app.admin.jobs(containing='"é"')) == 1


@sqlite_only
@pytest.mark.parametrize(
    ("method", "options", "complaint"),
    [
        ("jobs", {"state": "ded"}, "Did you mean 'dead'"),
        ("jobs", {"qeue": "a"}, "Did you mean 'queue'"),
        ("jobs", {"limit": 0}, "limit=0"),
        ("jobs", {"ids": 3}, "not a list"),
        ("jobs", {"containing": "\0"}, "printable"),
        ("purge", {"queue": ""}, "printable text"),
        ("purge", {"queue": None}, "Say which jobs"),
        ("purge", {"state": "ready"}, "Choose from: done, dead, cancelled"),
        ("retry", {"state": "done"}, "Cannot retry"),
        ("cancel", {"error": "KeyError"}, "Purge them"),
    ],
)
def test_a_bad_filter_is_refused(app, method, options, complaint):
    with pytest.raises(liteq.ConfigError, match=complaint):
        getattr(app.admin, method)(**options)


def test_each_change_keeps_to_its_states(app, monkeypatch):
    monkeypatch.setattr(bulk, "_CHUNK", 2)
    j, admin = stock(app), app.admin
    assert admin.retry(queue="mail").changed == 0
    assert admin.retry(error="KeyError").changed == 1
    assert j.lost.info().state == "ready"
    assert admin.retry(ids=[j.waiting, j.done, 999]) == bulk.Changes(1, [j.done.id, 999])
    assert admin.cancel(ids=[]).changed == 0
    assert admin.cancel(queue="mail") == bulk.Changes(2, [])
    assert admin.purge(queue="mail") == bulk.Changes(3, [j.done.id])  # A dead job depends on it.
    assert admin.purge(older_than=0) == bulk.Changes(3, [])
    assert ids(admin.jobs()) == [j.lost.id]


def test_a_chain_longer_than_a_chunk_is_changed_whole(app, monkeypatch):
    monkeypatch.setattr(bulk, "_CHUNK", 2)
    link = app.task(name="link")(lambda: None)
    last = None
    for _ in range(5):
        last = link.using(after=last).enqueue()
    assert app.admin.cancel(task="link") == bulk.Changes(5, [])
    with liteq.Worker(app):
        assert app.admin.retry(state="cancelled") == bulk.Changes(5, [])
        last.result(timeout=30)
    assert app.admin.purge(state="done") == bulk.Changes(5, [])


def test_a_job_that_moved_on_after_it_was_chosen_is_left_alone(app):
    store, where = app._core.store, JobFilter(state="ready")
    job = app.ref("hold").enqueue()
    chosen = bulk.choose(store, "cancel", where)
    with working(app):
        reaches(job, "running")
        assert bulk.apply(store, "cancel", where, chosen) == bulk.Changes(0, [job.id])
    assert job.info().state == "done"


def test_a_job_that_moves_on_while_the_change_waits_for_it_is_left_alone(app, dsn, monkeypatch):
    job = app.ref("t").enqueue()
    writing = threading.Event()
    store = app._core.store
    write = store.database.write
    monkeypatch.setattr(store.database, "write", lambda *args: writing.set() or write(*args))
    with ThreadPoolExecutor() as pool, closing(connect(dsn)) as other:
        other.execute("BEGIN")
        other.execute("UPDATE liteq_jobs SET stage = 'held'")
        cancelling = pool.submit(app.admin.cancel, state="ready")
        assert writing.wait(30)
        if dsn.startswith("postgres"):
            blockers = "SELECT 1 FROM pg_stat_activity WHERE %d = ANY(pg_blocking_pids(pid))"
            wait_for(lambda: sql(dsn, blockers % other.info.backend_pid))
        other.execute("COMMIT")
        assert cancelling.result(30) == bulk.Changes(0, [job.id])


def test_schedules_and_run_now(app):
    app.every(3600, name="sweep")(lambda: "swept")
    with liteq.Worker(app):
        assert app.admin.run_now("sweep").result(timeout=30) == "swept"
    [schedule] = app.admin.schedules(firings=2)
    assert (schedule.name, schedule.last_outcome, len(schedule.next_firings)) == (
        "sweep",
        "done",
        2,
    )


@sqlite_only
def test_every_call_has_an_async_twin(app, tmp_path):
    j, admin = stock(app), app.admin
    app.every(3600, name="sweep")(lambda: None)
    public = {name: fn for name, fn in vars(type(admin)).items() if not name.startswith("_")}
    for name, fn in public.items():
        if not inspect.iscoroutinefunction(fn):
            assert inspect.signature(public[f"a{name}"]) == inspect.signature(fn)

    async def main():
        assert (await admin.astatus()).counts == app.counts()
        assert await admin.ajobs(state="dead", limit=2) == admin.jobs(state="dead", limit=2)
        assert await admin.aexplain(j.dead) == admin.explain(j.dead)
        assert await admin.asteps(j.dead) == admin.steps(j.dead)
        assert await admin.adead(limit=1) == admin.dead()[:1]
        assert (await admin.aretry(task="charge")).changed == 2
        assert (await admin.acancel(state="waiting", queue="mail")).changed == 1
        assert (await admin.apurge(state="dead")).changed == 1
        assert (await admin.arun_now("sweep")).id == (await admin.aschedules())[0].last_job
        assert await admin.abackup(tmp_path / "copy.db") == str(tmp_path / "copy.db")
        assert "schema" in [check.name for check in await admin.adoctor()]

    anyio.run(main)


def test_spans():
    seconds = [-1, 0.25, 0.9999, 59.6, 61, 3601, 12_000, 90_000]
    assert list(map(span, seconds)) == [
        "0ms",
        "250ms",
        "1s",
        "1m",
        "1m 1s",
        "1h",
        "3h 20m",
        "1d 1h",
    ]
