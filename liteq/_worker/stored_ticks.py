"""Firing the schedules that were made at run time. There may be very many, so none is kept here.

Every worker looks when the earliest is due, and each pass takes rows that no peer has taken.
"""

import logging
import math
import random
from collections.abc import Callable, Mapping
from functools import partial
from time import monotonic

from msgspec.structs import replace

from liteq._client import stored_schedules
from liteq._client.core import Core
from liteq._model.schedule import ScheduleResult, ScheduleRow, ScheduleWrite
from liteq._schedules.cron import Cron
from liteq._store.sql.stored_schedules import Planner
from liteq._store.store import Store
from liteq._worker.counters import Counters

log = logging.getLogger("liteq.schedule")

_LOCKED_OUT_WAIT = 0.1  # Before another look at rows that someone else had locked.
_BETWEEN_LOOKS = 0.01  # So that a stream of new schedules costs few looks.
_UNREADABLE_WAIT = 60.0
_HELD_KEY_WAIT = 0.1, 1.0  # Its least and its most.
_LOG_EVERY = 60.0


class StoredTicks:
    """Owns when this worker next looks for due rows, and what it writes to each."""

    def __init__(self, core: Core, store: Store, counters: Counters) -> None:
        self.look_at = math.inf
        self._core = core
        self._store = store
        self._counters = counters
        self._not_before = 0.0
        self._news_at = 0.0
        self._quiet_until = {logging.WARNING: 0.0, logging.ERROR: 0.0}

    def look_soon(self) -> None:
        self.look_at = min(self.look_at, self._not_before)
        self._news_at = monotonic()

    def make_pass(self, poll_interval: float, on_jobs: Callable[[], None]) -> None:
        began, wait = monotonic(), self._store.schedules.stored_due_in()
        if wait > 0:
            self._not_before = began + _BETWEEN_LOOKS
        elif self.fire():
            on_jobs()
            # Half of the time is left to other jobs, and to other writers of a SQLite file.
            wait = min(monotonic() - began, _LOCKED_OUT_WAIT)
            self._not_before = monotonic() + wait
        else:
            wait = _LOCKED_OUT_WAIT
        # On SQLite a wakeup can come before its caller's commit, so look again at growing gaps.
        now = monotonic()
        self.look_at = now + min(wait, poll_interval, _LOCKED_OUT_WAIT + now - self._news_at)

    def fire(self, until: float | None = None) -> bool:
        """Deal with some of what is due now, or by `until`. Was there any?"""
        schedules = self._store.schedules
        plan = partial(self._plan, schedules.successors(self._core.definitions))
        fired = schedules.fire_stored(plan, until)
        if fired is None:
            fired = schedules.fire_stored(partial(_without_keys, plan), until) or []
        for write, result in fired:
            if result.skipped:
                self._note_skip(write, result)
        return bool(fired)

    def _plan(self, successors: Mapping[str, str], row: ScheduleRow, now: float) -> ScheduleWrite:
        schedule = stored_schedules.read(self._core, row, successors)
        if schedule is None:
            self._log(
                logging.ERROR,
                "Schedule %s cannot fire: its row is damaged, or this host lacks its time zone "
                "(%.100r). It is tried again each minute. Replace or remove it, or install tzdata.",
                *(row.name, row.timing),
            )
            return _put_off(row, now + _UNREADABLE_WAIT)
        ticks: list[float] = []
        if row.next_at is None:
            next_at = schedule.first_after(now)
        elif row.next_at <= now:
            ticks, next_at = schedule.due(row.next_at, now - schedule.lateness(row.next_at))
        elif isinstance(schedule.timing, Cron):  # The clock was set back.
            next_at = schedule.after_step_back(row.next_at, row.last_at, now)
        else:
            next_at = min(row.next_at, schedule.first_after(now))
        return replace(schedule.firing(row, ticks, next_at), lateness=schedule.lateness(next_at))

    def _note_skip(self, write: ScheduleWrite, result: ScheduleResult) -> None:
        job, row = write.jobs[0], result.row
        self._counters.add(job.queue, job.task, "skipped", result.skipped)
        self._log(
            logging.WARNING,
            "Schedule %s skipped a tick, because job %d has not finished (%d skipped so far)",
            *(row.name, row.last_job, row.skipped),
        )

    def _log(self, level: int, message: str, *args: object) -> None:
        """One line a minute for all the schedules, since thousands may have the same trouble."""
        if monotonic() >= self._quiet_until[level]:
            self._quiet_until[level] = monotonic() + _LOG_EVERY
            log.log(level, message, *args)


def _without_keys(plan: Planner, row: ScheduleRow, now: float) -> ScheduleWrite:
    """Which key is held cannot be seen, so the ticks that need one are tried at different times."""
    write = plan(row, now)
    return _put_off(row, now + random.uniform(*_HELD_KEY_WAIT)) if write.needs_unique_key else write


def _put_off(row: ScheduleRow, until: float) -> ScheduleWrite:
    return ScheduleWrite(row, lateness=until - (row.next_at or 0.0))
