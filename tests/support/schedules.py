"""Workers in this process that share a store and a clock which the test can move."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

import liteq
from liteq._model.reports import JobFilter
from liteq._model.stored import Wakeup
from liteq._store.database import Database
from liteq._worker import scheduler, timetable
from tests.support.helpers import wait_for

MINUTE, HOUR, DAY = 60, 3600, 86400
NOON = datetime(2031, 3, 3, 12, tzinfo=UTC).timestamp()  # A Monday.


class Site:
    """Time starts ten seconds after NOON. Workers never poll, so only wake-ups and timers act."""

    def __init__(self, dsn, patch, stack):
        self._dsn, self._patch, self._stack = dsn, patch, stack
        self._offset = NOON + 10 - time.time()
        self._slept = 0.0
        # On the class, as every App has a database, and a worker on Postgres has one more.
        shared = property(lambda _: self._offset, lambda _, value: None)
        patch.setattr(Database, "clock_offset", shared, raising=False)
        patch.setattr(scheduler, "uptime", lambda: timetable.uptime() + self._slept)
        self.client = self.app()
        self.store = self.client._core.store

    def app(self, **options):
        app = liteq.App(self._dsn, **options)
        self._stack.callback(app.close)
        return app

    def start(self, app, env=None, **options):
        """Start a worker, and wait until the store has its schedules."""
        with self._patch.context() as patch:
            for name, value in (env or {}).items():
                patch.setenv(name, value)
            worker = liteq.Worker(app, **{"poll_interval": 3600, "stale_after": 1e9, **options})
        worker.start()
        self._stack.callback(worker.stop, 0)
        declared = app._core.schedules

        def stored():
            rows = self.store.schedules.load(list(declared))
            ready = [r for r in rows if declared[r.name].matches(r) and (r.next_at or r.paused)]
            return len(ready) == len(declared) and all(self.store.schedules.editions()[1].values())

        if declared:
            wait_for(stored)
        return worker

    def now(self):
        return time.time() + self._offset

    def step(self, seconds):
        """Set the wall clock forward or back."""
        self._offset += seconds
        self.store.database.wake(Wakeup.CONTROL)

    def sleep_until(self, moment):
        """Let time pass with no worker awake, as in a suspend."""
        seconds = moment - self.now()
        self._offset, self._slept = self._offset + seconds, self._slept + seconds
        self.store.database.wake(Wakeup.CONTROL)

    def row(self, name):
        return self.store.schedules.load([name])[0]

    def jobs(self, task=None):
        return [row for _, row in reversed(self.store.reports.jobs(JobFilter(task=task), 10_000))]

    def ticks(self, task=None):
        return [job.scheduled_at for job in self.jobs(task)]

    def pass_tick(self, name, at=None):
        """Sleep until a schedule's next time, or `at`, and wait until that has been dealt with."""
        at = at or self.row(name).next_at
        self.sleep_until(at)
        wait_for(lambda: self.row(name).next_at > at)

    def settle(self):
        wait_for(lambda: all(job.finished_at for job in self.jobs()))

    def slots(self):
        """Each worker's slot, by its id."""
        return {row.record.id: row.record.slot for row in self.store.workers.all()}


@pytest.fixture
def site(dsn, monkeypatch):
    with ExitStack() as stack:
        yield Site(dsn, monkeypatch, stack)


def idle(*args, **kwargs):
    pass
