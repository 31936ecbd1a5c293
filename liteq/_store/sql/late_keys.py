"""Unique keys for jobs whose producers did not know that their task is unique.

Each job then meets the holder of its key, as it would have at its enqueue. But its producer has its
id already, so a duplicate stays: it waits for the holder as for a parent, and takes its result.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from liteq._model.inbox import UnkeyedJob
from liteq._model.stored import NewJob, read_extras
from liteq._store.sql import nudges, payloads, records, rows, unique, workers
from liteq._store.sql.records import Record
from liteq._store.sql.tx import Tx, column, follow

_JOBS_AT_ONCE = 1000
_IDS_AT_ONCE = 100_000
_ENDINGS_SEARCHED = 10_000
_JOBS_PER_READ = 50
_BYTES_AT_ONCE = 16 * 2**20

_UNKEYED = """unique_key IS NULL AND NOT cancelling
    AND coalesce(replace(extras, '"duplicate_of":', '') = extras, TRUE)"""


def find(tx: Tx, names: Sequence[str], claimed: int) -> list[UnkeyedJob]:
    """The claimed job and later ones with no key, which must be keyed before it ends."""
    among = f"SELECT id FROM liteq_jobs WHERE task IN (?*) AND {_UNKEYED} AND"
    behind = """id >= ? AND id < ? AND stage || '' IN ('ready', 'held', 'delayed', 'running')
        ORDER BY id LIMIT ?"""
    found = tx.run(f"{among} {behind}", names, claimed, claimed + _IDS_AT_ONCE, _JOBS_AT_ONCE)
    found += tx.run(f"{among} stage = 'running'", names)
    ids, jobs = sorted(set(column(found))), list[UnkeyedJob]()
    read = f"""SELECT id, queue, CAST(priority AS INTEGER), {payloads.BYTES} FROM liteq_jobs
        WHERE id IN (?*) ORDER BY id"""
    for start in range(0, len(ids), _JOBS_PER_READ):
        jobs += [UnkeyedJob(*row) for row in tx.run(read, ids[start : start + _JOBS_PER_READ])]
        if sum(len(job.payload) for job in jobs) > _BYTES_AT_ONCE:
            break
    return jobs


def give(tx: Tx, jobs: Mapping[int, NewJob], claimed: int, keep: float) -> None:
    """Make each stored job as it would have been enqueued. A claim on one of them is void."""
    tx.serialize("unique keys")
    found = records.load(
        tx,
        f"id IN (?*) AND {_UNKEYED} AND finished_at IS NULL AND stage <> 'blocked' ORDER BY id",
        list(jobs),
        skip_locked=True,
    )
    declared, ended = workers.declarations(tx), _ended_since(tx, found, jobs, keep)
    for record in found:
        job = jobs[record.id]
        if record.stage == "running":
            peer = declared.get(record.worker or "")
            if record.id != claimed and not (peer and job.task in peer.unique):
                continue  # Its worker has other code, and may really be running it.
            record.attempts -= 1
        twin, ended_at = ended.get(job.unique_key, (0, 0.0))
        # That one had the key when this was enqueued, and ended while this waited for a slot.
        if twin < record.id and record.enqueued_at <= ended_at and not record.attempts:
            _give(tx, record, job, twin, None)
        else:
            _give(tx, record, job, *_find_holder(tx, record, job))


def _ended_since(
    tx: Tx, waiting: Sequence[Record], jobs: Mapping[int, NewJob], keep: float
) -> dict[str | None, tuple[int, float]]:
    """For each key, the last job to succeed with it while any of these waited, and when it did."""
    if not waiting or (extras := rows.extras(job := jobs[waiting[0].id])).joins_waiting:
        return {}  # Under unique="waiting", a job that has started is never joined.
    keep, since = extras.keep or keep, min(record.enqueued_at for record in waiting)
    found = tx.run(
        """SELECT unique_key, id, finished_at FROM liteq_jobs WHERE id IN (
            SELECT id FROM liteq_jobs WHERE stage = 'done' AND prune_at >= ? AND prune_at <= ?
            ORDER BY prune_at DESC LIMIT ?
        ) AND task || '' = ? AND unique_key || '' IN (?*) ORDER BY finished_at FOR KEY SHARE""",
        *(since + keep, tx.now + keep, _ENDINGS_SEARCHED),
        *(job.task, [job.unique_key for job in jobs.values()]),
    )
    return {key: (id, at) for key, id, at in found}


def _give(tx: Tx, record: Record, job: NewJob, holder: int | None, earlier: int | None) -> None:
    stored, declared = read_extras(record.extras), rows.extras(job)
    record.keep_turn()
    if holder is not None and holder != record.id:
        key, record.gate, record.expires_at, record.due_at = None, None, None, None
        extras = replace(stored, duplicate_of=holder, parents=(holder,), regardless=False)
        _wait_for(tx, record, holder)
    else:
        key = job.unique_key if holder is None else f"job {record.id}"
        options = ("keep", "rule", "joins_waiting", "debounce")
        extras = replace(stored, follows=earlier, **{n: getattr(declared, n) for n in options})
        record.gate, record.pin = job.gate, record.pin or job.pin
        planned = rows.planned_at(job, tx.now, tx.now)
        record.requeue(tx.now, max(planned, record.due_at or 0.0))
        if record.stage == "delayed":
            record.turn = None
        if earlier:
            _wait_for(tx, record, earlier)
    tx.run(
        """UPDATE liteq_jobs SET unique_key = ?, extras = ?,
            started_at = CASE WHEN ? THEN started_at END WHERE id = ?""",
        *(key, extras.encode(), record.attempts > 0, record.id),
    )
    records.save(tx, [record])


def _find_holder(tx: Tx, record: Record, job: NewJob) -> tuple[int | None, int | None]:
    """As `unique.find`, but gives the job's own id if it cannot safely wait for the holder."""
    if held := tx.run(f"{unique.KEY_HOLDER} FOR NO KEY UPDATE", job.task, job.unique_key):
        [(holder,)] = held
        if record.attempts or _could_wait_for(tx, holder, record.id):
            return record.id, None
        if holder > record.id:  # Its arguments are the newer ones.
            job = replace(job, extras=replace(rows.extras(job), debounce=None))
    return follow(unique.find(job, tx.now), tx.run)


def _could_wait_for(tx: Tx, holder: int, job_id: int) -> bool:
    """Might the holder depend on this job? Then to wait for the holder would be a cycle."""
    either = """SELECT EXISTS (SELECT 1 FROM liteq_links WHERE child = ? AND pending)
        AND EXISTS (SELECT 1 FROM liteq_links WHERE parent + 0 = ?)"""
    return bool(tx.run(either, holder, job_id)[0][0])


def _wait_for(tx: Tx, record: Record, other: int) -> None:
    record.stage, record.plain, record.turn = "blocked", False, None
    # At once, or with keep=0 its success could delete it before the nudge is answered.
    tx.run("UPDATE liteq_jobs SET plain = FALSE WHERE id = ? AND plain", other)
    tx.run(
        """INSERT INTO liteq_links (child, parent) VALUES (?, ?)
        ON CONFLICT (child, parent) DO UPDATE SET pending = TRUE""",
        *(record.id, other),
    )
    nudges.jobs(tx, [record.id])


def result(tx: Tx, job_id: int) -> str | None:
    found = tx.run("SELECT result FROM liteq_jobs WHERE id = ?", job_id)
    return found[0][0] if found else None
