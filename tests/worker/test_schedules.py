"""When schedules fire: across restarts, deploys, pauses and changes of the clock."""

import threading
from itertools import pairwise

import pytest
from msgspec.structs import replace

import liteq
from liteq._model.schedule import ScheduleWrite
from tests.support import schedules
from tests.support.helpers import wait_for
from tests.support.schedules import DAY, HOUR, MINUTE, NOON, idle

site = schedules.site


def cron_app(site, expr, fn=idle, **options):
    app = site.app()
    app.cron(expr, **{"name": "job", "overlap": "allow", **options})(fn)
    return app


def every_app(site, seconds, fn=idle, **options):
    app = site.app()
    app.every(seconds, **{"name": "job", "overlap": "allow", **options})(fn)
    return app


def test_four_workers_make_one_job_per_tick_though_all_claim_the_slot(site):
    same_slot = {"LITEQ_WORKER_INDEX": "1", "LITEQ_WORKER_COUNT": "1"}
    workers = [site.start(every_app(site, 0.02, catch_up="all"), same_slot) for _ in range(4)]
    wait_for(lambda: len(site.ticks()) >= 20)
    for worker in workers:
        worker.stop()
    beats = [round((b - a) / 0.02, 2) for a, b in pairwise(site.ticks())]
    assert all(beat >= 1 and beat.is_integer() for beat in beats)


def test_of_two_writers_that_read_the_same_row_one_fires(site):
    app = cron_app(site, "@daily")
    site.start(app).stop()
    row = site.row("job")
    job = app._core.schedules["job"].job_for(row.next_at)
    write = ScheduleWrite(replace(row, next_at=row.next_at + DAY), [job])
    assert [site.store.schedules.write([write], "")[0].written for _ in "ab"] == [True, False]
    assert site.ticks() == [row.next_at]


def test_a_tick_noticed_late_runs_and_reads_its_planned_time(site):
    seen = []

    async def job():
        seen.append(liteq.current_job().scheduled_at.timestamp())

    site.start(cron_app(site, "0 14 * * *", job, tz="Europe/Berlin", catch_up="none"))
    site.pass_tick("job", NOON + HOUR + 2)
    assert wait_for(lambda: seen) == [NOON + HOUR]
    assert site.client.job(1).info().schedule == "job"


@pytest.mark.parametrize("timing", ["* * * * *", 60])
def test_a_day_of_late_wakings_does_not_drift(timing):
    app = liteq.App()
    (app.every if timing == 60 else app.cron)(timing, name="job")(idle)
    schedule, fired = app._core.schedules["job"], []
    next_at = schedule.first_after(NOON)
    for minute in range(1440):
        ticks, next_at = schedule.due(next_at, next_at + minute % 7 + 0.3)
        fired += ticks
    assert fired == [NOON + MINUTE * n for n in range(1, 1441)]


def test_weekdays_0_and_7_are_sunday(site):
    app = cron_app(site, "0 12 * * 0")
    app.cron("0 12 * * 7", name="seven")(idle)
    site.start(app)
    assert site.row("job").next_at == site.row("seven").next_at == NOON + 6 * DAY


def test_a_fixed_time_runs_once_on_the_night_that_the_clocks_go_back(site):
    first_half_past_two = NOON + 236 * DAY + 12.5 * HOUR  # 26 October, 00:30 UTC
    site.sleep_until(first_half_past_two - HOUR)
    site.start(cron_app(site, "30 2 * * *", tz="Europe/Berlin"))
    site.pass_tick("job")
    assert site.ticks() == [first_half_past_two]
    assert site.row("job").next_at == first_half_past_two + 25 * HOUR


def test_a_weekly_countdown_survives_daily_deploys(site):
    site.start(every_app(site, 7 * DAY)).stop()
    due = site.row("job").next_at
    for day in (1, 2, 6):
        site.sleep_until(NOON + day * DAY)
        site.start(every_app(site, 7 * DAY, args=[day])).stop()
        assert (site.row("job").next_at, site.ticks()) == (due, [])
    site.sleep_until(due)
    site.start(every_app(site, 7 * DAY))
    assert wait_for(site.ticks) == [due]


@pytest.mark.parametrize("outage", ["off", "suspended"])
def test_two_weeks_away_are_caught_up_as_each_schedule_asks(site, outage):
    app, wanted = site.app(), {"latest": 1, "all": 100, "none": 0}
    for mode in wanted:
        # Pinned to a slot that nobody holds, so the jobs are made and not run.
        options = {"catch_up": mode, "overlap": "allow", "worker": 9}
        app.cron("@hourly", name=f"cron {mode}", **options)(idle)
        app.every(HOUR, name=f"every {mode}", **options)(idle)
    worker = site.start(app)
    firsts = {row.name: row.next_at for row in site.store.schedules.load()}
    if outage == "off":
        worker.stop()
    site.sleep_until(NOON + 14 * DAY + 30 * MINUTE)
    if outage == "off":
        site.start(app)
    wait_for(lambda: all(row.next_at > site.now() for row in site.store.schedules.load()))
    for name, first in firsts.items():
        missed = [first + n * HOUR for n in range(14 * 24)]
        assert site.ticks(name) == missed[len(missed) - wanted[name.split()[1]] :]
        assert site.row(name).next_at == first + 14 * DAY


@pytest.mark.parametrize("keep", [DAY, 0])
def test_caught_up_ticks_that_may_not_overlap_run_in_turn_even_after_a_failure(site, keep):
    events = []

    def job():
        hour = liteq.current_job().scheduled_at.hour
        events.append((hour, site.client.counts()["waiting"]))
        if hour == 14:
            raise ValueError

    site.start(cron_app(site, "@hourly", job, catch_up="all", overlap="skip", keep=keep))
    site.pass_tick("job", NOON + 3.5 * HOUR)
    site.settle()
    assert events == [(13, 2), (14, 1), (15, 0)]
    assert site.client.counts()["dead"] == 1


def test_a_tick_is_skipped_while_any_worker_runs_the_last(site, caplog):
    release = threading.Event()

    def job():
        release.wait(60)

    first = site.start(cron_app(site, "@hourly", job, overlap="skip"))
    site.pass_tick("job")
    first.stop(0)  # Its thread goes on, and keeps the job.
    site.start(cron_app(site, "@hourly", job, overlap="skip"), heartbeat_interval=0.2)
    version = site.row("job").version
    site.pass_tick("job")
    site.pass_tick("job")
    row = site.row("job")
    assert (row.skipped, row.next_at, row.version) == (2, NOON + 4 * HOUR, version + 2)
    wait_for(lambda: [t.value for t in site.store.reports.totals() if t.name == "skipped"] == [2])
    assert "Schedule job skipped a tick, because job 1 has not finished" in caplog.text
    release.set()
    site.settle()
    site.pass_tick("job")
    assert site.ticks() == [NOON + HOUR, NOON + 4 * HOUR]


def test_allowed_overlap_runs_ticks_side_by_side(site):
    both = threading.Barrier(2)

    def job():
        both.wait(30)

    site.start(cron_app(site, "@hourly", job))
    site.pass_tick("job")
    site.pass_tick("job")
    wait_for(lambda: site.client.counts()["done"] == 2)


def test_jitter_delays_the_job_and_leaves_the_ticks_where_they_are(site):
    app = cron_app(site, "@hourly", jitter=50 * MINUTE, name="late")
    app.cron("@hourly", name="prompt")(idle)
    tick, lateness = NOON + HOUR, app._core.schedules["late"].lateness
    spread = [lateness(tick + n * HOUR) for n in range(100)]
    assert 0 <= min(spread) < 10 * MINUTE < 40 * MINUTE < max(spread) < 50 * MINUTE
    site.start(app)
    site.pass_tick("prompt")
    assert site.jobs("late") == []
    site.sleep_until(tick + lateness(tick))
    [job] = wait_for(lambda: site.jobs("late"))
    assert (job.scheduled_at, site.row("late").next_at) == (tick, tick + HOUR)


def test_a_resumed_schedule_continues_from_now(site):
    app = every_app(site, HOUR, catch_up="all")
    app.cron("@daily", name="witness")(idle)
    worker = site.start(app)
    site.client.pause(schedule="job")
    site.pass_tick("witness")
    worker.stop()
    site.start(app)
    site.pass_tick("witness")
    resumed = site.now()
    site.client.resume(schedule="job")
    due = wait_for(lambda: site.row("job").next_at)
    assert resumed + HOUR <= due <= site.now() + HOUR
    site.pass_tick("job")
    assert site.ticks("job") == [due]


def test_a_resume_is_found_when_its_wakeup_is_lost(site, monkeypatch):
    app = cron_app(site, "@yearly")
    app.pause(schedule="job")
    site.start(app, poll_interval=0.05)
    monkeypatch.setattr(site.store.database, "wake", idle)
    site.client.resume(schedule="job")
    assert wait_for(lambda: site.row("job").next_at) > site.now()


def test_the_newest_definition_wins_for_as_long_as_its_worker_lives(site):
    old = cron_app(site, "@hourly", args=["old"])
    site.start(old)
    new = site.start(cron_app(site, "30 18 * * *", args=["new"]))
    assert site.row("job").next_at == NOON + 6.5 * HOUR
    site.pass_tick("job")
    site.settle()
    new.stop()
    wait_for(lambda: site.row("job").next_at == NOON + 7 * HOUR)
    site.pass_tick("job")
    assert site.ticks() == [NOON + 6.5 * HOUR, NOON + 7 * HOUR]
    assert [site.client.job(n).info().arguments.strip("'\"") for n in (1, 2)] == ["new", "old"]


def test_a_rollback_wins_though_its_definition_is_the_oldest(site):
    oldest = site.start(cron_app(site, "@hourly"))
    site.start(cron_app(site, "@daily"))
    site.start(cron_app(site, "@hourly"))
    oldest.stop()
    site.pass_tick("job", NOON + HOUR)
    assert (site.ticks(), site.row("job").timing) == ([NOON + HOUR], "cron @hourly UTC")


def test_a_schedule_that_no_live_worker_declares_does_not_fire(site):
    site.start(cron_app(site, "@hourly")).stop()
    app = cron_app(site, "@daily", name="witness")
    app.task(name="job")(idle)
    site.start(app)
    site.pass_tick("witness")
    assert site.ticks("job") == []


def test_a_schedule_added_to_a_running_worker_fires(site):
    app = cron_app(site, "@yearly")
    site.start(app, heartbeat_interval=0.05)
    app.every(0.01, name="added")(idle)
    assert wait_for(lambda: site.jobs("added"))[0].task == "added"


def test_arguments_that_prove_wrong_at_the_start_stop_only_their_schedule(site, caplog):
    app = cron_app(site, "@hourly", name="too-big", args=["x" * 500])
    app.every(0.01, name="sound")(idle)
    app.configure(max_payload=100)
    with liteq.Worker(app):
        wait_for(lambda: site.jobs("sound"))
    assert "Schedule too-big will not fire" in caplog.text
    assert [row.name for row in site.store.schedules.load()] == ["sound"]


def test_a_tick_comes_on_time_after_a_suspend_that_ends_just_before_it(site):
    site.start(cron_app(site, "@daily"))
    site.sleep_until(NOON + 12 * HOUR - 0.2)
    assert wait_for(site.ticks) == [NOON + 12 * HOUR]


def test_a_burst_fires_and_declares_nothing(site):
    site.start(cron_app(site, "@hourly")).stop()
    before = site.row("job")
    site.sleep_until(NOON + DAY)
    app = every_app(site, 0.001)
    queued = app.ref("job").enqueue()
    liteq.Worker(app).run(burst=True)
    assert [(job.id, job.stage) for job in site.jobs()] == [(queued.id, "done")]
    assert site.row("job") == before


@pytest.mark.parametrize("step", [3 * DAY, -3 * DAY])
def test_a_clock_step_moves_cron_and_not_an_interval(site, step):
    for n in range(2):
        app = every_app(site, HOUR, catch_up="all")
        app.cron("0 18 * * *", name="cron")(idle)
        app.cron("@yearly", name=f"stored once worker {n} has read the rest")(idle)
        site.start(app)
    due = site.row("job").next_at
    site.step(step)
    wait_for(lambda: site.row("job").next_at == pytest.approx(due + step, abs=1))
    wait_for(lambda: site.row("cron").next_at == NOON + step + 6 * HOUR)
    assert site.ticks() == ([NOON + 2 * DAY + 6 * HOUR] if step > 0 else [])
    site.pass_tick("job")
    assert site.ticks("job") == [pytest.approx(due + step, abs=1)]


def test_drift_that_is_never_a_step_adds_up_to_one(site):
    site.start(every_app(site, HOUR), heartbeat_interval=0.02)
    due = site.row("job").next_at

    def creep():
        site.step(0.2)
        return site.row("job").next_at > due

    wait_for(creep)
    assert site.ticks() == []


def test_a_small_step_back_repeats_no_fixed_time_and_silences_no_wildcard(site):
    app = cron_app(site, "0 13 * * *")
    app.cron("*/10 * * * *", name="wildcard")(idle)
    site.start(app)
    site.pass_tick("job")
    wait_for(lambda: site.row("wildcard").next_at == NOON + 70 * MINUTE)
    site.step(-45 * MINUTE)
    wait_for(lambda: site.row("wildcard").next_at == NOON + 20 * MINUTE)
    site.pass_tick("wildcard", NOON + 61 * MINUTE)
    assert (site.ticks("job"), site.row("job").next_at) == ([NOON + HOUR], NOON + HOUR + DAY)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda app: app.every(0.0001), "0.0001 s is too short"),
        (lambda app: app.every(10, jitter=10), "only 10 s apart"),
        (lambda app: app.cron("0,5 3 * * *", jitter=600), "only 300 s apart"),
        (lambda app: app.every(1, catch_up="some"), "catch_up='some'"),
        (lambda app: app.every(1, overlpa="skip"), "Did you mean 'overlap'"),
        (lambda app: app.every(1, args="abc"), "list or tuple"),
        (lambda app: app.every(1, worker=0), "worker=0"),
    ],
)
def test_a_refused_schedule_leaves_nothing_behind(declare, message):
    app = liteq.App()
    with pytest.raises(liteq.ConfigError, match=message):
        declare(app)(idle)
    assert (app._core.schedules, app._core.definitions) == ({}, {})
