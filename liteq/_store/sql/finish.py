"""Writes about a running job. Each checks the claim's token."""

from collections.abc import Sequence

import msgspec

from liteq._model.job import Outcome, Progress, ProgressUpdate
from liteq._model.stored import read_extras
from liteq._model.waits import WaitKey
from liteq._store.sql import locks, records, waits
from liteq._store.sql.records import Record
from liteq._store.sql.tx import Tx

CANCELLED_ON_REQUEST = "cancelled on request"


def finish(tx: Tx, outcomes: Sequence[Outcome], keep: float) -> tuple[list[int], list[int]]:
    """Store outcomes of any kind. Returns the ids that were refused, and those now dead."""
    held = {(r.id, r.token): r for r in records.by_id(tx, [outcome.id for outcome in outcomes])}
    changed, refused, new_extras = [], [], []
    waiting: list[tuple[Record, WaitKey]] = []
    died_of_a_wait: list[tuple[Record, WaitKey]] = []
    for outcome in outcomes:
        record = held.pop((outcome.id, outcome.token), None)
        if record is None:
            refused.append(outcome.id)
            continue
        apply(record, outcome, tx.now, keep)
        if outcome.route or outcome.batch_size:
            new_extras.append((_extras_after(record, outcome), record.id))
        if outcome.wait and record.stage != "cancelled" and not record.cancelling:
            (died_of_a_wait if record.stage == "dead" else waiting).append((record, outcome.wait))
        changed.append(record)
    waits.park(tx, waiting)
    waits.reopen(tx, died_of_a_wait)
    tx.run_many("UPDATE liteq_jobs SET extras = ? WHERE id = ?", new_extras)
    return refused, records.save(tx, changed)


def _extras_after(record: Record, outcome: Outcome) -> str | None:
    change = {"rule": outcome.route.rule} if outcome.route else {"batch_size": outcome.batch_size}
    return msgspec.structs.replace(read_extras(record.extras), **change).encode()


def held_up(tx: Tx, outcomes: Sequence[Outcome]) -> set[int]:
    """The jobs whose outcomes must wait for the end of some caller's transaction.

    It is cancelling them, or has named them as parents, which stops their move to the dead table.
    """
    held = locks.held_elsewhere(tx, [outcome.id for outcome in outcomes])
    dying = [outcome.id for outcome in outcomes if outcome.verdict in ("dead", "crashed")]
    return held | locks.held_elsewhere(tx, dying, "UPDATE")


def apply(record: Record, outcome: Outcome, now: float, keep: float) -> None:
    verdict = outcome.verdict
    record.failure = outcome.failure
    record.progress, record.progress_message = _progress(outcome.progress)
    record.attempts -= verdict in ("snoozed", "waiting", "released", "declined")
    record.failures += verdict == "retry" and not outcome.batch_size
    record.crashes += verdict == "crashed"
    if record.alone and verdict in ("retry", "snoozed", "waiting"):
        record.crashes = 0  # It ran alone and its worker lived, so it is no suspect.
    if verdict != "declined":
        # Reckoned back from now, it is never earlier than the moment its function began.
        record.started_at = now - outcome.duration
        record.expires_at = None
    if outcome.route:
        record.pin, record.gate = outcome.route.pin, outcome.route.gate

    if record.cancelling and read_extras(record.extras).revived:
        record.failure, record.failures, record.crashes = None, 0, 0
        record.requeue(now)
    elif record.cancelling or verdict == "cancelled":
        reason = outcome.failure.message if verdict == "cancelled" and outcome.failure else None
        record.cancel(reason or CANCELLED_ON_REQUEST, keep)
    elif verdict == "done":
        record.result = outcome.result
        record.finish("done", outcome.keep)
    elif verdict == "dead" or (verdict == "crashed" and (record.alone or outcome.final)):
        record.finish("dead", None)
    else:
        due_at = record.due_at
        record.requeue(now, now + outcome.delay)
        if verdict == "declined" and not outcome.delay:
            record.due_at = due_at  # It did not run, so its wait goes on.
        if verdict in ("snoozed", "waiting"):
            record.give_up_turn()
        elif verdict != "retry" and not outcome.delay:
            record.keep_turn()
        # It may have left steps, which the next attempt looks for only if it is not plain.
        record.plain = record.plain and verdict == "declined" and not outcome.may_have_run


def update_progress(tx: Tx, updates: Sequence[ProgressUpdate]) -> None:
    held = locks.held_elsewhere(tx, [update.id for update in updates])
    tx.run_many(
        """UPDATE liteq_jobs
        SET progress = coalesce(?, progress), progress_message = coalesce(?, progress_message),
            overdue = overdue OR ?, alone = alone OR ?
        WHERE id = ? AND token = ?""",
        [
            (*_progress(update.progress), update.overdue, update.alone, update.id, update.token)
            for update in updates
            if update.id not in held
        ],
    )


def _progress(progress: Progress | None) -> tuple[str | None, str | None]:
    """The two columns. None leaves one as it is."""
    if progress is None:
        return None, None
    return msgspec.json.encode(progress[:2]).decode(), "".join(progress[2:])
