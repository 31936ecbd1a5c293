"""Schedules made at run time. An index finds the due ones, and a row's lock guards a tick.

They take no revision, so workers that only declare schedules never read them.
"""

import math
from collections.abc import Callable, Sequence

from liteq._errors import ConfigError
from liteq._model.schedule import STORED, NewSchedule, ScheduleResult, ScheduleRow, ScheduleWrite
from liteq._store.sql import schedules
from liteq._store.sql.insert import insert
from liteq._store.sql.tx import Tx, column

# Given a row and the time, it says what to write.
Planner = Callable[[ScheduleRow, float], ScheduleWrite]

_PER_PASS = 100
_CLOCK_STEP = 1.0  # Seconds. A `planned_at` further ahead means that the clock was set back.

# Spelt as in the indexes.
_ACTIVE = f"declared_by = '{STORED}' AND NOT paused"
_DUE_AT = "coalesce(next_at, 0) + lateness"

_NO_WORKER_DECLARES = """NOT EXISTS (SELECT 1 FROM liteq_workers
    WHERE edition = stored.declared_by AND edition <> '' AND slot IS NOT NULL
    AND heartbeat_at + stale_after > ?)"""
_KEEPS_TICK = "stored.paused OR (stored.timing = excluded.timing AND stored.next_at IS NOT NULL)"


def put(tx: Tx, schedule: NewSchedule) -> None:
    """Add a schedule, or replace the one of its name, whose pause and history stay."""
    name = schedule.name
    written = tx.run(
        f"""INSERT INTO liteq_schedules AS stored
            (name, version, timing, definition, declared_by, next_at, planned_at, paused, skipped)
        VALUES (?, 1, ?, ?, '{STORED}', ?, ?, FALSE, 0) ON CONFLICT (name) DO UPDATE SET
            version = stored.version + 1, timing = excluded.timing, lateness = 0,
            definition = excluded.definition, declared_by = excluded.declared_by,
            next_at = CASE WHEN {_KEEPS_TICK} THEN stored.next_at ELSE excluded.next_at END,
            planned_at = CASE WHEN {_KEEPS_TICK} THEN stored.planned_at ELSE excluded.planned_at END
        WHERE {_NO_WORKER_DECLARES} RETURNING next_at""",
        *(name, schedule.timing_text, schedule.definition, schedule.first_after(tx.now)),
        *(tx.now, tx.now),
    )
    if not written:
        raise declared_error(name)
    [(next_at,)] = written
    if next_at is not None and (lateness := schedule.lateness(float(next_at))):
        tx.run("UPDATE liteq_schedules SET lateness = ? WHERE name = ?", lateness, name)


def remove(tx: Tx, name: str) -> bool:
    removed = tx.run(
        f"""DELETE FROM liteq_schedules AS stored WHERE name = ? AND {_NO_WORKER_DECLARES}
        RETURNING revision""",
        *(name, tx.now),
    )
    if removed:
        schedules.keep_revision(tx, removed[0][0])
    elif any(row.declared_by != STORED for row in schedules.load(tx, [name])):
        raise declared_error(name)
    return bool(removed)


def declared_error(name: str) -> ConfigError:
    return ConfigError(
        f"The application's code declares the schedule {name!r}, so it cannot be replaced or "
        "removed at run time. Use another name, change that code, or stop it with pause(schedule=)."
    )


def pause(tx: Tx, name: str, paused: bool) -> None:
    # With no next time stored, a resumed schedule counts from the moment it is resumed.
    tx.run(
        f"""UPDATE liteq_schedules SET version = version + 1, paused = ?,
            next_at = CASE WHEN paused = ? THEN next_at END,
            lateness = CASE WHEN paused = ? THEN lateness ELSE 0 END
        WHERE name = ? AND declared_by = '{STORED}'""",
        *(paused, paused, paused, name),
    )


def due_in(tx: Tx) -> float:
    """The seconds until `fire` has something to do."""
    active = f"FROM liteq_schedules WHERE {_ACTIVE}"
    [(due_at, planned_at)] = tx.run(
        f"""SELECT (SELECT {_DUE_AT} {active} ORDER BY {_DUE_AT} LIMIT 1),
        (SELECT planned_at {active} ORDER BY planned_at DESC LIMIT 1)"""
    )
    if due_at is None:
        return math.inf
    return 0.0 if planned_at > tx.now + _CLOCK_STEP else float(due_at - tx.now)


def fire(tx: Tx, plan: Planner, until: float | None) -> list[tuple[ScheduleWrite, ScheduleResult]]:
    """One bounded pass over the rows that are due, or that the clock was set back under.

    It passes over those that a peer is firing, or that a caller's open transaction holds.
    """
    rows = _take(tx, "planned_at > ? ORDER BY planned_at", tx.now + _CLOCK_STEP) or _take(
        tx, f"{_DUE_AT} <= ? ORDER BY {_DUE_AT}", tx.now if until is None else until
    )
    writes = [plan(row, until or tx.now) for row in rows]
    results = _enqueue(tx, writes)
    tx.run_many(
        """UPDATE liteq_schedules SET version = version + 1, next_at = ?, lateness = ?,
        planned_at = ?, last_at = ?, last_job = ?, skipped = ? WHERE name = ?""",
        [
            (row.next_at, write.lateness, tx.now, row.last_at, row.last_job, row.skipped, row.name)
            for write in writes
            for row in [write.row]
        ],
    )
    return list(zip(writes, results, strict=True))


def _take(tx: Tx, which: str, moment: float) -> list[ScheduleRow]:
    clauses = f"WHERE {_ACTIVE} AND {which} LIMIT {_PER_PASS} FOR NO KEY UPDATE SKIP LOCKED"
    return schedules.select(tx, clauses, moment)


def _enqueue(tx: Tx, writes: Sequence[ScheduleWrite]) -> list[ScheduleResult]:
    """The usual ticks, of one job that nothing is in the way of, share one insert."""
    last_jobs = [w.row.last_job for w in writes if w.jobs and w.exclusive and w.row.last_job]
    query = "SELECT id, finished_at FROM liteq_jobs WHERE id IN (?*)"
    unfinished = set(column([row for row in tx.run(query, last_jobs) if row[1] is None]))
    usual = {w.row.name: w for w in writes if len(w.jobs) == 1 and w.row.last_job not in unfinished}
    ids = insert(tx, [write.jobs[0] for write in usual.values()]).ids if usual else []
    for write, job_id in zip(usual.values(), ids, strict=True):
        write.row.last_job = job_id
    return [
        ScheduleResult(w.row, True) if w.row.name in usual else schedules.fire(tx, w.row, w, "")
        for w in writes
    ]
