"""The registry of workers, and recovery from those that are gone."""

from collections.abc import Sequence
from itertools import count

import msgspec

from liteq._model.job import Outcome
from liteq._model.stored import Declaration, Failure, Profile, read_failures
from liteq._model.worker import Counter, PeerCheck, WorkerRecord
from liteq._store.sql import announcements, finish, locks, prune, records, stats
from liteq._store.sql.tx import Tx, column

WORKER_COLUMNS = "id, slot, started_at, heartbeat_at, stale_after, locked"
_CRASHED = "WorkerCrashed"
_STOOD_STILL = "the worker stood still"
_WHY_STILL = (
    "It was frozen or cut off, or a call held the GIL for longer than its stale_after. For such a "
    'call, use executor="process"'
)
_LONGEST_ABSENCE = 7 * 86400  # After which a worker that comes back may count a batch twice.


def register(tx: Tx, worker: WorkerRecord, profile: Profile, announces: bool) -> WorkerRecord:
    tx.serialize("slots")
    taken = set(column(tx.run("SELECT slot FROM liteq_workers WHERE id <> ?", worker.id)))
    slot = worker.slot or next(slot for slot in count(1) if slot not in taken)
    # The newest worker's code wins, so it must be the latest also if the clock was set back.
    [(latest,)] = tx.run("SELECT coalesce(max(started_at), 0) FROM liteq_workers")
    started_at = worker.started_at or max(tx.now, latest + 1e-6)
    worker = msgspec.structs.replace(worker, slot=slot, started_at=started_at, heartbeat_at=tx.now)
    # The row exists already if an earlier try was committed and its answer was lost.
    tx.run(
        f"""INSERT INTO liteq_workers ({WORKER_COLUMNS}, profile, announces)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET slot = excluded.slot""",
        *msgspec.structs.astuple(worker),
        msgspec.json.encode(profile).decode(),
        announces,
    )
    return worker


def declarations(tx: Tx) -> dict[str, Declaration]:
    rows = tx.run(
        "SELECT id, profile FROM liteq_workers WHERE slot IS NOT NULL ORDER BY started_at DESC, id"
    )
    return {id: msgspec.json.decode(profile, type=Declaration) for id, profile in rows}


def heartbeat(tx: Tx, worker_id: str) -> None:
    tx.run("UPDATE liteq_workers SET heartbeat_at = ? WHERE id = ?", tx.now, worker_id)


def add_counters(
    tx: Tx, worker_id: str, counters: Sequence[Counter], batch: int, last: bool
) -> bool:
    if last:
        tx.serialize("stats")
    elif not tx.try_serialize("stats"):
        return False
    if tx.run(
        """INSERT INTO liteq_counted AS counted (worker, batch, added_at) VALUES (?, ?, ?)
        ON CONFLICT (worker) DO UPDATE SET batch = excluded.batch, added_at = excluded.added_at
        WHERE counted.batch < excluded.batch RETURNING 1""",
        *(worker_id, batch, tx.now),
    ):
        stats.add(tx, counters)
    return True


def take_slot(tx: Tx, worker_id: str, slot: int) -> bool:
    """Always True, so that the caller can tell it from the None of `write_unless_locked`."""
    tx.serialize("slots")
    if not tx.run("SELECT 1 FROM liteq_workers WHERE slot = ?", slot):
        tx.run("UPDATE liteq_workers SET slot = ? WHERE id = ?", slot, worker_id)
    return True


def mark_stopping(tx: Tx, worker_id: str) -> None:
    tx.run("UPDATE liteq_workers SET slot = NULL WHERE id = ?", worker_id)
    # An earlier release may take these jobs back, count no attempt, and leave them plain. Their
    # next runs would then pass for first ones, which look for no steps.
    tx.run(
        """UPDATE liteq_jobs SET plain = FALSE WHERE id IN (SELECT id FROM liteq_jobs
            WHERE stage = 'running' AND worker = ? FOR NO KEY UPDATE SKIP LOCKED)""",
        worker_id,
    )


def check_peers(tx: Tx, worker_id: str, keep_dead: float | None) -> PeerCheck:
    workers = [WorkerRecord(*row) for row in tx.run(f"SELECT {WORKER_COLUMNS} FROM liteq_workers")]
    held = tx.run(
        "SELECT id, token, cancelling FROM liteq_jobs WHERE stage = 'running' AND worker = ?",
        worker_id,
    )
    claims = {(job_id, token): bool(cancelling) for job_id, token, cancelling in held}
    return PeerCheck(tx.now, workers, claims, prune.due(tx, keep_dead))


def unexplained_crashes(tx: Tx, ids: Sequence[int]) -> dict[int, int]:
    """For each job, its crashes, less those shared with a job that has since died of crashing."""

    def crashed_workers(errors: bytes | str | None) -> set[str | None]:
        return {failure.worker for failure in read_failures(errors) if failure.type == _CRASHED}

    culprits = tx.run(
        """SELECT BYTES(errors) FROM liteq_dead_jobs WHERE id IN (
            SELECT id FROM liteq_dead_jobs WHERE error_type = ? ORDER BY died_at DESC LIMIT 100)""",
        _CRASHED,
    )
    explained = {worker for (errors,) in culprits for worker in crashed_workers(errors)}
    jobs = tx.run("SELECT id, crashes, BYTES(errors) FROM liteq_jobs WHERE id IN (?*)", ids)
    return {id: crashes - len(crashed_workers(errors) & explained) for id, crashes, errors in jobs}


def stood_still_before(tx: Tx, worker_id: str) -> bool:
    """Does it run a job that was taken from an earlier worker which lived, but did not report?"""
    crashed = tx.run(
        """SELECT BYTES(errors) FROM liteq_jobs
        WHERE stage = 'running' AND worker = ? AND crashes > 0""",
        worker_id,
    )
    failures = [failure for (errors,) in crashed for failure in read_failures(errors)]
    return any(f.type == _CRASHED and f.message.startswith(_STOOD_STILL) for f in failures)


def retire(
    tx: Tx,
    worker_id: str,
    seen_at: float | None,
    keep: float,
    by: str | None = None,
    lives: bool = False,
) -> tuple[list[int], list[int]] | None:
    """None if a caller's open transaction holds one of its jobs. A later call then retires it."""
    running = "SELECT id FROM liteq_jobs WHERE stage = 'running' AND worker = ?"
    if seen_at is not None and locks.held_elsewhere(tx, column(tx.run(running, worker_id))):
        return None
    # A claim needs the worker's row, so none can follow this delete and be left behind.
    found = tx.run(
        """DELETE FROM liteq_workers WHERE id = ? AND heartbeat_at = coalesce(?, heartbeat_at)
        RETURNING slot, announces""",
        *(worker_id, seen_at),
    )
    if not found:
        return [], []
    was_stopping = found[0][0] is None or seen_at is None
    held = records.load(tx, "stage = 'running' AND worker = ?", worker_id)
    for record in held:
        outcome = Outcome(record.id, record.token, "released" if was_stopping else "crashed")
        if not was_stopping:
            company = "this job alone" if record.alone else "this job"
            when = f"while running {company} (crash {record.crashes + 1})"
            message = f"{_STOOD_STILL} {when}. {_WHY_STILL}" if lives else f"the worker died {when}"
            outcome.failure = Failure(_CRASHED, message)
        finish.apply(record, outcome, tx.now, keep)
    dead_ids = records.save(tx, held)
    if dead_ids:
        announcements.assign(tx, dead_ids, by, otherwise=worker_id if found[0][1] else None)
    tx.run(
        """DELETE FROM liteq_counted WHERE worker IN (SELECT worker FROM liteq_counted
            WHERE worker = ? OR added_at < ? FOR UPDATE SKIP LOCKED)""",
        *(worker_id if seen_at is None else None, tx.now - _LONGEST_ABSENCE),
    )
    return [record.id for record in held], dead_ids
