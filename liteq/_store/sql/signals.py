"""Sending a signal to a job."""

from liteq._errors import ConfigError
from liteq._model.job import FINISHED
from liteq._model.waits import MOST_SIGNALS, SignalRow
from liteq._store.sql import records, waits
from liteq._store.sql.records import Record
from liteq._store.sql.tx import Tx

_STATE = """SELECT coalesce((SELECT max(number) FROM liteq_signals WHERE job = ?), 0),
    (SELECT 1 FROM liteq_signals
        WHERE job = ? AND name = ? AND unique_key = ? AND unique_key IS NOT NULL),
    (SELECT 1 FROM liteq_signals WHERE job = ? AND name = ? AND NOT taken LIMIT 1)"""

_DELIVER = """UPDATE liteq_waits SET ended_at = ?, result = ?
    WHERE job = ? AND kind = 'receive' AND name = ? AND ended_at IS NULL
    AND (until IS NULL OR until >= ?) RETURNING job"""


def send(tx: Tx, job_id: int, name: str, body: str | None, key: str | None) -> bool:
    """False if the job has finished, or does not exist."""
    found = records.by_id(tx, [job_id])
    if not found or (record := found[0]).stage in FINISHED:
        return False
    [(last, is_repeat, has_older)] = tx.run(_STATE, job_id, job_id, name, key, job_id, name)
    if is_repeat:
        return True
    if last >= MOST_SIGNALS:
        raise ConfigError(
            f"Job {job_id} has been sent {MOST_SIGNALS:,} signals, which is the most that one job "
            "takes. Have it enqueue a new job to carry on, and signal that one."
        )
    taken = not has_older and _deliver(tx, record, name, body)
    tx.run(
        """INSERT INTO liteq_signals (job, number, name, unique_key, sent_at, taken, body)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        *(job_id, last + 1, name, key, tx.now, taken, None if taken else body),
    )
    if record.plain:  # Or a success with keep=0 would leave the signal behind.
        tx.run("UPDATE liteq_jobs SET plain = FALSE WHERE id = ?", job_id)
    return True


def _deliver(tx: Tx, record: Record, name: str, body: str | None) -> bool:
    """End the wait of a job that is put aside, so that it resumes with nothing to write."""
    if record.stage not in ("delayed", "blocked"):
        return False
    taken = bool(tx.run(_DELIVER, tx.now, body, record.id, name, tx.now))
    # A deploy may have given the wait this name, which only a run of the new code can tell.
    if taken or _waits_for_another_name(tx, record.id, name):
        record.requeue(tx.now)
        record.give_up_turn()
        records.save(tx, [record])
    return taken


def _waits_for_another_name(tx: Tx, job_id: int, name: str) -> bool:
    wait = waits.current(tx, [job_id]).get(job_id)
    return wait is not None and wait.kind == "receive" and wait.name != name


def pending(tx: Tx, job_id: int) -> list[SignalRow]:
    """The signals that the job has not taken, oldest first."""
    query = """SELECT name, sent_at, BYTES(body) FROM liteq_signals
        WHERE job = ? AND NOT taken ORDER BY number"""
    return [SignalRow(*row) for row in tx.run(query, job_id)]
