"""Whatever is done to stored schedules, several workers make the jobs that a model predicts."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from liteq._model.reports import JobFilter
from liteq._model.stored import read_extras
from liteq._worker.counters import Counters
from liteq._worker.stored_ticks import StoredTicks
from tests.support.helpers import together
from tests.support.manual_worker import ManualWorker
from tests.support.schedules import HOUR, NOON
from tests.support.sql import sql

names = st.sampled_from("abc")


@dataclass
class Expected:
    """Times are whole hours since the start. The clock always stands at half past."""

    period: int
    argument: int
    catch_up: str
    overlap: str
    next_at: int | None
    paused: bool = False
    busy: bool = False
    skipped: int = 0


class Machine(RuleBasedStateMachine):
    def __init__(self, app, dsn, echo):
        super().__init__()
        self.app, self.echo, self.store = app, echo, app._core.store
        app.counts()
        for table in ("schedules", "jobs", "links", "nudges", "workers"):
            sql(dsn, f"DELETE FROM liteq_{table}")
        self.store.database.clock_offset += NOON + HOUR / 2 - self.store.now()
        self.runner = ManualWorker(app)
        self.workers = [StoredTicks(app._core, self.store, Counters({})) for _ in range(3)]
        self.hour = 0
        self.schedules = {}
        self.jobs = Counter()

    def following(self, period):
        return (self.hour // period + 1) * period

    @rule(
        name=names,
        period=st.sampled_from([1, 3]),
        argument=st.integers(0, 9),
        catch_up=st.sampled_from(["latest", "all", "none"]),
        overlap=st.sampled_from(["skip", "allow"]),
    )
    def schedule(self, name, period, argument, catch_up, overlap):
        options = {"cron": f"0 */{period} * * *", "catch_up": catch_up, "overlap": overlap}
        self.app.schedule(name, self.echo.prepare(argument), **options)
        new = Expected(period, argument, catch_up, overlap, self.following(period))
        if old := self.schedules.get(name):
            new.paused, new.busy, new.skipped = old.paused, old.busy, old.skipped
            if old.paused or (old.period == period and old.next_at is not None):
                new.next_at = old.next_at
        self.schedules[name] = new

    @rule(name=names)
    def unschedule(self, name):
        assert self.app.unschedule(name) == bool(self.schedules.pop(name, None))

    @precondition(lambda self: self.schedules)
    @rule(data=st.data(), paused=st.booleans())
    def pause_or_resume(self, data, paused):
        name = data.draw(st.sampled_from(sorted(self.schedules)))
        (self.app.pause if paused else self.app.resume)(schedule=name)
        if self.schedules[name].paused != paused:
            self.schedules[name].paused, self.schedules[name].next_at = paused, None

    @rule(hours=st.integers(1, 4))
    def pass_time(self, hours):
        self.runner.move_clock(hours * HOUR)
        self.hour += hours

    @rule(hours=st.integers(0, 4), count=st.integers(1, 3))
    def workers_look_at_once(self, hours, count):
        self.pass_time(hours)
        together(*(worker.fire for worker in self.workers[:count]))
        for name, each in self.schedules.items():
            if each.paused:
                continue
            first = self.following(each.period) if each.next_at is None else each.next_at
            due = list(range(first, self.hour + 1, each.period))
            ticks = {"all": due, "latest": due[-1:], "none": []}[each.catch_up]
            each.next_at = self.following(each.period)
            if each.busy and each.overlap == "skip":
                each.skipped += len(ticks)
            elif ticks:
                each.busy = True
                self.jobs.update((name, tick, each.argument) for tick in ticks)

    @rule()
    def run_the_jobs(self):
        self.runner.drain()
        for each in self.schedules.values():
            each.busy = False

    @invariant()
    def the_store_agrees(self):
        rows = self.store.schedules.load()
        assert {r.name: (r.next_at and hour_of(r.next_at), r.paused, r.skipped) for r in rows} == {
            name: (each.next_at, each.paused, each.skipped) for name, each in self.schedules.items()
        }
        made = Counter()
        for _, job in self.store.reports.jobs(JobFilter(), 10_000, bodies=True):
            [argument], _ = self.echo._definition.signature.decode_call(job.payload)
            made[read_extras(job.extras).schedule, hour_of(job.scheduled_at), argument] += 1
        assert made == self.jobs


def hour_of(moment):
    return (moment - NOON) / HOUR


def test_stored_schedules_follow_the_model(app, dsn, echo):
    run_state_machine_as_test(
        lambda: Machine(app, dsn, echo),
        settings=settings(
            max_examples=10,
            stateful_step_count=30,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
