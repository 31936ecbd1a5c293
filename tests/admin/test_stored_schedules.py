"""Schedules that were made at run time, as the operator's tools see them."""

import pytest

import liteq
from tests.support.helpers import sqlite_only, wait_for
from tests.support.manual_worker import ManualWorker
from tests.support.operating import cli, cli_json, opened
from tests.support.pages import press, text_of, visit
from tests.support.schedules import DAY, HOUR


@pytest.fixture
def many(app, echo):
    for n in range(102):
        app.schedule(f"<d>:{n:03}", echo.prepare(n), cron="0 8 * * *", tz="Asia/Tokyo")


def test_they_are_listed_in_pages_among_the_declared(app, echo):
    for name in ("b", "d%", "d:1", "d:é", "e"):
        app.schedule(name, echo.prepare(), every=DAY)
    for name in ("a", "d:2"):
        app.every(DAY, name=name)(echo)

    def names(**page):
        return [found.name for found in app.admin.schedules(**page)]

    assert names() == ["a", "b", "d%", "d:1", "d:2", "d:é", "e"]
    assert (names(limit=2), names(after="b", limit=3)) == (["a", "b"], ["d%", "d:1", "d:2"])
    assert (names(prefix="d%"), names(prefix="d:", after="d:1")) == (["d%"], ["d:2", "d:é"])
    for workers in (False, True):
        declared, stored = app.admin.schedules(limit=2)
        assert (declared.stored, stored.stored, stored.task) == (False, True, "echo")
        assert (declared.live, stored.live, stored.slot) == (False, workers, None)
        ManualWorker(app)


def test_one_is_run_by_hand_and_its_tick_stays(app, echo):
    app.schedule("digest:42", echo.prepare(42), every=DAY, jitter=HOUR)
    store = app._core.store
    due_in, job = store.schedules.stored_due_in(), app.admin.run_now("digest:42")
    ManualWorker(app).drain()
    [found] = app.admin.schedules()
    assert (job.result(0), found.last_job, found.last_outcome) == (42, job.id, "done")
    assert store.schedules.stored_due_in() == pytest.approx(due_in, abs=60)
    with pytest.raises(liteq.ConfigError, match="Did you mean 'digest:42'"):
        app.admin.run_now("digest:43")


@sqlite_only
def test_the_command_shows_a_page_and_how_to_get_the_next(dsn, many):
    first = cli("schedules", "--dsn", dsn, "--next", 1)
    assert first.count("(stored)") == 100
    assert "For more, add --after '<d>:099'" in first
    rest = cli("schedules", "--dsn", dsn, "--after", "<d>:099")
    assert (rest.count("(stored)"), "For more" in rest) == (2, False)
    cli("pause", "--dsn", dsn, "--schedule", "<d>:101")
    assert [found["paused"] for found in cli_json("schedules", "--dsn", dsn)][100:] == [False, True]


@sqlite_only
@pytest.mark.anyio
async def test_the_dashboard_pages_and_an_action_stays_on_its_page(app, many):
    async with visit(app) as client:
        first = await client.get("/schedules")
        assert (text_of(first).count("made at run time"), "<d>" in first.text) == (100, False)
        paused = await press(client, await press(client, first, "More"), "Pause")
        assert "Paused the schedule <d>:100" in text_of(paused)
        assert text_of(paused).count("made at run time") == 2
        found = await client.get("/schedules", params={"prefix": "<d>:05"})
        assert text_of(found).count("made at run time") == 10


def test_they_move_to_postgres_and_fire_there(sqlite_dsn, empty_postgres):
    with opened(sqlite_dsn) as old, opened(empty_postgres) as new:
        old.schedule("daily", old.ref("echo").prepare(1), every=DAY, jitter=HOUR)
        old.schedule("fast", old.ref("echo").prepare(2), every=0.05)
        before = old._core.store.schedules.load()
        cli("migrate", "--dsn", empty_postgres)
        cli("move", sqlite_dsn, empty_postgres)
        assert new._core.store.schedules.load() == before
        new.task(name="echo")(lambda value: value)
        with liteq.Worker(new):
            assert new.job(wait_for(new.admin.jobs)[0].id).result(30) == 2
