"""The records of a job's waits, and putting the job aside until one is over.

A waiting job is `delayed` until its deadline, or `blocked` if it has none. Whatever ends a wait
holds the lock on the job's row, and so does `park`, which looks once more. So neither can miss the
other. To wake a job early does no harm: it replays its history, and waits again.
"""

from collections.abc import Sequence

from liteq._model.stored import Failure
from liteq._model.waits import ROLLED_BACK, Deadline, WaitKey, WaitRow
from liteq._store.sql.records import Record
from liteq._store.sql.steps import Result
from liteq._store.sql.tx import Tx

COLUMNS = "kind, name, number, began_at, reached_at, until, ended_at, timed_out, BYTES(result)"
_ONE = "job = ? AND kind = ? AND name = ? AND number = ?"

_HISTORY = f"""SELECT {COLUMNS} FROM liteq_waits WHERE job = ? AND kind <> 'result'
    UNION ALL SELECT NULL, name, 0, 0, 0, NULL, NULL, FALSE, BYTES(result)
    FROM liteq_steps WHERE job = ?"""

_IS_OVER = f"""SELECT until, ended_at IS NOT NULL OR CASE kind
    WHEN 'receive' THEN (SELECT 1 FROM liteq_signals AS signal
        WHERE signal.job = wait.job AND signal.name = wait.name AND NOT taken LIMIT 1) IS NOT NULL
    WHEN 'gather' THEN
        (SELECT 1 FROM liteq_links WHERE pending AND child = wait.job LIMIT 1) IS NULL
    ELSE FALSE END AS is_over
FROM liteq_waits AS wait WHERE {_ONE}"""

# The open waits that jobs have reached in their latest runs.
_CURRENT = f"""SELECT job, {COLUMNS} FROM liteq_waits WHERE job IN (?*) AND ended_at IS NULL
    AND reached_at >= (SELECT started_at FROM liteq_jobs WHERE id = job
        AND (stage || '' IN ('delayed', 'blocked') AND kind <> 'result'
            OR stage || '' = 'running' AND kind = 'result'))
    ORDER BY reached_at"""


def history(tx: Tx, job_id: int) -> tuple[dict[str, Result], list[WaitRow]]:
    """The results of the job's steps, and its waits."""
    rows = tx.run(_HISTORY, job_id, job_id)
    steps = {row[1]: row[-1] for row in rows if row[0] is None}
    return steps, [WaitRow(*row) for row in rows if row[0] is not None]


def current(tx: Tx, ids: Sequence[int]) -> dict[int, WaitRow]:
    """What those of these jobs that are in a wait are waiting for."""
    return {job: WaitRow(*wait) for job, *wait in tx.run(_CURRENT, ids)} if ids else {}


def reach(tx: Tx, job_id: int, token: int, key: WaitKey, deadline: Deadline) -> WaitRow | None:
    """Record a wait if it is new, and end it if it is over. None if the token is void."""
    found = tx.run(
        f"""INSERT INTO liteq_waits
            (job, kind, name, number, began_at, reached_at, until, by_length)
        SELECT id, ?, ?, ?, ?, ?, ?, ? FROM liteq_jobs WHERE id = ? AND token = ?
        ON CONFLICT (job, kind, name, number) DO UPDATE SET reached_at = excluded.reached_at
        RETURNING {COLUMNS}""",
        *(*key, tx.now, tx.now, deadline.fixed(tx.now), deadline.at is None, job_id, token),
    )
    if not found:
        return None
    wait = WaitRow(*found[0])
    if wait.ended_at is None and wait.kind == "receive":
        _take_signal(tx, job_id, wait)
    if wait.ended_at is None and wait.until is not None and wait.until <= tx.now:
        wait.timed_out = wait.kind == "receive"
        end(tx, job_id, wait)
    return wait


def _take_signal(tx: Tx, job_id: int, wait: WaitRow) -> None:
    oldest = tx.run(
        """SELECT number, sent_at, BYTES(body) FROM liteq_signals
        WHERE job = ? AND name = ? AND NOT taken ORDER BY number LIMIT 1""",
        *(job_id, wait.name),
    )
    # One that came after the deadline is left for a later wait, even if no worker has looked since.
    if oldest and (wait.until is None or oldest[0][1] <= wait.until):
        [(number, _, wait.result)] = oldest
        tx.run(
            f"""UPDATE liteq_waits SET ended_at = ?,
                result = (SELECT body FROM liteq_signals WHERE job = ? AND number = ?)
            WHERE {_ONE}""",
            *(tx.now, job_id, number, job_id, *wait.key),
        )
        taken = "UPDATE liteq_signals SET taken = TRUE, body = NULL WHERE job = ? AND number = ?"
        tx.run(taken, job_id, number)
        wait.ended_at = tx.now


def end(tx: Tx, job_id: int, wait: WaitRow) -> None:
    wait.ended_at = tx.now
    tx.run(
        f"UPDATE liteq_waits SET ended_at = ?, timed_out = ?, result = ? WHERE {_ONE}",
        *(tx.now, bool(wait.timed_out), wait.result, job_id, *wait.key),
    )


def park(tx: Tx, waiting: Sequence[tuple[Record, WaitKey]]) -> None:
    """Put these locked jobs aside, except those whose waits have ended meanwhile."""
    answers = tx.run_each(_IS_OVER, [(record.id, *key) for record, key in waiting])
    for (record, key), found in zip(waiting, answers, strict=True):
        if not found:
            record.attempts += 1
            record.failure = Failure("Abort", ROLLED_BACK(key))
            record.finish("dead", None)
            continue
        [(until, is_over)] = found
        if is_over or until is not None:
            record.requeue(tx.now, None if is_over else until)
            record.give_up_turn()
        else:
            record.stage, record.due_at, record.turn = "blocked", None, None


def reopen(tx: Tx, waits: Sequence[tuple[Record, WaitKey]]) -> None:
    """Have a retry of each job meet its wait afresh. A signal's value stays until another comes."""
    tx.run_many(
        f"""UPDATE liteq_waits
        SET ended_at = NULL, result = CASE kind WHEN 'receive' THEN result END WHERE {_ONE}""",
        [(record.id, *key) for record, key in waits],
    )


def accept(tx: Tx, job_id: int, token: int, key: WaitKey) -> WaitRow | None:
    """End a reopened wait with the value that it had. None if the token is void."""
    found = tx.run(
        f"""UPDATE liteq_waits SET ended_at = ?
        WHERE {_ONE} AND (SELECT token FROM liteq_jobs WHERE id = job) = ? RETURNING {COLUMNS}""",
        *(tx.now, job_id, *key, token),
    )
    return WaitRow(*found[0]) if found else None


def drop(tx: Tx, job_id: int, key: WaitKey) -> None:
    tx.run(f"DELETE FROM liteq_waits WHERE {_ONE}", job_id, *key)


def blocked_in_results(tx: Tx) -> list[tuple[str, int, WaitRow]]:
    """The jobs that hold a slot to wait for another's result, as (worker, job, wait)."""
    query = "SELECT id, worker FROM liteq_jobs WHERE stage = 'running'"
    running: dict[int, str] = dict(tx.run(query))
    waits = current(tx, sorted(running)).items()
    return [(running[job], job, wait) for job, wait in waits if wait.kind == "result"]
