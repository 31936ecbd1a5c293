"""Schedules that are made at run time, under real workers."""

import asyncio
import importlib
import threading
from datetime import UTC, datetime
from wsgiref.util import setup_testing_defaults

import psycopg
import pytest
from msgspec.structs import asdict, replace

import liteq
from liteq._client.enqueue import Prepared
from liteq._model.stored import NewJob
from liteq._schedules.schedule import from_row
from tests.support import released, schedules
from tests.support.callers import KINDS, open_caller
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.manual_worker import ManualWorker
from tests.support.schedules import DAY, HOUR, MINUTE, NOON, idle
from tests.support.sql import sql

site = schedules.site


def with_digest(site, fn=idle, **options):
    app = site.app()
    return app, app.task(name="digest", **options)(fn)


def names(app):
    return [row.name for row in app._core.store.schedules.load()]


def test_it_fires_with_no_declaration_and_outlasts_its_workers(site):
    app, _ = with_digest(site, lambda customer: customer)
    first = site.start(app)
    site.client.schedule(
        "d:42", site.client.ref("digest").prepare(42), cron="0 8 * * *", tz="Asia/Tokyo"
    )
    site.pass_tick("d:42")
    site.settle()
    assert site.ticks() == [NOON + 11 * HOUR]
    first.stop()
    site.start(app)
    site.pass_tick("d:42")
    site.settle()
    assert site.ticks()[-1] == NOON + 11 * HOUR + DAY
    job = app.job(site.row("d:42").last_job)
    assert (job.result(0), job.info().schedule) == (42, "d:42")
    assert (app.unschedule("d:42"), app.unschedule("d:42"), names(app)) == (True, False, [])


def test_the_same_name_replaces_it_and_only_a_new_timing_moves_the_tick(site):
    app, digest = with_digest(site, lambda customer: customer)
    app.schedule("d", digest.prepare(1), every=DAY)
    due = site.row("d").next_at
    site.sleep_until(NOON + HOUR)
    app.schedule("d", digest.prepare(2), every=DAY, queue="mail", priority=3, expires=HOUR)
    assert site.row("d").next_at == due
    site.start(site.app())  # It knows no task, so the job waits.
    site.pass_tick("d")
    assert site.jobs()[0].expires_at == pytest.approx(site.now() + HOUR, abs=60)
    site.start(app)
    job = app.job(site.row("d").last_job)
    assert (job.result(30), job.info().queue, job.info().priority) == (2, "mail", 3)
    app.schedule("d", digest.prepare(2), every=HOUR)
    assert site.row("d").next_at == pytest.approx(site.now() + HOUR, abs=60)


def test_jitter_delays_the_job_and_not_the_tick(site):
    app, digest = with_digest(site)
    app.schedule("d", digest.prepare(), cron="@daily", jitter=12 * HOUR)
    row = site.row("d")
    fires_at = row.next_at + from_row(row).lateness(row.next_at)
    assert fires_at > row.next_at + HOUR
    assert site.now() + site.store.schedules.stored_due_in() == pytest.approx(fires_at, abs=30)
    site.start(app)
    site.pass_tick("d", fires_at + 1)
    assert site.ticks() == [row.next_at]
    site.settle()


def test_missed_ticks_are_caught_up_as_each_asks(site):
    wanted = {"latest": 1, "all": 5, "none": 0}
    for mode in wanted:
        site.client.schedule(mode, site.client.ref(mode).prepare(), cron="@hourly", catch_up=mode)
    site.sleep_until(NOON + 5.5 * HOUR)
    site.start(site.app())
    wait_for(lambda: all(site.row(mode).next_at == NOON + 6 * HOUR for mode in wanted))
    assert {mode: len(site.ticks(mode)) for mode in wanted} == wanted


def test_a_tick_is_skipped_while_the_last_one_runs(site, caplog):
    release = threading.Event()
    app, digest = with_digest(site, lambda: release.wait(60))
    app.schedule("d", digest.prepare(), cron="@hourly")
    site.start(app)
    site.pass_tick("d")
    site.pass_tick("d")
    release.set()
    assert (site.ticks(), site.row("d").skipped) == ([NOON + HOUR], 1)
    wait_for(lambda: "Schedule d skipped a tick" in caplog.text)
    site.settle()


@pytest.mark.parametrize("seen", [True, False], ids=["by a worker", "while none runs"])
def test_a_clock_that_is_set_back_stops_nothing(site, seen):
    app, digest = with_digest(site)
    app.schedule("every", digest.prepare(), every=MINUTE)
    app.schedule("wildcard", digest.prepare(), cron="*/10 * * * *")
    app.schedule("fixed", digest.prepare(), cron="0 13 * * *")
    worker = site.start(app)
    site.pass_tick("fixed")
    wait_for(lambda: site.row("wildcard").next_at == NOON + 70 * MINUTE)
    wait_for(lambda: site.row("every").next_at > NOON + HOUR)
    if not seen:
        worker.stop()
    site.step(-45 * MINUTE)
    if not seen:
        site.start(app)
    wait_for(lambda: site.row("wildcard").next_at == NOON + 20 * MINUTE)
    wait_for(lambda: site.row("every").next_at <= site.now() + MINUTE)
    assert site.row("fixed").next_at == NOON + HOUR + DAY  # It has had today's tick.
    site.pass_tick("every")
    site.settle()


def test_a_row_that_cannot_be_read_stops_no_other_and_is_kept(site, dsn, caplog):
    app, digest = with_digest(site)
    for name in ("sound", "zone", "garbled"):
        app.schedule(name, digest.prepare(), cron="@hourly")
    sql(dsn, "UPDATE liteq_schedules SET timing = 'cron @hourly Mars/Olympus' WHERE name = 'zone'")
    sql(dsn, "UPDATE liteq_schedules SET definition = '{\"job\": 1' WHERE name = 'garbled'")
    site.start(app)
    site.pass_tick("sound")
    assert "Schedule zone cannot fire" in caplog.text or "garbled cannot fire" in caplog.text
    assert (len(site.jobs()), site.store.schedules.stored_due_in() > 0) == (1, True)
    sql(dsn, "UPDATE liteq_schedules SET timing = 'cron @hourly UTC'")
    site.pass_tick("zone", NOON + HOUR + 2 * MINUTE)
    assert site.ticks() == [NOON + HOUR] * 2
    site.settle()


# Beside declared schedules.


def test_a_declared_name_is_refused_until_no_worker_declares_it(site):
    app, digest = with_digest(site)
    app.cron("@hourly", name="nightly")(digest)
    worker = site.start(app)
    before = site.row("nightly")
    for either in (app, site.client):
        with pytest.raises(liteq.ConfigError, match="code declares the schedule 'nightly'"):
            either.schedule("nightly", either.ref("digest").prepare(), every=1)
        with pytest.raises(liteq.ConfigError, match="code declares the schedule 'nightly'"):
            either.unschedule("nightly")
    assert site.row("nightly") == before
    worker.stop()
    assert (site.client.unschedule("nightly"), names(app)) == (True, [])


def test_code_that_declares_the_name_later_wins(site):
    site.client.schedule("d", site.client.ref("stored").prepare(), cron="@hourly")
    app, digest = with_digest(site)
    app.cron("@hourly", name="d")(digest)
    site.start(app)
    site.pass_tick("d")
    assert [job.task for job in site.jobs()] == ["digest"]
    site.settle()


def test_removing_the_row_that_was_changed_last_hides_no_later_change(site):
    app, digest = with_digest(site)
    app.cron("@hourly", name="kept")(digest)
    old = site.app()
    old.cron("@hourly", name="left")(idle)
    site.start(app)
    app.pause(schedule="kept")
    site.start(old).stop()
    seen = site.row("left").revision
    assert app.unschedule("left")
    app.resume(schedule="kept")
    assert (site.row("kept").revision > seen, names(app)) == (True, ["kept"])
    wait_for(lambda: site.row("kept").next_at)


def test_an_alias_does_not_take_over_a_stored_schedule(site):
    site.client.schedule("old", site.client.ref("other").prepare(), cron="@hourly")
    app = site.app()
    app.cron("@daily", name="new", aliases=["old"])(idle)
    site.start(app)
    site.pass_tick("old")
    assert site.ticks("other") == [NOON + HOUR]


# The call.


def test_the_calls_limit_and_unique_key_hold_for_its_ticks(site):
    app, digest = with_digest(site, lambda n: n, limit=liteq.Limit(running=1, key=lambda n: n % 2))
    for n in range(4):
        app.schedule(f"d{n}", digest.using(unique_key=min(n, 2)).prepare(n), cron="@hourly")
    firing = site.start(site.app())  # It knows no task, so the jobs stay as they were inserted.
    site.pass_tick("d3")
    assert len(site.jobs()) == 3
    firing.stop()  # Or it could be in the middle of opening the gates.
    assert len(ManualWorker(app).take()) == 2


@sqlite_only
def test_a_tick_has_the_gates_and_debounce_of_the_same_call_enqueued(app):
    limits = [liteq.Limit(running=lambda n: n, key=lambda n: n), liteq.Limit(rate="5/s")]
    task = app.task(name="t", limit=limits, fair=lambda n: n, debounce=5)(lambda n: n)
    options = {"queue": "mail", "priority": 4}
    app.schedule("s", task.prepare(3), every=60, **options)
    tick = from_row(app._core.store.schedules.load()[0]).make_job()
    call = task.using(**options).prepare(3)._job
    assert tick == replace(call, extras=replace(call.extras, schedule="s"))


class LaterJob(NewJob, gc=False):
    more: tuple[str, ...] = ()


@sqlite_only
def test_a_subclass_of_job_comes_back_whole(app, echo):
    job = LaterJob(**asdict(echo.prepare()._job), more=("a",))
    app.schedule("s", Prepared(app._core, job, None), every=1)
    tick = from_row(app._core.store.schedules.load()[0]).job_for(1.0)
    assert (type(tick), tick.more) == (LaterJob, ("a",))


def test_an_old_call_follows_its_tasks_new_name_retries_and_lack_of_a_limit(site):
    old, digest = with_digest(site, limit=liteq.Limit(running=1))
    old.schedule("d", digest.prepare(), cron="@hourly")
    new = site.app()
    new.task(name="summary", aliases=["digest"], retries=1, backoff=0)(lambda: 1 / 0)
    site.start(new)
    site.pass_tick("d")
    wait_for(lambda: new.counts()["dead"])
    [job] = site.jobs()
    assert (job.task, job.gate, job.attempts) == ("summary", None, 2)


def deployed(site, name, *aliases, **options):
    app = site.app()
    app.task(name=name, aliases=aliases, **options)(idle)
    return app


@pytest.mark.parametrize("today", ["a", "b", "c"], ids=["rolled back twice", "rolled back", "kept"])
def test_a_stored_schedule_outlasts_the_aliases_of_its_task(site, today):
    site.client.schedule("d", site.client.ref("a").prepare(), cron="@hourly")
    site.start(deployed(site, "b", "a")).stop()
    site.start(deployed(site, "c", "b")).stop()
    site.start(deployed(site, today))
    site.pass_tick("d")
    site.settle()
    # The client has no tasks, and goes by those of the workers.
    assert [info.task for info in site.client.admin.schedules()] == [today]
    site.client.admin.run_now("d").result(10)
    assert [(job.task, job.stage) for job in site.jobs()] == [(today, "done")] * 2


@pytest.mark.parametrize("was", [True, "waiting"])
def test_a_tick_follows_a_job_that_holds_its_key_under_a_former_name(site, was):
    old, digest = with_digest(site, unique=was)
    old.schedule("d", digest.prepare(), cron="@hourly")
    earlier = digest.enqueue()
    assert ManualWorker(old).take()
    tick = deployed(site, "summary", "digest", unique="waiting").admin.run_now("d")
    assert (tick.info().task, tick.info().state) == ("summary", "waiting")
    assert f"follows job {earlier.id}" in old.admin.explain(tick)[0].text


@pytest.mark.parametrize("unique", [True, "waiting"])
def test_a_tick_that_was_stored_with_no_key_does_not_run_beside_its_twin(site, unique):
    site.client.schedule("d", site.client.ref("digest").prepare(), cron="@hourly")
    app, digest = with_digest(site, unique=unique)
    earlier = digest.enqueue()
    assert ManualWorker(app).take()
    site.start(app)
    tick = app.admin.run_now("d")
    wait_for(lambda: tick.info().state in ("waiting", "done"))
    assert f"job {earlier.id}" in app.admin.explain(tick)[0].text
    assert (tick.info().state, tick.info().schedule) == ("waiting", "d")


def test_a_tick_is_not_retried_unless_that_is_asked_for(site):
    app, digest = with_digest(site, lambda: 1 / 0, backoff=0)
    app.schedule("once", digest.prepare(), cron="@hourly")
    app.schedule("twice", digest.prepare(), cron="@hourly", retries=1)
    site.start(app)
    site.pass_tick("once")
    wait_for(lambda: app.counts()["dead"] == 2)
    assert {job.schedule: job.attempts for job in app.admin.jobs()} == {"once": 1, "twice": 2}


@sqlite_only
@pytest.mark.parametrize(
    ("using", "given", "message"),
    [
        ({}, {"cron": "0 25 * * *"}, "hour"),
        ({}, {"cron": "0 0 31 2 *"}, "never fires"),
        ({}, {"cron": "every day"}, "every day"),
        ({}, {"cron": ""}, "cron"),
        ({}, {"cron": 5}, "not text"),
        ({}, {"cron": "1," * 100_000 + "1 * * * *"}, "characters"),
        ({}, {"cron": "@daily", "tz": "Asia/Tokio"}, "Did you mean 'Asia/Tokyo'"),
        ({}, {"cron": "@daily", "tz": "../../etc/passwd"}, "not a time zone"),
        ({}, {"cron": "@daily", "tz": ""}, "not a time zone"),
        ({}, {"cron": "@daily", "every": 5}, "either cron= or every="),
        ({}, {}, "either cron= or every="),
        ({}, {"every": 5, "tz": "UTC"}, "no effect on an interval"),
        ({}, {"every": 0.0001}, "too short"),
        ({}, {"every": float("nan")}, "out of range"),
        ({}, {"every": 5, "jitter": 5}, "only 5 s apart"),
        ({}, {"every": 5, "args": [1]}, "no option 'args'"),
        ({"delay": 1}, {"every": 5}, "prepared with delay="),
        ({"run_at": datetime(2040, 1, 1, tzinfo=UTC)}, {"every": 5}, "prepared with delay="),
        ({"expires": datetime(2040, 1, 1, tzinfo=UTC)}, {"every": 5}, "a date in expires="),
        ({"after": 1}, {"every": 5}, "prepared with after="),
        ({"connection": object()}, {"every": 5}, "prepared with connection="),
    ],
)
def test_bad_input_is_refused_and_the_old_schedule_stays(app, echo, using, given, message):
    app.schedule("s", echo.prepare(), every=60)
    before = app._core.store.schedules.load()
    with pytest.raises(liteq.ConfigError, match=message) as raised:
        app.schedule("s", echo.using(**using).prepare(), **given)
    assert len(str(raised.value)) < 1000
    assert app._core.store.schedules.load() == before


@sqlite_only
def test_only_a_prepared_call_and_a_name_are_taken(app, echo):
    for call in (echo, liteq.App().ref("echo").prepare()):
        with pytest.raises(liteq.ConfigError, match=r"task\.prepare"):
            app.schedule("s", call, every=60)
    for call in (lambda: app.schedule("", echo.prepare(), every=60), lambda: app.unschedule("")):
        with pytest.raises(liteq.ConfigError, match="not a name"):
            call()


# In a caller's transaction.


@pytest.mark.anyio
@pytest.mark.parametrize(("dsn", "kind"), KINDS, indirect=["dsn"])
async def test_they_share_the_fate_of_the_transaction(app, dsn, kind, echo):
    await app.aschedule("old", echo.prepare(), every=60)
    async with open_caller(app, dsn, kind) as caller:
        joined = {"connection": caller.connection}
        for ending, left in (("rollback", "old"), ("commit", "new")):
            await caller.execute("DELETE FROM liteq_paused_queues")
            await caller.call(app, "schedule", "new", echo.prepare(), every=60, jitter=1, **joined)
            assert await caller.call(app, "unschedule", "old", **joined)
            await caller.end(ending)
            assert names(app) == [left]
    assert await app.aunschedule("new")


@pytest.mark.anyio
@pytest.mark.parametrize(("dsn", "kind"), [KINDS[0], KINDS[-1]], indirect=["dsn"])
async def test_a_worker_finds_one_that_is_committed_late_without_polling(app, dsn, kind, echo):
    async with liteq.Worker(app, poll_interval=3600), open_caller(app, dsn, kind) as caller:
        await caller.execute("DELETE FROM liteq_paused_queues")
        await caller.call(
            app, "schedule", "s", echo.prepare(), every=0.01, connection=caller.connection
        )
        await asyncio.sleep(0.05)  # For the worker to look too early.
        await caller.end("commit")
        wait_for(lambda: app.counts()["done"])


@postgres_only
def test_an_open_transaction_holds_up_only_its_own_schedule(site, dsn):
    app, digest = with_digest(site)
    for name in ("edited", "other"):
        app.schedule(name, digest.prepare(), cron="@hourly")
    site.start(app)
    with psycopg.connect(dsn) as connection:
        app.schedule("edited", digest.prepare(2), cron="@hourly", connection=connection)
        site.pass_tick("other")
        assert len(site.jobs()) == 1
    wait_for(lambda: len(site.jobs()) == 2)
    site.settle()


@postgres_only
@pytest.mark.parametrize("stored", [True, False], ids=["stored", "declared"])
def test_a_unique_key_in_an_open_transaction_holds_up_only_the_tick_that_needs_it(
    site, dsn, stored
):
    app, digest = with_digest(site, lambda n: n, unique="waiting")
    plain = app.task(name="plain")(lambda n: n)
    for n, task in enumerate([digest, digest, plain]):
        if stored:
            app.schedule(f"d{n}", task.prepare(n), cron="@hourly")
        else:
            app.cron("@hourly", name=f"d{n}", args=[n])(task)
    site.start(app)
    with psycopg.connect(dsn) as connection:
        digest.using(connection=connection).enqueue(0)
        for name in ("d1", "d2"):
            site.pass_tick(name, NOON + HOUR)
        assert plain.enqueue(3).result(30) == 3
        assert site.row("d0").last_job is None
        connection.rollback()
    wait_for(lambda: site.row("d0").last_job)
    site.settle()
    assert [site.row(f"d{n}").last_at for n in range(3)] == [NOON + HOUR] * 3
    assert len(site.jobs()) == 4


# Real processes.

TICKING = """
    @jobs.task
    def tick(name):
        record("tick", name=name, planned=liteq.current_job().scheduled_at.timestamp())
"""


def test_workers_that_are_killed_lose_no_tick_and_repeat_none(project, dsn):
    project.write(TICKING)
    app, store = project.app, project.app._core.store
    workers = [project.worker(wait=False) for _ in range(3)]
    for worker in workers:
        project.wait_for_log(worker, "is in slot")
    options = {"every": 0.5, "catch_up": "all", "overlap": "allow"}
    for n in range(30):
        app.schedule(f"s{n}", app.ref("myapp.tick").prepare(f"s{n}"), **options)
    for worker in workers:
        project.wait_for_events("tick", len(project.events("tick")) + 35)
        worker.kill()
        worker.wait()

    ticks = {row.name: [] for row in store.schedules.load()}
    for job in app.admin.jobs(limit=100_000):
        ticks[job.schedule].append(job.scheduled_at.timestamp())
    for row in store.schedules.load():
        unbroken = [row.next_at - 0.5 * n for n in range(len(ticks[row.name]), 0, -1)]
        assert unbroken
        assert sorted(ticks[row.name]) == pytest.approx(unbroken, abs=1e-3, rel=0)


def test_released_workers_neither_fire_nor_remove_them(project):
    project.write(
        TICKING
        + """
    @jobs.every(0.02)
    def witness():
        record("witness")
    """
    )
    app, store = project.app, project.app._core.store
    app.schedule("s", app.ref("myapp.tick").prepare("s"), every=0.02)
    before = store.schedules.load(["s"])
    project.worker(env=released.environment())
    project.wait_for_events("witness", 5)
    assert (store.schedules.load(["s"]), project.events("tick")) == (before, [])
    with pytest.raises(liteq.ConfigError, match="code declares"):
        app.unschedule("myapp.witness")

    script = "from myapp import jobs; jobs.pause(schedule='s'); jobs.resume(schedule='s')"
    project.run("-c", script, env=released.environment())
    with liteq.Worker(app):
        project.wait_for_events("tick", 2)  # Fired here, and run by the released worker.


# Declaring one too late.


def warnings_of(caplog):
    return [r.getMessage() for r in caplog.records if r.name == "liteq.schedule"]


def test_declaring_in_a_request_handler_warns_and_names_the_remedy(caplog):
    app = liteq.App()

    def wsgi(environ, start_response):
        app.every(60, name="wsgi")(idle)

    async def asgi(scope, receive, send):
        app.cron("@daily", name=scope["type"])(idle)

    setup_testing_defaults(environ := {})
    wsgi(environ, None)
    for kind in ("http", "lifespan"):
        asyncio.run(asgi({"type": kind}, None, None))
    first, second = warnings_of(caplog)
    assert f"every(…) was called at run time, at {__file__}:" in first
    assert "use schedule(name, task.prepare(…), cron=…)" in second
    assert len(app._core.schedules) == 3


@sqlite_only
def test_declaring_beside_a_worker_warns_unless_importing(app, caplog, tmp_path, monkeypatch):
    app.counts()
    app.every(60, name="by a factory")(idle)
    with liteq.Worker(app):
        (tmp_path / "late_views.py").write_text(
            "from builtins import app, idle\n"
            "def declare(): app.every(60, name='imported late')(idle)\n"
            "declare()\n"
        )
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr("builtins.app", app, raising=False)
        monkeypatch.setattr("builtins.idle", idle, raising=False)
        importlib.import_module("late_views")
        assert "imported late" in app._core.schedules
        assert warnings_of(caplog) == []
        app.every(60, name="late")(idle)
    assert len(warnings_of(caplog)) == 1
