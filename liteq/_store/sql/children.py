"""The jobs that a job gathers.

To the links, the gathering job is a dependant of its children. So it is released when the last of
them ends, and they are kept from pruning until it succeeds or is deleted.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from liteq._errors import ConfigError
from liteq._model.stored import NO_EXTRAS, NewJob, read_extras
from liteq._model.waits import Deadline, WaitKey, WaitRow
from liteq._store.sql import insert, nudges, records, waits
from liteq._store.sql.tx import Tx, column

_LINK = "INSERT INTO liteq_links (child, parent) SELECT ?, value FROM NUMBERS(?)"
_STAGE = "(SELECT stage FROM liteq_jobs WHERE id = child)"
_IS_STOPPING = "(SELECT cancelling FROM liteq_jobs WHERE id = child)"
_IS_DEAD = "(SELECT 1 FROM liteq_dead_jobs WHERE id = child) IS NOT NULL"


def spawn(tx: Tx, job_id: int, token: int, name: str, jobs: Sequence[NewJob]) -> list[int] | None:
    """Enqueue a gather's children, unless that was done. None if the job is to stop."""
    # Under this lock, a cancel either comes first or finds the children.
    if not (record := _unless_stopping(tx, job_id, token)):
        return None
    waits.reach(tx, job_id, token, WaitKey("gather", name), Deadline())
    if (ids := of_gather(tx, job_id, name)) or not jobs:
        return ids
    _refuse_a_circle(tx, job_id, jobs)
    marked = [replace(j, extras=replace(j.extras or NO_EXTRAS, gathered_by=job_id)) for j in jobs]
    ids = insert.insert(tx, marked).ids  # No child is plain, so its end leaves a nudge.
    tx.run(_LINK, job_id, ids)
    add = "INSERT INTO liteq_children (job, name, child) SELECT ?, ?, value FROM NUMBERS(?)"
    tx.run(add, job_id, name, ids)
    extras = replace(read_extras(record.extras), regardless=True).encode()
    tx.run("UPDATE liteq_jobs SET extras = ?, plain = FALSE WHERE id = ?", extras, job_id)
    return ids


def _unless_stopping(tx: Tx, job_id: int, token: int) -> records.Record | None:
    found = records.by_id(tx, [job_id])
    return found[0] if found and found[0].token == token and not found[0].cancelling else None


def _refuse_a_circle(tx: Tx, job_id: int, jobs: Sequence[NewJob]) -> None:
    """A child cannot come after a job that ends only when that child has."""
    tasks = {parent: job.task for job in jobs if job.extras for parent in job.extras.parents}
    behind, level = {job_id}, {job_id}
    while tasks and level:
        if circular := level & tasks.keys():
            raise ConfigError(
                f"{tasks[min(circular)]} cannot be gathered: it has after={min(circular)}, and "
                "that job cannot end before this gather does. Leave it out of `after`."
            )
        query = "SELECT child FROM liteq_links WHERE pending AND parent IN (?*)"
        level = set(column(tx.run(query, sorted(level)))) - behind
        behind |= level


def wait_again(
    tx: Tx, job_id: int, token: int, name: str, unfinished: Sequence[int]
) -> WaitRow | None:
    """Wait for children that may have ended once, and been retried."""
    if not (wait := waits.reach(tx, job_id, token, WaitKey("gather", name), Deadline())):
        return None
    again = "WHERE TRUE ON CONFLICT (child, parent) DO UPDATE SET pending = TRUE"
    tx.run(f"{_LINK} {again}", job_id, unfinished)
    nudges.jobs(tx, [job_id])  # One may have ended since the job looked.
    return wait


def conclude(tx: Tx, job_id: int, token: int, name: str, errors: str | None) -> WaitRow | None:
    """Record how a gather's children ended, since one could yet be retried."""
    # The job's own cancel may have ended them, and then its retry has to revive them.
    if errors and not _unless_stopping(tx, job_id, token):
        return None
    wait = waits.reach(tx, job_id, token, WaitKey("gather", name), Deadline())
    if wait and wait.ended_at is None:
        wait.result = errors
        waits.end(tx, job_id, wait)
    return wait


def of_gather(tx: Tx, job_id: int, name: str) -> list[int]:
    query = "SELECT child FROM liteq_children WHERE job = ? AND name = ? ORDER BY child"
    return column(tx.run(query, job_id, name))


def unfinished(tx: Tx, jobs: Sequence[int]) -> list[int]:
    query = f"""SELECT child FROM liteq_children
        WHERE job IN (?*) AND {_STAGE} NOT IN ('done', 'cancelled')"""
    return column(tx.run(query, jobs)) if jobs else []


def abandoned(tx: Tx, jobs: Sequence[int]) -> list[int]:
    """The unfinished children of those of these jobs that are cancelled."""
    query = """SELECT value FROM NUMBERS(?)
        WHERE (SELECT 1 FROM liteq_children WHERE job = value LIMIT 1) IS NOT NULL
        AND (SELECT stage FROM liteq_jobs WHERE id = value) = 'cancelled'"""
    return unfinished(tx, column(tx.run(query, jobs))) if jobs else []


def to_revive(tx: Tx, jobs: Sequence[int]) -> list[int]:
    """The dead, cancelled and stopping children of the gathers that these jobs are not past."""
    gathers = tx.run(
        """SELECT job, name FROM liteq_waits
        WHERE job IN (?*) AND kind = 'gather' AND ended_at IS NULL""",
        jobs,
    )
    query = f"""SELECT child FROM liteq_children
        WHERE job = ? AND name = ? AND ({_STAGE} = 'cancelled' OR {_IS_STOPPING} OR {_IS_DEAD})"""
    return [child for rows in tx.run_each(query, gathers) for (child,) in rows]


def notable(tx: Tx, job_id: int, limit: int) -> list[int]:
    """Dead children first, then those that run, and those that have succeeded last."""
    rank = f"""CASE WHEN {_IS_DEAD} THEN 0 ELSE CASE coalesce({_STAGE}, 'done')
        WHEN 'running' THEN 1 WHEN 'cancelled' THEN 3 WHEN 'done' THEN 4 ELSE 2 END END"""
    query = f"SELECT child FROM liteq_children WHERE job = ? ORDER BY {rank}, child LIMIT ?"
    return column(tx.run(query, job_id, limit))


def disown(tx: Tx, job_id: int) -> None:
    tx.run(
        """DELETE FROM liteq_links
        WHERE child = ? AND parent IN (SELECT child FROM liteq_children WHERE job = ?)""",
        *(job_id, job_id),
    )
    tx.run("DELETE FROM liteq_children WHERE job = ?", job_id)
