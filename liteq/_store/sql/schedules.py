"""Schedules' rows. A tick is a compare-and-set on the row's version plus the job's insert."""

from collections.abc import Sequence

from msgspec.structs import astuple, replace

from liteq._model.schedule import ScheduleResult, ScheduleRow, ScheduleWrite
from liteq._model.stored import NO_EXTRAS, NewJob
from liteq._store.sql import claims, queries
from liteq._store.sql.insert import insert
from liteq._store.sql.tx import Tx, column

_COLUMNS = """name, version, timing, definition, declared_by, next_at, paused, last_at, last_job,
    skipped, revision"""
_STORE = f"""INSERT INTO liteq_schedules AS stored ({_COLUMNS})
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
    version = excluded.version, timing = excluded.timing, definition = excluded.definition,
    declared_by = excluded.declared_by, next_at = excluded.next_at, paused = excluded.paused,
    last_at = excluded.last_at, last_job = excluded.last_job, skipped = excluded.skipped,
    revision = excluded.revision"""

_PARENT_KEEP = 1.0
_NEIGHBOURS = 200
_LAST_CHARACTER = chr(0x10FFFF)


def load(tx: Tx, names: Sequence[str] | None, lock: str = "") -> list[ScheduleRow]:
    if names is None:
        return select(tx, "WHERE name > '' ORDER BY name")
    return select(tx, f"WHERE name IN (?*) ORDER BY name {lock}", names)


def page(tx: Tx, prefix: str, after: str, limit: int) -> list[ScheduleRow]:
    # One lower bound, since SQLite would use only one of two to enter the index.
    start = "name > ?" if after >= prefix else "name >= ?"
    clauses = f"WHERE {start} AND name < ? ORDER BY name LIMIT ?"
    return select(tx, clauses, max(after, prefix), prefix + _LAST_CHARACTER, limit)


def names_near(tx: Tx, name: str) -> list[str]:
    names = "SELECT name FROM liteq_schedules WHERE"
    before = tx.run(f"{names} name > '' AND name < ? ORDER BY name DESC LIMIT ?", name, _NEIGHBOURS)
    return column(before + tx.run(f"{names} name >= ? ORDER BY name LIMIT ?", name, _NEIGHBOURS))


def revised(tx: Tx, since: int) -> list[ScheduleRow]:
    return select(tx, "WHERE revision > ? ORDER BY revision", since)


def announce(tx: Tx, worker_id: str, edition: str) -> None:
    tx.run("UPDATE liteq_workers SET edition = ? WHERE id = ?", edition, worker_id)


def editions(tx: Tx) -> tuple[float, dict[str, str]]:
    rows = tx.run(
        "SELECT id, edition FROM liteq_workers WHERE slot IS NOT NULL ORDER BY started_at DESC, id"
    )
    return tx.now, dict(rows)


def write(tx: Tx, writes: Sequence[ScheduleWrite], worker_id: str) -> list[ScheduleResult]:
    revising = any(change.revises or change.row.version == 0 for change in writes)
    revision = _next_revision(tx) if revising else 0
    names = [change.row.name for change in writes]
    stored = {row.name: row for row in load(tx, names, "FOR NO KEY UPDATE SKIP LOCKED")}
    missing = [name for name in names if name not in stored]
    held = {row.name for row in load(tx, missing)} if missing else set()
    results = []
    for change in writes:
        if change.row.name in held:
            results.append(ScheduleResult(change.row, False, held=True))
            continue
        current = stored.get(change.row.name) or ScheduleRow(change.row.name)
        if current.version != change.row.version:
            results.append(ScheduleResult(current, False))
            continue
        row = replace(change.row, version=current.version + 1)
        row.revision = revision if change.revises else current.revision
        results.append(fire(tx, row, change, worker_id))
    tx.run_many(_STORE, [astuple(result.row) for result in results if result.written])
    return results


def pause(tx: Tx, name: str, paused: bool) -> None:
    revision = _next_revision(tx)
    [row] = load(tx, [name], "FOR NO KEY UPDATE") or [ScheduleRow(name)]
    if row.paused != paused:
        # With no next time stored, a resumed schedule counts from the moment it is resumed.
        row = replace(row, version=row.version + 1, revision=revision, paused=paused, next_at=None)
        tx.run(_STORE, *astuple(row))


def inherit(tx: Tx, heir: ScheduleRow, former: ScheduleRow, keep: bool) -> bool:
    """Store both rows, or delete the former one, if neither has changed since it was read."""
    revision = _next_revision(tx)
    found = {r.name: r.version for r in load(tx, [heir.name, former.name], "FOR NO KEY UPDATE")}
    if any(found.get(row.name, 0) != row.version for row in (heir, former)):
        return False
    for row in (heir, former):
        tx.run(_STORE, *astuple(replace(row, version=row.version + 1, revision=revision)))
    if not keep:
        tx.run("DELETE FROM liteq_schedules WHERE name = ?", former.name)
    return True


def keep_revision(tx: Tx, deleted: int) -> None:
    """If a deleted row had the highest revision, leave that in a row with no name.

    Otherwise it would be reused, and workers that had seen it would miss that change.
    """
    if deleted and not tx.run("SELECT 1 FROM liteq_schedules WHERE revision >= ? LIMIT 1", deleted):
        tx.run(_STORE, *astuple(ScheduleRow("", version=1, revision=deleted)))


def select(tx: Tx, clauses: str, *params: object) -> list[ScheduleRow]:
    found = tx.run(f"SELECT {_COLUMNS} FROM liteq_schedules {clauses}", *params)
    rows = [ScheduleRow(*row) for row in found]
    for row in rows:
        row.paused = bool(row.paused)
    return rows


def _next_revision(tx: Tx) -> int:
    # The lock makes revisions commit in order, and covers rows that do not exist yet.
    tx.serialize("schedules")
    return int(tx.run("SELECT coalesce(max(revision), 0) + 1 FROM liteq_schedules")[0][0])


def fire(tx: Tx, row: ScheduleRow, change: ScheduleWrite, worker_id: str) -> ScheduleResult:
    result = ScheduleResult(row, True)
    if change.jobs and change.exclusive and row.last_job and queries.unfinished(tx, [row.last_job]):
        result.skipped = len(change.jobs)
        row.skipped += result.skipped
        return result
    chained = change.exclusive and len(change.jobs) > 1
    for position, job in enumerate(change.jobs):
        inserted = insert(tx, [_chain(job, row.last_job if position else None) if chained else job])
        [row.last_job] = inserted.ids
        # The holder of a unique key may be in a queue or slot that the writer does not serve.
        if position == 0 and change.take and not inserted.duplicates:
            result.claim = claims.take(tx, row.last_job, worker_id)
    return result


def _chain(job: NewJob, earlier: int | None) -> NewJob:
    """Ticks that are caught up together run one after another."""
    extras = job.extras or NO_EXTRAS
    if extras.keep == 0:  # A parent must leave a trace of its end.
        extras = replace(extras, keep=_PARENT_KEEP)
    if earlier is not None:
        extras = replace(extras, parents=(earlier,), regardless=True)
    return replace(job, extras=extras)
