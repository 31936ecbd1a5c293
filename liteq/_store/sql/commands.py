"""What an operator can do to jobs and queues."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from liteq._model.job import EARLIER, FINISHED
from liteq._model.stored import read_extras
from liteq._store.sql import aliases, children, links, nudges, records, waits
from liteq._store.sql.finish import CANCELLED_ON_REQUEST
from liteq._store.sql.records import CARRIED, Record
from liteq._store.sql.tx import Tx
from liteq._store.sql.unique import KEY_HOLDER


def cancel(tx: Tx, ids: Sequence[int], keep: float) -> list[int]:
    """Cancel these jobs and all that they gather. Returns those of `ids` that had not finished."""
    tx.serialize("advance")
    cancelled = _cancel(tx, ids, keep)
    cancel_children(tx, children.unfinished(tx, cancelled), keep)
    return cancelled


def cancel_children(tx: Tx, level: Sequence[int], keep: float) -> None:
    """A job is locked before its children are read, so it cannot add any that are missed."""
    while level:
        level = children.unfinished(tx, _cancel(tx, level, keep, gathered=True))


def _cancel(tx: Tx, ids: Sequence[int], keep: float, *, gathered: bool = False) -> list[int]:
    unfinished = [record for record in records.by_id(tx, ids) if record.stage not in FINISHED]
    if running := [record.id for record in unfinished if record.stage == "running"]:
        tx.run("UPDATE liteq_jobs SET cancelling = TRUE, plain = FALSE WHERE id IN (?*)", running)
    _mark_revived(tx, unfinished, False)
    waiting = [record for record in unfinished if record.stage != "running"]
    for record in waiting:
        parent = gathered and read_extras(record.extras).gathered_by
        reason = f"job {parent}, which gathers it, was cancelled" if parent else None
        record.cancel(reason or CANCELLED_ON_REQUEST, keep)
    records.save(tx, waiting)
    # Direct dependants follow at once, if we have the lock. A worker takes it on from there.
    if waiting and tx.try_serialize("advance"):
        links.resolve(tx, {record.id: 0 for record in waiting}, keep)
    return [record.id for record in unfinished]


def retry(
    tx: Tx, ids: Sequence[int], renamed: Mapping[str, str]
) -> tuple[list[int], dict[int, int]]:
    """Run dead and cancelled jobs afresh with the children that they need, and delayed ones now."""
    tx.serialize("advance")
    retried, blocked = _retry(tx, ids, renamed)
    level = retried
    while level := children.to_revive(tx, level):
        revived = _retry(tx, level, renamed)[0]
        stopping = [record for record in records.by_id(tx, level) if record.cancelling]
        _mark_revived(tx, stopping, True)
        level = revived + [record.id for record in stopping]
    return retried, blocked


def _mark_revived(tx: Tx, jobs: Sequence[Record], revived: bool) -> None:
    """A cancel cannot be taken back from a job that runs, so a marked one stops and runs again."""
    tx.run_many(
        "UPDATE liteq_jobs SET extras = ? WHERE id = ?",
        [
            (replace(extras, revived=revived).encode(), record.id)
            for record in jobs
            if (extras := read_extras(record.extras)).revived != revived
        ],
    )


def restart(
    tx: Tx, job_id: int, renamed: Mapping[str, str], keep: float
) -> tuple[list[int], dict[int, int]]:
    """`retry`, with the job's steps, waits and children forgotten. It also ends a wait."""
    tx.serialize("advance")
    retried, blocked = _retry(tx, [job_id], renamed)
    if not retried:
        found = records.by_id(tx, [job_id])
        if not found or found[0].stage == "running" or not waits.current(tx, [job_id]):
            return retried, blocked
        found[0].requeue(tx.now)
        records.save(tx, found)
    cancel(tx, children.unfinished(tx, [job_id]), keep)
    children.disown(tx, job_id)
    tx.run("DELETE FROM liteq_steps WHERE job = ?", job_id)
    tx.run("DELETE FROM liteq_waits WHERE job = ?", job_id)
    tx.run("DELETE FROM liteq_signals WHERE job = ? AND taken", job_id)
    return [job_id], {}


def _retry(
    tx: Tx, ids: Sequence[int], renamed: Mapping[str, str]
) -> tuple[list[int], dict[int, int]]:
    # Lock the dead rows, or a concurrent purge could delete the steps of a job that is retried.
    tx.run("SELECT id FROM liteq_dead_jobs WHERE id IN (?*) ORDER BY id FOR UPDATE", ids)
    blocked = key_holders(tx, ids, renamed)
    free = [job_id for job_id in ids if job_id not in blocked]
    _forget_fatal_timeouts(tx, free)
    # A dead job passes through "cancelled", from where the two are revived alike.
    tx.run(
        f"""INSERT INTO liteq_jobs ({CARRIED}, stage, plain, finished_at)
        SELECT {CARRIED}, 'cancelled', FALSE, died_at FROM liteq_dead_jobs WHERE id IN (?*)""",
        free,
    )
    tx.run("DELETE FROM liteq_dead_jobs WHERE id IN (?*)", free)
    chosen = [r for r in records.by_id(tx, free) if r.stage in ("cancelled", "delayed")]
    in_waits = waits.current(tx, [record.id for record in chosen if record.stage == "delayed"])
    chosen = [record for record in chosen if record.id not in in_waits]
    for record in chosen:
        revived = record.stage == "cancelled"
        record.requeue(tx.now)
        if revived:
            record.failures = record.crashes = 0
            if read_extras(record.extras).parents:
                record.stage = "blocked"
    records.save(tx, chosen)
    dependants = [record for record in chosen if record.stage == "blocked"]
    # Insert, not update: pruning deletes the links of an old job even when it keeps the job.
    tx.run_many(
        """INSERT INTO liteq_links (child, parent) VALUES (?, ?)
        ON CONFLICT (child, parent) DO UPDATE SET pending = TRUE""",
        [
            (child.id, parent)
            for child in dependants
            for parent in read_extras(child.extras).parents
        ],
    )
    nudges.jobs(tx, [child.id for child in dependants])
    return [record.id for record in chosen], blocked


def _forget_fatal_timeouts(tx: Tx, ids: Sequence[int]) -> None:
    """A job that died because no signal came must wait anew, or a retry would replay its death."""
    query = "SELECT id, error_type FROM liteq_dead_jobs WHERE id IN (?*)"
    for job_id, error_type in tx.run(query, ids):
        if error_type == "SignalTimeout" and (history := waits.history(tx, job_id)[1]):
            last = max(history, key=lambda wait: (wait.began_at, wait.timed_out, wait.number))
            if last.timed_out:
                waits.drop(tx, job_id, last.key)


def key_holders(tx: Tx, ids: Sequence[int], declared: Mapping[str, str]) -> dict[int, int]:
    """For each of these finished jobs whose unique key is in use, the job that has it."""
    keyed = tx.run(
        """SELECT id, task, unique_key FROM liteq_dead_jobs
            WHERE id IN (?*) AND unique_key IS NOT NULL
        UNION ALL SELECT id, task, unique_key FROM liteq_jobs
            WHERE id IN (?*) AND unique_key IS NOT NULL AND stage = 'cancelled'
        ORDER BY id DESC""",
        *(ids, ids),
    )
    renamed = aliases.renamed(tx, declared) if keyed else {}
    keyed = [
        (job_id, renamed.get(task, task), key.removesuffix(EARLIER)) for job_id, task, key in keyed
    ]
    holders: dict[tuple[str, str], int] = {}
    for job_id, task, key in keyed:
        if (task, key) not in holders:
            names = (task, *aliases.former_names(renamed, task))
            keys = [(name, spelt) for name in names for spelt in (key, key + EARLIER)]
            found = [row for rows in tx.run_each(KEY_HOLDER, keys) for row in rows]
            holders[task, key] = found[0][0] if found else job_id
    return {job: holders[task, key] for job, task, key in keyed if holders[task, key] != job}


def exists(tx: Tx, job_id: int) -> bool:
    either = """SELECT 1 FROM liteq_jobs WHERE id = ?
        UNION ALL SELECT 1 FROM liteq_dead_jobs WHERE id = ?"""
    return bool(tx.run(either, job_id, job_id))


def pause_queue(tx: Tx, queue: str, paused: bool) -> None:
    if paused:
        tx.run("INSERT INTO liteq_paused_queues (queue) VALUES (?) ON CONFLICT DO NOTHING", queue)
    else:
        tx.run("DELETE FROM liteq_paused_queues WHERE queue = ?", queue)
