"""A job's changeable state: locked and loaded, changed in Python, and saved with its consequences.

Every transition off the hot path goes through `save`, so none can forget a limit or a dependant.
"""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from liteq._model.gates import parted
from liteq._model.stored import Failure, read_extras, read_failures
from liteq._store.sql import announcements, keeps, nudges, prune
from liteq._store.sql.claims import PLACE
from liteq._store.sql.tx import Tx

_FAILURES_KEPT = 20

# What a job takes with it into the table of dead jobs, and back.
CARRIED = """id, task, queue, priority, pin, gate, unique_key, token, attempts, crashes, worker,
    enqueued_at, scheduled_at, started_at, progress, progress_message, errors, extras, payload"""


class Record(Struct):
    """Owns one locked row, from `load` to `save`."""

    id: int
    stage: str
    token: int
    pin: int
    gate: str | None
    attempts: int
    failures: int
    crashes: int
    worker: str | None
    plain: bool
    alone: bool
    cancelling: bool
    due_at: float | None
    expires_at: float | None
    errors: bytes | str | None
    extras: bytes | str | None
    priority: int
    enqueued_at: float
    place: float  # Where it stands in line, as a time.
    loaded_gate: str | None  # A job that moves to another gate frees a place at this one.
    # Set by a transition, for `save`.
    result: str | None = None
    progress: str | None = None
    progress_message: str | None = None
    keep: float | None = None
    failure: Failure | None = None
    started_at: float | None = None
    turn: float | None = None

    def requeue(self, now: float, due_at: float | None = None) -> None:
        """To the back of the line, once it is due."""
        self.due_at = now if due_at is None else max(now, due_at)
        self.stage = "delayed" if self.due_at > now else "held" if self.gate else "ready"

    def give_up_turn(self) -> None:
        """For a job that chose to wait. A gate tells it from a retry by `turn = due_at`."""
        self.turn = self.due_at

    def keep_turn(self) -> None:
        # At a gate, that is ahead of all who were enqueued later, as it was let in before them.
        self.turn = self.enqueued_at if self.gate else self.place

    def finish(self, stage: str, keep: float | None) -> None:
        self.stage, self.keep, self.expires_at = stage, keep, None

    def cancel(self, reason: str, keep: float) -> None:
        self.failure = Failure("JobCancelled", reason)
        # keep=0 is for successes: a cancellation stays visible.
        self.finish("cancelled", read_extras(self.extras).keep or keep)


def load(tx: Tx, where: str, *params: object, skip_locked: bool = False) -> list[Record]:
    # SQLite lets any column hold text, and a damaged row must still be able to die.
    rows = tx.run(
        f"""SELECT id, stage, token, pin, gate, CAST(attempts AS INTEGER),
            CAST(failures AS INTEGER), CAST(crashes AS INTEGER), worker, plain, alone, cancelling,
            due_at + 0, expires_at, BYTES(errors), BYTES(extras), CAST(priority AS INTEGER),
            enqueued_at + 0, {PLACE} + 0, gate
        FROM liteq_jobs WHERE {where} FOR NO KEY UPDATE{" SKIP LOCKED" if skip_locked else ""}""",
        *params,
    )
    return [Record(*row) for row in rows]


def by_id(tx: Tx, ids: Sequence[int]) -> list[Record]:
    # A fixed order of locking avoids deadlocks.
    return load(tx, "id IN (?*) ORDER BY id", ids) if ids else []


def save(tx: Tx, records: Sequence[Record]) -> list[int]:
    """Store the records, and return the ids of the dead ones."""
    tx.run_many(
        """UPDATE liteq_jobs SET stage = ?, token = token + 1, pin = ?, gate = ?, attempts = ?,
            failures = ?, crashes = ?, plain = ?, alone = FALSE, overdue = FALSE,
            cancelling = FALSE, due_at = ?, turn = ?, expires_at = ?, finished_at = ?, prune_at = ?,
            progress = coalesce(?, progress), progress_message = coalesce(?, progress_message),
            errors = coalesce(?, errors), result = ?
        WHERE id = ?""",
        [_columns(record, tx.now) for record in records],
    )
    _count_starts(tx, records)
    ended = [r for r in records if r.stage in ("done", "dead", "cancelled")]
    gates = [(gate, r.priority) for r in records for gate in (r.gate, r.loaded_gate) if gate]
    nudges.gates_by_priority(tx, gates)
    nudges.jobs(tx, [r.id for r in ended if not r.plain])

    keeps.apply(tx, [record.id for record in ended if record.stage == "cancelled"])
    done = [record for record in ended if record.stage == "done"]
    if linked := [record.id for record in done if not record.plain]:
        tx.run("DELETE FROM liteq_links WHERE child IN (?*)", linked)
    prune.drop_unneeded(tx, "liteq_jobs", [record.id for record in done if record.keep == 0])
    return _move_to_dead(tx, [record for record in ended if record.stage == "dead"])


def _columns(r: Record, now: float) -> tuple[object, ...]:
    errors = None
    if r.failure:
        at = datetime.fromtimestamp(now, UTC)
        latest = msgspec.structs.replace(r.failure, attempt=r.attempts, at=at, worker=r.worker)
        errors = msgspec.json.encode([*read_failures(r.errors), latest][-_FAILURES_KEPT:]).decode()
    ending = (None, None) if r.keep is None else (now, now + r.keep)
    counts = (r.attempts, r.failures, r.crashes)
    place = (r.stage, r.pin, r.gate, *counts, bool(r.plain and not r.gate), r.due_at, r.turn)
    return (*place, r.expires_at, *ending, r.progress, r.progress_message, errors, r.result, r.id)


def _count_starts(tx: Tx, records: Sequence[Record]) -> None:
    """A start goes on counting against a rate after its job has stopped running."""
    starts = [
        (gate, record.started_at + rule.window, tx.now)
        for record in records
        if record.gate and record.started_at is not None
        for gate, rule in parted(record.gate, read_extras(record.extras).rule)
        if rule.starts
    ]
    tx.run_many("INSERT INTO liteq_starts (gate, until, counted_at) VALUES (?, ?, ?)", starts)


def _move_to_dead(tx: Tx, records: Sequence[Record]) -> list[int]:
    rows = []
    for record in records:
        last = record.failure or (read_failures(record.errors) or [Failure("Unknown", "")])[-1]
        rows.append((tx.now, last.type, last.message, last.traceback, record.id))
    tx.run_many(
        f"""INSERT INTO liteq_dead_jobs ({CARRIED}, died_at, error_type, error_message, traceback,
            announcer)
        SELECT {CARRIED}, ?, ?, ?, ?, {announcements.ANNOUNCER} FROM liteq_jobs WHERE id = ?""",
        rows,
    )
    ids = [record.id for record in records]
    if ids:
        tx.run("DELETE FROM liteq_jobs WHERE id IN (?*)", ids)
    return ids
