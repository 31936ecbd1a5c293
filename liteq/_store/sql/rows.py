"""A `NewJob` as the rows that store it."""

from collections.abc import Sequence

from liteq._model.stored import NO_EXTRAS, Extras, NewJob
from liteq._store.sql import payloads
from liteq._store.sql.tx import Plan, Row

_ROWS_PER_STATEMENT = 200

INTO_JOBS = """liteq_jobs (stage, task, queue, priority, pin, gate, unique_key, plain,
    enqueued_at, scheduled_at, due_at, by_length, expires_at, extras, payload)"""


def extras(job: NewJob) -> Extras:
    return job.extras or NO_EXTRAS


def waits_for(job: NewJob) -> Sequence[int]:
    """The jobs that must end before this one starts."""
    if not (its := job.extras) or not (its.parents or its.follows):
        return ()
    return [parent for parent in dict.fromkeys((*its.parents, its.follows)) if parent is not None]


def planned_at(job: NewJob, now: float, first_at: float) -> float:
    """When the job is to start, if the first enqueue that it stands for was at `first_at`."""
    planned = now + job.delay if job.run_at is None else job.run_at
    if job.extras and job.extras.debounce:
        quiet, longest = job.extras.debounce
        return max(planned, min(now + quiet, first_at + longest))
    return planned


def expires_at(job: NewJob, now: float) -> float | None:
    return job.expires_at if job.expires_in is None else now + job.expires_in


def in_row(job: NewJob) -> str:
    return "" if payloads.is_long(job) else job.payload


def of(job: NewJob, now: float) -> Row:
    planned, expiry, blocked = planned_at(job, now, now), expires_at(job, now), waits_for(job)
    due_at = planned if planned > now else None
    stage = "blocked" if blocked else "delayed" if due_at else "held" if job.gate else "ready"
    plain = not (blocked or job.gate or expiry is not None or extras(job).gathered_by)
    plain = plain and not extras(job).tags  # A plain job is deleted with no look at other tables.
    place = (stage, job.task, job.queue, job.priority, job.pin, job.gate, job.unique_key, plain)
    times = (now, planned, due_at, due_at and job.run_at is None, expiry)
    return (*place, *times, job.extras and job.extras.encode(), in_row(job))


def insert_payload(job_id: int, job: NewJob) -> Plan[None]:
    if payloads.is_long(job):
        yield from insert("liteq_payloads (job, body)", [(job_id, job.payload)])


def insert(into: str, rows: Sequence[Row], tail: str = "") -> Plan[list[Row]]:
    returned: list[Row] = []
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        chunk = rows[start : start + _ROWS_PER_STATEMENT]
        marks = ", ".join([f"({', '.join('?' * len(chunk[0]))})"] * len(chunk))
        params = [value for row in chunk for value in row]
        returned += yield f"INSERT INTO {into} VALUES {marks} {tail}", params
    return returned
