"""Schedules as an operator sees them: those that the App declares, and those in the store."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from liteq._client import stored_schedules
from liteq._client.core import Core
from liteq._client.info import as_datetime
from liteq._errors import ConfigError
from liteq._model.job import State
from liteq._model.reports import JobFilter
from liteq._model.schedule import STORED, ScheduleRow, ScheduleWrite
from liteq._model.stored import NO_EXTRAS
from liteq._schedules.cron import Cron
from liteq._schedules.schedule import Schedule, owner_of
from liteq._store.sql.tags import extra_run
from liteq._util.checks import MAX_INT, label

_END_OF_CALENDAR = 250e9  # Shortly before the year 9999, where datetime ends.


@dataclass(frozen=True, kw_only=True)
class ScheduleInfo:
    """A schedule at one moment. Times are aware, in UTC."""

    name: str
    task: str | None  # None if the stored definition is missing or cannot be read.
    timing: str  # "cron 0 3 * * * Europe/Berlin" or "every 90s"
    slot: int | None  # None if it has no pin, and is stored or no worker is running.
    pinned: bool
    paused: bool
    live: bool  # A live worker declares it with this timing or, if it is stored, any is live.
    skipped: int
    last_at: datetime | None  # The last tick, whether it was fired or skipped.
    last_job: int | None
    last_outcome: State | None  # The last job's state, unless that job has been pruned.
    next_firings: tuple[datetime, ...]  # Before jitter. Empty while it is paused.
    stored: bool = False  # It was made at run time, by `App.schedule`.


def report(
    core: Core, firings: int = 3, prefix: str = "", after: str = "", limit: int = MAX_INT
) -> list[ScheduleInfo]:
    """Schedules by name. Where the App and the store differ, it shows the App's version."""
    store = core.store
    rows = {name: ScheduleRow(name) for name in _declared(core, prefix, after)}
    rows |= {row.name: row for row in store.schedules.page(prefix, after, limit)}
    rows = dict(sorted(rows.items())[:limit])
    now, editions = store.schedules.editions()
    alive = {w.record.id: w.record.slot for w in store.workers.live() if w.record.slot}
    live = {editions.get(worker) for worker in alive} - {""} | ({STORED} if alive else set())
    slots = sorted(set(alive.values()))
    for row, extra in zip(rows.values(), store.reports.extra_runs(list(rows)), strict=True):
        row.last_job = max(row.last_job or 0, extra or 0) or None
    ids = tuple(row.last_job for row in rows.values() if row.last_job)
    states = {job.id: state for state, job in store.reports.jobs(JobFilter(ids=ids), len(ids))}
    later = store.schedules.successors(core.definitions)
    return [
        _info(core, row, later, now, firings, slots, row.declared_by in live, outcome)
        for row in rows.values()
        for outcome in [states.get(row.last_job or 0)]
    ]


def forecast(
    core: Core, firings: int = 3, prefix: str = "", after: str = "", limit: int = MAX_INT
) -> list[ScheduleInfo]:
    """The App's schedules as they would start now. It needs no store."""
    now = time.time()
    rows = map(ScheduleRow, _declared(core, prefix, after)[:limit])
    return [_info(core, row, {}, now, firings, slots=[], live=False, outcome=None) for row in rows]


def bound(text: object, option: str) -> str:
    """A `prefix` or an `after`, which may be left out."""
    return label(text, option) if text else ""


def _declared(core: Core, prefix: str, after: str) -> list[str]:
    return sorted(name for name in core.schedules if name.startswith(prefix) and name > after)


def run_now(core: Core, name: str) -> int:
    """Enqueue one job of a schedule, even a paused one, and return its id. No tick is moved."""
    store = core.store
    while True:
        row, schedule = find(core, name)
        # `overlap` looks at the row's last job, so an unfinished one must not be replaced there.
        if row.last_job and not store.jobs.finished(row.last_job):
            extras = schedule.job.extras or NO_EXTRAS
            extras = replace(extras, tags=(*extras.tags, extra_run(name)))
            return store.jobs.enqueue([replace(schedule.job, extras=extras, simple=False)]).ids[0]
        [result] = store.schedules.write([ScheduleWrite(row, [schedule.job])], "")
        if result.written and result.row.last_job:
            return result.row.last_job


def find(core: Core, name: str) -> tuple[ScheduleRow, Schedule]:
    [row] = core.store.schedules.load([label(name, "schedule")]) or [ScheduleRow(name)]
    successors = core.store.schedules.successors(core.definitions)
    if schedule := core.schedules.get(name) or stored_schedules.read(core, row, successors):
        return row, schedule
    if row.declared_by == STORED:
        raise ConfigError(
            f"The stored schedule {name!r} cannot be read: its row is damaged, or this host lacks "
            "its time zone. Replace it with schedule(), or install tzdata."
        )
    if row.version:
        raise ConfigError(
            f"The store has no readable definition of the schedule {name!r}. Start a worker "
            "that declares it, or give the App with --app."
        )
    raise stored_schedules.unknown(core, name)


def overlapped(core: Core, name: str) -> int | None:
    """The unfinished job that another run would overlap, if the schedule does not allow that."""
    row, schedule = find(core, name)
    if schedule.overlap == "skip" and row.last_job and not core.store.jobs.finished(row.last_job):
        return row.last_job
    return None


def _info(
    core: Core,
    row: ScheduleRow,
    successors: Mapping[str, str],
    now: float,
    firings: int,
    slots: list[int],
    live: bool,
    outcome: State | None,
) -> ScheduleInfo:
    schedule = core.schedules.get(row.name) or stored_schedules.read(core, row, successors)
    timing = schedule.timing_text if schedule else row.timing
    pin = schedule.pin if schedule else 0
    next_at = row.next_at if timing == row.timing else None
    ticks = _upcoming(schedule, next_at, now, firings) if schedule and not row.paused else []
    stored = row.declared_by == STORED and row.name not in core.schedules
    return ScheduleInfo(
        name=row.name,
        task=schedule.job.task if schedule else None,
        timing=timing,
        slot=pin or (None if stored else owner_of(row.name, slots)),
        pinned=bool(pin),
        paused=row.paused,
        live=live and timing == row.timing,
        skipped=row.skipped,
        last_at=as_datetime(row.last_at),
        last_job=row.last_job,
        last_outcome=outcome,
        next_firings=tuple(as_datetime(tick) for tick in ticks),
        stored=stored,
    )


def _upcoming(schedule: Schedule, next_at: float | None, now: float, count: int) -> list[float]:
    if next_at is not None and next_at > now:
        tick = next_at
    elif next_at is None or isinstance(schedule.timing, Cron):
        tick = schedule.first_after(now)
    else:
        tick = now + schedule.timing - math.fmod(now - next_at, schedule.timing)
    ticks: list[float] = []
    while len(ticks) < count and tick < _END_OF_CALENDAR:
        ticks.append(tick)
        tick = schedule.first_after(tick)
    return ticks
