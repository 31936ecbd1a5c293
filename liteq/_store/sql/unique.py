"""Unique keys. An index lets only one unfinished job of a task hold each.

Under `unique="waiting"` there can be two: one that has started, and one that follows it. The
enqueue that makes the second moves the first to another key. So the newest always holds the key
itself, and two enqueues that race meet in the index.
"""

from msgspec.structs import replace

from liteq._model.job import EARLIER, RenamedJob
from liteq._model.stored import NewJob, read_extras
from liteq._store.sql import rows
from liteq._store.sql.tx import Plan, Row

_HOLDER = "FROM liteq_jobs WHERE task = ? AND unique_key = ? AND finished_at IS NULL"
KEY_HOLDER = f"SELECT id {_HOLDER}"

# Claims pass over a locked job, so it does not start before the caller's transaction has ended.
_JOIN = f"SELECT id {_HOLDER} AND started_at IS NULL AND expires_at IS NULL FOR SHARE"
# The job stands for both enqueues, so it must last as long as either would. NULL is for ever.
_JOIN_TO_PROLONG = f"""UPDATE liteq_jobs
    SET expires_at = CASE WHEN expires_at > ? THEN expires_at ELSE ? END
    WHERE id = (SELECT id {_HOLDER}) AND started_at IS NULL AND expires_at IS NOT NULL
    RETURNING id"""
_JOIN_TO_CHANGE = f"""SELECT id, stage, gate, enqueued_at, BYTES(extras)
    {_HOLDER} AND started_at IS NULL FOR NO KEY UPDATE"""
_MOVE_ASIDE = f"""UPDATE liteq_jobs SET unique_key = ?
    WHERE id = (SELECT id {_HOLDER}) AND unique_key = ? AND started_at IS NOT NULL RETURNING id"""


def find(job: NewJob, now: float) -> Plan[tuple[int | None, int | None]]:
    """The job that this one joins. If there is none, any job that it must follow."""
    names = (*(job.aliases if isinstance(job, RenamedJob) else ()), job.task)
    extras, key = rows.extras(job), job.unique_key
    join = _JOIN_TO_CHANGE if extras.debounce else _JOIN if extras.joins_waiting else KEY_HOLDER
    for task in names:
        if holder := (yield join, [task, key]):
            if extras.debounce:
                yield from _put_off(holder[0], job, now)
            return holder[0][0], None
        if join is _JOIN:
            expiry = rows.expires_at(job, now)
            if holder := (yield _JOIN_TO_PROLONG, [expiry, expiry, task, key]):
                return holder[0][0], None
    for task in names if extras.joins_waiting else ():
        aside = f"{key}{EARLIER}"
        earlier = yield KEY_HOLDER, [task, aside]
        # Two can have started only if released code has retried one.
        moved = yield _MOVE_ASIDE, [None if earlier else aside, task, key, key]
        if started := moved or earlier:
            return None, started[0][0]
    return None, None


def _put_off(holder: Row, job: NewJob, now: float) -> Plan[None]:
    """Give a waiting job the new arguments and options, and a later start."""
    job_id, stage, gate, first_at, stored = holder
    planned, old = rows.planned_at(job, now, first_at), read_extras(stored)
    later = planned if planned > now else None  # After `max_wait`, it keeps its place in line.
    if stage != "blocked" and (later or gate != job.gate):
        stage = "delayed"
    waits = {"parents": old.parents, "regardless": old.regardless, "follows": old.follows}
    extras, expiry = replace(rows.extras(job), **waits).encode(), rows.expires_at(job, now)
    plain = not (job.gate or rows.extras(job).tags) and expiry is None
    yield (
        """UPDATE liteq_jobs SET stage = ?, gate = ?, queue = ?, priority = ?,
            scheduled_at = coalesce(?, scheduled_at), due_at = coalesce(?, due_at, enqueued_at),
            turn = CASE WHEN stage = ? THEN turn END, expires_at = ?, plain = plain AND ?,
            by_length = ?, extras = ?, payload = ? WHERE id = ?""",
        [
            *(stage, job.gate, job.queue, job.priority, later, later, stage, expiry),
            *(plain, job.run_at is None, extras, rows.in_row(job), job_id),
        ],
    )
    yield "DELETE FROM liteq_payloads WHERE job = ?", [job_id]
    yield from rows.insert_payload(job_id, job)
    if gate and holder[1] in ("held", "ready"):  # It may have left, or have other numbers now.
        yield from rows.insert("liteq_nudges (due_at, gate)", [(now, gate)])
